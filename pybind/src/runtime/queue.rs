//! `SyclQueue`, and how `device=` and `queue=` choose a queue.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};
use runtime::{Device, Queue, QueueOptions};

use super::program::SyclKernel;
use super::submit::{Copy, Launch, keep};
use super::{SyclContext, SyclDevice, SyclEvent, blocking, device, dpctl, events_from};
use crate::arrays;
use crate::errors::{InvalidValueError, SyclQueueCreationError, class_name};
use crate::fork;
use crate::once::intern;

/// A queue: `SyclQueue()`, `SyclQueue(device)` with a `SyclDevice` or a filter string, or
/// `SyclQueue(context, device)`. `property` is `"in_order"`, `"enable_profiling"`, or a list of those.
#[pyclass(module = "syclone.runtime", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub struct SyclQueue(pub Queue);

/// The queue that a call's `device=` and `queue=` ask for, or `None` if both are absent or `None`.
/// A device stands for its default queue.
pub fn queue_from(
    device: Option<&Bound<'_, PyAny>>,
    queue: Option<&Bound<'_, PyAny>>,
) -> PyResult<Option<Queue>> {
    let of_device = device.filter(|device| !device.is_none()).map(queue_of_device).transpose()?;
    let Some(queue) = queue.filter(|queue| !queue.is_none()).map(require_queue).transpose()? else {
        return Ok(of_device);
    };
    match of_device.map(|other| other.device()) {
        Some(device) if device != queue.device() => Err(InvalidValueError::new_err(format!(
            "the device is {device}, but the queue is on {}",
            queue.device()
        ))),
        _ => Ok(Some(queue)),
    }
}

/// The queue for a new array: the one asked for, or else `SYCLONE_DEVICE`'s, or else `native_cpu`'s.
#[pyfunction]
#[pyo3(signature = (device=None, queue=None))]
pub fn select_queue(
    py: Python<'_>,
    device: Option<&Bound<'_, PyAny>>,
    queue: Option<&Bound<'_, PyAny>>,
) -> PyResult<SyclQueue> {
    queue_or_default(py, queue_from(device, queue)?).map(SyclQueue)
}

pub fn queue_or_default(py: Python<'_>, queue: Option<Queue>) -> PyResult<Queue> {
    let default =
        || device::from_environment().unwrap_or_else(|| Ok(Device::native_cpu()))?.default_queue().cloned();
    queue.map_or_else(|| blocking(py, |_| default()), Ok)
}

/// Our handle for a queue of ours or dpctl's.
pub(super) fn require_queue(queue: &Bound<'_, PyAny>) -> PyResult<Queue> {
    as_queue(queue)?
        .ok_or_else(|| PyTypeError::new_err(format!("expected a SyclQueue, not {}", class_name(queue))))
}

fn as_queue(object: &Bound<'_, PyAny>) -> PyResult<Option<Queue>> {
    match object.cast::<SyclQueue>() {
        Ok(queue) => Ok(Some(queue.get().0.clone())),
        Err(_) => dpctl::queue(object),
    }
}

fn queue_of_device(device: &Bound<'_, PyAny>) -> PyResult<Queue> {
    let py = device.py();
    if !device.is_instance_of::<PyString>() && !device.is_instance_of::<SyclDevice>() {
        // The `device` of a dpnp array is an object that holds its queue.
        let holder = device.getattr_opt(intern!(py, "sycl_queue"))?;
        if let Some(queue) = as_queue(holder.as_ref().unwrap_or(device))?.or(dpctl::queue_of_device(device)?)
        {
            return Ok(queue);
        }
    }
    let device = device::select(py, Some(device))?;
    blocking(py, |_| device.default_queue().cloned())
}

#[pymethods]
impl SyclQueue {
    #[new]
    #[pyo3(signature = (*args, property=None))]
    fn new(args: &Bound<'_, PyTuple>, property: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let (py, options) = (args.py(), property.map(options).transpose()?.unwrap_or_default());
        let select =
            |device: Option<&Bound<'_, PyAny>>| device::select_for::<SyclQueueCreationError>(py, device);
        let (context, device) = match &args.iter().collect::<Vec<_>>()[..] {
            [] => (None, select(None)?),
            [only] => match as_queue(only)? {
                Some(queue) => return Ok(Self(queue)),
                None => (None, select(Some(only))?),
            },
            [context, device] => {
                (Some(context.cast::<SyclContext>()?.get().0.clone()), select(Some(device))?)
            }
            _ => return Err(PyTypeError::new_err("SyclQueue takes a device, or a context and a device")),
        };
        let queue = fork::detach(py, || match &context {
            Some(context) => Queue::new(context, device, options),
            None => Queue::new(device.platform().default_context()?, device, options),
        });
        queue.map(Self).map_err(|error| SyclQueueCreationError::new_err(error.to_string()))
    }

    #[getter(sycl_device)]
    fn device(&self) -> SyclDevice {
        SyclDevice(self.0.device())
    }

    #[getter(sycl_context)]
    fn context(&self) -> SyclContext {
        SyclContext(self.0.context().clone())
    }

    fn get_sycl_device(&self) -> SyclDevice {
        self.device()
    }

    fn get_sycl_context(&self) -> SyclContext {
        self.context()
    }

    #[getter]
    fn backend<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.device().backend(py)
    }

    #[getter]
    fn name(&self) -> &str {
        self.device().name()
    }

    #[getter]
    fn driver_version(&self) -> &str {
        self.device().driver_version()
    }

    #[getter]
    fn is_in_order(&self) -> bool {
        self.0.options().in_order
    }

    #[getter]
    fn has_enable_profiling(&self) -> bool {
        self.0.options().profiling
    }

    fn print_device_info(&self, py: Python<'_>) -> PyResult<()> {
        self.device().print_device_info(py)
    }

    /// Waits for everything submitted so far, and raises a fault that nothing has raised yet.
    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        blocking(py, |interrupt| self.0.wait(interrupt))
    }

    /// Runs a kernel over the global range `gS`, in work-groups of `lS`, and waits for it.
    #[pyo3(signature = (kernel, args, gS, lS=None, dEvents=None))]
    #[allow(non_snake_case)]
    fn submit(
        &self,
        kernel: &SyclKernel,
        args: &Bound<'_, PyAny>,
        gS: &Bound<'_, PyAny>,
        lS: Option<&Bound<'_, PyAny>>,
        dEvents: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<SyclEvent> {
        let event = self.submit_async(kernel, args, gS, lS, dEvents)?;
        blocking(args.py(), |interrupt| event.0.wait(interrupt))?;
        Ok(event)
    }

    /// As `submit`, without waiting. The queue keeps the arguments alive.
    #[pyo3(signature = (kernel, args, gS, lS=None, dEvents=None))]
    #[allow(non_snake_case)]
    fn submit_async(
        &self,
        kernel: &SyclKernel,
        args: &Bound<'_, PyAny>,
        gS: &Bound<'_, PyAny>,
        lS: Option<&Bound<'_, PyAny>>,
        dEvents: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<SyclEvent> {
        let after = dEvents.map(events_from).transpose()?.unwrap_or_default();
        Launch::new(&self.0, args, gS, lS)?.submit(args.py(), &self.0, &kernel.0, &after).map(SyclEvent)
    }

    /// Copies `count` bytes between USM, contiguous arrays and buffers, and waits.
    fn memcpy(&self, dest: &Bound<'_, PyAny>, src: &Bound<'_, PyAny>, count: usize) -> PyResult<()> {
        Copy::new(&self.0, dest, src, count)?.run(dest.py(), &self.0)
    }

    /// As `memcpy`, without waiting. The queue keeps both sides alive.
    #[pyo3(signature = (dest, src, count, dEvents=None))]
    #[allow(non_snake_case)]
    fn memcpy_async(
        &self,
        dest: &Bound<'_, PyAny>,
        src: &Bound<'_, PyAny>,
        count: usize,
        dEvents: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<SyclEvent> {
        let after = dEvents.map(events_from).transpose()?.unwrap_or_default();
        Copy::new(&self.0, dest, src, count)?.submit(dest.py(), &self.0, &after).map(SyclEvent)
    }

    /// Holds up later commands until these events are complete or, without any, until all earlier
    /// commands are.
    #[pyo3(signature = (dependent_events=None))]
    fn submit_barrier(
        &self,
        py: Python<'_>,
        dependent_events: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<SyclEvent> {
        let after = dependent_events.map(events_from).transpose()?.unwrap_or_default();
        blocking(py, |interrupt| self.0.submit_barrier(&after, None, interrupt)).map(SyclEvent)
    }

    /// Keeps `args` alive until the events are complete.
    #[pyo3(signature = (args, dEvents))]
    #[allow(non_snake_case)]
    fn _submit_keep_args_alive(&self, args: Py<PyAny>, dEvents: &Bound<'_, PyAny>) -> PyResult<SyclEvent> {
        let after = events_from(dEvents)?;
        blocking(dEvents.py(), |interrupt| self.0.submit_barrier(&after, keep(args), interrupt))
            .map(SyclEvent)
    }

    /// A hint that the device will soon read this memory. No driver here acts on it.
    #[pyo3(signature = (mem, count=0))]
    fn prefetch(&self, mem: &Bound<'_, PyAny>, count: usize) -> PyResult<()> {
        arrays::bytes(mem, count).map(drop)
    }

    /// A hint on how this memory will be used. No driver here acts on it.
    fn mem_advise(&self, mem: &Bound<'_, PyAny>, count: usize, advice: i32) -> PyResult<()> {
        let _ = advice;
        self.prefetch(mem, count)
    }

    /// The same queue as a `dpctl.SyclQueue`, for a queue of the `sycl` driver.
    fn to_dpctl<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        dpctl::export_queue(py, &self.0)
    }

    fn __repr__(&self) -> String {
        let in_order = if self.is_in_order() { ", in_order" } else { "" };
        let profiling = if self.has_enable_profiling() { ", enable_profiling" } else { "" };
        format!("<syclone.runtime.SyclQueue {} [{}{in_order}{profiling}]>", self.0.id(), self.0.device())
    }
}

impl Drop for SyclQueue {
    /// Finished launches hold their queue, and its unseen faults are printed only once they let go.
    fn drop(&mut self) {
        Python::try_attach(|py| {
            // Finishing may run Python code, which must not see an exception that is on its way up.
            let unwinding = PyErr::take(py);
            self.0.collect_finished();
            unwinding.map(|error| error.restore(py))
        });
    }
}

/// Reads a property's name, dpctl's bits for some, or a list of those.
fn options(property: &Bound<'_, PyAny>) -> PyResult<QueueOptions> {
    const PROFILING: u8 = 1;
    const IN_ORDER: u8 = 2;
    let is_list = property.is_instance_of::<PyList>() || property.is_instance_of::<PyTuple>();
    let items = if is_list { property.try_iter()?.collect::<PyResult<_>>()? } else { vec![property.clone()] };
    let mut bits = 0;
    for item in items {
        bits |= match (item.extract::<&str>(), item.extract::<u8>()) {
            (Ok("default"), _) => 0,
            (Ok("enable_profiling"), _) => PROFILING,
            (Ok("in_order"), _) => IN_ORDER,
            (_, Ok(bits @ 0..=3)) => bits,
            _ => {
                let message = format!("a queue's property is 'in_order' or 'enable_profiling', not {item:?}");
                return Err(InvalidValueError::new_err(message));
            }
        };
    }
    Ok(QueueOptions { in_order: bits & IN_ORDER != 0, profiling: bits & PROFILING != 0 })
}
