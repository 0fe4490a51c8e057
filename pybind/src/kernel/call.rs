//! One call of a kernel: where it goes, and the way there.

use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex, PoisonError};

use jit_core::Function;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use runtime::{Event, Queue};

use super::arguments::Reader;
use super::decorated::Decorated;
use super::host::{self, Interpreter};
use super::launch::Kernel;
use super::resolve::Plain;
use super::{NdRange, Range};
use crate::errors;
use crate::runtime::{blocking, queue_from, select_queue};

const SIMULATOR: &str = "simulator";

pub struct Call<'a, 'py> {
    pub kernel: &'a Bound<'py, Kernel>,
    pub range: dispatch::Range,
    pub args: &'a Bound<'py, PyTuple>,
    pub device: Option<&'a Bound<'py, PyAny>>,
    pub queue: Option<&'a Bound<'py, PyAny>>,
}

pub enum Destination {
    /// Where the arrays are.
    Data,
    /// Where the arrays are, or `SYCLONE_DEVICE` if they are all in host memory.
    Environment,
    Queue(Queue),
    Simulator,
}

impl<'py> Call<'_, 'py> {
    #[inline]
    pub fn launch(&self) -> PyResult<()> {
        match self.destination()? {
            Destination::Simulator => self.simulate(),
            destination => self.run(destination, |kernel, function, reader, queue| {
                let arguments = &mut reader.arguments;
                host::detach(self.py(), || kernel.launch(function, arguments, queue, &Interpreter))
            }),
        }
    }

    pub fn submit(&self, after: &[Event]) -> PyResult<Event> {
        match self.destination()? {
            Destination::Simulator => {
                blocking(self.py(), |interrupt| after.iter().try_for_each(|event| event.wait(interrupt)))?;
                self.simulate().map(|()| Event::default())
            }
            destination => self.run(destination, |kernel, function, reader, queue| {
                let (arguments, owners) =
                    (&mut reader.arguments, Box::new(std::mem::take(&mut reader.owners)));
                host::detach(self.py(), || {
                    kernel.submit(function, arguments, queue, after, owners, &Interpreter)
                })
            }),
        }
    }

    /// Checks the guards, reads the arguments and finds the queue, for `action`.
    #[inline]
    pub fn run<T>(
        &self,
        destination: Destination,
        action: impl FnOnce(
            &dispatch::Kernel,
            &Arc<Function>,
            &mut Reader<'_, 'py>,
            Option<&Queue>,
        ) -> PyResult<T>,
    ) -> PyResult<T> {
        errors::contain(self.py(), || {
            let environment = Decorated::environment(self.kernel.as_super())?;
            let mut reader = Reader::new(self.range, &Plain::Refused);
            reader.read(&environment, self.args)?;
            let queue = match destination {
                Destination::Queue(queue) => Some(queue),
                Destination::Environment if !reader.on_device => Some(environment_queue(self.py())?),
                Destination::Environment | Destination::Data | Destination::Simulator => None,
            };
            action(&self.kernel.get().cache, &environment.function, &mut reader, queue.as_ref())
        })
    }

    #[inline]
    pub fn destination(&self) -> PyResult<Destination> {
        if self.device.is_none() && self.queue.is_none() {
            return Ok(with_device_variable(self.py(), |name| match name.to_bytes().trim_ascii() {
                [] => Destination::Data,
                name if name == SIMULATOR.as_bytes() => Destination::Simulator,
                _ => Destination::Environment,
            }));
        }
        let name = self.device.and_then(|device| device.cast::<PyString>().ok());
        if self.queue.is_none() && name.is_some_and(|name| name == SIMULATOR) {
            return Ok(Destination::Simulator);
        }
        Ok(queue_from(self.device, self.queue)?.map_or(Destination::Data, Destination::Queue))
    }

    fn simulate(&self) -> PyResult<()> {
        let (py, dispatch::Range { rank, global, local }) = (self.py(), self.range);
        let global = Range { rank, extents: global };
        let range = match local {
            Some(extents) => Bound::new(py, NdRange { global, local: Range { rank, extents } })?.into_any(),
            None => Bound::new(py, global)?.into_any(),
        };
        py.import("syclone._simulator")?.call_method1("run", (self.kernel, range, self.args)).map(drop)
    }

    fn py(&self) -> Python<'py> {
        self.kernel.py()
    }
}

/// Whether `SYCLONE_DEVICE` sends launches on host arrays to a real device.
pub fn names_a_device(py: Python<'_>) -> bool {
    with_device_variable(py, |name| ![&[], SIMULATOR.as_bytes()].contains(&name.to_bytes().trim_ascii()))
}

/// Reads `SYCLONE_DEVICE` in place: `std::env` would take a lock and allocate at each launch.
#[inline]
fn with_device_variable<T>(_attached: Python<'_>, read: impl FnOnce(&CStr) -> T) -> T {
    // SAFETY: Python changes the environment only under the GIL, which is held until `read` returns.
    unsafe {
        let value = libc::getenv(c"SYCLONE_DEVICE".as_ptr());
        read(if value.is_null() { c"" } else { CStr::from_ptr(value) })
    }
}

/// The queue for `SYCLONE_DEVICE`, which is looked up again only when the variable changes.
fn environment_queue(py: Python<'_>) -> PyResult<Queue> {
    static LAST: Mutex<Option<(CString, Queue)>> = Mutex::new(None);
    let last = || LAST.lock().unwrap_or_else(PoisonError::into_inner);
    let known = with_device_variable(py, |name| match &*last() {
        Some((known, queue)) if **known == *name => Ok(queue.clone()),
        _ => Err(name.to_owned()),
    });
    known.or_else(|name| {
        let queue = select_queue(py, None, None)
            .map_err(|error| errors::about(py, "SYCLONE_DEVICE", error))?
            .0
            .clone();
        *last() = Some((name, queue.clone()));
        Ok(queue)
    })
}
