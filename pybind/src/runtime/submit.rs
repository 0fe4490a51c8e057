//! Python's arguments to `SyclQueue.submit` and `memcpy`, as the runtime's commands.

use jit_core::DType;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyMemoryView};
use runtime::{Completion, Error, Event, Geometry, KeepAlive, Kernel, KernelArg, Queue, Scalar};

use super::{blocking, exception};
use crate::arrays::{self, ArrayView};
use crate::errors::{InvalidValueError, SyclKernelInvalidRangeError, SyclKernelSubmitError, class_name};
use crate::fork;
use crate::kernel::{LocalAccessor, WorkGroupMemory};
use crate::once::intern;

/// A value that a kernel takes as bytes, such as a structure: `RawKernelArg(buffer)`. They are copied.
#[pyclass(module = "syclone.runtime", frozen)]
pub struct RawKernelArg(Vec<u8>);

#[pymethods]
impl RawKernelArg {
    #[new]
    fn new(buffer: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(PyMemoryView::from(buffer)?.call_method0("tobytes")?.extract()?))
    }

    /// Always true: every driver that runs programs has it.
    #[staticmethod]
    fn is_available() -> bool {
        true
    }
}

/// A completion that only keeps `value` alive.
pub(super) fn keep(value: impl Send + 'static) -> Option<Box<dyn Completion>> {
    Some(Box::new(KeepAlive(value)))
}

pub(super) struct Launch {
    args: Vec<Argument>,
    geometry: Geometry,
}

enum Argument {
    Plain(KernelArg<'static>),
    Memory(ArrayView),
    Raw(Py<RawKernelArg>),
}

impl Launch {
    pub fn new(
        queue: &Queue,
        args: &Bound<'_, PyAny>,
        global: &Bound<'_, PyAny>,
        local: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let local = local.map(extents).transpose()?;
        let geometry =
            Geometry::new(&extents(global)?, local.as_deref()).map_err(|error| refusal(args.py(), error))?;
        let args = args.try_iter()?.enumerate().map(|(index, arg)| Argument::new(queue, index, &arg?));
        Ok(Self { args: args.collect::<PyResult<_>>()?, geometry })
    }

    pub fn submit(self, py: Python<'_>, queue: &Queue, kernel: &Kernel, after: &[Event]) -> PyResult<Event> {
        let views = self.args.iter().filter_map(|arg| match arg {
            Argument::Memory(view) => Some(view.owner.clone_ref(py)),
            Argument::Plain(_) | Argument::Raw(_) => None,
        });
        let owners = keep(views.collect::<Vec<_>>());
        let args: Vec<_> = self.args.iter().map(Argument::get).collect();
        // SAFETY: each pointer is USM of this context, which `owners` keeps alive. That a foreign
        // kernel stays inside its arguments is up to its author, as with any native code.
        let event = fork::detach(py, || unsafe {
            queue.submit(kernel, &args, &self.geometry, after, owners, &super::interrupted)
        });
        event.map_err(|error| refusal(py, error))
    }
}

impl Argument {
    fn new(queue: &Queue, index: usize, arg: &Bound<'_, PyAny>) -> PyResult<Self> {
        let local = |bytes: u64| Ok(Self::Plain(KernelArg::Local(bytes as usize)));
        if let Ok(accessor) = arg.cast::<LocalAccessor>() {
            return local(accessor.get().nbytes);
        } else if let Ok(memory) = arg.cast::<WorkGroupMemory>() {
            return local(memory.get().nbytes);
        } else if let Ok(raw) = arg.cast::<RawKernelArg>() {
            return Ok(Self::Raw(raw.clone().unbind()));
        } else if arg.is_none() {
            return Ok(Self::Plain(KernelArg::Pointer(0)));
        } else if let Some(scalar) = scalar(arg)? {
            return Ok(Self::Plain(KernelArg::Scalar(scalar)));
        }
        match arrays::view(arg)? {
            Some(view) if view.queue.as_ref().is_some_and(|own| own.context() == queue.context()) => {
                Ok(Self::Memory(view))
            }
            Some(view) => Err(SyclKernelSubmitError::new_err(format!(
                "argument {index} is {}, not USM in the context of this queue on {}",
                view.place(),
                queue.device()
            ))),
            None => Err(SyclKernelSubmitError::new_err(format!(
                "argument {index} is of type {}; a kernel takes ctypes or NumPy scalars, USM, LocalAccessor, \
                 WorkGroupMemory and RawKernelArg",
                class_name(arg)
            ))),
        }
    }

    fn get(&self) -> KernelArg<'_> {
        match self {
            Self::Plain(arg) => *arg,
            Self::Memory(view) => KernelArg::Pointer(view.address),
            Self::Raw(raw) => KernelArg::Raw(&raw.get().0),
        }
    }
}

/// A ctypes or NumPy number. Both export their value as a buffer with no dimensions.
fn scalar(arg: &Bound<'_, PyAny>) -> PyResult<Option<Scalar>> {
    let py = arg.py();
    let rank =
        PyMemoryView::from(arg).and_then(|buffer| buffer.getattr(intern!(py, "ndim"))?.extract::<usize>());
    if !matches!(rank, Ok(0)) {
        return Ok(None);
    }
    let array = py.import(intern!(py, "numpy"))?.call_method1(intern!(py, "asarray"), (arg,))?;
    let Ok(Some(view)) = arrays::view(&array) else { return Ok(None) };
    let value = array.call_method0(intern!(py, "item"))?;
    Ok(Some(match view.dtype {
        DType::Int8 => Scalar::I8(value.extract()?),
        DType::Bool | DType::UInt8 => Scalar::U8(value.extract()?),
        DType::Int16 => Scalar::I16(value.extract()?),
        DType::UInt16 => Scalar::U16(value.extract()?),
        DType::Int32 => Scalar::I32(value.extract()?),
        DType::UInt32 => Scalar::U32(value.extract()?),
        DType::Int64 => Scalar::I64(value.extract()?),
        DType::UInt64 => Scalar::U64(value.extract()?),
        DType::Float32 => Scalar::F32(value.extract()?),
        DType::Float64 => Scalar::F64(value.extract()?),
        DType::Float16 | DType::Complex64 | DType::Complex128 => return Ok(None),
    }))
}

fn extents(range: &Bound<'_, PyAny>) -> PyResult<Vec<u64>> {
    let items: PyResult<Vec<u64>> = match range.is_instance_of::<PyInt>() {
        true => range.extract().map(|extent| vec![extent]),
        // A fourth extent is enough to refuse the range.
        false => range.try_iter().and_then(|items| items.take(4).map(|extent| extent?.extract()).collect()),
    };
    items.map_err(|_| {
        SyclKernelInvalidRangeError::new_err(format!("a range is a list of 1 to 3 sizes, not {range:?}"))
    })
}

/// As [`exception`], with dpctl's classes for a refused launch.
fn refusal(py: Python<'_>, error: Error) -> PyErr {
    match error {
        Error::Range(message) => SyclKernelInvalidRangeError::new_err(message),
        Error::Arguments(message) => SyclKernelSubmitError::new_err(message),
        other => exception(py, other),
    }
}

pub(super) struct Copy {
    to: ArrayView,
    from: ArrayView,
    count: usize,
}

impl Copy {
    pub fn new(
        queue: &Queue,
        to: &Bound<'_, PyAny>,
        from: &Bound<'_, PyAny>,
        count: usize,
    ) -> PyResult<Self> {
        let (to, from) = (arrays::bytes(to, count)?, arrays::bytes(from, count)?);
        if !to.writable {
            return Err(PyTypeError::new_err("the destination of a copy is read-only"));
        }
        if let Some(side) = [&to, &from].into_iter().find(|side| !side.is_reachable_from(queue)) {
            let (place, device) = (side.place(), queue.device());
            return Err(InvalidValueError::new_err(format!(
                "cannot copy {place} with a queue in another context on {device}"
            )));
        }
        Ok(Self { to, from, count })
    }

    pub fn run(self, py: Python<'_>, queue: &Queue) -> PyResult<()> {
        blocking(py, |interrupt| {
            [&self.to, &self.from]
                .iter()
                .flat_map(|side| &side.queue)
                .try_for_each(|own| own.wait(interrupt))?;
            // SAFETY: `new` checked that both sides have `count` bytes.
            unsafe { queue.memcpy(self.to.address, self.from.address, self.count, interrupt) }
        })
    }

    pub fn submit(self, py: Python<'_>, queue: &Queue, after: &[Event]) -> PyResult<Event> {
        let (to, from, count) = (self.to.address, self.from.address, self.count);
        // SAFETY: as in `run`, and the completion keeps both sides alive.
        blocking(py, |interrupt| unsafe {
            queue.submit_memcpy(to, from, count, after, keep(self), interrupt)
        })
    }
}
