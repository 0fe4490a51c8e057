//! The constructors of syclone arrays.

use jit_core::DType;
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};
use runtime::{Aspect, Queue, UsmKind};

use super::array::share;
use super::transfer::assign;
use super::{Array, Extents, host, usm_kind};
use crate::errors::{InvalidValueError, class_name};
use crate::once::intern;
use crate::runtime::{queue_from, queue_or_default};

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

/// NumPy's limit.
const MAX_RANK: usize = 64;

#[derive(Clone, Copy)]
enum Order {
    C,
    Fortran,
}

/// An uninitialised array. The default dtype is float64, or float32 on a device without fp64.
///
/// `device` is a filter string, a device or a queue, ours or dpctl's. With neither `device` nor
/// `sycl_queue`, the array goes to the device of `SYCLONE_DEVICE`, or else to `native_cpu`.
#[pyfunction]
#[pyo3(signature = (shape, dtype=None, *, order="C", device=None, usm_type=None, sycl_queue=None))]
pub fn empty(
    shape: Object<'_, '_>,
    dtype: Option<Object<'_, '_>>,
    order: &str,
    device: Option<Object<'_, '_>>,
    usm_type: Option<&str>,
    sycl_queue: Option<Object<'_, '_>>,
) -> PyResult<Array> {
    let py = shape.py();
    let queue = queue_or_default(py, queue_from(device, sycl_queue)?)?;
    let dtype = dtype.map_or(Ok(supported(DType::Float64, &queue)), element_type)?;
    allocate(py, &queue, usm_type.map(usm_kind).transpose()?, dtype, extents(shape)?, Order::parse(order)?)
}

/// An array filled with `fill_value`, whose type is the default dtype.
#[pyfunction]
#[pyo3(signature = (shape, fill_value, dtype=None, *, order="C", device=None, usm_type=None, sycl_queue=None))]
pub fn full(
    shape: Object<'_, '_>,
    fill_value: Object<'_, '_>,
    dtype: Option<Object<'_, '_>>,
    order: &str,
    device: Option<Object<'_, '_>>,
    usm_type: Option<&str>,
    sycl_queue: Option<Object<'_, '_>>,
) -> PyResult<Array> {
    let py = shape.py();
    let queue = queue_or_default(py, queue_from(device, sycl_queue)?)?;
    let dtype = match dtype {
        Some(dtype) => element_type(dtype)?,
        None => inferred(fill_value, super::asnumpy(fill_value)?.cast()?, &queue)?,
    };
    let kind = usm_type.map(usm_kind).transpose()?;
    let array = allocate(py, &queue, kind, dtype, extents(shape)?, Order::parse(order)?)?;
    assign(&array, fill_value).map(|()| array)
}

/// An array of zeros, with the default dtype of `empty`.
#[pyfunction]
#[pyo3(signature = (shape, dtype=None, *, order="C", device=None, usm_type=None, sycl_queue=None))]
pub fn zeros(
    shape: Object<'_, '_>,
    dtype: Option<Object<'_, '_>>,
    order: &str,
    device: Option<Object<'_, '_>>,
    usm_type: Option<&str>,
    sycl_queue: Option<Object<'_, '_>>,
) -> PyResult<Array> {
    full(shape, &PyFloat::new(shape.py(), 0.0), dtype, order, device, usm_type, sycl_queue)
}

/// An array of ones, with the default dtype of `empty`.
#[pyfunction]
#[pyo3(signature = (shape, dtype=None, *, order="C", device=None, usm_type=None, sycl_queue=None))]
pub fn ones(
    shape: Object<'_, '_>,
    dtype: Option<Object<'_, '_>>,
    order: &str,
    device: Option<Object<'_, '_>>,
    usm_type: Option<&str>,
    sycl_queue: Option<Object<'_, '_>>,
) -> PyResult<Array> {
    full(shape, &PyFloat::new(shape.py(), 1.0), dtype, order, device, usm_type, sycl_queue)
}

/// `a` as a syclone array.
///
/// Host data is copied. An array on a device, ours or another library's, stays on its queue and
/// shares its memory, unless the other arguments ask for something else. `order="K"` keeps Fortran
/// order, and makes any other layout that it copies C-ordered.
#[pyfunction]
#[pyo3(signature = (a, dtype=None, *, order="K", copy=None, device=None, usm_type=None, sycl_queue=None))]
pub fn asarray<'py>(
    a: Object<'_, 'py>,
    dtype: Option<Object<'_, 'py>>,
    order: &str,
    copy: Option<bool>,
    device: Option<Object<'_, 'py>>,
    usm_type: Option<&str>,
    sycl_queue: Option<Object<'_, 'py>>,
) -> PyResult<Bound<'py, Array>> {
    let py = a.py();
    let wanted = Wanted {
        queue: queue_from(device, sycl_queue)?,
        kind: usm_type.map(usm_kind).transpose()?,
        dtype: dtype.map(element_type).transpose()?,
        order: (order != "K").then(|| Order::parse(order)).transpose()?,
        copy,
    };
    if let Ok(array) = a.cast::<Array>() {
        return wanted.convert(array);
    }
    let data = match a.cast::<PyUntypedArray>() {
        Ok(array) => host::refuse_masked(array).map(|()| a.clone())?,
        Err(_) => match super::view(a)? {
            Some(view) if view.queue.is_some() => {
                return wanted.convert(&Bound::new(py, Array::sharing(a, view)?)?);
            }
            Some(view) => host::lend(py, &view)?.into_any(),
            None => a.clone(),
        },
    };
    wanted.allow_copy()?;
    let source = host::convert(&data, wanted.dtype)?;
    let queue = queue_or_default(py, wanted.queue)?;
    let dtype = wanted.dtype.map_or_else(|| inferred(a, &source, &queue), Ok)?;
    let is_fortran = source.is_fortran_contiguous() && !source.is_c_contiguous();
    let order = wanted.order.unwrap_or(if is_fortran { Order::Fortran } else { Order::C });
    let shape = source.shape().iter().map(|&extent| extent as i64).collect();
    let array = allocate(py, &queue, wanted.kind, dtype, shape, order)?;
    assign(&array, &source)?;
    Bound::new(py, array)
}

/// A syclone array that shares the memory of `x`. Host memory is on `native_cpu`.
#[pyfunction]
#[pyo3(signature = (x, /, *, device=None, copy=None))]
pub fn from_dlpack<'py>(
    x: Object<'_, 'py>,
    device: Option<Object<'_, 'py>>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, Array>> {
    let shared =
        share(x)?.ok_or_else(|| PyTypeError::new_err(format!("expected an array, not {}", class_name(x))))?;
    let wanted = Wanted { queue: queue_from(device, None)?, kind: None, dtype: None, order: None, copy };
    wanted.convert(&Bound::new(x.py(), shared)?)
}

/// What a conversion asks for. `None` leaves a property as it is.
struct Wanted {
    queue: Option<Queue>,
    kind: Option<UsmKind>,
    dtype: Option<DType>,
    order: Option<Order>,
    copy: Option<bool>,
}

impl Wanted {
    fn convert<'py>(&self, source: &Bound<'py, Array>) -> PyResult<Bound<'py, Array>> {
        let (py, own) = (source.py(), source.get());
        let queue = self.queue.as_ref().unwrap_or(own.queue());
        let (kind, dtype) = (self.kind.unwrap_or(own.kind), self.dtype.unwrap_or(own.view.dtype));
        let layout = own.view.layout();
        let is_ordered = self.order.is_none_or(|order| match order {
            Order::C => layout.is_c_contiguous(),
            Order::Fortran => layout.is_f_contiguous(),
        });
        if self.copy != Some(true)
            && is_ordered
            && (queue, kind, dtype) == (own.queue(), own.kind, own.view.dtype)
        {
            return Ok(source.clone());
        }
        self.allow_copy()?;
        let order = self.order.unwrap_or(if own.view.is_fortran() { Order::Fortran } else { Order::C });
        let array = allocate(py, queue, Some(kind), dtype, own.view.shape.clone(), order)?;
        assign(&array, source)?;
        Bound::new(py, array)
    }

    fn allow_copy(&self) -> PyResult<()> {
        if self.copy == Some(false) {
            return Err(InvalidValueError::new_err(
                "this needs a copy; from_dlpack() shares a host array's memory",
            ));
        }
        Ok(())
    }
}

impl Order {
    fn parse(name: &str) -> PyResult<Self> {
        match name {
            "C" => Ok(Self::C),
            "F" => Ok(Self::Fortran),
            _ => Err(InvalidValueError::new_err(format!("order is 'C' or 'F', not '{name}'"))),
        }
    }
}

fn allocate(
    py: Python<'_>,
    queue: &Queue,
    kind: Option<UsmKind>,
    dtype: DType,
    mut shape: Extents,
    order: Order,
) -> PyResult<Array> {
    let allocate =
        |shape: &[i64]| Array::allocate(py, queue, kind.unwrap_or(UsmKind::Device), dtype, shape, None);
    match order {
        Order::C => allocate(&shape),
        Order::Fortran => {
            shape.reverse();
            allocate(&shape).map(|array| array.transposed(py))
        }
    }
}

/// Reads an integer, or an iterable of them.
fn extents(shape: Object<'_, '_>) -> PyResult<Extents> {
    let is_one = shape.is_instance_of::<PyInt>();
    let Some(items) = (!is_one).then(|| shape.try_iter().ok()).flatten() else {
        return Ok(Extents::from_slice(&[shape.extract()?]));
    };
    let extents: Extents =
        items.take(MAX_RANK + 1).map(|extent| extent?.extract()).collect::<PyResult<_>>()?;
    if extents.len() > MAX_RANK {
        return Err(InvalidValueError::new_err(format!("an array has at most {MAX_RANK} dimensions")));
    }
    Ok(extents)
}

fn element_type(dtype: Object<'_, '_>) -> PyResult<DType> {
    host::element_type(&PyArrayDescr::new(dtype.py(), dtype)?)
}

/// Python's numbers suit themselves to the device; an array or a NumPy scalar keeps its dtype.
fn inferred(given: Object<'_, '_>, converted: &Bound<'_, PyUntypedArray>, queue: &Queue) -> PyResult<DType> {
    let (py, mut descr) = (given.py(), converted.dtype());
    if descr.is_native_byteorder() == Some(false) {
        descr = descr.call_method1(intern!(py, "newbyteorder"), ("=",))?.cast_into()?;
    }
    let dtype = host::element_type(&descr)?;
    let suited = supported(dtype, queue);
    Ok(if suited == dtype || given.hasattr(intern!(py, "dtype"))? { dtype } else { suited })
}

fn supported(dtype: DType, queue: &Queue) -> DType {
    let narrower = [(DType::Float64, DType::Float32), (DType::Complex128, DType::Complex64)];
    let found = narrower.into_iter().find(|&(wide, _)| wide == dtype && !queue.device().has(Aspect::Fp64));
    found.map_or(dtype, |(_, narrow)| narrow)
}
