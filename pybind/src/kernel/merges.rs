//! Tells the simulator the types that the compiler gives to variables where paths meet.

use std::sync::Arc;

use jit_core::syntax::Span;
use jit_core::{MergeType, MergeTypes};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use rustc_hash::FxHashMap;

use super::arguments::{self, Reader};
use super::decorated::Decorated;
use super::host::{self, Interpreter};
use super::launch::Kernel;
use super::resolve::{self, Plain};
use crate::errors;

/// Types a launch without running it, and returns
/// `{"merges": {(kind, span, path): {name: type}}, "calls": {(span, path): <the same for the callee>}}`.
///
/// The kernel and its helpers need no decorators. Raises what a launch would raise before it runs.
#[pyfunction]
pub fn merge_types<'py>(
    function: &Bound<'py, PyAny>,
    index_space: &Bound<'py, PyAny>,
    args: Vec<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyDict>> {
    let py = function.py();
    errors::contain(py, || {
        let kernel = match resolve::is_function(function)? {
            true => Decorated::adopt(function, jit_core::Role::Kernel)?,
            false => Kernel::required(function)?.as_super().clone(),
        };
        let plain = Plain::Simulated(PyDict::new(py));
        let environment = resolve::resolve(&kernel, &plain)?;
        let mut reader = Reader::new(arguments::range(index_space)?, &plain);
        reader.read(&environment, &PyTuple::new(py, args)?)?;
        let (function, arguments) = (&environment.function, &mut reader.arguments);
        let types =
            host::detach(py, || dispatch::Kernel::new().merge_types(function, arguments, &Interpreter))?;
        to_dict(py, &types, &mut FxHashMap::default())
    })
}

/// Calls with the same types share one result, which keeps the whole as small as the compiler's.
fn to_dict<'py>(
    py: Python<'py>,
    types: &Arc<MergeTypes>,
    shared: &mut FxHashMap<*const MergeTypes, Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyDict>> {
    if let Some(known) = shared.get(&Arc::as_ptr(types)) {
        return Ok(known.clone());
    }
    let (merges, calls, whole) = (PyDict::new(py), PyDict::new(py), PyDict::new(py));
    for ((kind, span, path), variables) in &types.merges {
        let by_name = PyDict::new(py);
        for (name, ty) in variables {
            by_name.set_item(&**name, to_name(py, ty)?)?;
        }
        merges.set_item((<&str>::from(kind), position(span), PyTuple::new(py, path)?), by_name)?;
    }
    for ((span, path), callee) in &types.calls {
        calls.set_item((position(span), PyTuple::new(py, path)?), to_dict(py, callee, shared)?)?;
    }
    whole.set_item("merges", merges)?;
    whole.set_item("calls", calls)?;
    shared.insert(Arc::as_ptr(types), whole.clone());
    Ok(whole)
}

fn to_name<'py>(py: Python<'py>, ty: &MergeType) -> PyResult<Bound<'py, PyAny>> {
    match ty {
        MergeType::Number(ty) => ty.to_string().into_bound_py_any(py),
        MergeType::Tuple(items) => {
            Ok(PyTuple::new(py, items.iter().map(|item| to_name(py, item)).collect::<PyResult<Vec<_>>>()?)?
                .into_any())
        }
        MergeType::Unchanged => Ok(py.None().into_bound(py)),
    }
}

fn position(span: &Span) -> (u32, u32, u32, u32) {
    (span.line, span.column, span.end_line, span.end_column)
}
