//! The exceptions of `syclone.errors`, and how Rust's errors become them.

use pyo3::prelude::*;

pyo3::import_exception!(syclone.errors, LaunchError);

/// The name of a value's class, for messages.
pub fn class_name(value: &Bound<'_, PyAny>) -> String {
    value.get_type().name().map_or_else(|_| "object".to_owned(), |name| name.to_string())
}
