//! Reads NumPy arrays and CPU buffers, and has NumPy make and copy arrays.

use std::{ptr, slice};

use jit_core::{DType, Kind};
use numpy::npyffi::{
    NPY_ARRAY_ENSUREARRAY, NPY_ARRAY_FORCECAST, NPY_ARRAY_WRITEABLE, NPY_ORDER, NpyTypes, PY_ARRAY_API,
    get_type_object,
};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyMemoryView};

use super::ArrayView;
use crate::errors::{LaunchError, TypingError};
use crate::kernel::dtype::to_numpy;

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
    refuse_masked(array)?;
    let dispatch::Array { address, dtype, shape, strides, writable, .. } = describe(array)?;
    let owner = array.clone().into_any().unbind();
    ArrayView { address, dtype, shape: shape.into(), strides: strides.into(), writable, queue: None, owner }
        .aligned()
}

/// What NumPy says of an array, which may be unaligned.
#[inline]
pub fn describe<'a>(array: &'a Bound<'_, PyUntypedArray>) -> PyResult<dispatch::Array<'a>> {
    const _: () = assert!(size_of::<isize>() == size_of::<i64>());
    let [shape, strides] = [array.shape().as_ptr().cast::<i64>(), array.strides().as_ptr().cast()];
    // SAFETY: the array is alive, and each list has an integer of this size for each dimension.
    let (fields, [shape, strides]) = unsafe {
        (
            &(*array.as_array_ptr()).fields,
            [shape, strides].map(|list| slice::from_raw_parts(list, array.ndim())),
        )
    };
    let (address, writable) = (fields.data as usize, fields.flags & NPY_ARRAY_WRITEABLE != 0);
    Ok(dispatch::Array {
        address,
        dtype: element_type(&array.dtype())?,
        shape,
        strides,
        writable,
        queue: None,
    })
}

#[inline]
pub(super) fn refuse_masked(array: &Bound<'_, PyUntypedArray>) -> PyResult<()> {
    if !array.is_exact_instance_of::<PyUntypedArray>() && is_masked(array)? {
        return Err(LaunchError::new_err(
            "a masked array's mask would be ignored; pass its .data or .filled()",
        ));
    }
    Ok(())
}

/// A NumPy array over the memory of `view`, which the host can reach.
pub(super) fn lend<'py>(py: Python<'py>, view: &ArrayView) -> PyResult<Bound<'py, PyUntypedArray>> {
    let flags = if view.writable { NPY_ARRAY_WRITEABLE } else { 0 };
    // SAFETY: NumPy copies the two lists, whose integers are its own size, and takes over the references to
    // the dtype and to the owner, which keeps the memory alive.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            get_type_object(py, NpyTypes::PyArray_Type),
            to_numpy(py, view.dtype)?.into_dtype_ptr(),
            view.shape.len() as _,
            view.shape.as_ptr() as _,
            view.strides.as_ptr() as _,
            view.address as _,
            flags,
            ptr::null_mut(),
        );
        let array = made(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(
            py,
            array.as_array_ptr(),
            view.owner.clone_ref(py).into_ptr(),
        ) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// `np.empty(shape, dtype)`.
pub(super) fn empty<'py>(
    py: Python<'py>,
    shape: &[i64],
    dtype: DType,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let descr = to_numpy(py, dtype)?.into_dtype_ptr();
    // SAFETY: NumPy copies the shape, and takes over the reference to the dtype.
    unsafe { made(py, PY_ARRAY_API.PyArray_Empty(py, shape.len() as _, shape.as_ptr() as _, descr, 0)) }
}

/// `np.asarray(value, dtype)`.
pub(super) fn convert<'py>(
    value: &Bound<'py, PyAny>,
    dtype: Option<DType>,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let (py, flags) = (value.py(), NPY_ARRAY_ENSUREARRAY | NPY_ARRAY_FORCECAST);
    let descr = dtype.map(|dtype| to_numpy(py, dtype)).transpose()?;
    let descr = descr.map_or(ptr::null_mut(), PyArrayDescrMethods::into_dtype_ptr);
    // SAFETY: `value` is live, and NumPy takes over the reference to the dtype, if there is one.
    unsafe { made(py, PY_ARRAY_API.PyArray_FromAny(py, value.as_ptr(), descr, 0, 0, flags, ptr::null_mut())) }
}

/// `array.copy("A")`.
pub(super) fn duplicate<'py>(array: &Bound<'py, PyUntypedArray>) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = array.py();
    // SAFETY: the pointer is to a live NumPy array.
    unsafe { made(py, PY_ARRAY_API.PyArray_NewCopy(py, array.as_array_ptr(), NPY_ORDER::NPY_ANYORDER)) }
}

/// `array[...] = value`.
pub(super) fn store(array: &Bound<'_, PyUntypedArray>, value: &Bound<'_, PyAny>) -> PyResult<()> {
    array.set_item(PyEllipsis::get(array.py()), value)
}

pub(super) fn buffer(object: &Bound<'_, PyAny>) -> PyResult<Option<ArrayView>> {
    through_numpy(object, |buffer| convert(&buffer, None))
}

/// A contiguous buffer's bytes, whatever its elements are.
pub(super) fn raw_bytes(object: &Bound<'_, PyAny>) -> PyResult<Option<ArrayView>> {
    // Bytes written over references to objects would crash the interpreter.
    let holds_objects = object.cast::<PyUntypedArray>().is_ok_and(|array| array.dtype().has_object());
    if holds_objects {
        return Ok(None);
    }
    through_numpy(object, |buffer| {
        Ok(buffer.py().import("numpy")?.call_method1("frombuffer", (buffer, "uint8"))?.cast_into()?)
    })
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

/// # Safety
/// `array` is a new reference to a NumPy array, or null with an exception set.
unsafe fn made(py: Python<'_>, array: *mut ffi::PyObject) -> PyResult<Bound<'_, PyUntypedArray>> {
    // SAFETY: the caller's contract.
    unsafe { Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked()) }
}

fn through_numpy(
    object: &Bound<'_, PyAny>,
    wrap: impl for<'py> FnOnce(Bound<'py, PyAny>) -> PyResult<Bound<'py, PyUntypedArray>>,
) -> PyResult<Option<ArrayView>> {
    // SAFETY: the pointer is to a live object.
    if unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) } == 0 {
        return Ok(None);
    }
    // The memoryview stops the exporter from resizing its memory.
    numpy(&wrap(PyMemoryView::from(object)?.into_any())?).map(Some)
}

#[cold]
fn is_masked(array: &Bound<'_, PyAny>) -> PyResult<bool> {
    // Importing `numpy.ma` is slow, and no array is masked until something has.
    let modules = array.py().import("sys")?.getattr("modules")?;
    modules
        .get_item("numpy.ma")
        .map_or(Ok(false), |module| array.is_instance(&module.getattr("MaskedArray")?))
}
