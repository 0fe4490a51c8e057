//! Guards: each remembers one step of a lookup, and what it found there.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString};
use pyo3::{PyTraverseError, PyVisit, ffi};

use crate::once::intern;

/// Somewhere a value can be rebound.
pub enum Place {
    /// An entry of a module's globals, of the builtins, or of a function's keyword defaults.
    Entry(Py<PyDict>, Py<PyString>),
    Attribute(Py<PyAny>, Py<PyString>),
    Cell(Py<PyAny>),
}

pub struct Guard {
    pub place: Place,
    /// `None` if the place was empty. The reference is strong, so that no other object gets its address.
    pub found: Option<Py<PyAny>>,
}

impl Place {
    pub fn read<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        match self {
            Self::Entry(dict, key) => dict.bind(py).get_item(key),
            Self::Attribute(object, name) => object.bind(py).getattr_opt(name),
            Self::Cell(cell) => match cell.bind(py).getattr(intern!(py, "cell_contents")) {
                Err(error) if error.is_instance_of::<PyValueError>(py) => Ok(None),
                contents => contents.map(Some),
            },
        }
    }

    /// Equal for two places that are the same. Names are interned.
    pub fn key(&self) -> (usize, usize) {
        match self {
            Self::Entry(dict, key) => (dict.as_ptr().addr(), key.as_ptr().addr()),
            Self::Attribute(object, name) => (object.as_ptr().addr(), name.as_ptr().addr()),
            Self::Cell(cell) => (cell.as_ptr().addr(), 0),
        }
    }
}

impl Guard {
    /// Whether the place still holds what it held.
    #[inline]
    pub fn holds(&self, py: Python<'_>) -> PyResult<bool> {
        if let Place::Entry(dict, key) = &self.place {
            // SAFETY: both objects are live and the thread is attached. The result is only compared.
            let present = unsafe { ffi::PyDict_GetItemWithError(dict.as_ptr(), key.as_ptr()) };
            match &self.found {
                Some(found) if found.as_ptr() == present => return Ok(true),
                None if present.is_null() => return PyErr::take(py).map_or(Ok(true), Err),
                _ => PyErr::take(py).map_or(Ok(()), Err)?,
            }
        }
        Ok(match (self.place.read(py)?, &self.found) {
            (Some(present), Some(found)) => present.is(found) || same_number(&present, found.bind(py))?,
            (present, found) => present.is_none() && found.is_none(),
        })
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        match &self.place {
            Place::Entry(dict, _) => visit.call(dict)?,
            Place::Attribute(object, _) | Place::Cell(object) => visit.call(object)?,
        }
        visit.call(&self.found)
    }
}

/// A property makes a new object each time, although its number is the same.
fn same_number(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> PyResult<bool> {
    if let (Ok(a), Ok(b)) = (a.cast_exact::<PyFloat>(), b.cast_exact::<PyFloat>()) {
        return Ok(a.value().to_bits() == b.value().to_bits());
    }
    Ok(a.is_exact_instance_of::<PyInt>() && b.is_exact_instance_of::<PyInt>() && a.eq(b)?)
}
