//! `SyclContext`.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use runtime::Context;

use super::SyclDevice;
use super::device::select_for;
use crate::errors::SyclContextCreationError;
use crate::fork;

/// Devices that share allocations and programs: `SyclContext(device)`, with a `SyclDevice` or a filter
/// string, is its platform's default context; `SyclContext([devices])` is a new one.
#[pyclass(module = "syclone.runtime", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub struct SyclContext(pub Context);

#[pymethods]
impl SyclContext {
    #[new]
    #[pyo3(signature = (arg=None))]
    fn new(py: Python<'_>, arg: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        if let Some(other) = arg.and_then(|arg| arg.cast::<Self>().ok()) {
            return Ok(Self(other.get().0.clone()));
        }
        let select = |device: Option<&Bound<'_, PyAny>>| select_for::<SyclContextCreationError>(py, device);
        let context =
            match arg.filter(|arg| arg.is_instance_of::<PyList>() || arg.is_instance_of::<PyTuple>()) {
                Some(list) => {
                    let devices: Vec<_> =
                        list.try_iter()?.map(|device| select(Some(&device?))).collect::<PyResult<_>>()?;
                    fork::detach(py, || Context::new(&devices))
                }
                None => {
                    let platform = select(arg)?.platform();
                    fork::detach(py, || platform.default_context().cloned())
                }
            };
        context.map(Self).map_err(|error| SyclContextCreationError::new_err(error.to_string()))
    }

    fn get_devices(&self) -> Vec<SyclDevice> {
        self.0.devices().iter().copied().map(SyclDevice).collect()
    }

    #[getter]
    fn device_count(&self) -> usize {
        self.0.devices().len()
    }

    fn __repr__(&self) -> String {
        let devices: Vec<_> = self.0.devices().iter().map(ToString::to_string).collect();
        format!("<syclone.runtime.SyclContext {} [{}]>", self.0.id(), devices.join(", "))
    }
}
