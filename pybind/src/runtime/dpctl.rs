//! dpctl's queues and events, and the order of dpnp's work.
//!
//! An object can be dpctl's only if dpctl has been imported, so recognising one never imports it.

use std::ffi::CStr;
use std::ptr::NonNull;

use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyType};
use runtime::{Error, Event, Neighbour, Queue, sycl};

use super::exception;
use crate::errors::DeviceError;
use crate::once::{Once, intern};

/// Our handle for a `dpctl.SyclQueue`, or `None` for any other object.
pub fn queue(object: &Bound<'_, PyAny>) -> PyResult<Option<Queue>> {
    static CLASS: Once<Py<PyType>> = Once::new();
    if !is_instance(object, &CLASS, "SyclQueue")? {
        return Ok(None);
    }
    // SAFETY: the handle is that of a dpctl queue, which `object` keeps alive.
    let queue =
        unsafe { sycl::import_queue(handle(object)?) }.map_err(|error| exception(object.py(), error))?;
    if queue.neighbour::<Dpnp>().is_none() {
        queue.set_neighbour(Box::new(Dpnp(object.clone().unbind())));
    }
    Ok(Some(queue))
}

/// The queue that dpnp uses on a `dpctl.SyclDevice`, or `None` for any other object.
pub fn queue_of_device(object: &Bound<'_, PyAny>) -> PyResult<Option<Queue>> {
    static CLASS: Once<Py<PyType>> = Once::new();
    if !is_instance(object, &CLASS, "SyclDevice")? {
        return Ok(None);
    }
    queue(&object.py().import("dpctl")?.call_method1("get_device_cached_queue", (object,))?)
}

/// Our handle for a `dpctl.SyclEvent`, or `None` for any other object.
pub fn event(object: &Bound<'_, PyAny>) -> PyResult<Option<Event>> {
    static CLASS: Once<Py<PyType>> = Once::new();
    if !is_instance(object, &CLASS, "SyclEvent")? {
        return Ok(None);
    }
    // SAFETY: the handle is that of a dpctl event, which `object` keeps alive.
    unsafe { sycl::import_event(handle(object)?) }.map(Some).map_err(|error| exception(object.py(), error))
}

/// The `dpctl.SyclQueue` for a queue of the `sycl` driver.
pub fn export_queue<'py>(py: Python<'py>, ours: &Queue) -> PyResult<Bound<'py, PyAny>> {
    // dpnp compares queues by identity in places.
    if let Some(Dpnp(theirs)) = ours.neighbour() {
        return Ok(theirs.bind(py).clone());
    }
    let theirs = export(py, sycl::export_queue(ours), "SyclQueue", c"SyclQueueRef")?;
    // dpnp may now submit to it.
    queue(&theirs)?;
    Ok(theirs)
}

/// The `dpctl.SyclEvent` for an event of the `sycl` driver.
pub fn export_event<'py>(py: Python<'py>, event: &Event) -> PyResult<Bound<'py, PyAny>> {
    export(py, sycl::export_event(event), "SyclEvent", c"SyclEventRef")
}

fn export<'py>(
    py: Python<'py>,
    handle: Option<usize>,
    class: &str,
    name: &'static CStr,
) -> PyResult<Bound<'py, PyAny>> {
    let handle = handle.and_then(|handle| NonNull::new(handle as *mut _));
    let handle =
        handle.ok_or_else(|| DeviceError::new_err("only the sycl driver's objects are also dpctl's"))?;
    // SAFETY: dpctl copies the object out of the capsule, which does not outlive this call.
    let capsule = unsafe { PyCapsule::new_with_pointer(py, handle, name) }?;
    py.import("dpctl")?.call_method1(class, (capsule,))
}

fn is_instance(object: &Bound<'_, PyAny>, class: &Once<Py<PyType>>, name: &str) -> PyResult<bool> {
    let py = object.py();
    if class.get().is_none() && !py.import("sys")?.getattr("modules")?.contains("dpctl")? {
        return Ok(false);
    }
    object.get_type().is_subclass(class.import(py, "dpctl", name)?)
}

fn handle(object: &Bound<'_, PyAny>) -> PyResult<usize> {
    object.call_method0(intern!(object.py(), "addressof_ref"))?.extract()
}

/// dpnp's work on one `dpctl.SyclQueue`, which dpctl's `SequentialOrderManager` records.
struct Dpnp(Py<PyAny>);

impl Dpnp {
    fn with_manager<T: Default>(
        &self,
        call: impl FnOnce(Bound<'_, PyAny>) -> PyResult<T>,
    ) -> runtime::Result<T> {
        static MANAGERS: Once<Py<PyAny>> = Once::new();
        let outcome = Python::try_attach(|py| {
            let managers = MANAGERS.import(py, "dpctl.utils", "SequentialOrderManager");
            managers.and_then(|managers| call(managers.get_item(&self.0)?)).map_err(super::raised)
        });
        outcome.unwrap_or_else(|| Ok(T::default()))
    }
}

impl Neighbour for Dpnp {
    fn pending(&self) -> Result<Vec<Event>, Error> {
        self.with_manager(|manager| {
            super::events_from(&manager.getattr(intern!(manager.py(), "submitted_events"))?)
        })
    }

    fn follow(&self, event: &Event) -> Result<(), Error> {
        self.with_manager(|manager| {
            let event = export_event(manager.py(), event)?;
            manager.call_method1(intern!(manager.py(), "add_event_pair"), (&event, &event)).map(drop)
        })
    }
}
