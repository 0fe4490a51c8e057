//! What a decorator makes of a function: its template, and its present captured values.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use jit_core::syntax::Name;
use jit_core::{CacheInfo, CaptureId, Constant, Declaration, Function, Options, Role, Template};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};
use rustc_hash::FxHashMap;

use super::host::{self, Interpreter};
use super::names::Names;
use super::resolve::{self, Attribute, Environment, Plain};
use super::{arguments, declaration, tree};
use crate::errors;

/// How many new values of one captured name earn the warning.
const CHANGES_BEFORE_WARNING: u32 = 10;

/// The base of kernels and device functions.
#[pyclass(module = "syclone._native", frozen, subclass)]
pub struct Decorated {
    /// The function that was decorated.
    #[pyo3(get, name = "py_func")]
    pub function: Py<PyAny>,
    #[pyo3(get, name = "_source")]
    source: Py<PyAny>,
    pub role: Role,
    options: Options,
    pub declarations: Vec<Declaration>,
    parsed: OnceLock<Parsed>,
    /// Locked only while attached and never across Python code, so it is free at a fork.
    state: Mutex<State>,
}

pub struct Parsed {
    pub template: Arc<Template>,
    pub names: Names,
}

#[derive(Default)]
struct State {
    environment: Option<Arc<Environment>>,
    /// Those that a cache or a caller still holds, so that equal ones are one pointer.
    functions: Vec<Weak<Function>>,
    capture_ids: FxHashMap<String, CaptureId>,
    /// How often each captured name has had a new value.
    changes: FxHashMap<String, u32>,
    warned: bool,
}

impl Decorated {
    pub fn with_role(
        role: Role,
        function: Bound<'_, PyAny>,
        source: Py<PyAny>,
        options: &Bound<'_, PyAny>,
        signatures: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let option = |name: &str| options.get_item(name)?.extract::<bool>();
        let options = Options {
            boundscheck: option("boundscheck")?,
            contract: option("contract")?,
            fastmath: option("fastmath")?,
            cache: option("cache")?,
            debug: option("debug")?,
        };
        let declarations =
            signatures.try_iter()?.map(|each| declaration::extract(&each?)).collect::<PyResult<_>>()?;
        Ok(Self { options, declarations, ..Self::plain(role, &function, source)? })
    }

    /// Treats an undecorated function as if it had been decorated, with no options.
    pub fn adopt<'py>(function: &Bound<'py, PyAny>, role: Role) -> PyResult<Bound<'py, Self>> {
        let source = function.py().import("syclone._source")?.call_method1("source_of", (function,))?;
        Bound::new(function.py(), Self::plain(role, function, source.unbind())?)
    }

    /// Parses the source on first use. Of threads that race, all get the first one's template.
    pub fn parsed(&self, py: Python<'_>) -> PyResult<&Parsed> {
        if let Some(parsed) = self.parsed.get() {
            return Ok(parsed);
        }
        let (definition, names) = tree::parse(self.source.bind(py))?;
        let template =
            Arc::new(Template::new(definition, self.role, self.options, self.declarations.clone()));
        Ok(self.parsed.get_or_init(|| Parsed { template, names }))
    }

    /// The function with the values that it captures now.
    #[inline]
    pub fn environment(this: &Bound<'_, Self>) -> PyResult<Arc<Environment>> {
        let known = this.get().state().environment.clone();
        match known {
            Some(environment) if environment.is_current(this.py())? => Ok(environment),
            stale => Self::resolve(this, stale.as_deref()),
        }
    }

    pub fn intern(&self, function: Function) -> Arc<Function> {
        let functions = &mut self.state().functions;
        functions.retain(|known| known.strong_count() > 0);
        functions.iter().filter_map(Weak::upgrade).find(|known| **known == function).unwrap_or_else(|| {
            let function = Arc::new(function);
            functions.push(Arc::downgrade(&function));
            function
        })
    }

    /// Names the place that this function reaches by `path`.
    pub fn capture_id(&self, path: &str) -> CaptureId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let fresh = || CaptureId(NEXT.fetch_add(1, Ordering::Relaxed));
        *self.state().capture_ids.entry(path.to_owned()).or_insert_with(fresh)
    }

    fn plain(role: Role, function: &Bound<'_, PyAny>, source: Py<PyAny>) -> PyResult<Self> {
        if !resolve::is_function(function)? {
            return Err(PyTypeError::new_err("only a Python function can be decorated"));
        }
        Ok(Self {
            function: function.clone().unbind(),
            source,
            role,
            options: Options::default(),
            declarations: Vec::new(),
            parsed: OnceLock::new(),
            state: Mutex::default(),
        })
    }

    #[cold]
    fn resolve(this: &Bound<'_, Self>, stale: Option<&Environment>) -> PyResult<Arc<Environment>> {
        let environment = Arc::new(resolve::resolve(this, &Plain::Refused)?);
        // Going back to a value that is still in the cache costs no compile.
        let is_new = Arc::strong_count(&environment.function) == 1;
        let changed =
            stale.filter(|_| is_new).and_then(|stale| changed_name(&stale.function, &environment.function));
        let (replaced, restless) = {
            let mut state = this.get().state();
            (state.environment.replace(environment.clone()), changed.filter(|name| state.count_change(name)))
        };
        drop(replaced);
        if let Some(name) = restless {
            let function = &environment.function.template.definition.source.name;
            let message = format!(
                "`{name}` keeps changing, and `{function}` is compiled again for each value: pass it as an argument"
            );
            errors::warn_of_performance(this.py(), &message)?;
        }
        Ok(environment)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Decorated {
    #[new]
    fn new(
        function: Bound<'_, PyAny>,
        source: Py<PyAny>,
        options: &Bound<'_, PyAny>,
        signatures: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        Self::with_role(Role::DeviceFunction, function, source, options, signatures)
    }

    /// The signatures that have been specialised, as text.
    #[getter]
    fn signatures(&self) -> Vec<String> {
        self.parsed.get().map(|parsed| parsed.template.signatures()).unwrap_or_default()
    }

    /// Forgets every specialisation, and sets the counts to zero.
    fn cache_clear(&self) {
        if let Some(parsed) = self.parsed.get() {
            parsed.template.cache_clear();
        }
    }

    fn _counts(&self) -> (u64, u64, u64, u64) {
        counts(self.parsed.get().map(|parsed| parsed.template.cache_info()).unwrap_or_default())
    }

    fn _declare(this: &Bound<'_, Self>) -> PyResult<()> {
        errors::contain(this.py(), || {
            let environment = Self::environment(this)?;
            let captured = arguments::captured_types(this.py(), &environment)?;
            host::detach(this.py(), || {
                jit_core::declare(&environment.function, &captured, &Interpreter)
                    .map_err(dispatch::Error::Typing)
            })
        })
    }

    fn _captures<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyDict>, Vec<Attribute<'py>>)> {
        errors::contain(this.py(), || resolve::captures(this))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        visit.call(&self.source)?;
        self.state().environment.as_ref().map_or(Ok(()), |environment| environment.traverse(visit))
    }

    fn __clear__(&self) {
        let environment = self.state().environment.take();
        drop(environment);
    }
}

impl State {
    /// True once, when some name has changed too often.
    fn count_change(&mut self, name: &str) -> bool {
        if self.warned {
            return false;
        }
        let count = self.changes.entry(name.to_owned()).or_default();
        *count += 1;
        self.warned = *count == CHANGES_BEFORE_WARNING;
        self.warned
    }
}

pub fn counts(info: CacheInfo) -> (u64, u64, u64, u64) {
    (info.hits, info.misses, info.disk_hits, info.compiles)
}

/// The first captured value that differs, as the function or one of its callees spells it.
fn changed_name(old: &Function, new: &Function) -> Option<String> {
    changed_entry("", &old.captures, &new.captures)
        .or_else(|| changed_entry("", &old.defaults, &new.defaults))
}

fn changed_entry(
    prefix: &str,
    old: &BTreeMap<Name, Constant>,
    new: &BTreeMap<Name, Constant>,
) -> Option<String> {
    let (name, value) = new.iter().find(|&(name, value)| old.get(name) != Some(value))?;
    let inner = match (old.get(name), value) {
        (Some(Constant::Function(old)), Constant::Function(new))
            if Arc::ptr_eq(&old.template, &new.template) =>
        {
            changed_name(old, new)
        }
        (Some(Constant::Namespace(old)), Constant::Namespace(new)) => {
            changed_entry(&format!("{prefix}{name}."), &old.attributes, &new.attributes)
        }
        _ => None,
    };
    inner.or_else(|| Some(format!("{prefix}{name}")))
}
