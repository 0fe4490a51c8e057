//! Keeps a fork from catching another thread in the middle of a call.
//!
//! A child would inherit that thread's locks, half-filled caches and half-done imports. So calls are counted,
//! and a fork waits until each has ended or stands aside, as a call does now and then while it waits for a
//! kernel. These are Python's hooks and not the C library's, because a call may need the GIL to finish.
//! They sleep and poll, since a lock of their own would be inherited too.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use pyo3::marker::Ungil;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

/// How many threads are in a call, and [`FORKING`].
static STATE: AtomicUsize = AtomicUsize::new(0);
const FORKING: usize = 1 << (usize::BITS - 1);

thread_local! {
    static IN_CALL: Cell<bool> = const { Cell::new(false) };
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    let (before, after) = (wrap_pyfunction!(before_fork, module)?, wrap_pyfunction!(after_fork, module)?);
    let hooks = [("before", &before), ("after_in_parent", &after), ("after_in_child", &after)];
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?)).map(drop)
}

/// Holds off other threads' forks while `call` runs.
#[inline]
pub fn hold_off<T>(py: Python<'_>, call: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        #[inline]
        fn drop(&mut self) {
            leave();
        }
    }
    let _leave = (!IN_CALL.get()).then(|| {
        if !enter() {
            release(py, || poll(enter));
        }
        Leave
    });
    call()
}

/// Runs `call` with the GIL released and forks held off.
#[inline]
pub fn detach<T: Ungil>(py: Python<'_>, call: impl Ungil + FnOnce() -> T) -> T {
    hold_off(py, || release(py, call))
}

/// Lets forks happen while `call` runs. The thread holds no lock, and not the GIL.
pub fn stand_aside<T>(call: impl FnOnce() -> T) -> T {
    let was_in_call = leave();
    let result = call();
    if was_in_call {
        poll(enter);
    }
    result
}

#[pyfunction]
fn before_fork(py: Python<'_>) {
    release(py, || {
        stand_aside(|| {
            poll(|| STATE.fetch_or(FORKING, Ordering::AcqRel) & FORKING == 0);
            IS_FORKING.set(true);
            poll(|| STATE.load(Ordering::Acquire) == FORKING);
        });
    });
}

#[pyfunction]
fn after_fork() {
    if IS_FORKING.replace(false) {
        STATE.fetch_and(!FORKING, Ordering::Release);
    }
}

/// Fails while another thread is forking.
#[inline]
fn enter() -> bool {
    let counted = |state| (state & FORKING == 0 || IS_FORKING.get()).then_some(state + 1);
    IN_CALL.set(STATE.fetch_update(Ordering::Acquire, Ordering::Relaxed, counted).is_ok());
    IN_CALL.get()
}

/// Says whether the thread was in a call.
#[inline]
fn leave() -> bool {
    let was_in_call = IN_CALL.replace(false);
    if was_in_call {
        STATE.fetch_sub(1, Ordering::Release);
    }
    was_in_call
}

#[inline]
#[expect(clippy::disallowed_methods)]
fn release<T: Ungil>(py: Python<'_>, call: impl Ungil + FnOnce() -> T) -> T {
    py.detach(call)
}

fn poll(done: impl Fn() -> bool) {
    while !done() {
        std::thread::sleep(Duration::from_micros(100));
    }
}
