//! Keeps a fork from copying the caches in mid-change.
//!
//! These are Python's hooks and not `pthread_atfork`'s, because a compile may need the GIL to finish.

use std::cell::Cell;
use std::sync::RwLockWriteGuard;

use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

thread_local! {
    static PAUSE: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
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
