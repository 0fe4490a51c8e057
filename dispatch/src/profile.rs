//! Records where the time goes while a profile is open: compiles, launches and copies.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jit_core::Function;
use runtime::{Event, Interrupt, PerProcess, Queue};

use crate::Range;

/// Records the work of every thread until it is finished or dropped.
pub struct Recording {
    id: u64,
}

pub struct Report {
    /// In the order of their first activity.
    pub rows: Vec<(Subject, Totals)>,
    pub spans: Vec<Span>,
    /// How many spans came after the first `MAX_SPANS`. The totals include them.
    pub left_out: u64,
}

/// What the time was spent on.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    /// The kernel's name, file and line, or `None` for a copy that belongs to no launch.
    pub kernel: Option<(String, String, u32)>,
    pub device: String,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub compile: Duration,
    pub launches: u64,
    pub run: Duration,
    pub copied_bytes: u64,
    pub copy: Duration,
}

pub struct Span {
    pub row: usize,
    pub activity: Activity,
    /// The number of the thread that asked for the work.
    pub thread: u64,
    /// Since the recording began.
    pub start: Duration,
    pub length: Duration,
}

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Activity {
    /// Typing a kernel for a new signature.
    Type,
    /// Building a variant, or loading it from disk.
    Build,
    Run(Range),
    Upload(usize),
    Download(usize),
    /// A copy within a device.
    Copy(usize),
}

/// Times the steps of one launch or copy. With no recording open, it does nothing.
pub struct Probe(Option<Arc<Subject>>);

/// A step that has begun.
pub struct Timer(Option<Box<(Arc<Subject>, u64, Instant)>>);

struct Log {
    began: Instant,
    row_of: BTreeMap<Subject, usize>,
    report: Report,
}

/// Bounds the memory of a long profile.
const MAX_SPANS: usize = 250_000;

/// The number of recordings. A forked child counts its parent's too, but has no log for them.
static OPEN: AtomicUsize = AtomicUsize::new(0);

impl Recording {
    pub fn start() -> Self {
        let (id, report) = (fresh_number(), Report { rows: Vec::new(), spans: Vec::new(), left_out: 0 });
        logs().insert(id, Log { began: Instant::now(), row_of: BTreeMap::new(), report });
        OPEN.fetch_add(1, Relaxed);
        Self { id }
    }

    /// Gives `None` in a forked child.
    pub fn finish(self) -> Option<Report> {
        let log = logs().remove(&self.id);
        log.map(|log| log.report)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        logs().remove(&self.id);
        OPEN.fetch_sub(1, Relaxed);
    }
}

impl Probe {
    /// `kernel` is `None` for a copy that belongs to no launch.
    #[inline]
    pub fn new(kernel: Option<&Function>, queue: &Queue) -> Self {
        if OPEN.load(Relaxed) == 0 { Self(None) } else { Self::recording(kernel, queue) }
    }

    /// Waits for the work that comes first, so that it is not timed as part of this.
    #[inline]
    pub fn drain(&self, queue: &Queue, after: &[Event], interrupt: Interrupt<'_>) -> runtime::Result<()> {
        after.iter().try_for_each(|event| self.settle(event, interrupt))?;
        self.0.as_ref().map_or(Ok(()), |_| queue.wait(interrupt))
    }

    /// Waits for an event, since only the host's clock is common to all queues. A fault stays in the event.
    pub fn settle(&self, event: &Event, interrupt: Interrupt<'_>) -> runtime::Result<()> {
        self.0.as_ref().map_or(Ok(()), |_| event.settle(interrupt))
    }

    #[inline]
    pub fn start(&self) -> Timer {
        thread_local!(static THREAD: u64 = fresh_number());
        let begin = |subject: &Arc<Subject>| (subject.clone(), THREAD.with(u64::clone), Instant::now());
        Timer(self.0.as_ref().map(|subject| Box::new(begin(subject))))
    }

    #[inline]
    pub fn time<T>(&self, activity: Activity, work: impl FnOnce() -> T) -> T {
        let timer = self.start();
        let result = work();
        timer.stop(activity);
        result
    }

    #[cold]
    fn recording(kernel: Option<&Function>, queue: &Queue) -> Self {
        if logs().is_empty() {
            return Self(None);
        }
        let source = kernel.map(|function| &function.template.definition.source);
        let kernel = source.map(|source| (source.name.to_string(), source.file.clone(), source.first_line));
        Self(Some(Arc::new(Subject { kernel, device: queue.device().to_string() })))
    }
}

impl Timer {
    /// Records the step, and gives a probe for whatever follows it.
    #[inline]
    pub fn stop(self, activity: Activity) -> Probe {
        Probe(self.0.map(|begun| record(*begun, activity)))
    }
}

impl Log {
    fn add(&mut self, subject: &Subject, activity: Activity, thread: u64, start: Instant, length: Duration) {
        let Report { rows, spans, left_out } = &mut self.report;
        let row = self.row_of.get(subject).copied().unwrap_or_else(|| {
            self.row_of.insert(subject.clone(), rows.len());
            rows.push((subject.clone(), Totals::default()));
            rows.len() - 1
        });
        let totals = &mut rows[row].1;
        match activity {
            Activity::Type | Activity::Build => totals.compile += length,
            Activity::Run(_) => {
                totals.launches += 1;
                totals.run += length;
            }
            Activity::Upload(bytes) | Activity::Download(bytes) | Activity::Copy(bytes) => {
                totals.copied_bytes += bytes as u64;
                totals.copy += length;
            }
        }
        if spans.len() < MAX_SPANS {
            spans.push(Span { row, activity, thread, start: start - self.began, length });
        } else {
            *left_out += 1;
        }
    }
}

#[cold]
fn record((subject, thread, start): (Arc<Subject>, u64, Instant), activity: Activity) -> Arc<Subject> {
    let length = start.elapsed();
    for log in logs().values_mut().filter(|log| log.began <= start) {
        log.add(&subject, activity, thread, start, length);
    }
    subject
}

fn logs() -> MutexGuard<'static, BTreeMap<u64, Log>> {
    static LOGS: PerProcess<Mutex<BTreeMap<u64, Log>>> = PerProcess::new();
    LOGS.get().lock().unwrap_or_else(PoisonError::into_inner)
}

fn fresh_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}
