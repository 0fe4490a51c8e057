//! Element types, to and from NumPy's dtypes.

use jit_core::DType;
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use strum::EnumCount;

use crate::arrays;
use crate::once::Once;

/// The element type that `np.dtype(value)` names, if kernels have it.
pub fn extract(value: &Bound<'_, PyAny>) -> Option<DType> {
    // NumPy would read `None` as float64.
    if value.is_none() {
        return None;
    }
    arrays::element_type(&PyArrayDescr::new(value.py(), value).ok()?).ok()
}

pub fn to_numpy(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static KNOWN: [Once<Py<PyArrayDescr>>; DType::COUNT] = [const { Once::new() }; DType::COUNT];
    let parse = || PyArrayDescr::new(py, <&str>::from(dtype)).map(Bound::unbind);
    Ok(KNOWN[dtype as usize].get_or_try_init(py, parse)?.bind(py).clone())
}
