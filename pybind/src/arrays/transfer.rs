//! Copies between arrays on a device and NumPy's.

use dispatch::profile::Activity;
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use runtime::{Device, Queue, staging};

use super::{ArrayView, host, view};
use crate::errors::InvalidValueError;
use crate::kernel::dtype::to_numpy;
use crate::once::intern;
use crate::profile::copying;
use crate::runtime::blocking;

/// A NumPy array with the elements of any array, once its queue's work is over.
///
/// A NumPy array is returned as it is.
#[pyfunction]
pub fn asnumpy<'py>(a: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if !a.is_instance_of::<PyUntypedArray>()
        && let Some(view) = view(a)?
    {
        return download(a.py(), &view);
    }
    numpy(a.py())?.call_method1(intern!(a.py(), "asanyarray"), (a,))
}

/// A new NumPy array, in Fortran order if `from` is.
pub(super) fn download<'py>(py: Python<'py>, from: &ArrayView) -> PyResult<Bound<'py, PyAny>> {
    if let Some(transposed) = as_c_ordered(py, from) {
        return download(py, &transposed)?.getattr(intern!(py, "T"));
    }
    let array = numpy(py)?
        .call_method1(intern!(py, "empty"), (PyTuple::new(py, &from.shape)?, to_numpy(py, from.dtype)?))?;
    let to = host::numpy(array.cast()?)?.address;
    let (queue, layout) = (queue_of(py, from)?, from.layout());
    // SAFETY: the view describes live memory, and the new array has as many elements.
    copying(py, queue, Activity::Download(layout.bytes()), |interrupt| unsafe {
        staging::download(queue, &layout, to, interrupt)
    })?;
    Ok(array)
}

/// Stores `value` in `to`, with NumPy's rules for conversion and broadcasting.
pub(super) fn assign(to: &ArrayView, value: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = value.py();
    if !to.writable {
        return Err(InvalidValueError::new_err("the destination of this assignment is read-only"));
    }
    let source = if value.is_instance_of::<PyUntypedArray>() { None } else { view(value)? };
    let value = match source {
        Some(from) if copies_directly(to, &from) => return copy(py, to, &from),
        Some(from) => download(py, &from)?,
        None => value.clone(),
    };
    let numpy = numpy(py)?;
    let value = numpy.call_method1(intern!(py, "asarray"), (value, to_numpy(py, to.dtype)?))?;
    let value = numpy.call_method1(intern!(py, "broadcast_to"), (value, PyTuple::new(py, &to.shape)?))?;
    match as_c_ordered(py, to) {
        Some(transposed) => upload(&transposed, &value.getattr(intern!(py, "T"))?),
        None => upload(to, &value),
    }
}

/// `value` is a NumPy array with the shape and dtype of `to`.
fn upload(to: &ArrayView, value: &Bound<'_, PyAny>) -> PyResult<()> {
    let (py, span, size) = (value.py(), to.layout().span(), to.dtype.size());
    let (queue, layout) = (queue_of(py, to)?, to.layout());
    let usable = host::numpy(value.cast()?).ok().filter(|from| !overlap(to, from));
    let is_one_value = |from: &&ArrayView| from.layout().span().len() == size;
    if let Some(from) = usable.as_ref().filter(is_one_value)
        && layout.is_c_contiguous()
        && span.start.is_multiple_of(size)
    {
        // SAFETY: `from` is one live element on the host, and `to` fills its span.
        return blocking(py, |interrupt| unsafe {
            let pattern = std::slice::from_raw_parts(from.address as *const u8, size);
            queue.fill(span.start, pattern, span.len(), interrupt)
        });
    }
    let from = match usable.filter(|from| from.layout().is_c_contiguous()) {
        Some(from) => from,
        None => host::numpy(value.call_method1(intern!(py, "copy"), ("C",))?.cast()?)?,
    };
    // SAFETY: both views describe live memory, apart from each other, with the same number of elements.
    copying(py, queue, Activity::Upload(layout.bytes()), |interrupt| unsafe {
        staging::upload(queue, &layout, from.address, interrupt)
    })
}

fn copies_directly(to: &ArrayView, from: &ArrayView) -> bool {
    (to.dtype, &to.shape) == (from.dtype, &from.shape)
        && to.layout().is_c_contiguous()
        && from.layout().is_c_contiguous()
        && to.queue.as_ref().is_some_and(|queue| from.is_reachable_from(queue))
        && !overlap(to, from)
}

fn copy(py: Python<'_>, to: &ArrayView, from: &ArrayView) -> PyResult<()> {
    let (source, queue, bytes) = (queue_of(py, from)?, queue_of(py, to)?, to.layout().bytes());
    copying(py, queue, Activity::Copy(bytes), |interrupt| {
        source.wait(interrupt)?;
        // SAFETY: `copies_directly` found both contiguous and of one size.
        unsafe { queue.memcpy(to.address, from.address, bytes, interrupt) }
    })
}

fn overlap(a: &ArrayView, b: &ArrayView) -> bool {
    let (a, b) = (a.layout().span(), b.layout().span());
    a.start < b.end && b.start < a.end
}

/// The transpose of an array that is in Fortran order only.
fn as_c_ordered(py: Python<'_>, view: &ArrayView) -> Option<ArrayView> {
    (!view.layout().is_c_contiguous())
        .then(|| view.transposed(py))
        .filter(|view| view.layout().is_c_contiguous())
}

fn queue_of<'a>(py: Python<'_>, view: &'a ArrayView) -> PyResult<&'a Queue> {
    view.queue.as_ref().map_or_else(|| blocking(py, |_| Device::native_cpu().default_queue()), Ok)
}

fn numpy(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import(intern!(py, "numpy"))
}
