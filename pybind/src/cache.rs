//! The disk cache, for `python -m syclone cache`.

use std::io;
use std::path::PathBuf;

use jit_core::disk::Store;
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(disk_cache_settings, module)?)?;
    module.add_function(wrap_pyfunction!(disk_cache_usage, module)?)?;
    module.add_function(wrap_pyfunction!(disk_cache_clear, module)?)
}

/// The cache's folder, and its limit in bytes.
#[pyfunction]
fn disk_cache_settings() -> io::Result<(PathBuf, u64)> {
    Store::from_environment().map(|store| (store.folder, store.limit))
}

/// The number of entries, and their size in bytes.
#[pyfunction]
fn disk_cache_usage() -> io::Result<(u64, u64)> {
    Store::from_environment()?.usage().map(|usage| (usage.entries, usage.bytes))
}

/// Removes every entry.
#[pyfunction]
fn disk_cache_clear() -> io::Result<()> {
    Store::from_environment()?.clear()
}
