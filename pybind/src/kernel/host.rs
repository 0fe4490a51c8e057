//! What the compiler and running kernels ask of the interpreter: library routines, signals and `print`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use jit_core::{Function, Library};
use jit_core::{Piece, Text};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::constant;
use super::resolve::{self, Plain};
use crate::errors;
use crate::fork;
use crate::once::Once;

pub struct Interpreter;

thread_local! {
    /// What was raised while a routine was being loaded, such as a `KeyboardInterrupt`.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Calls `dispatch` with the GIL released.
#[inline]
pub fn detach<T: Send>(
    py: Python<'_>,
    call: impl Send + FnOnce() -> Result<T, dispatch::Error>,
) -> PyResult<T> {
    fork::detach(py, call).map_err(|error| RAISED.take().unwrap_or_else(|| errors::from_dispatch(py, error)))
}

/// Fills in a message's values, as an f-string would.
pub fn format(py: Python<'_>, text: &Text) -> PyResult<String> {
    let builtins = py.import("builtins")?;
    let piece = |piece: &Piece| match piece {
        Piece::Text(text) => Ok(text.clone()),
        Piece::Value { value, conversion, spec } => {
            let value = constant::to_python(py, value)?;
            let value = match conversion {
                None => value,
                Some('r') => value.repr()?.into_any(),
                Some('a') => builtins.call_method1("ascii", (value,))?,
                Some(_) => value.str()?.into_any(),
            };
            match builtins.call_method1("format", (&value, spec)) {
                // The kernel has already run, so a format that does not suit its value costs only that field.
                Err(error) if error.is_instance_of::<PyException>(py) => Ok(format!("{value} [{error}]")),
                text => text?.extract(),
            }
        }
    };
    text.iter().map(piece).collect()
}

impl Library for Interpreter {
    fn routine(&self, name: &str) -> Option<Arc<Function>> {
        Python::try_attach(|py| {
            routine(py, name).unwrap_or_else(|error| {
                RAISED.set(Some(error));
                None
            })
        })?
    }
}

impl dispatch::Host for Interpreter {
    fn interrupted(&self) -> bool {
        crate::runtime::interrupted()
    }

    fn print(&self, lines: Vec<Text>) {
        Python::try_attach(|py| {
            let print = || {
                let text = lines.iter().map(|line| format(py, line)).collect::<PyResult<String>>()?;
                let stdout = py.import("sys")?.getattr("stdout")?;
                if stdout.is_none() { Ok(()) } else { stdout.call_method1("write", (text,)).map(drop) }
            };
            print().unwrap_or_else(|error| error.write_unraisable(py, None));
        });
    }
}

/// Routines never change, so they are resolved once and have no guards.
fn routine(py: Python<'_>, name: &str) -> PyResult<Option<Arc<Function>>> {
    static ROUTINES: Mutex<BTreeMap<String, Arc<Function>>> = Mutex::new(BTreeMap::new());
    static ADOPTED: Once<Py<PyDict>> = Once::new();
    let routines = || ROUTINES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = routines().get(name) {
        return Ok(Some(known.clone()));
    }
    let function = py.import("syclone._library")?.call_method1("routine", (name,))?;
    if function.is_none() {
        return Ok(None);
    }
    let plain = Plain::Library(ADOPTED.get_or_init(py, || PyDict::new(py).unbind()).bind(py).clone());
    let Some(decorated) = plain.adopt(&function)? else { return Ok(None) };
    let function = resolve::resolve(&decorated, &plain)?.function;
    Ok(Some(routines().entry(name.to_owned()).or_insert(function).clone()))
}
