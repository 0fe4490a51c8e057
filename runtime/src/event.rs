//! Events: the state of one submitted command.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

use crate::driver::{Driver, MayRunLong, Object, poll};
use crate::ledger::Failure;
use crate::{Error, Fault, Kernel, Platform, Queue, Result, lock};

/// Asked about every 20 ms, on the thread that waits. True ends the wait with [`Error::Interrupted`].
pub type Interrupt<'a> = &'a dyn Fn() -> bool;

/// Owns what a command uses, and is told when the command is over.
///
/// The queue keeps it even if the event is dropped.
pub trait Completion: Send {
    /// Asks the kernel to stop soon. It must not block.
    fn cancel(&self);

    /// Called once the command is over, on a thread that called into the runtime and holds none of its
    /// locks. The error is raised once: by the event's wait, or else by the queue's next wait, copy or
    /// launch. If nothing raises it, it is printed when the queue is dropped or at [`shutdown`](crate::shutdown).
    fn finish(self: Box<Self>) -> Result<(), Fault>;
}

/// A completion that only keeps a value alive.
pub struct KeepAlive<T>(pub T);

impl<T: Send> Completion for KeepAlive<T> {
    fn cancel(&self) {}

    fn finish(self: Box<Self>) -> Result<(), Fault> {
        Ok(())
    }
}

/// A command's event. The default one is complete.
#[derive(Clone, Default)]
pub struct Event(Option<Arc<Inner>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventStatus {
    Submitted,
    Running,
    Complete,
}

/// When a command passed each stage, in nanoseconds on its device's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub submit: u64,
    pub start: u64,
    pub end: u64,
}

/// What a command keeps alive until it is over.
#[derive(Default)]
pub(crate) struct Held {
    pub completion: Option<Box<dyn Completion>>,
    pub _kernel: Option<(Kernel, MayRunLong)>,
    /// A synchronous launch that was interrupted and did not stop.
    pub abandoned: bool,
}

struct Inner {
    object: Object,
    platform: Platform,
    /// `None` for an event that another library made.
    queue: Option<Queue>,
    stage: Mutex<Stage>,
    /// Set when the completion has run.
    finished: AtomicBool,
    failure: OnceLock<Failure>,
}

enum Stage {
    Pending(Held),
    /// This thread runs the completion.
    Taken(ThreadId),
}

/// How long a wait goes without asking its [`Interrupt`].
pub(crate) const INTERRUPT_PERIOD: Duration = Duration::from_millis(20);

impl Event {
    /// Waits for the command. Raises its fault, or else one from its queue that nothing has raised yet.
    pub fn wait(&self, interrupt: Interrupt<'_>) -> Result<()> {
        let Some(inner) = &self.0 else { return Ok(()) };
        self.settle(interrupt)?;
        inner.failure.get().map_or(Ok(()), Failure::raise)?;
        inner.queue.as_ref().map_or(Ok(()), |queue| queue.ledger().raise_unseen())
    }

    pub fn status(&self) -> Result<EventStatus> {
        let Some(inner) = &self.0 else { return Ok(EventStatus::Complete) };
        let status = inner.driver()?.status(&inner.object).unwrap_or(EventStatus::Complete);
        if status == EventStatus::Complete && !self.finish_in_order() {
            return Ok(EventStatus::Running);
        }
        Ok(status)
    }

    /// Waits for the command, whose queue must have profiling, and gives its times.
    pub fn profile(&self, interrupt: Interrupt<'_>) -> Result<Profile> {
        let Some(inner) = &self.0 else { return Ok(Profile::default()) };
        if inner.queue.as_ref().is_some_and(|queue| !queue.options().profiling) {
            return Err(Error::Invalid("this event's queue was made without \"enable_profiling\"".into()));
        }
        self.settle(interrupt)?;
        inner.driver()?.profile(&inner.object)
    }

    pub fn queue(&self) -> Option<&Queue> {
        self.0.as_ref()?.queue.as_ref()
    }

    pub(crate) fn new(platform: Platform, queue: Option<Queue>, object: Object, held: Held) -> Self {
        let stage = Mutex::new(Stage::Pending(held));
        let (finished, failure) = (AtomicBool::new(false), OnceLock::new());
        Self(Some(Arc::new(Inner { object, platform, queue, stage, finished, failure })))
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// The driver's event, if a command on `queue` can wait for it without the host's help.
    pub(crate) fn object_for(&self, queue: &Queue) -> Option<&Object> {
        let inner = self.0.as_ref()?;
        let driver = inner.driver().ok()?;
        let shared =
            driver.shares_events() && inner.platform.driver_kind() == queue.device().platform().driver_kind();
        (shared || self.queue()?.context() == queue.context()).then_some(&inner.object)
    }

    /// Waits until the command is over and its completion has run. Raises no fault.
    pub fn settle(&self, interrupt: Interrupt<'_>) -> Result<()> {
        let Some(inner) = &self.0 else { return Ok(()) };
        // Only an event that was still pending at a fork is lost to the child.
        if inner.finished.load(Ordering::Acquire) {
            return Ok(());
        }
        let driver = inner.driver()?;
        // A command that failed is over; `finish` records why.
        while !(driver.wait(&inner.object, INTERRUPT_PERIOD).unwrap_or(true)
            && poll(INTERRUPT_PERIOD, || Ok(self.finish_in_order()))?)
        {
            if interrupt() {
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }

    /// Runs the completion if the command is over, and says whether that has now been done.
    pub(crate) fn try_finish(&self) -> bool {
        let Some(inner) = &self.0 else { return true };
        let outcome = match inner.driver().and_then(|driver| driver.status(&inner.object)) {
            Ok(EventStatus::Submitted | EventStatus::Running) => return false,
            outcome => outcome,
        };
        thread_local!(static THIS_THREAD: ThreadId = thread::current().id());
        let this_thread = THIS_THREAD.with(|id| *id);
        let mut stage = lock(&inner.stage);
        let held = match &mut *stage {
            Stage::Pending(held) => std::mem::take(held),
            // A completion may call back into the runtime, and must not wait for itself.
            Stage::Taken(thread) => return *thread == this_thread || inner.finished.load(Ordering::Acquire),
        };
        *stage = Stage::Taken(this_thread);
        drop(stage);
        let fault = held.completion.map_or(Ok(()), Completion::finish).map_err(Error::Fault);
        if let Some(queue) = inner.queue.as_ref().filter(|_| held.abandoned) {
            queue.context().abandoned_launch_ended();
        } else if let Err(error) = outcome.and(fault) {
            let failure = inner.failure.get_or_init(|| Failure::new(error));
            inner.queue.iter().for_each(|queue| queue.ledger().add_unseen(failure.clone()));
        }
        inner.finished.store(true, Ordering::Release);
        true
    }

    pub(crate) fn cancel(&self) {
        let Some(inner) = &self.0 else { return };
        if let Stage::Pending(Held { completion: Some(completion), .. }) = &*lock(&inner.stage) {
            completion.cancel();
        }
    }

    /// As `try_finish`, after the queue's earlier commands that are over: their output comes first.
    fn finish_in_order(&self) -> bool {
        self.queue().inspect(|queue| queue.ledger().collect_through(self));
        self.try_finish()
    }
}

impl Inner {
    fn driver(&self) -> Result<&'static dyn Driver> {
        if !self.object.is_usable() {
            return Err(Error::Forked(self.platform.driver_kind()));
        }
        self.platform.driver()
    }
}
