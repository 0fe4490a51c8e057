//! Compiles an LLVM module for the host and loads it.

mod debugger;
mod host;
mod loader;
mod perf;
mod symbols;
mod target;

use std::ffi::CStr;

use inkwell::module::Module;

pub use debugger::Descriptor;
pub use host::Host;
pub use jit_core::codegen::Error;
pub use loader::{Code, load};
pub use symbols::vector_function;

/// Gives `module` the host's triple and data layout, from which instructions take their alignment.
pub fn configure(module: &Module) -> Result<(), Error> {
    Host::get()?.generator().configure(module)
}

/// Optimises `module` in place and returns an object file for [`load`].
pub fn compile(module: &Module) -> Result<Vec<u8>, Error> {
    Host::get()?.generator().object(module, PASSES)
}

/// Optimises `module` in place and returns the text of the code that [`compile`] would give.
pub fn assembly(module: &Module) -> Result<String, Error> {
    Host::get()?.generator().assembly(module, PASSES)
}

/// The module arrives inlined, hoisted and vectorised, so it needs only tidying: `default<O2>` would take
/// three times as long.
const PASSES: &CStr = c"function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";
