//! Reads dpnp's arrays, and reads and writes the dictionaries by which SYCL and CUDA libraries
//! describe theirs.

use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use runtime::Queue;

use super::host::element_type;
use super::{ArrayView, Extents, byte_strides};
use crate::errors::{LaunchError, class_name};
use crate::kernel::dtype::to_numpy;
use crate::once::{Once, intern};
use crate::runtime::dpctl;

/// A `dpnp.ndarray` or a `usm_ndarray`, whose attributes are five times as quick as its dictionary.
pub(super) fn dpnp(object: &Bound<'_, PyAny>) -> PyResult<Option<ArrayView>> {
    let py = object.py();
    let array = attribute(object, intern!(py, "__usm_ndarray__"))?.unwrap_or_else(|| object.clone());
    if array.get_type().name()? != "usm_ndarray" {
        return Ok(None);
    }
    let Some(address) = array.getattr_opt(intern!(py, "_pointer"))? else { return Ok(None) };
    let dtype = element_type(array.getattr(intern!(py, "dtype"))?.cast()?)?;
    let shape = extents(&array.getattr(intern!(py, "shape"))?)?;
    let strides = extents(&array.getattr(intern!(py, "strides"))?)?;
    let view = ArrayView {
        address: address.extract()?,
        dtype,
        strides: byte_strides(Some(&strides), dtype.size(), &shape, dtype),
        shape,
        writable: array.getattr(intern!(py, "flags"))?.getattr(intern!(py, "writable"))?.is_truthy()?,
        queue: Some(sycl_queue(&array.getattr(intern!(py, "sycl_queue"))?)?),
        owner: array.unbind(),
    };
    view.validated().map(Some)
}

/// An object with `__sycl_usm_array_interface__`, whose strides and offset count elements.
pub(super) fn sycl(object: &Bound<'_, PyAny>) -> PyResult<Option<ArrayView>> {
    let Some(interface) = attribute(object, intern!(object.py(), "__sycl_usm_array_interface__"))? else {
        return Ok(None);
    };
    let interface = interface.cast::<PyDict>()?;
    let mut view = read(object, interface, true)?;
    view.queue = Some(sycl_queue(&interface.as_any().get_item("syclobj")?)?);
    let offset: isize = optional(interface, "offset")?.map_or(Ok(0), |offset| offset.extract())?;
    view.address = view.address.wrapping_add_signed(offset.wrapping_mul(view.dtype.size() as isize));
    // dpctl's memory objects set the flag that means read-only everywhere else.
    view.writable |= object.get_type().module()?.to_str()?.starts_with("dpctl.memory");
    view.validated().map(Some)
}

/// The `__sycl_usm_array_interface__` of an array on `queue`, which belongs to the `sycl` driver.
pub(super) fn describe<'py>(
    py: Python<'py>,
    view: &ArrayView,
    queue: &Queue,
) -> PyResult<Bound<'py, PyDict>> {
    let (start, size) = (view.layout().span().start, view.dtype.size());
    let interface = PyDict::new(py);
    interface.set_item("version", 1)?;
    interface.set_item("data", (start, !view.writable))?;
    interface.set_item("offset", (view.address - start) / size)?;
    interface.set_item("shape", PyTuple::new(py, &view.shape)?)?;
    interface
        .set_item("strides", PyTuple::new(py, view.strides.iter().map(|stride| stride / size as i64))?)?;
    interface.set_item("typestr", to_numpy(py, view.dtype)?.getattr("str")?)?;
    interface.set_item("syclobj", dpctl::export_queue(py, queue)?)?;
    Ok(interface)
}

/// The entries that both dictionaries share with NumPy's `__array_interface__`. They name no queue.
pub(super) fn read(
    object: &Bound<'_, PyAny>,
    interface: &Bound<'_, PyDict>,
    strides_count_elements: bool,
) -> PyResult<ArrayView> {
    if optional(interface, "mask")?.is_some() {
        return Err(LaunchError::new_err("a masked array's mask would be ignored; pass its data"));
    }
    let required = |key| interface.as_any().get_item(key);
    let (address, read_only): (usize, Bound<'_, PyAny>) = required("data")?.extract()?;
    let dtype = element_type(&PyArrayDescr::new(object.py(), required("typestr")?)?)?;
    let shape = extents(&required("shape")?)?;
    let strides = optional(interface, "strides")?.map(|strides| extents(&strides)).transpose()?;
    let unit = if strides_count_elements { dtype.size() } else { 1 };
    Ok(ArrayView {
        address,
        dtype,
        strides: byte_strides(strides.as_deref(), unit, &shape, dtype),
        shape,
        writable: !read_only.is_truthy()?,
        queue: None,
        owner: object.clone().unbind(),
    })
}

/// An attribute that is usually absent. Under the stable ABI, only the builtin finds that out without
/// making an exception.
pub(super) fn attribute<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    static GETATTR: Once<Py<PyAny>> = Once::new();
    let py = object.py();
    let found = GETATTR.import(py, "builtins", "getattr")?.call1((object, name, py.None()))?;
    Ok(Some(found).filter(|found| !found.is_none()))
}

pub(super) fn optional<'py>(
    interface: &Bound<'py, PyDict>,
    key: &str,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    Ok(interface.get_item(key)?.filter(|value| !value.is_none()))
}

fn extents(tuple: &Bound<'_, PyAny>) -> PyResult<Extents> {
    tuple.try_iter()?.map(|extent| extent?.extract()).collect()
}

fn sycl_queue(object: &Bound<'_, PyAny>) -> PyResult<Queue> {
    dpctl::queue(object)?.ok_or_else(|| {
        LaunchError::new_err(format!(
            "a SYCL array must name a dpctl.SyclQueue, not a {}",
            class_name(object)
        ))
    })
}
