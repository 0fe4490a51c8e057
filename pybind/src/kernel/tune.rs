//! The arguments and the result of `best_local_range`.

use std::sync::Arc;

use dispatch::Host;
use jit_core::{Function, Library, Text};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::call::Call;
use super::host::{self, Interpreter};
use super::{Range, arguments};
use crate::errors::LaunchError;

pub fn best_local_range(call: &Call<'_, '_>, candidates: Option<&Bound<'_, PyAny>>) -> PyResult<Range> {
    let rank = call.range.rank;
    let candidate = |value: PyResult<Bound<'_, PyAny>>| {
        let value = value?;
        let range = plain_range(&value)?;
        if range.rank != rank {
            return Err(LaunchError::new_err(format!(
                "the candidate {value} and the global range have different ranks"
            )));
        }
        Ok(range.global)
    };
    let candidates = candidates.map(|all| all.try_iter()?.map(candidate).collect()).transpose()?;
    let extents = call.run(call.destination()?, |cache, function, reader, queue| {
        let arguments = &reader.arguments;
        host::detach(call.kernel.py(), || {
            cache.best_local_range(function, arguments, queue, candidates, &Silent)
        })
    })?;
    Ok(Range { rank, extents })
}

/// Reads what either half of an `NdRange` may be, or an integer.
pub fn plain_range(value: &Bound<'_, PyAny>) -> PyResult<dispatch::Range> {
    if value.is_instance_of::<PyTuple>() || value.is_instance_of::<PyList>() {
        let Range { rank, extents } = Range::from_extents(&value.try_iter()?.collect::<PyResult<Vec<_>>>()?)?;
        return Ok(dispatch::Range { rank, global: extents, local: None });
    }
    let range = arguments::range(value)?;
    match range.local {
        None => Ok(range),
        Some(_) => {
            Err(PyTypeError::new_err("best_local_range takes an int, a tuple or a Range, not an NdRange"))
        }
    }
}

/// The interpreter, without the output of the trial launches.
struct Silent;

impl Library for Silent {
    fn routine(&self, name: &str) -> Option<Arc<Function>> {
        Interpreter.routine(name)
    }
}

impl Host for Silent {
    fn interrupted(&self) -> bool {
        Interpreter.interrupted()
    }

    fn print(&self, _: Vec<Text>) {}
}
