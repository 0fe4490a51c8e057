//! LLVM text in, PTX out. The Python suite covers libdevice and `ptxas`, which come as Python packages.

use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use ptx_backend::{Error, compile};

fn ptx(body: &str, capability: u32) -> Result<String, Error> {
    let text = format!(
        "define ptx_kernel void @kernel(ptr addrspace(1) %p) {{\n{body}\nret void\n}}\n\
         declare void @__nv_nothing()"
    );
    let context = Context::create();
    let buffer = MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), "test");
    compile(&context.create_module_from_ir(buffer).unwrap(), capability, &[])
}

/// The opcodes of the instructions in `body`'s PTX, but for the first (the parameter's load) and the last.
fn check(body: &str, expected: &[&str]) {
    let ptx = ptx(body, 90).unwrap();
    let opcodes = ptx.lines().filter_map(|line| line.strip_prefix('\t')?.split([' ', '\t', ';']).next());
    let opcodes: Vec<_> = opcodes.filter(|opcode| opcode.starts_with(char::is_alphabetic)).collect();
    assert_eq!(&opcodes[1..opcodes.len() - 1], expected, "{ptx}");
}

#[test]
fn atomics_keep_their_order_and_scope() {
    let add = |order| format!("%x = atomicrmw add ptr addrspace(1) %p, i32 1 {order}");
    check(&add("monotonic"), &["atom.global.add.u32"]);
    check(&add("syncscope(\"device\") acquire"), &["atom.global.add.u32", "fence.acq_rel.gpu"]);
    check(&add("syncscope(\"block\") release"), &["fence.acq_rel.cta", "atom.global.add.u32"]);
    check(&add("seq_cst"), &["fence.sc.sys", "atom.global.add.u32", "fence.acq_rel.sys"]);
    let store = "store atomic i32 1, ptr addrspace(1) %p syncscope(\"block\") release, align 4";
    check(store, &["st.release.cta.global.b32"]);
}

#[test]
fn only_what_the_module_fuses_is_fused() {
    let with =
        |code| format!("%x = load float, ptr addrspace(1) %p\n{code}\nstore float %y, ptr addrspace(1) %p");
    let (load, store) = ("ld.global.b32", "st.global.b32");
    check(
        &with("%m = fmul float %x, %x\n%y = fadd float %m, 1.0"),
        &[load, "mul.rn.f32", "add.rn.f32", store],
    );
    check(
        &with("%y = call float @llvm.fmuladd.f32(float %x, float %x, float 1.0)"),
        &[load, "fma.rn.f32", store],
    );
    check(
        &with("%r = call float @llvm.sqrt.f32(float %x)\n%y = fdiv float %x, %r"),
        &[load, "sqrt.rn.f32", "div.rn.f32", store],
    );
}

#[test]
fn a_count_is_a_choice_between_two_sums() {
    let body = "%n = load i32, ptr addrspace(1) %p\n%c = icmp sgt i32 %n, 7\n%one = zext i1 %c to i32\n\
                %m = add i32 %n, %one\nstore i32 %m, ptr addrspace(1) %p";
    check(body, &["ld.global.b32", "setp.gt.s32", "add.s32", "selp.b32", "st.global.b32"]);
}

#[test]
fn the_target_is_the_newest_that_the_gpu_runs() {
    for (capability, target) in [(75, ".target sm_70"), (89, ".target sm_80"), (120, ".target sm_90")] {
        assert!(ptx("", capability).unwrap().contains(target));
    }
    assert_eq!(ptx("", 61).unwrap_err().0, "sm_61 is too old for syclone");
}

#[test]
fn a_missing_math_function_is_named() {
    assert!(ptx("call void @__nv_nothing()", 90).unwrap_err().0.contains("`nothing`"));
}
