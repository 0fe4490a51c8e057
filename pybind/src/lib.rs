//! The native module of the Python package.

mod arrays;
mod cache;
mod debugger;
mod errors;
mod fork;
mod kernel;
mod once;
mod profile;
mod runtime;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    arrays::register(module)?;
    cache::register(module)?;
    errors::register(module.py());
    fork::register(module)?;
    profile::register(module)?;
    runtime::register(module)?;
    // Exit hooks run in reverse, and launches must stop before the runtime waits for its queues.
    kernel::register(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    // PyO3 lists every name here, but nothing in a private module is public.
    module.delattr("__all__")
}
