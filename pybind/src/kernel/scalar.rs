//! NumPy's scalars, to and from the words that carry them.

use jit_core::{DType, Kind};
use numpy::PyArrayDescrMethods;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use super::dtype;
use crate::once::Once;

/// Reads an instance of exactly one of NumPy's scalar types.
pub fn exact(value: &Bound<'_, PyAny>) -> PyResult<Option<(DType, [u64; 2])>> {
    let class = value.get_type_ptr();
    let found = classes(value.py())?.iter().find(|(known, _)| known.as_ptr().cast() == class);
    // SAFETY: `value` is an instance of the class that was found.
    Ok(found.map(|&(_, dtype)| (dtype, unsafe { words(value, dtype) })))
}

/// Reads an instance of one of NumPy's scalar types, or of a subclass.
pub fn derived(value: &Bound<'_, PyAny>) -> PyResult<Option<(DType, [u64; 2])>> {
    // SAFETY: both are live type objects. Unlike `isinstance`, this cannot be misled by `__class__`.
    let derives =
        |known: &Py<PyType>| unsafe { ffi::PyType_IsSubtype(value.get_type_ptr(), known.as_ptr().cast()) };
    let found = classes(value.py())?.iter().find(|(known, _)| derives(known) != 0);
    // SAFETY: `value` is an instance of the class that was found.
    Ok(found.map(|&(_, dtype)| (dtype, unsafe { words(value, dtype) })))
}

/// Reads exactly one of NumPy's scalar types.
pub fn class(value: &Bound<'_, PyAny>) -> PyResult<Option<DType>> {
    Ok(classes(value.py())?.iter().find(|(known, _)| known.is(value)).map(|&(_, dtype)| dtype))
}

pub fn to_python(py: Python<'_>, dtype: DType, words: [u64; 2]) -> PyResult<Bound<'_, PyAny>> {
    let bytes: Vec<u8> =
        words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(dtype.component().size())).collect();
    let buffer = (PyBytes::new(py, &bytes), dtype::to_numpy(py, dtype)?);
    py.import("numpy")?.call_method1("frombuffer", buffer)?.get_item(0)
}

/// NumPy's scalar classes, commonest first. `long` and `long long` are two classes of one dtype.
fn classes(py: Python<'_>) -> PyResult<&[(Py<PyType>, DType)]> {
    static CLASSES: Once<Vec<(Py<PyType>, DType)>> = Once::new();
    let classes = CLASSES.get_or_try_init(py, || {
        let class = |code: char| {
            let descr = numpy::PyArrayDescr::new(py, code)?;
            Ok(dtype::extract(&descr).map(|dtype| (descr.typeobj().unbind(), dtype)))
        };
        "fdliIL?FDbhqBHQe".chars().filter_map(|code| class(code).transpose()).collect::<PyResult<_>>()
    })?;
    Ok(classes)
}

/// # Safety
///
/// `value` must be an instance of NumPy's scalar class for `dtype`.
unsafe fn words(value: &Bound<'_, PyAny>, dtype: DType) -> [u64; 2] {
    // SAFETY: NumPy's `arrayscalars.h` puts the value right after the object's header.
    unsafe {
        let data = value.as_ptr().add(1).cast::<u8>();
        let size = dtype.component().size();
        let read = |data: *const u8| match size {
            1 => u64::from(data.read()),
            2 => u64::from(data.cast::<u16>().read()),
            4 => u64::from(data.cast::<u32>().read()),
            _ => data.cast::<u64>().read(),
        };
        match dtype.kind() {
            Kind::Signed => {
                let unused = 64 - 8 * size;
                [(((read(data) << unused) as i64) >> unused) as u64, 0]
            }
            Kind::Complex => [read(data), read(data.add(size))],
            Kind::Bool | Kind::Unsigned | Kind::Float => [read(data), 0],
        }
    }
}
