//! Arrays on NVIDIA GPUs: their queue, their place in the producer's stream, and the CUDA Array Interface.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use runtime::{Device, Queue, cuda};

use super::ArrayView;
use super::interfaces::{attribute, optional, read};
use crate::errors::LaunchError;
use crate::kernel::dtype::to_numpy;
use crate::once::intern;
use crate::runtime::exception;

/// The queue for memory on the GPU that CUDA numbers `ordinal`, in order with the producer's `stream`.
pub(super) fn queue(py: Python<'_>, ordinal: i32, stream: usize) -> PyResult<Queue> {
    cuda::device(ordinal).and_then(|device| following(device, stream)).map_err(|error| exception(py, error))
}

/// An object with `__cuda_array_interface__`.
pub(super) fn import(object: &Bound<'_, PyAny>) -> PyResult<Option<ArrayView>> {
    let Some(interface) = attribute(object, intern!(object.py(), "__cuda_array_interface__"))? else {
        return Ok(None);
    };
    let interface = interface.cast::<PyDict>()?;
    let mut view = read(object, interface, false)?.validated()?;
    let stream = optional(interface, "stream")?.map(|stream| stream.extract()).transpose()?;
    if stream == Some(0) {
        return Err(LaunchError::new_err("the CUDA Array Interface does not allow stream 0; use 1 or 2"));
    }
    // An empty array need not have an address.
    let device = if view.layout().is_empty() { cuda::device(0) } else { cuda::device_at(view.address) };
    let queue = device.and_then(|device| following(device, stream.unwrap_or(0)));
    view.queue = Some(queue.map_err(|error| exception(object.py(), error))?);
    Ok(Some(view))
}

/// The `__cuda_array_interface__` of an array whose queue has no work, so that it names no stream.
pub(super) fn describe<'py>(py: Python<'py>, view: &ArrayView) -> PyResult<Bound<'py, PyDict>> {
    let (interface, layout) = (PyDict::new(py), view.layout());
    interface.set_item("version", 3)?;
    interface.set_item("data", (if layout.is_empty() { 0 } else { view.address }, !view.writable))?;
    interface.set_item("shape", PyTuple::new(py, &view.shape)?)?;
    interface.set_item("strides", PyTuple::new(py, &view.strides)?)?;
    interface.set_item("typestr", to_numpy(py, view.dtype)?.getattr("str")?)?;
    Ok(interface)
}

fn following(device: Device, stream: usize) -> runtime::Result<Queue> {
    // SAFETY: the producer vouches for its stream, as it does for its address.
    unsafe { cuda::follow_stream(device, stream) }?;
    device.default_queue().cloned()
}
