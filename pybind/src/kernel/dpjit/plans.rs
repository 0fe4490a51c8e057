//! Asks `outline` about fragments of a function, each of which arrives as a `Source` of its own.

use std::collections::{BTreeSet, HashMap};

use jit_core::syntax::{Name, Span, StmtKind};
use outline::{Callees, Refusal, Rowwise, Scope};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::{self, TypingError};
use crate::kernel::tree;

/// A node's `(lineno, col_offset, end_lineno, end_col_offset)`.
type Place = (u32, u32, u32, u32);
type PlainRowwise = (Place, Vec<(Place, bool)>, Option<&'static str>);

/// How a `prange` loop becomes a kernel.
#[pyclass(module = "syclone._native", frozen)]
pub struct LoopPlan(pub outline::Loop);

/// Plans the only statement of `fragment`. Gives a reason instead if it must stay in Python, and raises
/// `TypingError` if its iterations depend on each other.
#[pyfunction]
pub fn plan_loop<'py>(
    fragment: &Bound<'py, PyAny>,
    function: &Bound<'py, PyAny>,
    callees: HashMap<Place, String>,
    locals: Vec<String>,
    shared: Vec<String>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = fragment.py();
    let names = |names: Vec<String>| names.into_iter().map(Name::from).collect::<BTreeSet<_>>();
    let (fragment, function) = (tree::parse(fragment)?.0, tree::parse(function)?.0);
    let scope = Scope {
        function: &function,
        locals: &names(locals),
        shared: &names(shared),
        callees: &by_span(callees),
    };
    let stmt = fragment.body.first().ok_or_else(|| PyValueError::new_err("expected a loop"))?;
    match analyse(py, || outline::plan_loop(stmt, &scope))? {
        Ok(plan) => LoopPlan(plan).into_bound_py_any(py),
        Err(Refusal::Python(reason)) => reason.into_bound_py_any(py),
        Err(Refusal::Dependence(message)) => Err(TypingError::new_err(message)),
    }
}

/// For the expression that `fragment` returns: its operands, and the name of any closing reduction's ufunc.
#[pyfunction]
pub fn plan_expression(
    fragment: &Bound<'_, PyAny>,
    callees: HashMap<Place, String>,
) -> PyResult<(Vec<Place>, Option<&'static str>)> {
    let (py, fragment) = (fragment.py(), tree::parse(fragment)?.0);
    let Some(StmtKind::Return(Some(expr))) = fragment.body.first().map(|stmt| &stmt.kind) else {
        return Err(PyValueError::new_err("expected a `return` of an expression"));
    };
    let fusion = analyse(py, || outline::plan_expression(expr, &by_span(callees)))?;
    Ok((fusion.operands.iter().map(place).collect(), fusion.closing.map(Into::into)))
}

#[pymethods]
impl LoopPlan {
    /// The variables of the loops in the range, and whether each is read afterwards.
    #[getter]
    fn axes(&self) -> Vec<(&str, bool)> {
        self.0.axes.iter().map(|(name, is_read)| (&**name, *is_read)).collect()
    }

    /// Each reduction's variable, and the name of its ufunc.
    #[getter]
    fn reductions(&self) -> Vec<(&str, &'static str)> {
        self.0.reductions.iter().map(|(name, combiner)| (&**name, combiner.into())).collect()
    }

    /// The expressions that the host evaluates before the loop.
    #[getter]
    fn inputs(&self) -> Vec<Place> {
        self.0.inputs().iter().map(|(_, span)| place(span)).collect()
    }

    /// How many of the first inputs the kernel takes.
    #[getter]
    fn parameters(&self) -> usize {
        self.0.parameters
    }

    /// Each place that may compute on whole rows; its operands, and whether each may be a row; and the name
    /// of its ufunc if it is a reduction.
    #[getter]
    fn rowwise(&self) -> Vec<PlainRowwise> {
        let plain = |Rowwise { span, operands, closing }: &Rowwise| {
            (
                place(span),
                operands.iter().map(|(span, is_row)| (place(span), *is_row)).collect(),
                closing.map(Into::into),
            )
        };
        self.0.rowwise.iter().map(plain).collect()
    }

    /// The updates that must be atomic.
    #[getter]
    fn atomic(&self) -> Vec<Place> {
        self.0.atomic().iter().map(place).collect()
    }
}

/// Runs an analysis with room for the deepest tree that [`tree::parse`] accepts.
fn analyse<T>(py: Python<'_>, analysis: impl FnOnce() -> T) -> PyResult<T> {
    errors::contain(py, || Ok(stacker::maybe_grow(4 << 20, 8 << 20, analysis)))
}

fn by_span(callees: HashMap<Place, String>) -> Callees {
    let span = |(line, column, end_line, end_column)| Span { line, column, end_line, end_column };
    callees.into_iter().map(|(place, name)| (span(place), name)).collect()
}

fn place(span: &Span) -> Place {
    (span.line, span.column, span.end_line, span.end_column)
}
