//! Element types, to and from NumPy's dtypes.

use jit_core::DType;
use numpy::PyArrayDescr;
use pyo3::prelude::*;

use crate::arrays;

/// The element type that `np.dtype(value)` names, if kernels have it.
pub fn extract(value: &Bound<'_, PyAny>) -> Option<DType> {
    // NumPy would read `None` as float64.
    if value.is_none() {
        return None;
    }
    arrays::element_type(&PyArrayDescr::new(value.py(), value).ok()?).ok()
}

pub fn to_numpy(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    PyArrayDescr::new(py, <&str>::from(dtype))
}
