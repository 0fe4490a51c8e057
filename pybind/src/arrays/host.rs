//! Reads NumPy arrays and CPU buffers.

use jit_core::{DType, Kind};
use numpy::npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, get_type_object};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;

use super::ArrayView;
use crate::errors::{LaunchError, TypingError};
use crate::once::intern;

pub fn is_numpy_scalar(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: both pointers are to live objects, and the GIL is held.
    unsafe {
        ffi::PyObject_TypeCheck(
            object.as_ptr(),
            get_type_object(object.py(), NpyTypes::PyGenericArrType_Type),
        ) != 0
    }
}

#[inline]
pub(super) fn numpy(array: &Bound<'_, PyUntypedArray>) -> PyResult<ArrayView> {
    if !array.is_exact_instance_of::<PyUntypedArray>() && is_masked(array)? {
        return Err(LaunchError::new_err(
            "a masked array's mask would be ignored; pass its .data or .filled()",
        ));
    }
    // SAFETY: the pointer is to a live NumPy array.
    let fields = unsafe { &(*array.as_array_ptr()).fields };
    ArrayView {
        address: fields.data as usize,
        dtype: element_type(&array.dtype())?,
        shape: array.shape().iter().map(|&extent| extent as i64).collect(),
        strides: array.strides().iter().map(|&stride| stride as i64).collect(),
        writable: fields.flags & NPY_ARRAY_WRITEABLE != 0,
        queue: None,
        owner: array.clone().into_any().unbind(),
    }
    .aligned()
}

pub(super) fn buffer(object: &Bound<'_, PyAny>) -> PyResult<Option<ArrayView>> {
    through_numpy(object, "asarray", None)
}

/// A contiguous buffer's bytes, whatever its elements are.
pub(super) fn raw_bytes(object: &Bound<'_, PyAny>) -> PyResult<Option<ArrayView>> {
    // Bytes written over references to objects would crash the interpreter.
    let holds_objects = object.cast::<PyUntypedArray>().is_ok_and(|array| array.dtype().has_object());
    if holds_objects { Ok(None) } else { through_numpy(object, "frombuffer", Some("uint8")) }
}

#[inline]
pub fn element_type(descr: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    let kind = match descr.kind() {
        b'b' => Some(Kind::Bool),
        b'i' => Some(Kind::Signed),
        b'u' => Some(Kind::Unsigned),
        b'f' => Some(Kind::Float),
        b'c' => Some(Kind::Complex),
        _ => None,
    };
    // Types from other packages, such as bfloat16, may borrow a kind.
    const FIRST_USER_TYPE: i32 = 256;
    match kind.and_then(|kind| DType::new(kind, descr.itemsize())).filter(|_| descr.num() < FIRST_USER_TYPE) {
        None => Err(TypingError::new_err(format!("arrays of {descr} are not supported"))),
        Some(dtype) if descr.is_native_byteorder() == Some(false) => Err(LaunchError::new_err(format!(
            "this array is byte-swapped ({descr}); convert it with .astype('{dtype}')"
        ))),
        Some(dtype) => Ok(dtype),
    }
}

fn through_numpy(
    object: &Bound<'_, PyAny>,
    function: &str,
    dtype: Option<&str>,
) -> PyResult<Option<ArrayView>> {
    // SAFETY: the pointer is to a live object.
    if unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) } == 0 {
        return Ok(None);
    }
    // The memoryview stops the exporter from resizing its memory.
    let py = object.py();
    let array =
        py.import(intern!(py, "numpy"))?.call_method1(function, (PyMemoryView::from(object)?, dtype))?;
    numpy(array.cast()?).map(Some)
}

#[cold]
fn is_masked(array: &Bound<'_, PyAny>) -> PyResult<bool> {
    // Importing `numpy.ma` is slow, and no array is masked until something has.
    let modules = array.py().import("sys")?.getattr("modules")?;
    modules
        .get_item("numpy.ma")
        .map_or(Ok(false), |module| array.is_instance(&module.getattr("MaskedArray")?))
}
