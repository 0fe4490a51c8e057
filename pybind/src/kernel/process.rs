//! Keeps a fork or an exit from catching another thread in mid-compile.
//!
//! These are Python's hooks and not the C library's, because a compile may need the GIL to finish.

use std::cell::Cell;

use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

thread_local! {
    static PAUSE: Cell<Option<dispatch::Pause>> = const { Cell::new(None) };
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    py.import("atexit")?.call_method1("register", (wrap_pyfunction!(prepare_for_exit, module)?,))?;
    let (pause, resume) =
        (wrap_pyfunction!(pause_compiles, module)?, wrap_pyfunction!(resume_compiles, module)?);
    let hooks = [("before", &pause), ("after_in_parent", &resume), ("after_in_child", &resume)];
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?)).map(drop)
}

#[pyfunction]
fn pause_compiles(py: Python<'_>) {
    py.detach(|| PAUSE.set(Some(dispatch::pause_compiles())));
}

#[pyfunction]
fn resume_compiles() {
    PAUSE.take();
}

#[pyfunction]
fn prepare_for_exit(py: Python<'_>) {
    py.detach(dispatch::prepare_for_exit);
}
