//! Translates an LLVM module to SPIR-V 1.0, for OpenCL and Level Zero devices.
//!
//! The module holds a function named `kernel` and the functions that it calls. `input` lists the types
//! and instructions that they may use, and `calls` the external functions. Anything else is an error.
//!
//! LLVM's pointers are untyped, so here they point to bytes, and are cast at each access.

mod arithmetic;
mod atomics;
mod calls;
mod function;
mod input;
mod memory;
mod output;
mod rereads;
mod target;

use inkwell::module::Module;
use rspirv::binary::Disassemble;

pub use jit_core::codegen::Error;
pub use rereads::forbid_rereads;
pub use target::Spirv;

/// Tidies `module` in place and translates it.
pub fn translate(module: &Module) -> Result<Vec<u32>, Error> {
    // The driver optimises. Stronger passes would leave the list: `sroa` makes integers such as i56.
    jit_core::codegen::optimise(module, c"function(mem2reg,early-cse,adce)")?;
    let kernel = module.get_function(ENTRY).ok_or_else(|| unsupported("a module without `kernel`"))?;
    let kernel = input::Function::new(kernel);
    let mut output = output::Output::new();
    let entry = output.function_id(kernel);
    while let Some(function) = output.next_function() {
        function::translate(&mut output, function, function == kernel)?;
    }
    Ok(output.finish(entry, kernel.group_size()))
}

/// The text form of a SPIR-V module, or the reason why it cannot be parsed.
pub fn disassemble(words: &[u32]) -> String {
    match rspirv::dr::load_words(words) {
        Ok(module) => module.disassemble(),
        Err(error) => format!("; not SPIR-V: {error}"),
    }
}

const ENTRY: &str = "kernel";

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error(format!("the SPIR-V translator does not take {what}"))
}
