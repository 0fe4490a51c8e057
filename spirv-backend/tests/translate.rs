//! LLVM text in, valid SPIR-V out. The Python suite runs the translator's output on devices.

use std::io::Write;
use std::process::{Command, Stdio};

use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use spirv_backend::{Error, disassemble, translate};

fn words(text: &str) -> Result<Vec<u32>, Error> {
    let context = Context::create();
    let buffer = MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), "test");
    translate(&context.create_module_from_ir(buffer).unwrap())
}

/// Translates `text`, has `spirv-val` check the result, and looks for each of `expected` in it.
fn check(text: &str, expected: &[&str]) -> String {
    let words = words(text).unwrap();
    let listing = disassemble(&words);
    let mut validator =
        Command::new("spirv-val").arg("-").stdin(Stdio::piped()).spawn().expect("spirv-val is installed");
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    validator.stdin.take().unwrap().write_all(&bytes).unwrap();
    assert!(validator.wait().unwrap().success(), "{listing}");
    for text in expected {
        assert!(listing.contains(text), "no {text} in\n{listing}");
    }
    listing
}

/// A kernel that loads `%a` and `%b` from `%p`, runs `body`, and stores its `%r`.
fn kernel(input: &str, body: &str, output: &str) -> String {
    format!(
        "define spir_kernel void @kernel(ptr addrspace(1) %p, ptr addrspace(3) %local) {{
           %a = load volatile {input}, ptr addrspace(1) %p
           %b = load volatile {input}, ptr addrspace(1) %p
           {body}
           store {output} %r, ptr addrspace(1) %p
           ret void
         }}
         declare double @__spirv_ocl_atan2_f64(double, double)
         declare float @__spirv_ocl_nothing_f32(float)
         declare float @__syclone_half_to_float(i16)
         declare i16 @__syclone_float_to_half(float)"
    )
}

#[test]
fn control_flow_and_memory() {
    let expected =
        ["LocalSize 4 1 1", "ContractionOff", "NoAlias", "NoWrite", "NoSignedWrap", "OpFunctionCall"];
    let listing = check(include_str!("kernels/control.ll"), &expected);
    assert!(!listing.contains("Float64") && !listing.contains("Int16") && !listing.contains("Int64Atomics"));
}

#[test]
fn integer_operations_at_every_width() {
    for ty in ["i1", "i8", "i16", "i32", "i64"] {
        for op in "add sub mul udiv sdiv urem srem shl lshr ashr and or xor".split(' ') {
            check(&kernel(ty, &format!("%r = {op} {ty} %a, %b"), ty), &[]);
        }
        for predicate in ["eq", "ult", "sge"] {
            check(&kernel(ty, &format!("%r = icmp {predicate} {ty} %a, %b"), "i1"), &[]);
        }
        check(&kernel(ty, &format!("%r = sitofp {ty} %a to float"), "float"), &["OpConvertSToF"]);
        check(&kernel("double", &format!("%r = fptoui double %a to {ty}"), ty), &["Float64"]);
    }
}

#[test]
fn float_operations() {
    let float = |body, expected| check(&kernel("float", body, "float"), &[expected]);
    float("%r = frem float %a, %b", " fmod ");
    float("%r = fadd reassoc nsz arcp float %a, %b", "NSZ|AllowRecip");
    float("%r = fsub float %a, %b", " fma ");
    float("%r = fmul float %a, %b", " fma ");
    float("%m = fmul float %a, %b\n%r = fadd float %m, %a", "OpFMul");
    float("%r = call float @llvm.fmuladd.f32(float %a, float %b, float 1.0)", " fma ");
    float("%r = call float @llvm.roundeven.f32(float %a)", " rint ");
    let atan2 = "%r = call double @__spirv_ocl_atan2_f64(double %a, double %b)";
    check(&kernel("double", atan2, "double"), &[" atan2 "]);
}

#[test]
fn halves_need_no_half_arithmetic() {
    let body =
        "%h = call i16 @__syclone_float_to_half(float %a)\n%r = call float @__syclone_half_to_float(i16 %h)";
    let listing = check(&kernel("float", body, "float"), &["Float16Buffer", "vstore_half", "vload_half"]);
    assert!(!listing.contains("Float16\n"));
}

#[test]
fn atomics() {
    for (ty, op, expected) in [
        ("i32", "umin", "OpAtomicUMin"),
        ("i64", "add", "Int64Atomics"),
        ("float", "xchg", "OpAtomicExchange"),
        ("float", "fadd", "OpAtomicCompareExchange"),
        ("double", "fmax", " fmax "),
    ] {
        // The phi's predecessor is the block in which a float's loop ends.
        let body = format!(
            "br label %update
             update: %old = atomicrmw {op} ptr addrspace(3) %local, {ty} %a syncscope(\"workgroup\") acq_rel
             %again = load volatile i1, ptr addrspace(1) %p
             br i1 %again, label %other, label %done
             other: fence syncscope(\"device\") release
             br label %done
             done: %r = phi {ty} [ %old, %update ], [ %b, %other ]"
        );
        check(&kernel(ty, &body, ty), &[expected, "OpMemoryBarrier"]);
    }
    let exchange = "%pair = cmpxchg ptr addrspace(1) %p, i32 %a, i32 %b monotonic acquire
                    %r = extractvalue { i32, i1 } %pair, 1";
    check(&kernel("i32", exchange, "i1"), &["OpAtomicCompareExchange", "OpIEqual"]);
}

#[test]
fn anything_else_is_an_error() {
    let check = |input, body, output, expected| {
        let message = words(&kernel(input, body, output)).unwrap_err().0;
        assert!(
            message.starts_with("the SPIR-V translator does not take") && message.contains(expected),
            "{message}"
        );
    };
    check("i7", "%r = add i7 %a, %b", "i7", "load volatile i7");
    check("<2 x i32>", "%r = add <2 x i32> %a, %b", "<2 x i32>", "<2 x i32>");
    check("float", "%r = call float @llvm.minimum.f32(float %a, float %b)", "float", "llvm.minimum.f32");
    check("float", "%r = call float @__spirv_ocl_nothing_f32(float %a)", "float", "nothing");
    check("i8", "%r = atomicrmw add ptr addrspace(1) %p, i8 %a monotonic", "i8", "an atomic Int(8)");
    check(
        "i32",
        "%r = atomicrmw add ptr addrspace(1) %p, i32 %a syncscope(\"agent\") monotonic",
        "i32",
        "agent",
    );
    assert!(words("").is_err());
}
