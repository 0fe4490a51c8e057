//! Gives `syclone.profile` what `dispatch` records.

use std::sync::{Mutex, PoisonError};

use dispatch::profile::{self, Activity, Probe, Report, Span, Subject, Totals};
use pyo3::prelude::*;
use runtime::{Interrupt, Queue};

use crate::runtime::blocking;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Recording>()
}

/// As [`blocking`], for a copy that an open profile should see.
pub fn copying(
    py: Python<'_>,
    queue: &Queue,
    activity: Activity,
    copy: impl Send + FnOnce(Interrupt<'_>) -> runtime::Result<()>,
) -> PyResult<()> {
    blocking(py, |interrupt| {
        let probe = Probe::new(None, queue);
        probe.drain(queue, &[], interrupt)?;
        probe.time(activity, || copy(interrupt))
    })
}

/// Records every thread's compiles, launches and copies, from when it is made.
#[pyclass(module = "syclone._native", frozen)]
struct Recording(Mutex<Option<profile::Recording>>);

/// The name, the place, the device and the totals. Times are in seconds.
type PlainRow = (Option<String>, Option<String>, String, f64, u64, f64, u64, f64);
/// The row, the activity, the thread, the start and length in nanoseconds, and a detail.
type PlainSpan = (usize, &'static str, u64, u128, u128, String);

#[pymethods]
impl Recording {
    #[new]
    fn new() -> Self {
        Self(Mutex::new(Some(profile::Recording::start())))
    }

    /// Ends the recording, and gives its rows, its spans, and the number of spans left out.
    fn finish(&self) -> (Vec<PlainRow>, Vec<PlainSpan>, u64) {
        let recording = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(Report { rows, spans, left_out }) = recording.and_then(profile::Recording::finish) else {
            return Default::default();
        };
        (rows.into_iter().map(row).collect(), spans.into_iter().map(span).collect(), left_out)
    }
}

fn row((Subject { kernel, device }, totals): (Subject, Totals)) -> PlainRow {
    let (name, place) = kernel.map(|(name, file, line)| (name, format!("{file}:{line}"))).unzip();
    let [compile, run, copy] = [totals.compile, totals.run, totals.copy].map(|time| time.as_secs_f64());
    (name, place, device, compile, totals.launches, run, totals.copied_bytes, copy)
}

fn span(Span { row, activity, thread, start, length }: Span) -> PlainSpan {
    let detail = match activity {
        Activity::Type | Activity::Build => String::new(),
        Activity::Run(dispatch::Range { rank, global, local }) => {
            let groups = local.map(|local| format!(" in groups of {:?}", &local[..rank.into()]));
            format!("{:?}{}", &global[..rank.into()], groups.unwrap_or_default())
        }
        Activity::Upload(bytes) | Activity::Download(bytes) | Activity::Copy(bytes) => {
            format!("{bytes} bytes")
        }
    };
    (row, activity.into(), thread, start.as_nanos(), length.as_nanos(), detail)
}
