//! Reading and assigning to arrays on a device.
//!
//! NumPy converts and broadcasts, and copies whatever is in ordinary memory. On any other device, a few
//! runs of adjacent elements take a command each, and more take a kernel. Nothing but an array's own
//! elements is ever written.

use dispatch::profile::{Activity, Probe};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyFloat, PyInt};
use runtime::{Device, Queue, UsmKind, staging};

use super::{Array, ArrayView, Extents, host, strided, view};
use crate::errors::InvalidValueError;
use crate::once::intern;
use crate::profile::copying;
use crate::runtime::blocking;

/// A detour through the host of this many bytes costs about as much as a launch, and needs no compile.
const SMALL_BYTES: usize = 128 << 10;

/// A NumPy array with the elements of any array, once its queue's work is over.
///
/// A NumPy array is returned as it is.
#[pyfunction]
pub fn asnumpy<'py>(a: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if a.is_instance_of::<PyUntypedArray>() {
        return Ok(a.clone());
    }
    let array = if is_python_number(a) { None } else { view(a)? };
    array.map_or_else(|| host::convert(a, None), |view| download(a.py(), &view)).map(Bound::into_any)
}

/// A new NumPy array, in Fortran order if `from` is.
pub(super) fn download<'py>(py: Python<'py>, from: &ArrayView) -> PyResult<Bound<'py, PyUntypedArray>> {
    let (queue, layout) = (queue_of(py, from)?, from.layout());
    let activity = Activity::Download(layout.bytes());
    if queue.device().is_native_cpu() {
        return with_numpy(py, queue, activity, || host::duplicate(&host::lend(py, from)?));
    }
    if from.is_fortran() {
        return Ok(download(py, &from.transposed(py))?.getattr(intern!(py, "T"))?.cast_into()?);
    }
    if layout.span().len() > SMALL_BYTES && !layout.has_few_runs() && strided::is_possible(queue) {
        let packed = scratch(py, queue, from)?;
        strided::copy(py, &packed, from)?;
        return download(py, &packed.view);
    }
    let array = host::empty(py, &from.shape, from.dtype)?;
    let to = host::numpy(&array)?.address;
    // SAFETY: the view describes live memory, and the new array has as many elements.
    copying(py, queue, activity, |interrupt| unsafe { staging::download(queue, &layout, to, interrupt) })?;
    Ok(array)
}

/// Stores `value` in `to`, with NumPy's rules for conversion and broadcasting.
pub(super) fn assign(to: &Array, value: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = value.py();
    if !to.view.writable {
        return Err(InvalidValueError::new_err("the destination of this assignment is read-only"));
    }
    let is_on_host = is_python_number(value) || value.is_instance_of::<PyUntypedArray>();
    let Some(from) = (if is_on_host { None } else { view(value)? }) else {
        return assign_host_data(to, value);
    };
    if copies_directly(to, &from) {
        return copy(py, to, &from);
    }
    let source = queue_of(py, &from)?;
    blocking(py, |interrupt| source.wait(interrupt))?;
    if source.device().is_native_cpu() {
        return assign_host_data(to, &host::lend(py, &from)?.into_any());
    }
    let is_beside = source.device() == to.queue().device() && from.is_reachable_from(to.queue());
    if !is_beside || !strided::converts(source, from.dtype, to.view.dtype) || !suits_kernel(to, &from.shape) {
        return assign_host_data(to, &download(py, &from)?.into_any());
    }
    if !to.view.may_overlap(&from) {
        return strided::copy(py, to, &from);
    }
    let earlier = scratch(py, to.queue(), &from)?;
    strided::copy(py, &earlier, &from)?;
    strided::copy(py, to, &earlier.view)
}

/// `value` is anything that NumPy can convert.
fn assign_host_data(to: &Array, value: &Bound<'_, PyAny>) -> PyResult<()> {
    let (py, queue, layout) = (value.py(), to.queue(), to.view.layout());
    let is_packed = layout.is_c_contiguous() || layout.is_f_contiguous();
    let is_fill = is_packed
        && layout.address.is_multiple_of(layout.item_size)
        && (is_python_number(value) || host::is_numpy_scalar(value));
    if is_fill {
        let element = host::numpy(&host::convert(value, Some(to.view.dtype))?)?;
        // SAFETY: `element` is one live element on the host, and `to` fills its span.
        return blocking(py, |interrupt| unsafe {
            let pattern = std::slice::from_raw_parts(element.address as *const u8, layout.item_size);
            queue.fill(layout.address, pattern, layout.bytes(), interrupt)
        });
    }
    if queue.device().is_native_cpu() {
        let store = || host::store(&host::lend(py, &to.view)?, value);
        return with_numpy(py, queue, Activity::Upload(layout.bytes()), store);
    }
    let value = host::convert(value, Some(to.view.dtype))?;
    let shape: Extents = value.shape().iter().map(|&extent| extent as i64).collect();
    if to.view.is_fortran() && shape == to.view.shape {
        return assign_host_data(&to.transposed(py), &value.getattr(intern!(py, "T"))?);
    }
    let fills_runs = layout.has_few_runs() && shape.iter().product::<i64>() == to.size() as i64;
    if !fills_runs && suits_kernel(to, &shape) {
        let staged = Array::allocate(py, queue, UsmKind::Device, to.view.dtype, &shape, None)?;
        upload(queue, &staged.view, &value)?;
        return strided::copy(py, to, &staged.view);
    }
    upload(queue, &to.view, &value)
}

/// Copies run by run. `value` has the dtype of `to`.
fn upload(queue: &Queue, to: &ArrayView, value: &Bound<'_, PyUntypedArray>) -> PyResult<()> {
    let (py, layout) = (value.py(), to.layout());
    let is_ready =
        |from: &ArrayView| from.shape == to.shape && value.is_c_contiguous() && !to.may_overlap(from);
    let from = match host::numpy(value).ok().filter(is_ready) {
        Some(from) => from,
        None => {
            let packed = host::empty(py, &to.shape, to.dtype)?;
            host::store(&packed, value)?;
            host::numpy(&packed)?
        }
    };
    // SAFETY: both views describe live memory, apart from each other, with the same number of elements.
    copying(py, queue, Activity::Upload(layout.bytes()), |interrupt| unsafe {
        staging::upload(queue, &layout, from.address, interrupt)
    })
}

/// Whether a kernel can fill `to` from an array of this shape, and is worth its compile.
fn suits_kernel(to: &Array, shape: &[i64]) -> bool {
    let layout = to.view.layout();
    (!layout.has_few_runs() || layout.bytes() > SMALL_BYTES)
        && strided::is_possible(to.queue())
        && strided::broadcasts(shape, &to.view.shape)
}

fn copies_directly(to: &Array, from: &ArrayView) -> bool {
    let (own, other) = (to.view.layout(), from.layout());
    (to.view.dtype, &to.view.shape) == (from.dtype, &from.shape)
        && (own.is_c_contiguous() && other.is_c_contiguous()
            || own.is_f_contiguous() && other.is_f_contiguous())
        && from.is_reachable_from(to.queue())
        && !to.view.may_overlap(from)
}

fn copy(py: Python<'_>, to: &Array, from: &ArrayView) -> PyResult<()> {
    let (source, queue, bytes) = (queue_of(py, from)?, to.queue(), from.layout().bytes());
    copying(py, queue, Activity::Copy(bytes), |interrupt| {
        source.wait(interrupt)?;
        // SAFETY: `copies_directly` found both contiguous and of one size.
        unsafe { queue.memcpy(to.view.address, from.address, bytes, interrupt) }
    })
}

/// As [`copying`], for a copy that NumPy makes.
fn with_numpy<T>(
    py: Python<'_>,
    queue: &Queue,
    activity: Activity,
    copy: impl FnOnce() -> PyResult<T>,
) -> PyResult<T> {
    blocking(py, |interrupt| queue.wait(interrupt))?;
    Probe::new(None, queue).time(activity, copy)
}

fn scratch(py: Python<'_>, queue: &Queue, like: &ArrayView) -> PyResult<Array> {
    Array::allocate(py, queue, UsmKind::Device, like.dtype, &like.shape, None)
}

fn is_python_number(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyFloat>()
        || value.is_instance_of::<PyInt>()
        || value.is_instance_of::<PyComplex>()
}

fn queue_of<'a>(py: Python<'_>, view: &'a ArrayView) -> PyResult<&'a Queue> {
    view.queue.as_ref().map_or_else(|| blocking(py, |_| Device::native_cpu().default_queue()), Ok)
}
