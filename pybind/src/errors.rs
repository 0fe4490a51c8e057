//! The exceptions of `syclone.errors`, and how Rust's errors become them.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};

use jit_core::Fault;
use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;

use crate::{fork, kernel, runtime};

macro_rules! exceptions {
    ($($name:ident),*) => {
        $(pyo3::import_exception!(syclone.errors, $name);)*

        /// Looks each class up now, as a fork could catch PyO3 doing so later.
        pub fn register(py: Python<'_>) {
            $(py.get_type::<$name>();)*
        }
    };
}

exceptions!(
    DeviceError,
    InternalError,
    InvalidValueError,
    KernelFault,
    LaunchError,
    SyclContextCreationError,
    SyclDeviceCreationError,
    SyclKernelInvalidRangeError,
    SyclKernelSubmitError,
    SyclProgramCompilationError,
    SyclQueueCreationError,
    SycloneError,
    SyclSubDeviceCreationError,
    TypingError,
    USMAllocationError
);

pub fn from_dispatch(py: Python<'_>, error: dispatch::Error) -> PyErr {
    match error {
        dispatch::Error::Typing(diagnostic) => TypingError::new_err(diagnostic.to_string()),
        dispatch::Error::Launch(message) => LaunchError::new_err(message),
        dispatch::Error::LocalMemoryInRange(message) => TypingError::new_err(message),
        dispatch::Error::Fault(failure) => fault(py, &failure),
        dispatch::Error::Runtime(error) => runtime::exception(py, error),
        // This ends a daemon thread quietly.
        dispatch::Error::Exiting => PySystemExit::new_err(()),
        dispatch::Error::Internal(message) => internal(&message),
    }
}

/// A work-item's failure, as a `KernelFault` that is also the exception that Python would have raised.
pub fn fault(py: Python<'_>, error: &(dyn std::error::Error + 'static)) -> PyErr {
    let Some(Fault { class, message, location }) = error.downcast_ref() else {
        return KernelFault::new_err(error.to_string());
    };
    let build = || {
        let text = format!("{}\n{location}", kernel::format(py, message)?);
        py.import("syclone._faults")?.call_method1("fault_from_handle", (&*class.name, class.handle, text))
    };
    build().map_or_else(|error| error, PyErr::from_value)
}

/// Runs a call into the compiler. Forks wait for it, and a panic becomes an `InternalError`: PyO3's own
/// exception for one escapes `except Exception`.
#[inline]
pub fn contain<T>(py: Python<'_>, call: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    fork::hold_off(py, || panic::catch_unwind(AssertUnwindSafe(call)))
        .unwrap_or_else(|payload| Err(internal(panic_message(&*payload))))
}

/// Says what an error is about: before the message of one of ours, and in a note on any other.
#[cold]
pub fn about(py: Python<'_>, subject: &str, error: PyErr) -> PyErr {
    if error.is_instance_of::<SycloneError>(py) {
        return PyErr::from_type(error.get_type(py), format!("{subject}: {}", error.value(py)));
    }
    error.add_note(py, format!("while reading {subject}")).err().unwrap_or(error)
}

pub fn warn_of_performance(py: Python<'_>, message: &str) -> PyResult<()> {
    let category = py.import("syclone.errors")?.getattr("PerformanceWarning")?;
    py.import("warnings")?.call_method1("warn", (message, category)).map(drop)
}

/// The name of a value's class, for messages.
pub fn class_name(value: &Bound<'_, PyAny>) -> String {
    value.get_type().name().map_or_else(|_| "object".to_owned(), |name| name.to_string())
}

fn internal(message: &str) -> PyErr {
    InternalError::new_err(format!("{message}\n   = note: this is a bug in syclone, not in your kernel"))
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let owned = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("a panic without a message")
}
