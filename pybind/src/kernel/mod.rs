//! Everything between a decorated Python function and `dispatch`.
//!
//! On first use, [`tree`] converts a function's source. [`resolve`] turns its free names into
//! constants and leaves a [`guard`] on each step of each lookup. A launch checks the guards, reads its
//! [`arguments`] and calls `dispatch` with the GIL released.

mod arguments;
mod call;
mod constant;
mod declaration;
mod decorated;
mod dpjit;
pub mod dtype;
mod explain;
mod guard;
mod host;
mod launch;
mod local;
mod merges;
mod names;
mod range;
mod refusal;
mod resolve;
mod scalar;
mod tree;
mod tune;

use std::fmt;

use pyo3::prelude::*;

pub use host::format;
pub use local::{LocalAccessor, WorkGroupMemory};
pub use range::{NdRange, Range};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.py().import("atexit")?.call_method1("register", (wrap_pyfunction!(prepare_for_exit, module)?,))?;
    dpjit::register(module)?;
    module.add_class::<Range>()?;
    module.add_class::<NdRange>()?;
    module.add_class::<LocalAccessor>()?;
    module.add_class::<WorkGroupMemory>()?;
    module.add_class::<constant::Literal>()?;
    module.add_class::<decorated::Decorated>()?;
    module.add_class::<launch::Kernel>()?;
    module.add_class::<launch::Launcher>()?;
    module.add_function(wrap_pyfunction!(launch::call_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(launch::call_kernel_async, module)?)?;
    module.add_function(wrap_pyfunction!(explain::explain, module)?)?;
    module.add_function(wrap_pyfunction!(merges::merge_types, module)?)
}

#[pyfunction]
fn prepare_for_exit(py: Python<'_>) {
    crate::fork::detach(py, dispatch::prepare_for_exit);
}

/// Bounds a walk over nested values, since a few tuples that share items can stand for billions.
#[derive(Default)]
struct Budget {
    values: usize,
}

/// The limit that a walk passed. It prints as the end of a sentence about the value.
enum Exceeded {
    Values,
    Depth,
}

impl Budget {
    const MAX_VALUES: usize = 1 << 16;
    const MAX_DEPTH: usize = 16;

    fn spend(&mut self, depth: usize) -> Result<(), Exceeded> {
        self.values += 1;
        match (self.is_spent(), depth > Self::MAX_DEPTH) {
            (true, _) => Err(Exceeded::Values),
            (_, true) => Err(Exceeded::Depth),
            _ => Ok(()),
        }
    }

    fn is_spent(&self) -> bool {
        self.values > Self::MAX_VALUES
    }
}

impl fmt::Display for Exceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Values => write!(f, "holds more than {} values, which is the limit", Budget::MAX_VALUES),
            Self::Depth => write!(f, "is nested more than {} deep, which is the limit", Budget::MAX_DEPTH),
        }
    }
}

/// Runs one level of a recursive walk, on a fresh stack if this thread's is nearly full.
fn with_stack<T>(walk: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, walk)
}
