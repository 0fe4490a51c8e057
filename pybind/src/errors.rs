//! The exceptions of `syclone.errors`, and how Rust's errors become them.

use pyo3::prelude::*;

pyo3::import_exception!(syclone.errors, DeviceError);
pyo3::import_exception!(syclone.errors, InvalidValueError);
pyo3::import_exception!(syclone.errors, KernelFault);
pyo3::import_exception!(syclone.errors, LaunchError);
pyo3::import_exception!(syclone.errors, SyclContextCreationError);
pyo3::import_exception!(syclone.errors, SyclDeviceCreationError);
pyo3::import_exception!(syclone.errors, SyclKernelInvalidRangeError);
pyo3::import_exception!(syclone.errors, SyclKernelSubmitError);
pyo3::import_exception!(syclone.errors, SyclProgramCompilationError);
pyo3::import_exception!(syclone.errors, SyclQueueCreationError);
pyo3::import_exception!(syclone.errors, TypingError);
pyo3::import_exception!(syclone.errors, USMAllocationError);

/// The name of a value's class, for messages.
pub fn class_name(value: &Bound<'_, PyAny>) -> String {
    value.get_type().name().map_or_else(|_| "object".to_owned(), |name| name.to_string())
}
