//! Runs an array expression as one kernel, or hands it to the arrays' own library.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jit_core::DType;
use numpy::PyUntypedArray;
use outline::{Combiner, Grid, Strided, Work};
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyInt, PySlice, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::loop_site::is_number;
use super::partials::Partials;
use super::{Tally, range_over};
use crate::arrays::{self, Array, ArrayView};
use crate::errors::TypingError;
use crate::kernel::call::{Call, Destination};
use crate::kernel::host::{self, Interpreter};
use crate::kernel::launch::Kernel;
use crate::once::{Once, intern};

/// The most recipes that a site keeps.
const MAX_RECIPES: usize = 256;

/// Stands for an array expression in a rewritten function.
#[pyclass(module = "syclone._native", frozen)]
pub struct ExpressionSite {
    form: Form,
    /// Which operands are the functions of calls.
    functions: Vec<bool>,
    /// Computes the result from the operands, as the undecorated function would.
    python: Py<PyAny>,
    /// Gives a `syclone._dpjit._fusing.Recipe` for some operands, or the reason that there is none. A recipe
    /// keeps the classes and functions of its key alive, so that no others get their addresses.
    specialise: Py<PyAny>,
    recipes: Mutex<FxHashMap<Key, Arc<Result<Recipe, String>>>>,
    tally: Tally,
}

#[derive(Clone, Copy)]
enum Form {
    Value,
    /// `x += ...`. The first operand is `x`.
    Update,
    /// `x[key] = ...`. The last two operands are `x` and the key.
    Store,
    Reduce(Combiner),
}

/// Each operand's class, or its identity if it is a function; and its dtype if it is an array.
type Key = SmallVec<[(usize, Option<DType>); 8]>;
/// The rank of a grid, and then the dimensions that each array moves along.
type Pattern = SmallVec<[u64; 8]>;
type Objects<'py> = SmallVec<[Bound<'py, PyAny>; 8]>;
type Views = SmallVec<[ArrayView; 6]>;

struct Recipe {
    /// The Python object that the other fields come from.
    source: Py<PyAny>,
    dtype: Py<PyAny>,
    /// Gives the kernel's scalar arguments. `None` if it has none.
    scalars: Option<Py<PyAny>>,
    is_numpy: bool,
    takes_scalars: bool,
    kernels: Mutex<FxHashMap<Pattern, Py<Kernel>>>,
}

/// A failure that Python should be left to deal with, or else one to raise.
enum Stop {
    Declined(String),
    Raised(PyErr),
}

#[pymethods]
impl ExpressionSite {
    /// `form` is "value", "update", "store", or the name of the closing reduction's ufunc.
    #[new]
    fn new(form: &str, functions: Vec<bool>, python: Py<PyAny>, specialise: Py<PyAny>) -> PyResult<Self> {
        let form = match form {
            "value" => Form::Value,
            "update" => Form::Update,
            "store" => Form::Store,
            name => Form::Reduce(name.parse().map_err(|_| PyValueError::new_err("unknown form"))?),
        };
        Ok(Self { form, functions, python, specialise, recipes: Mutex::default(), tally: Tally::default() })
    }

    #[pyo3(signature = (*operands))]
    fn __call__<'py>(&self, operands: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        match self.fuse(operands) {
            Ok(Some(result)) => {
                self.tally.launched();
                return Ok(result);
            }
            Ok(None) => {}
            Err(Stop::Declined(reason)) => self.tally.decline(&reason),
            Err(Stop::Raised(error)) => return Err(error),
        }
        self.python.bind(operands.py()).call1(operands)
    }

    /// How often it ran as a kernel, how often Python was given arrays instead, and why it last was.
    fn tally(&self) -> (u64, u64, String) {
        self.tally.read()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.python)?;
        visit.call(&self.specialise)?;
        lock(&self.recipes).values().flat_map(|recipe| &**recipe).try_for_each(|recipe| {
            visit.call(&recipe.source)?;
            visit.call(&recipe.scalars)
        })
    }
}

impl ExpressionSite {
    /// `None` if no operand is an array.
    fn fuse<'py>(&self, operands: &Bound<'py, PyTuple>) -> Result<Option<Bound<'py, PyAny>>, Stop> {
        let py = operands.py();
        let mut values: Objects<'py> = operands.iter().collect();
        if matches!(self.form, Form::Store) {
            let (Some(key), Some(whole)) = (values.pop(), values.pop()) else { return Ok(None) };
            if !is_array(&whole)? || !is_basic(&key) {
                return Ok(None);
            }
            values.push(whole.get_item(key).map_err(|error| declined(py, error))?);
        }
        let (mut key, mut objects, mut views) = (Key::new(), Objects::new(), Views::new());
        for (value, &is_function) in values.iter().zip(&self.functions) {
            let view = match !is_function && is_array(value)? {
                true => arrays::view(value).map_err(|error| declined(py, error))?,
                false => None,
            };
            let identity = if is_function { value.as_ptr().addr() } else { value.get_type_ptr().addr() };
            key.push((identity, view.as_ref().map(|view| view.dtype)));
            objects.extend(view.is_some().then(|| value.clone()));
            views.extend(view);
        }
        if views.iter().all(|view| view.shape.is_empty()) {
            return Ok(None);
        }
        let recipe = self.recipe(py, key, &values)?;
        let recipe = recipe.as_ref().as_ref().map_err(|reason| Stop::Declined(reason.clone()))?;
        if !recipe.takes_scalars && views.iter().any(|view| view.shape.is_empty()) {
            return Err(
                "before NumPy 2, a type can depend on the value of an array without dimensions".into()
            );
        }
        let shape = outline::broadcast(&strided(&views)).ok_or("the shapes do not broadcast")?;
        let scalars = match &recipe.scalars {
            Some(scalars) => {
                let given =
                    if matches!(self.form, Form::Store) { &PyTuple::new(py, &values)? } else { operands };
                let found = scalars.bind(py).call1(given).map_err(|error| declined(py, error))?;
                found.cast_into::<PyTuple>().map_err(PyErr::from)?.iter().collect()
            }
            None => Objects::new(),
        };
        let run = Run { py, recipe, shape: &shape, scalars, objects, views };
        Ok(Some(match self.form {
            Form::Value => run.allocating()?,
            Form::Update => run.updating()?,
            Form::Store => run.storing()?,
            Form::Reduce(combiner) => run.reducing(combiner)?,
        }))
    }

    fn recipe(
        &self,
        py: Python<'_>,
        key: Key,
        values: &[Bound<'_, PyAny>],
    ) -> PyResult<Arc<Result<Recipe, String>>> {
        if let Some(known) = lock(&self.recipes).get(&key) {
            return Ok(known.clone());
        }
        let dtypes: Vec<_> = key.iter().map(|(_, dtype)| dtype.map(<&str>::from)).collect();
        let source = self.specialise.bind(py).call1((PyTuple::new(py, values)?, dtypes))?;
        let recipe = Arc::new(match source.cast::<PyString>() {
            Ok(reason) => Err(reason.to_string()),
            Err(_) => Ok(Recipe {
                dtype: source.getattr("dtype")?.unbind(),
                scalars: source.getattr("scalars")?.extract()?,
                is_numpy: source.getattr("is_numpy")?.extract()?,
                takes_scalars: source.getattr("takes_scalars")?.extract()?,
                kernels: Mutex::default(),
                source: source.unbind(),
            }),
        });
        // Dropping a recipe can run Python code, which must not happen under the lock.
        let _evicted = {
            let mut recipes = lock(&self.recipes);
            let all = (recipes.len() == MAX_RECIPES).then(|| std::mem::take(&mut *recipes));
            (all, recipes.insert(key, recipe.clone()))
        };
        Ok(recipe)
    }
}

/// One evaluation.
struct Run<'a, 'py> {
    py: Python<'py>,
    recipe: &'a Recipe,
    shape: &'a [i64],
    scalars: Objects<'py>,
    /// The operands that are arrays.
    objects: Objects<'py>,
    views: Views,
}

impl<'py> Run<'_, 'py> {
    fn allocating(mut self) -> Result<Bound<'py, PyAny>, Stop> {
        static EMPTY: Once<Py<PyAny>> = Once::new();
        let py = self.py;
        let order =
            if outline::is_fortran(&strided(&self.views)) { intern!(py, "F") } else { intern!(py, "C") };
        let (shape, dtype) = (PyTuple::new(py, self.shape)?, &self.recipe.dtype);
        let result = match self.recipe.is_numpy {
            true => EMPTY.import(py, "numpy", "empty")?.call1((shape, dtype, order))?,
            false => {
                let arguments = (PyTuple::new(py, &self.objects)?, shape, order);
                let made = self.recipe.source.bind(py).call_method1(intern!(py, "empty"), arguments);
                made.map_err(|error| declined(py, error))?
            }
        };
        self.writing(arrays::view(&result)?.ok_or("the result cannot be read as an array")?)?;
        Ok(result)
    }

    fn updating(self) -> Result<Bound<'py, PyAny>, Stop> {
        let (target, view) = (self.objects[0].clone(), self.views[0].clone_ref(self.py));
        self.assigning(target, view)
    }

    fn storing(mut self) -> Result<Bound<'py, PyAny>, Stop> {
        let (target, view) = self.objects.pop().zip(self.views.pop()).ok_or("the target is not an array")?;
        self.assigning(target, view)
    }

    fn assigning(mut self, target: Bound<'py, PyAny>, view: ArrayView) -> Result<Bound<'py, PyAny>, Stop> {
        if view.shape[..] != *self.shape {
            return Err("the value does not have the target's shape".into());
        }
        if !view.writable || !view.has_distinct_elements() {
            return Err("the target is read-only, or may overlap itself".into());
        }
        if self.views.iter().any(|operand| view.displaces(operand)) {
            target.set_item(PyEllipsis::get(self.py), self.allocating()?)?;
        } else {
            self.writing(view)?;
        }
        Ok(target)
    }

    fn writing(&mut self, result: ArrayView) -> Result<(), Stop> {
        self.views.push(result);
        if self.shape.contains(&0) {
            return Ok(());
        }
        let grid = Grid::new(self.shape, &strided(&self.views));
        self.launch(&grid, range_over(&grid.shape)?, &[])
    }

    fn reducing(mut self, combiner: Combiner) -> Result<Bound<'py, PyAny>, Stop> {
        let py = self.py;
        if self.shape.contains(&0) {
            return Err("there are no elements".into());
        }
        super::size_of(self.shape)?;
        let mut grid = Grid::new(self.shape, &strided(&self.views));
        grid.lengthen_rows();
        let partials = Partials::new(py, &grid.shape, Work::Light, 1, self.views[0].queue.as_ref())?;
        self.launch(&grid, partials.range(), &partials.arguments()?)?;
        let total = partials.finish([combiner].into_iter())?.remove(0);
        let dtype = self.recipe.dtype.bind(py);
        if self.recipe.is_numpy && total.get_type().is(dtype.getattr(intern!(py, "type"))?) {
            return Ok(total);
        }
        Ok(self
            .recipe
            .source
            .bind(py)
            .call_method1(intern!(py, "total"), (PyTuple::new(py, self.objects)?, total))?)
    }

    /// The kernel takes the scalars, the extents, `extra`, and each array without its broadcast dimensions.
    fn launch(
        &mut self,
        grid: &Grid,
        range: dispatch::Range,
        extra: &[Bound<'py, PyAny>],
    ) -> Result<(), Stop> {
        let py = self.py;
        let moving = |array: usize| (0..grid.shape.len()).filter(move |&axis| grid.strides[axis][array] != 0);
        let masks = (0..self.views.len()).map(|array| moving(array).map(|axis| 1 << axis).sum());
        let kernel = self.recipe.kernel(py, [grid.shape.len() as u64].into_iter().chain(masks).collect())?;
        let mut args = std::mem::take(&mut self.scalars);
        for extent in &grid.shape {
            args.push(extent.into_bound_py_any(py)?);
        }
        args.extend(extra.iter().cloned());
        let call = Call { kernel: &kernel, range, args: &PyTuple::new(py, args)?, device: None, queue: None };
        let destination = match self.views[0].queue {
            Some(_) => Destination::Data,
            None => call.destination()?,
        };
        let launched = call.run(destination, |kernel, function, reader, queue| {
            for (array, view) in self.views.iter().enumerate() {
                let shape: outline::Extents = moving(array).map(|axis| grid.shape[axis]).collect();
                let strides: outline::Extents = moving(array).map(|axis| grid.strides[axis][array]).collect();
                let ArrayView { address, dtype, writable, .. } = *view;
                let queue = view.queue.as_ref();
                reader.arguments.array(&dispatch::Array {
                    address,
                    dtype,
                    shape: &shape,
                    strides: &strides,
                    writable,
                    queue,
                });
            }
            let arguments = &mut reader.arguments;
            host::detach(py, || kernel.launch(function, arguments, queue, &Interpreter))
        });
        launched.map_err(|error| match error.is_instance_of::<TypingError>(py) {
            true => declined(py, error),
            false => Stop::Raised(error),
        })
    }
}

impl Recipe {
    fn kernel<'py>(&self, py: Python<'py>, pattern: Pattern) -> PyResult<Bound<'py, Kernel>> {
        if let Some(known) = lock(&self.kernels).get(&pattern) {
            return Ok(known.bind(py).clone());
        }
        let made =
            self.source.bind(py).call_method1("kernel", (pattern[0], pattern[1..].to_vec()))?.cast_into()?;
        let _raced = lock(&self.kernels).insert(pattern, made.clone().unbind());
        Ok(made)
    }
}

impl From<PyErr> for Stop {
    fn from(error: PyErr) -> Self {
        Self::Raised(error)
    }
}

impl From<&str> for Stop {
    fn from(reason: &str) -> Self {
        Self::Declined(reason.to_owned())
    }
}

/// Python will meet the same error, and raise it in its own words, or find a way round it.
fn declined(py: Python<'_>, error: PyErr) -> Stop {
    match error.is_instance_of::<PyException>(py) {
        true => Stop::Declined(error.value(py).to_string()),
        false => Stop::Raised(error),
    }
}

/// A subclass may give the operators any meaning, so it does not count.
fn is_array(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    static IS_FOREIGN: Once<Py<PyAny>> = Once::new();
    if value.is_exact_instance_of::<PyUntypedArray>() || value.is_exact_instance_of::<Array>() {
        return Ok(true);
    }
    Ok(!is_number(value)
        && IS_FOREIGN
            .import(value.py(), "syclone._dpjit._kinds", "is_foreign")?
            .call1((value,))?
            .is_truthy()?)
}

/// Whether indexing with `key` gives a view.
fn is_basic(key: &Bound<'_, PyAny>) -> bool {
    let is_simple = |item: &Bound<'_, PyAny>| {
        item.is_instance_of::<PySlice>()
            || item.is_exact_instance_of::<PyInt>()
            || item.is_instance_of::<PyEllipsis>()
            || item.is_none()
            || (arrays::is_numpy_scalar(item)
                && item.hasattr(intern!(item.py(), "bit_count")).unwrap_or(false))
    };
    key.cast_exact::<PyTuple>()
        .map_or_else(|_| is_simple(key), |items| items.iter().all(|item| is_simple(&item)))
}

fn strided(views: &Views) -> SmallVec<[Strided<'_>; 8]> {
    views.iter().map(|view| Strided { shape: &view.shape, strides: &view.strides }).collect()
}

/// Held only while attached, and never across Python code.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
