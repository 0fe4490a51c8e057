//! `Range` and `NdRange`: the index space of a launch.

use std::fmt;

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyTuple, PyType};
use smallvec::SmallVec;

use crate::errors::{LaunchError, class_name};

/// The extents of an index space of 1 to 3 dimensions. It reads and compares as a tuple.
#[pyclass(module = "syclone", frozen, sequence)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Range {
    pub rank: u8,
    /// Dimensions past the rank hold 1. The product fits int64.
    pub extents: [u64; 3],
}

/// An index space split into work-groups: the global range, and the range of one group.
#[pyclass(module = "syclone", frozen, eq, hash)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NdRange {
    #[pyo3(get, name = "global_range")]
    pub global: Range,
    #[pyo3(get, name = "local_range")]
    pub local: Range,
}

/// Reads a size: any integer from 0 to the largest int64. `what` names it in messages.
pub fn extent(value: &Bound<'_, PyAny>, what: &str) -> PyResult<u64> {
    let py = value.py();
    match value.extract::<i64>() {
        Ok(extent) => u64::try_from(extent)
            .map_err(|_| LaunchError::new_err(format!("{what} cannot be negative, but it is {extent}"))),
        Err(error) if error.is_instance_of::<PyOverflowError>(py) => {
            Err(LaunchError::new_err(format!("{what} must be from 0 to 2**63 - 1")))
        }
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            Err(PyTypeError::new_err(format!("{what} must be an integer, not {}", class_name(value))))
        }
        Err(error) => Err(error),
    }
}

/// The product of `extents`, if it fits int64 even without the zeros among them.
pub fn checked_size(extents: impl IntoIterator<Item = u64>) -> Option<u64> {
    let mut empty = false;
    let size = extents.into_iter().try_fold(1_i64, |size, extent| {
        empty |= extent == 0;
        size.checked_mul(i64::try_from(extent.max(1)).ok()?)
    })?;
    Some(if empty { 0 } else { size.unsigned_abs() })
}

impl Range {
    pub fn from_extents(values: &[Bound<'_, PyAny>]) -> PyResult<Self> {
        if !(1..=3).contains(&values.len()) {
            return Err(PyTypeError::new_err(format!("a range has 1 to 3 dimensions, not {}", values.len())));
        }
        let mut range = Self { rank: values.len() as u8, extents: [1; 3] };
        for (slot, value) in range.extents.iter_mut().zip(values) {
            *slot = extent(value, "a range's extent")?;
        }
        match checked_size(range.extents) {
            Some(_) => Ok(range),
            None => {
                Err(LaunchError::new_err(format!("the range {range} has more than 2**63 - 1 work-items")))
            }
        }
    }

    fn from_iterable(value: &Bound<'_, PyAny>, parameter: &str) -> PyResult<Self> {
        if let Ok(range) = value.cast_exact::<Self>() {
            return Ok(*range.get());
        }
        if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            return Self::from_extents(&tuple.iter().collect::<SmallVec<[_; 3]>>());
        }
        let items = value.try_iter().map_err(|_| {
            PyTypeError::new_err(format!(
                "NdRange's {parameter} must be a Range or a tuple such as (256,), not {}",
                class_name(value)
            ))
        })?;
        // Enough to report a wrong rank, and an end to an endless iterator.
        Self::from_extents(&items.take(64).collect::<PyResult<Vec<_>>>()?)
    }

    fn as_slice(&self) -> &[u64] {
        &self.extents[..usize::from(self.rank)]
    }

    fn to_tuple<'py>(self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.as_slice())
    }

    /// An extent, or -1 past the rank.
    fn dimension(&self, index: usize) -> i64 {
        self.as_slice().get(index).map_or(-1, |&extent| extent as i64)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", self.as_slice().iter().map(u64::to_string).collect::<Vec<_>>().join(", "))
    }
}

#[pymethods]
impl Range {
    #[new]
    #[pyo3(signature = (dim0, dim1=None, dim2=None))]
    fn new<'py>(
        dim0: Bound<'py, PyAny>,
        dim1: Option<Bound<'py, PyAny>>,
        dim2: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Self> {
        match (dim1, dim2) {
            (None, None) if dim0.is_instance_of::<PyTuple>() => Err(PyTypeError::new_err(
                "a range's extent must be an integer, not tuple\n   = help: unpack it, as in `Range(*a.shape)`",
            )),
            (None, None) => Self::from_extents(&[dim0]),
            (Some(dim1), None) => Self::from_extents(&[dim0, dim1]),
            (Some(dim1), Some(dim2)) => Self::from_extents(&[dim0, dim1, dim2]),
            (None, Some(_)) => Err(PyTypeError::new_err("a Range with dim2 needs dim1 too")),
        }
    }

    /// The extent of one dimension.
    fn get<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.__getitem__(index)
    }

    /// The number of work-items.
    fn size(&self) -> u64 {
        self.extents.iter().product()
    }

    #[getter]
    fn ndim(&self) -> u8 {
        self.rank
    }

    #[getter]
    fn dim0(&self) -> i64 {
        self.dimension(0)
    }

    /// The second extent, or -1 if there is none.
    #[getter]
    fn dim1(&self) -> i64 {
        self.dimension(1)
    }

    /// The third extent, or -1 if there is none.
    #[getter]
    fn dim2(&self) -> i64 {
        self.dimension(2)
    }

    fn __len__(&self) -> usize {
        self.rank.into()
    }

    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.to_tuple(index.py())?.as_any().get_item(index)
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.to_tuple(py)?.try_iter()
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> PyResult<bool> {
        match other.cast_exact::<Self>() {
            Ok(other) => Ok(self == other.get()),
            Err(_) => Ok(other.is_instance_of::<PyTuple>() && other.eq(self.to_tuple(other.py())?)?),
        }
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        self.to_tuple(py)?.hash()
    }

    fn __repr__(&self) -> String {
        format!("Range{self}")
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        Ok((py.get_type::<Self>(), self.to_tuple(py)?))
    }
}

#[pymethods]
impl NdRange {
    #[new]
    fn new(global_size: &Bound<'_, PyAny>, local_size: &Bound<'_, PyAny>) -> PyResult<Self> {
        let global = Range::from_iterable(global_size, "global_size")?;
        let local = Range::from_iterable(local_size, "local_size")?;
        if global.rank != local.rank {
            return Err(LaunchError::new_err(format!(
                "the global range {global} and the local range {local} differ in their number of dimensions"
            )));
        }
        match (0..3).find(|&axis| !global.extents[axis].is_multiple_of(local.extents[axis])) {
            None => Ok(Self { global, local }),
            Some(axis) => Err(LaunchError::new_err(format!(
                "the local range {local} does not divide the global range {global} in dimension {axis}"
            ))),
        }
    }

    fn get_global_range(&self) -> Range {
        self.global
    }

    fn get_local_range(&self) -> Range {
        self.local
    }

    fn __repr__(&self) -> String {
        format!("NdRange(Range{}, Range{})", self.global, self.local)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Range, Range)) {
        (py.get_type::<Self>(), (self.global, self.local))
    }
}
