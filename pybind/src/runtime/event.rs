//! `SyclEvent`.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use runtime::{Event, EventStatus, Profile};

use super::{blocking, dpctl, enum_member};
use crate::errors::class_name;

/// The state of a submitted command. `SyclEvent()` is already complete.
#[pyclass(module = "syclone.runtime", frozen)]
pub struct SyclEvent(pub Event);

/// The events in an iterable of ours or dpctl's. `None` holds no event, and an event holds itself.
pub fn events_from(events: &Bound<'_, PyAny>) -> PyResult<Vec<Event>> {
    if events.is_none() {
        return Ok(Vec::new());
    }
    match events.try_iter() {
        Ok(items) => items.map(|event| event_from(&event?)).collect(),
        Err(_) => Ok(vec![event_from(events)?]),
    }
}

fn event_from(event: &Bound<'_, PyAny>) -> PyResult<Event> {
    if let Ok(ours) = event.cast::<SyclEvent>() {
        return Ok(ours.get().0.clone());
    }
    dpctl::event(event)?
        .ok_or_else(|| PyTypeError::new_err(format!("expected a SyclEvent, not {}", class_name(event))))
}

#[pymethods]
impl SyclEvent {
    #[new]
    #[pyo3(signature = (arg=None))]
    fn new(arg: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        Ok(Self(arg.map(event_from).transpose()?.unwrap_or_default()))
    }

    /// Waits for the command, and raises its fault if it had one.
    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        blocking(py, |interrupt| self.0.wait(interrupt))
    }

    /// Waits for an event, or for each of a sequence of them.
    #[staticmethod]
    fn wait_for(event: &Bound<'_, PyAny>) -> PyResult<()> {
        let events = events_from(event)?;
        blocking(event.py(), |interrupt| events.iter().try_for_each(|event| event.wait(interrupt)))
    }

    #[getter]
    fn execution_status<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let name = match blocking(py, |_| self.0.status())? {
            EventStatus::Submitted => "submitted",
            EventStatus::Running => "running",
            EventStatus::Complete => "complete",
        };
        enum_member(py, "event_status_type", name)
    }

    /// `None` for an event that no syclone queue made.
    #[getter]
    fn backend<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0
            .queue()
            .map(|queue| enum_member(py, "backend_type", queue.device().backend().into()))
            .transpose()
    }

    #[getter]
    fn profiling_info_submit(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.profile(py)?.submit)
    }

    #[getter]
    fn profiling_info_start(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.profile(py)?.start)
    }

    #[getter]
    fn profiling_info_end(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.profile(py)?.end)
    }

    /// The same event as a `dpctl.SyclEvent`, for an event of the `sycl` driver.
    fn to_dpctl<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        dpctl::export_event(py, &self.0)
    }
}

impl SyclEvent {
    fn profile(&self, py: Python<'_>) -> PyResult<Profile> {
        blocking(py, |interrupt| self.0.profile(interrupt))
    }
}
