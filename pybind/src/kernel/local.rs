//! `LocalAccessor` and `WorkGroupMemory`: requests for memory that one work-group shares.

use jit_core::DType;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::{PyNotImplementedError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple, PyType};
use smallvec::SmallVec;

use super::range::{checked_size, extent};
use super::{Range, dtype};
use crate::errors::LaunchError;
use crate::once::intern;

/// An array in local memory, of 1 to 3 dimensions: `LocalAccessor(shape, dtype)` or
/// `LocalAccessor(dtype, shape)`. Each work-group gets its own, uninitialised.
#[pyclass(module = "syclone.kernel_api", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub struct LocalAccessor {
    pub dtype: DType,
    pub shape: SmallVec<[i64; 3]>,
    #[pyo3(get)]
    pub nbytes: u64,
}

/// Local memory that a kernel sees as a 1-D array: `WorkGroupMemory(dtype, count)`, or
/// `WorkGroupMemory(nbytes)` for `uint8`.
#[pyclass(module = "syclone.kernel_api", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub struct WorkGroupMemory {
    pub dtype: DType,
    pub count: i64,
    #[pyo3(get)]
    pub nbytes: u64,
}

#[pymethods]
impl LocalAccessor {
    #[new]
    #[pyo3(signature = (*args, shape=None, dtype=None))]
    fn new<'py>(
        args: &Bound<'py, PyTuple>,
        shape: Option<Bound<'py, PyAny>>,
        dtype: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Self> {
        match (&args.iter().collect::<Vec<_>>()[..], &shape, &dtype) {
            // A bad value is a ValueError in dpctl's spelling, and a TypeError in numba-dpex's.
            ([dtype, shape], None, None) if !is_shape(dtype)? => {
                Self::build(shape, dtype, PyValueError::new_err)
            }
            ([dtype], Some(shape), None) => Self::build(shape, dtype, PyValueError::new_err),
            ([shape, dtype], None, None) | ([shape], None, Some(dtype)) | ([], Some(shape), Some(dtype)) => {
                Self::build(shape, dtype, PyTypeError::new_err)
            }
            _ => Err(PyTypeError::new_err("LocalAccessor takes a shape and a dtype")),
        }
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.dtype)
    }

    fn __getitem__(&self, _index: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(outside_kernel())
    }

    fn __setitem__(&self, _index: &Bound<'_, PyAny>, _value: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(outside_kernel())
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("LocalAccessor({}, '{}')", self.shape(py)?, self.dtype))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Vec<i64>, &'static str)) {
        (py.get_type::<Self>(), (self.shape.to_vec(), self.dtype.into()))
    }
}

impl LocalAccessor {
    fn build(
        shape: &Bound<'_, PyAny>,
        dtype: &Bound<'_, PyAny>,
        refuse: fn(String) -> PyErr,
    ) -> PyResult<Self> {
        let py = shape.py();
        let values = match is_sequence(shape) {
            true => shape.try_iter()?.collect::<PyResult<Vec<_>>>()?,
            false => vec![shape.clone()],
        };
        if !(1..=3).contains(&values.len()) {
            return Err(refuse(format!("a LocalAccessor has 1 to 3 dimensions, not {}", values.len())));
        }
        let extents = values.iter().map(|value| extent(value, "a LocalAccessor's extent"));
        let extents = extents.collect::<PyResult<Vec<_>>>().map_err(|error| {
            if error.is_instance_of::<LaunchError>(py) { refuse(error.value(py).to_string()) } else { error }
        })?;
        let dtype = element_type(dtype, refuse)?;
        let nbytes = size_in_bytes(dtype, &extents)?;
        Ok(Self { dtype, shape: extents.iter().map(|&extent| extent as i64).collect(), nbytes })
    }
}

#[pymethods]
impl WorkGroupMemory {
    #[new]
    #[pyo3(signature = (*args))]
    fn new(args: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let (dtype, count) = match &args.iter().collect::<Vec<_>>()[..] {
            [nbytes] => (DType::UInt8, extent(nbytes, "a WorkGroupMemory's size")?),
            [dtype, count] => {
                (element_type(dtype, PyTypeError::new_err)?, extent(count, "a WorkGroupMemory's count")?)
            }
            _ => return Err(PyTypeError::new_err("WorkGroupMemory takes (nbytes) or (dtype, count)")),
        };
        Ok(Self { dtype, count: count as i64, nbytes: size_in_bytes(dtype, &[count])? })
    }

    /// Always true: every device has it.
    #[staticmethod]
    fn is_available() -> bool {
        true
    }

    #[getter]
    fn shape(&self) -> (i64,) {
        (self.count,)
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.dtype)
    }

    fn __repr__(&self) -> String {
        format!("WorkGroupMemory('{}', {})", self.dtype, self.count)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (&'static str, i64)) {
        (py.get_type::<Self>(), (self.dtype.into(), self.count))
    }
}

fn is_sequence(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PyList>()
        || value.is_instance_of::<Range>()
        || value.is_instance_of::<PyUntypedArray>()
}

/// Whether a value is meant as a shape, even a wrong one, and not as a dtype.
fn is_shape(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(is_sequence(value) || value.get_type().hasattr(intern!(value.py(), "__float__"))?)
}

fn element_type(value: &Bound<'_, PyAny>, refuse: fn(String) -> PyErr) -> PyResult<DType> {
    dtype::extract(value).ok_or_else(|| refuse(format!("{value:?} is not an element type that kernels have")))
}

fn size_in_bytes(dtype: DType, extents: &[u64]) -> PyResult<u64> {
    checked_size(extents.iter().copied().chain([dtype.size() as u64]))
        .ok_or_else(|| LaunchError::new_err("this local memory would take more than 2**63 - 1 bytes"))
}

fn outside_kernel() -> PyErr {
    PyNotImplementedError::new_err("a LocalAccessor's elements exist only inside a kernel")
}
