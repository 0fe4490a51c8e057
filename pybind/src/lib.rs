//! The native module of the Python package.

mod cache;
mod errors;
mod kernel;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    cache::register(module)?;
    kernel::register(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
