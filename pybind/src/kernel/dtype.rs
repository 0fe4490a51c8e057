//! Element types, to and from NumPy's dtypes.

use jit_core::{DType, Kind};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;

/// The element type that `np.dtype(value)` names, if kernels have it.
pub fn extract(value: &Bound<'_, PyAny>) -> Option<DType> {
    // NumPy would read `None` as float64.
    if value.is_none() {
        return None;
    }
    let descr = PyArrayDescr::new(value.py(), value).ok()?;
    let kind = match descr.kind() {
        b'b' => Kind::Bool,
        b'i' => Kind::Signed,
        b'u' => Kind::Unsigned,
        b'f' => Kind::Float,
        b'c' => Kind::Complex,
        _ => return None,
    };
    DType::new(kind, descr.itemsize()).filter(|_| descr.is_native_byteorder() != Some(false))
}

pub fn to_numpy(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    PyArrayDescr::new(py, <&str>::from(dtype))
}
