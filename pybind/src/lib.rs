//! The native module of the Python package.

mod arrays;
mod cache;
mod errors;
mod kernel;
mod runtime;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    arrays::register(module)?;
    cache::register(module)?;
    kernel::register(module)?;
    runtime::register(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
