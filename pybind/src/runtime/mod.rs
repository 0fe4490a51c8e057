//! The classes of `syclone.runtime`, and how the runtime's waits and errors reach Python.

mod context;
mod device;
pub mod dpctl;
mod event;
mod memory;
mod platform;
mod program;
mod queue;
mod submit;

use std::cell::Cell;
use std::path::PathBuf;

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyString;
use runtime::{Error, Interrupt};

pub use self::context::SyclContext;
pub use self::device::SyclDevice;
pub use self::event::{SyclEvent, events_from};
pub use self::memory::Memory;
pub use self::queue::{SyclQueue, queue_from, queue_or_default, select_queue};
use crate::errors::{
    DeviceError, InvalidValueError, LaunchError, SyclDeviceCreationError, SyclProgramCompilationError,
    USMAllocationError,
};
use crate::fork;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    let path = py.import("sys")?.getattr("path")?;
    runtime::add_package_dirs(
        // An empty entry is the working directory, which is no place to load a driver from.
        path.try_iter()?
            .filter_map(|dir| dir.ok()?.extract::<PathBuf>().ok())
            .filter(|dir| dir.is_absolute()),
    );
    py.import("atexit")?.call_method1("register", (wrap_pyfunction!(shutdown, module)?,))?;
    module.add_class::<platform::SyclPlatform>()?;
    module.add_class::<SyclDevice>()?;
    module.add_class::<SyclContext>()?;
    module.add_class::<SyclQueue>()?;
    module.add_class::<SyclEvent>()?;
    module.add_class::<Memory>()?;
    module.add_class::<program::SyclProgram>()?;
    module.add_class::<program::SyclKernel>()?;
    module.add_class::<submit::RawKernelArg>()?;
    module.add_function(wrap_pyfunction!(platform::get_platforms, module)?)?;
    module.add_function(wrap_pyfunction!(platform::drivers, module)?)?;
    module.add_function(wrap_pyfunction!(queue::select_queue, module)?)?;
    module.add_function(wrap_pyfunction!(program::check_spirv, module)?)?;
    module.add_function(wrap_pyfunction!(program::build_spirv, module)?)?;
    module.add_function(wrap_pyfunction!(program::create_program_from_source, module)?)
}

/// Runs a call that may wait, with the GIL released and Ctrl-C honoured.
pub fn blocking<T: Send>(
    py: Python<'_>,
    call: impl Send + FnOnce(Interrupt<'_>) -> runtime::Result<T>,
) -> PyResult<T> {
    fork::detach(py, || call(&interrupted)).map_err(|error| exception(py, error))
}

thread_local! {
    /// What a signal handler raised, between [`interrupted`] and [`exception`].
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs Python's signal handlers and says whether one raised. [`exception`] then turns
/// `Error::Interrupted` into what it raised.
pub fn interrupted() -> bool {
    // Only the main thread runs handlers, and taking the GIL to learn that would stall a kernel.
    // SAFETY: neither call has preconditions.
    let is_main = unsafe { libc::gettid() == libc::getpid() };
    let check = || Python::try_attach(|py| py.check_signals().err()).flatten();
    let raised = fork::stand_aside(|| is_main.then(check).flatten());
    raised.map(|raised| RAISED.set(Some(raised))).is_some()
}

pub fn exception(py: Python<'_>, error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::NoDevice(_) => SyclDeviceCreationError::new_err(message),
        Error::Invalid(_) => InvalidValueError::new_err(message),
        Error::Range(_) | Error::Arguments(_) => LaunchError::new_err(message),
        Error::Build(_) => SyclProgramCompilationError::new_err(message),
        Error::OutOfMemory { .. } => USMAllocationError::new_err(message),
        Error::Unsupported(_) | Error::Driver(_) | Error::Forked(_) => DeviceError::new_err(message),
        Error::Interrupted => RAISED.take().unwrap_or_else(|| PyKeyboardInterrupt::new_err(())),
        Error::Fault(fault) => crate::errors::fault(py, &*fault),
    }
}

#[pyfunction]
fn shutdown(py: Python<'_>) {
    fork::detach(py, || runtime::shutdown(&interrupted));
    RAISED.take();
}

/// A member of one of the enums in `syclone.runtime.enum_types`.
fn enum_member<'py>(py: Python<'py>, class: &str, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("syclone.runtime.enum_types")?.getattr(class)?.getattr(name)
}

/// Writes to `sys.stdout`, which a notebook or a test may have replaced.
fn print(py: Python<'_>, text: &str) -> PyResult<()> {
    py.import("builtins")?.call_method1("print", (PyString::new(py, text.trim_end()),)).map(drop)
}

/// Carries an exception from Python code that the runtime called, such as a `KeyboardInterrupt`, out
/// through the runtime to [`exception`].
fn raised(error: PyErr) -> Error {
    RAISED.set(Some(error));
    Error::Interrupted
}
