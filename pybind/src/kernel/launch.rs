//! Kernels, and the calls that launch or inspect them.

use dispatch::Stage;
use jit_core::Role;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::call::{Call, Destination};
use super::decorated::{self, Decorated};
use super::host::{self, Interpreter};
use super::{Range, arguments, resolve, tune};
use crate::errors::{self, InvalidValueError, TypingError, class_name};
use crate::runtime::{SyclEvent, events_from};

/// The base of `syclone`'s kernels. It owns their compiled code.
#[pyclass(module = "syclone._native", extends = Decorated, frozen, subclass, mapping)]
pub struct Kernel {
    pub cache: dispatch::Kernel,
}

/// A kernel with its range, as `k[range]` gives. Calling it launches the kernel and waits.
#[pyclass(module = "syclone._native", frozen)]
pub struct Launcher {
    kernel: Py<Kernel>,
    range: dispatch::Range,
}

/// Runs a kernel once for each work-item of `index_space`, and waits for it.
///
/// It runs where its arrays are. Host arrays are copied to `device` or `queue`, if one is given, and
/// the written ones are copied back.
#[pyfunction]
#[pyo3(signature = (kernel_fn, index_space, *kernel_args, device=None, queue=None))]
pub fn call_kernel<'py>(
    kernel_fn: &Bound<'py, PyAny>,
    index_space: &Bound<'py, PyAny>,
    kernel_args: &Bound<'py, PyTuple>,
    device: Option<&Bound<'py, PyAny>>,
    queue: Option<&Bound<'py, PyAny>>,
) -> PyResult<()> {
    Call {
        kernel: Kernel::required(kernel_fn)?,
        range: arguments::range(index_space)?,
        args: kernel_args,
        device,
        queue,
    }
    .launch()
}

/// Starts a kernel after `dependent_events`, and returns two events that both complete when it has run.
///
/// The queue keeps the arguments alive until then.
#[pyfunction]
#[pyo3(signature = (kernel_fn, index_space, dependent_events, *kernel_args, device=None, queue=None))]
pub fn call_kernel_async<'py>(
    kernel_fn: &Bound<'py, PyAny>,
    index_space: &Bound<'py, PyAny>,
    dependent_events: &Bound<'py, PyAny>,
    kernel_args: &Bound<'py, PyTuple>,
    device: Option<&Bound<'py, PyAny>>,
    queue: Option<&Bound<'py, PyAny>>,
) -> PyResult<(Bound<'py, SyclEvent>, Bound<'py, SyclEvent>)> {
    let call = Call {
        kernel: Kernel::required(kernel_fn)?,
        range: arguments::range(index_space)?,
        args: kernel_args,
        device,
        queue,
    };
    if !dependent_events.is_instance_of::<PyTuple>() && !dependent_events.is_instance_of::<PyList>() {
        let found = class_name(dependent_events);
        return Err(TypingError::new_err(format!(
            "dependent_events is a tuple of events, such as (), not {found}"
        )));
    }
    let after = if dependent_events.is_empty()? { Vec::new() } else { events_from(dependent_events)? };
    let event = Bound::new(kernel_fn.py(), SyclEvent(call.submit(&after)?))?;
    Ok((event.clone(), event))
}

impl Kernel {
    #[inline]
    pub fn required<'a, 'py>(value: &'a Bound<'py, PyAny>) -> PyResult<&'a Bound<'py, Self>> {
        value.cast().map_err(|_| {
            let is_function =
                value.is_instance_of::<Decorated>() || resolve::is_function(value).unwrap_or(false);
            PyTypeError::new_err(match is_function {
                true => "this function is not a kernel: decorate it with `@syclone.kernel`".to_owned(),
                false => format!("the first argument is the kernel, not {}", class_name(value)),
            })
        })
    }
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(
        function: Bound<'_, PyAny>,
        source: Py<PyAny>,
        options: &Bound<'_, PyAny>,
        signatures: &Bound<'_, PyAny>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let decorated = Decorated::with_role(Role::Kernel, function, source, options, signatures)?;
        Ok(PyClassInitializer::from(decorated).add_subclass(Self { cache: dispatch::Kernel::new() }))
    }

    fn __getitem__(this: Py<Self>, index_space: &Bound<'_, PyAny>) -> PyResult<Launcher> {
        Ok(Launcher { kernel: this, range: arguments::range(index_space)? })
    }

    /// As text, the signatures that the decorator was given, or else those that have been launched.
    #[getter]
    fn signatures(this: &Bound<'_, Self>) -> Vec<String> {
        match &this.as_super().get().declarations[..] {
            [] => this.get().cache.signatures().iter().map(ToString::to_string).collect(),
            declared => declared.iter().map(ToString::to_string).collect(),
        }
    }

    /// Frees the compiled code, and sets the counts to zero. The disk cache is left as it is.
    fn cache_clear(&self, py: Python<'_>) -> PyResult<()> {
        host::detach(py, || self.cache.cache_clear())
    }

    /// Returns the text of one stage of compiling this launch: "ir", "llvm", "spirv", "ptx" or "asm".
    #[pyo3(signature = (stage, index_space, *kernel_args, device=None, queue=None))]
    fn inspect<'py>(
        this: &Bound<'py, Self>,
        stage: &str,
        index_space: &Bound<'py, PyAny>,
        kernel_args: &Bound<'py, PyTuple>,
        device: Option<&Bound<'py, PyAny>>,
        queue: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<String> {
        let stage: Stage = stage.parse().map_err(|_| {
            InvalidValueError::new_err(format!(
                "a stage is 'ir', 'llvm', 'spirv', 'ptx' or 'asm', not '{stage}'"
            ))
        })?;
        let call =
            Call { kernel: this, range: arguments::range(index_space)?, args: kernel_args, device, queue };
        call.run(call.destination()?, |cache, function, reader, queue| {
            let arguments = &mut reader.arguments;
            host::detach(this.py(), || cache.inspect(stage, function, arguments, queue, &Interpreter))
        })
    }

    /// Returns a SPIR-V module for this launch's signature. It needs no device.
    #[pyo3(signature = (index_space, *kernel_args))]
    fn to_spirv<'py>(
        this: &Bound<'py, Self>,
        index_space: &Bound<'py, PyAny>,
        kernel_args: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let call = Call {
            kernel: this,
            range: arguments::range(index_space)?,
            args: kernel_args,
            device: None,
            queue: None,
        };
        let module = call.run(Destination::Data, |cache, function, reader, _| {
            let arguments = &mut reader.arguments;
            host::detach(this.py(), || cache.to_spirv(function, arguments, &Interpreter))
        })?;
        Ok(PyBytes::new(this.py(), &module))
    }

    /// Returns the fastest local range for this launch, and remembers it.
    ///
    /// It times `candidates`, or else a spread of sizes, on copies of the arrays. One that is refused or
    /// that faults is passed over.
    #[pyo3(signature = (global_range, *kernel_args, candidates=None, device=None, queue=None))]
    fn best_local_range<'py>(
        this: &Bound<'py, Self>,
        global_range: &Bound<'py, PyAny>,
        kernel_args: &Bound<'py, PyTuple>,
        candidates: Option<&Bound<'py, PyAny>>,
        device: Option<&Bound<'py, PyAny>>,
        queue: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Range> {
        let call =
            Call { kernel: this, range: tune::plain_range(global_range)?, args: kernel_args, device, queue };
        tune::best_local_range(&call, candidates)
    }

    fn _counts(&self) -> (u64, u64, u64, u64) {
        decorated::counts(self.cache.cache_info())
    }

    fn _declare(this: &Bound<'_, Self>) -> PyResult<()> {
        errors::contain(this.py(), || {
            let (cache, environment) = (&this.get().cache, Decorated::environment(this.as_super())?);
            let captured = arguments::captured_types(this.py(), &environment)?;
            host::detach(this.py(), || cache.declare(&environment.function, &captured, &Interpreter))
        })
    }
}

#[pymethods]
impl Launcher {
    #[pyo3(signature = (*kernel_args, device=None, queue=None))]
    fn __call__<'py>(
        &self,
        kernel_args: &Bound<'py, PyTuple>,
        device: Option<&Bound<'py, PyAny>>,
        queue: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<()> {
        Call {
            kernel: self.kernel.bind(kernel_args.py()),
            range: self.range,
            args: kernel_args,
            device,
            queue,
        }
        .launch()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.kernel)
    }
}
