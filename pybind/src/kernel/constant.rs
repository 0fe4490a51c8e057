//! Python values that cannot change, to and from [`Constant`], and `Literal`.

use std::sync::{Arc, Mutex, PoisonError};

use jit_core::syntax::Name;
use jit_core::{Constant, ExceptionClass, Record};
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyBaseException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyEllipsis, PyFloat, PyInt, PyString, PyTuple, PyType};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use super::decorated::Decorated;
use super::{Budget, dtype, refusal, scalar};
use crate::errors::class_name;
use crate::once::{Once, intern};

/// An argument whose value is known at compile time. A kernel is specialised for each value, and a
/// branch on it is pruned before it is typed.
#[pyclass(module = "syclone", frozen)]
pub struct Literal {
    #[pyo3(get)]
    pub value: Py<PyAny>,
    /// `None` for a device function, which is resolved at each launch.
    pub constant: Option<Constant>,
}

#[pymethods]
impl Literal {
    #[new]
    fn new(value: Bound<'_, PyAny>) -> PyResult<Self> {
        let constant = match value.is_instance_of::<Decorated>() {
            true => None,
            false => Some(literal(&value, &mut Budget::default(), 0)?),
        };
        Ok(Self { value: value.unbind(), constant })
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.constant == other.constant && (self.constant.is_some() || self.value.is(&other.value))
    }

    fn __hash__(&self) -> u64 {
        std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, &self.constant)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Literal({})", self.value.bind(py).repr()?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Py<PyAny>,)) {
        (py.get_type::<Self>(), (self.value.clone_ref(py),))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.value)
    }
}

/// Converts `None`, a number, a string, a `Literal`, or an enum's member.
pub fn plain(value: &Bound<'_, PyAny>) -> PyResult<Option<Constant>> {
    let py = value.py();
    if is_member(value)? {
        let inner = value.getattr(intern!(py, "_value_"))?;
        static FLAG_ENUM: Once<Py<PyType>> = Once::new();
        if value.is_instance(FLAG_ENUM.import(py, "syclone.kernel_api", "FlagEnum")?)? {
            return Ok(Some(Constant::Flag { class: class_name(value).into(), value: inner.extract()? }));
        }
        // A member with any other value can still be compared with its fellows.
        let by_name =
            || Ok(Some(Constant::Str(format!("{}.{}", class_name(value), value.getattr("_name_")?).into())));
        return plain(&inner)?.map_or_else(by_name, |constant| Ok(Some(constant)));
    }
    Ok(Some(if value.is_none() {
        Constant::None
    } else if value.is_instance_of::<PyEllipsis>() {
        Constant::Ellipsis
    } else if let Ok(value) = value.cast::<PyBool>() {
        Constant::Bool(value.is_true())
    } else if value.is_instance_of::<PyInt>() {
        value.extract().map_or_else(|_| refusal::huge_integer(), Constant::Int)
    } else if let Ok(value) = value.cast::<PyString>() {
        Constant::Str(value.to_string_lossy().into())
    } else if let Some((dtype, words)) = scalar::derived(value)? {
        // Before `float` and `complex`, of which NumPy's widest types are subclasses.
        Constant::Scalar(dtype, words)
    } else if let Ok(value) = value.cast::<PyFloat>() {
        Constant::Float(value.value().to_bits())
    } else if let Ok(value) = value.cast::<PyComplex>() {
        Constant::Complex(value.real().to_bits(), value.imag().to_bits())
    } else {
        return Ok(value.cast_exact::<Literal>().ok().and_then(|literal| literal.get().constant.clone()));
    }))
}

/// Converts what kernels know by name: a dtype, a builtin, an exception class or a named tuple's class.
pub fn named(value: &Bound<'_, PyAny>) -> PyResult<Option<Constant>> {
    let py = value.py();
    // A launch may pass one of NumPy's, so those are read without running any Python code.
    let numpys =
        if value.is_instance_of::<PyArrayDescr>() { dtype::extract(value) } else { scalar::class(value)? };
    if let Some(dtype) = numpys {
        return Ok(Some(Constant::DType(dtype)));
    }
    if let Ok(class) = value.cast::<PyType>() {
        if class.is_subclass_of::<PyBaseException>()? {
            let handle = py.import("syclone._faults")?.call_method1("handle_of", (class,))?.extract()?;
            return Ok(Some(Constant::Exception(ExceptionClass {
                name: class.name()?.to_str()?.into(),
                handle,
            })));
        }
        if let Some(record) = record(class)? {
            return Ok(Some(Constant::Record(record)));
        }
    }
    static DTYPE_NAME: Once<Py<PyAny>> = Once::new();
    if let Some(dtype) =
        dtype::extract(&DTYPE_NAME.import(py, "syclone._types", "dtype_name")?.call1((value,))?)
    {
        return Ok(Some(Constant::DType(dtype)));
    }
    static BUILTIN_NAME: Once<Py<PyAny>> = Once::new();
    let name = BUILTIN_NAME.import(py, "syclone._builtins", "qualified_name")?.call1((value,))?;
    Ok(name.extract::<Option<String>>()?.map(|name| Constant::Builtin(name.into())))
}

pub fn is_member(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    static ENUM: Once<Py<PyType>> = Once::new();
    value.get_type().is_subclass(ENUM.import(value.py(), "enum", "Enum")?)
}

/// Describes a named tuple's class. The last few are remembered, since each launch asks again.
pub fn record(class: &Bound<'_, PyType>) -> PyResult<Option<Arc<Record>>> {
    const REMEMBERED: usize = 32;
    static RECORDS: Mutex<Vec<(Py<PyType>, Arc<Record>)>> = Mutex::new(Vec::new());
    let records = || RECORDS.lock().unwrap_or_else(PoisonError::into_inner);
    if class.is(class.py().get_type::<PyTuple>()) || !class.is_subclass_of::<PyTuple>()? {
        return Ok(None);
    }
    if let Some((_, record)) = records().iter().find(|(known, _)| known.is(class)) {
        return Ok(Some(record.clone()));
    }
    let Some(fields) = class.getattr_opt("_fields")?.and_then(|fields| fields.extract::<Vec<String>>().ok())
    else {
        return Ok(None);
    };
    let mut defaults = Vec::new();
    if let Some(given) = class.getattr_opt("_field_defaults")? {
        for (field, value) in
            fields.iter().rev().map_while(|field| Some((field, given.get_item(field).ok()?)))
        {
            let refusal =
                || refusal::new(format!("the default of `{field}` is not a number"), Some("pass the field"));
            defaults.insert(0, plain(&value)?.unwrap_or_else(refusal));
        }
    }
    let fields = fields.into_iter().map(Name::from).collect();
    let record = Arc::new(Record { name: class.name()?.to_str()?.into(), fields, defaults });
    let mut known = records();
    let forgotten = (known.len() == REMEMBERED).then(|| known.remove(0));
    known.push((class.clone().unbind(), record.clone()));
    // Dropping a class can run Python code, which must not find the lock held.
    drop(known);
    drop(forgotten);
    Ok(Some(record))
}

/// The class of a tuple, if it is a named one with as many items as fields.
pub fn record_of(tuple: &Bound<'_, PyTuple>) -> PyResult<Option<Arc<Record>>> {
    Ok(record(&tuple.get_type())?.filter(|record| record.fields.len() == tuple.len()))
}

/// A value that formats as the constant would in Python.
pub fn to_python<'py>(py: Python<'py>, constant: &Constant) -> PyResult<Bound<'py, PyAny>> {
    match constant {
        Constant::None => Ok(py.None().into_bound(py)),
        Constant::Ellipsis => Ok(py.Ellipsis().into_bound(py)),
        Constant::Bool(value) => value.into_bound_py_any(py),
        Constant::Int(value) => value.into_bound_py_any(py),
        Constant::Flag { value, .. } => value.into_bound_py_any(py),
        Constant::Float(bits) => f64::from_bits(*bits).into_bound_py_any(py),
        Constant::Complex(real, imag) => {
            Ok(PyComplex::from_doubles(py, f64::from_bits(*real), f64::from_bits(*imag)).into_any())
        }
        Constant::Scalar(dtype, words) => scalar::to_python(py, *dtype, *words),
        Constant::DType(dtype) => Ok(dtype::to_numpy(py, *dtype)?.into_any()),
        Constant::Tuple(items, record) => {
            let items = PyTuple::new(
                py,
                items.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?,
            )?;
            let Some(record) = record else { return Ok(items.into_any()) };
            let fields: Vec<&str> = record.fields.iter().map(AsRef::as_ref).collect();
            py.import("collections")?.call_method1("namedtuple", (&*record.name, fields))?.call1(items)
        }
        Constant::Str(text) | Constant::Builtin(text) => text.into_bound_py_any(py),
        Constant::Record(record) => record.name.into_bound_py_any(py),
        Constant::Exception(class) => class.name.into_bound_py_any(py),
        Constant::Function(function) => function.template.definition.source.name.into_bound_py_any(py),
        Constant::Array(_) => "an array".into_bound_py_any(py),
        Constant::Namespace(namespace) => namespace.description.as_str().into_bound_py_any(py),
        Constant::Unsupported(refusal) => refusal.message.as_str().into_bound_py_any(py),
    }
}

fn literal(value: &Bound<'_, PyAny>, budget: &mut Budget, depth: usize) -> PyResult<Constant> {
    budget.spend(depth).map_err(|limit| PyTypeError::new_err(format!("this Literal {limit}")))?;
    if let Ok(tuple) = value.cast::<PyTuple>() {
        let items = tuple.iter().map(|item| literal(&item, budget, depth + 1)).collect::<PyResult<_>>()?;
        return Ok(Constant::Tuple(items, record_of(tuple)?));
    }
    match plain(value)?.map_or_else(|| named(value), |constant| Ok(Some(constant)))? {
        Some(Constant::Unsupported(refusal)) => Err(PyTypeError::new_err(refusal.message.clone())),
        Some(constant) => Ok(constant),
        None => Err(PyTypeError::new_err(format!(
            "a Literal holds a number, a string, None, a dtype, an enum's member or a tuple of those, not {}",
            class_name(value)
        ))),
    }
}
