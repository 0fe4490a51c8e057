//! Reads a launch's range and arguments.

use std::sync::Arc;

use dispatch::Arguments;
use jit_core::{ArrayType, CaptureId, Constant, DType, Function, Role, ScalarType};
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyString, PyTuple};
use smallvec::SmallVec;

use super::constant::{self, Literal};
use super::decorated::Decorated;
use super::resolve::{self, Environment, Plain};
use super::{Budget, LocalAccessor, NdRange, Range, WorkGroupMemory, scalar};
use crate::arrays::{self, ArrayView};
use crate::errors::{self, TypingError, class_name};

/// One launch's arguments, and what keeps their memory alive.
pub struct Reader<'a, 'py> {
    pub arguments: Arguments,
    pub owners: SmallVec<[Py<PyAny>; 8]>,
    /// Whether some array has a queue of its own.
    pub on_device: bool,
    plain: &'a Plain<'py>,
    /// Those of the function arguments.
    environments: Vec<Arc<Environment>>,
    budget: Budget,
}

/// Reads a `Range`, an `NdRange` or an integer.
#[inline]
pub fn range(value: &Bound<'_, PyAny>) -> PyResult<dispatch::Range> {
    let plain = |range: &Range| dispatch::Range { rank: range.rank, global: range.extents, local: None };
    if let Ok(range) = value.cast_exact::<Range>() {
        Ok(plain(range.get()))
    } else if let Ok(range) = value.cast_exact::<NdRange>() {
        let NdRange { global, local } = range.get();
        // Only an empty range has a local extent of 0.
        Ok(dispatch::Range { local: Some(local.extents.map(|extent| extent.max(1))), ..plain(global) })
    } else if value.is_instance_of::<PyInt>() || arrays::is_numpy_scalar(value) {
        Ok(plain(&Range::from_extents(std::slice::from_ref(value))?))
    } else if value.is_instance_of::<PyTuple>() {
        Err(PyTypeError::new_err(
            "a tuple is not a range: write `k[Range(a, b)]` for two dimensions, or \
             `k[NdRange(global_size, local_size)]` for work-groups\n   \
             = help: CUDA's `[blocks, threads]` is `NdRange((blocks * threads,), (threads,))`",
        ))
    } else {
        Err(PyTypeError::new_err(format!(
            "a range is an int, a Range or an NdRange, not {}",
            class_name(value)
        )))
    }
}

/// The present types of the arrays that a function and its callees capture.
pub fn captured_types(py: Python<'_>, function: &Environment) -> PyResult<Vec<(CaptureId, ArrayType)>> {
    function
        .arrays
        .iter()
        .map(|(id, array)| Ok((*id, array_of(&captured_view(array.bind(py))?).ty())))
        .collect()
}

impl<'a, 'py> Reader<'a, 'py> {
    #[inline]
    pub fn new(range: dispatch::Range, plain: &'a Plain<'py>) -> Self {
        Self {
            arguments: Arguments::new(range),
            owners: SmallVec::new(),
            on_device: false,
            plain,
            environments: Vec::new(),
            budget: Budget::default(),
        }
    }

    /// Reads the arguments, then every captured array.
    #[inline]
    pub fn read(&mut self, kernel: &Environment, values: &Bound<'py, PyTuple>) -> PyResult<()> {
        let py = values.py();
        for (index, value) in values.iter_borrowed().enumerate() {
            if let Err(error) = self.value(&value, 0) {
                return Err(errors::about(py, &describe(&kernel.function, index, values.len()), error));
            }
        }
        if kernel.arrays.is_empty() && self.environments.is_empty() {
            return Ok(());
        }
        let environments = std::mem::take(&mut self.environments);
        let mut seen = SmallVec::<[_; 8]>::new();
        for (id, array) in kernel.arrays.iter().chain(environments.iter().flat_map(|each| &each.arrays)) {
            if !seen.contains(id) {
                seen.push(*id);
                let view = captured_view(array.bind(py))?;
                self.arguments.captured(*id, &array_of(&view));
                self.keep(view);
            }
        }
        Ok(())
    }

    #[inline]
    fn value(&mut self, value: &Bound<'py, PyAny>, depth: usize) -> PyResult<()> {
        if value.is_exact_instance_of::<PyUntypedArray>()
            || value.is_exact_instance_of::<arrays::Array>()
            || arrays::is_lender(value)
        {
            return self.array(value);
        }
        if let Ok(number) = value.cast_exact::<PyFloat>() {
            self.arguments.scalar(ScalarType::Float, [number.value().to_bits(), 0]);
        } else if value.is_exact_instance_of::<PyInt>() {
            self.integer(value)?;
        } else if let Ok(local) = value.cast_exact::<LocalAccessor>() {
            self.arguments.local(local.get().dtype, &local.get().shape);
        } else if let Some((dtype, words)) = scalar::exact(value)? {
            self.arguments.scalar(ScalarType::Typed(dtype), words);
        } else {
            self.rarer(value, depth)?;
        }
        Ok(())
    }

    fn rarer(&mut self, value: &Bound<'py, PyAny>, depth: usize) -> PyResult<()> {
        if let Ok(flag) = value.cast::<PyBool>() {
            self.arguments.scalar(ScalarType::Typed(DType::Bool), [flag.is_true().into(), 0]);
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            self.arguments.tuple(tuple.len(), constant::record_of(tuple)?);
            for item in tuple.iter_borrowed() {
                self.budget
                    .spend(depth + 1)
                    .map_err(|limit| TypingError::new_err(format!("this tuple {limit}")))?;
                self.value(&item, depth + 1)?;
            }
        } else if let Ok(local) = value.cast_exact::<WorkGroupMemory>() {
            self.arguments.local(local.get().dtype, &[local.get().count]);
        } else if let Ok(literal) = value.cast_exact::<Literal>() {
            match &literal.get().constant {
                Some(constant) => self.arguments.constant(constant.clone()),
                None => self.rarer(literal.get().value.bind(value.py()), depth)?,
            }
        } else if let Ok(function) = value.cast::<Decorated>() {
            self.function(function)?;
        } else if let Some(constant) = constant::plain(value)? {
            self.constant(value, constant)?;
        } else if !value.is_callable() && !value.is_instance_of::<PyArrayDescr>() {
            self.array(value)?;
        } else if let Some(constant) = constant::named(value)? {
            self.arguments.constant(constant);
        } else if resolve::is_function(value)? {
            let refusal = || {
                TypingError::new_err(
                    "this is a plain Python function: decorate it with `@syclone.device_func`",
                )
            };
            self.function(&self.plain.adopt(value)?.ok_or_else(refusal)?)?;
        } else {
            self.array(value)?;
        }
        Ok(())
    }

    /// Numbers are passed at run time, whatever their class, unless they are an enum's members.
    fn constant(&mut self, value: &Bound<'py, PyAny>, constant: Constant) -> PyResult<()> {
        match constant {
            _ if constant::is_member(value)? => self.arguments.constant(constant),
            _ if value.is_instance_of::<PyInt>() => self.integer(value)?,
            Constant::Scalar(dtype, words) => self.arguments.scalar(ScalarType::Typed(dtype), words),
            Constant::Float(bits) => self.arguments.scalar(ScalarType::Float, [bits, 0]),
            Constant::Complex(real, imag) => self.arguments.scalar(ScalarType::Complex, [real, imag]),
            Constant::None => self.arguments.constant(constant),
            _ => return Err(refuse(value)),
        }
        Ok(())
    }

    #[inline]
    fn integer(&mut self, value: &Bound<'py, PyAny>) -> PyResult<()> {
        if let Ok(number) = value.extract::<i64>() {
            self.arguments.scalar(ScalarType::Int, [number as u64, 0]);
        } else {
            let number =
                value.extract().map_err(|_| TypingError::new_err("this integer does not fit 64 bits"))?;
            self.arguments.scalar(ScalarType::Typed(DType::UInt64), [number, 0]);
        }
        Ok(())
    }

    fn function(&mut self, function: &Bound<'py, Decorated>) -> PyResult<()> {
        if function.get().role == Role::Kernel {
            return Err(TypingError::new_err("this is a kernel, which only the host can launch"));
        }
        let environment = match self.plain {
            Plain::Refused => Decorated::environment(function)?,
            plain => Arc::new(resolve::resolve(function, plain)?),
        };
        self.arguments.constant(Constant::Function(environment.function.clone()));
        if !environment.arrays.is_empty() {
            self.environments.push(environment);
        }
        Ok(())
    }

    #[inline]
    fn array(&mut self, value: &Bound<'py, PyAny>) -> PyResult<()> {
        // The usual case is read in place, since moving a view about takes as long as the rest of its launch.
        if let Ok(array) = value.cast_exact::<PyUntypedArray>()
            && let array = arrays::describe(array)?
            && arrays::is_aligned(array.address, array.strides, array.dtype)
        {
            self.arguments.array(&array);
            self.owners.push(value.clone().unbind());
            return Ok(());
        }
        let view = arrays::view(value)?.ok_or_else(|| refuse(value))?;
        self.arguments.array(&array_of(&view));
        self.keep(view);
        Ok(())
    }

    #[inline]
    fn keep(&mut self, view: ArrayView) {
        self.on_device |= view.queue.is_some();
        self.owners.push(view.owner);
    }
}

fn captured_view(array: &Bound<'_, PyAny>) -> PyResult<ArrayView> {
    arrays::view(array)?.ok_or_else(|| TypingError::new_err("a captured array is no longer an array"))
}

#[inline]
fn array_of(view: &ArrayView) -> dispatch::Array<'_> {
    let ArrayView { address, dtype, writable, .. } = *view;
    dispatch::Array {
        address,
        dtype,
        shape: &view.shape,
        strides: &view.strides,
        writable,
        queue: view.queue.as_ref(),
    }
}

#[cold]
fn refuse(value: &Bound<'_, PyAny>) -> PyErr {
    let help = if value.is_instance_of::<PyString>() {
        "wrap it in `Literal` to pass it at compile time"
    } else if value.is_instance_of::<PyList>() {
        "pass a NumPy array or a tuple"
    } else {
        "arguments are arrays, numbers, tuples, None, enums, device functions, local memory and `Literal`s"
    };
    TypingError::new_err(format!("a kernel cannot take a {}\n   = help: {help}", class_name(value)))
}

#[cold]
fn describe(kernel: &Function, position: usize, count: usize) -> String {
    format!(
        "{} of `{}`",
        dispatch::argument_name(kernel, position, count),
        kernel.template.definition.source.name
    )
}
