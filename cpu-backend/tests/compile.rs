//! LLVM text in, running code out.

use std::process::Command;
use std::{env, fs, mem, thread};

use cpu_backend::{Code, Error, Host, assembly, compile, load, vector_function};
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;

/// Applies `step` to a kernel that takes the pointer `%p`. `rest` follows it in the module.
fn with_kernel<T>(body: &str, rest: &str, step: fn(&Module) -> Result<T, Error>) -> Result<T, Error> {
    let text = format!("define void @kernel(ptr %p) nounwind {{\n{body}\nret void\n}}\n{rest}");
    let context = Context::create();
    let buffer = MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), "test");
    step(&context.create_module_from_ir(buffer).unwrap())
}

fn build(body: &str, rest: &str) -> Result<Code, Error> {
    load(&with_kernel(body, rest, compile)?, "test")
}

fn run<T>(code: &Code, mut data: T) -> T {
    // SAFETY: each test's kernel takes one pointer, and stays inside the data that the test gives it.
    unsafe { mem::transmute::<*const _, extern "C" fn(*mut T)>(code.entry())(&mut data) };
    data
}

const FMOD: &str = "%x = load double, ptr %p\n%y = frem double %x, 2.5\nstore double %y, ptr %p";

#[test]
fn code_calls_the_c_library() {
    assert_eq!(run(&build(FMOD, "").unwrap(), 8.0), 0.5);
    let fill = "%n = load i64, ptr %p\ncall void @llvm.memset.p0.i64(ptr %p, i8 0, i64 %n, i1 false)";
    assert_eq!(run(&build(fill, "").unwrap(), [16u64, 7, 7]), [0, 0, 7]);
    assert!(with_kernel(FMOD, "", assembly).unwrap().contains("fmod"));
}

#[test]
fn halves_round_to_nearest_even() {
    fn round<T>(float: &str, value: T) -> T {
        let body = format!(
            "%x = load {float}, ptr %p\n%h = fptrunc {float} %x to half\n\
             %y = fpext half %h to {float}\nstore {float} %y, ptr %p"
        );
        run(&build(&body, "").unwrap(), value)
    }
    assert_eq!(round("float", 2049.0f32), 2048.0);
    assert_eq!(round("float", 2051.0f32), 2052.0);
    assert_eq!(round("float", 65520.0f32), f32::INFINITY);
    assert_eq!(round("double", 2049.000000001), 2050.0);
}

#[test]
fn vector_functions_fill_one_register() {
    let lanes = Host::get().unwrap().vector_bytes / 4;
    assert_eq!(vector_function("pow", 32, lanes * 2), None);
    assert_eq!(vector_function("tgamma", 32, lanes), None);
    if cfg!(target_arch = "x86_64") {
        let (symbol, ty) = (vector_function("pow", 32, lanes).unwrap(), format!("<{lanes} x float>"));
        let body = format!(
            "%x = load {ty}, ptr %p, align 4\n%y = call {ty} @{symbol}({ty} %x, {ty} %x)\n\
             store {ty} %y, ptr %p, align 4"
        );
        let code = build(&body, &format!("declare {ty} @{symbol}({ty}, {ty})")).unwrap();
        assert_eq!(run(&code, [2.0f32; 16])[..lanes as usize], vec![4.0; lanes as usize]);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_oldest_processor_gives_the_same_results() {
    let tests = ["halves_round", "vector_functions", "code_calls"];
    let output = Command::new(env::current_exe().unwrap()).args(tests).env("SYCLONE_CPU", "x86-64").output();
    let report = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(report.contains("ok. 3 passed"), "{report}");
}

#[test]
fn failures_are_errors() {
    let message = |body, rest| build(body, rest).err().unwrap().0;
    assert!(message("%a = add i32 %b, 1\n%b = add i32 %a, 1", "").contains("does not dominate"));
    assert!(message("call void @absent()", "declare void @absent()").contains("absent"));
    assert!(message("call void @f()", "declare void @f() \"dontcall-error\"").contains("dontcall-error"));
    let foreign = "%x = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()\nstore i32 %x, ptr %p";
    assert!(message(foreign, "").contains("Cannot select"));
    assert!(load(b"not an object file", "test").is_err());
    assert_eq!(run(&build(FMOD, "").unwrap(), 8.0), 0.5);
}

#[test]
fn threads_compile_and_load_at_once() {
    let threads: Vec<_> = (0..8u32)
        .map(|n| thread::spawn(move || build(&format!("store i32 {n}, ptr %p"), "").unwrap()))
        .collect();
    let codes: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
    assert!(codes.iter().map(|code| run(code, u32::MAX)).eq(0..8));
}

#[test]
fn dropped_code_is_freed() {
    // The other tests would disturb the measurement, so it has a process of its own.
    if env::var_os("MEASURE").is_none() {
        let output = Command::new(env::current_exe().unwrap()).arg("dropped").env("MEASURE", "1").output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let object = with_kernel(FMOD, "", compile).unwrap();
    let resident_pages_after = |loads| {
        (0..loads).for_each(|_| assert_eq!(run(&load(&object, "test").unwrap(), 8.0), 0.5));
        let statm = fs::read_to_string("/proc/self/statm").unwrap();
        statm.split(' ').nth(1).unwrap().parse::<i64>().unwrap()
    };
    let before = resident_pages_after(100);
    let growth = resident_pages_after(10_000) - before;
    assert!(growth < 64, "grew by {growth} pages");
}
