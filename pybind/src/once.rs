//! Values that are made at their first use.
//!
//! PyO3's own cells let go of the GIL while they are marked as being filled. A fork in that moment leaves
//! the child waiting for ever on a thread that it does not have. Here the value is made first and stored
//! under the GIL, and of threads that race, all get the first one's.

use std::sync::OnceLock;

use pyo3::PyTypeCheck;
use pyo3::prelude::*;

pub struct Once<T>(OnceLock<T>);

impl<T> Once<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.0.get()
    }

    #[inline]
    pub fn get_or_init(&self, py: Python<'_>, make: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| self.store(py, make()))
    }

    #[inline]
    pub fn get_or_try_init(&self, py: Python<'_>, make: impl FnOnce() -> PyResult<T>) -> PyResult<&T> {
        self.get().map_or_else(|| Ok(self.store(py, make()?)), Ok)
    }

    #[cold]
    fn store(&self, _attached: Python<'_>, value: T) -> &T {
        self.0.get_or_init(|| value)
    }
}

impl<T: PyTypeCheck> Once<Py<T>> {
    /// An attribute of a module.
    #[inline]
    pub fn import<'py>(&self, py: Python<'py>, module: &str, name: &str) -> PyResult<&Bound<'py, T>> {
        let import = || Ok(py.import(module)?.getattr(name)?.cast_into()?.unbind());
        Ok(self.get_or_try_init(py, import)?.bind(py))
    }
}

/// An interned Python string.
macro_rules! intern {
    ($py:expr, $text:expr) => {{
        static TEXT: $crate::once::Once<pyo3::Py<pyo3::types::PyString>> = $crate::once::Once::new();
        let py = $py;
        TEXT.get_or_init(py, || pyo3::types::PyString::intern(py, $text).unbind()).bind(py)
    }};
}
pub(crate) use intern;
