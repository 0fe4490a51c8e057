//! What each queue still owes: commands whose completion has not run, and faults not yet raised.
//!
//! No lock is held while a completion runs or an event is dropped, since either may run any code.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::fork::PerProcess;
use crate::{Error, Event, Interrupt, Result, lock};

/// Runs the completions of the commands that are over, on every queue. It never waits for a device.
pub fn collect_finished() {
    ledgers().iter().for_each(|ledger| ledger.collect());
}

/// Prepares for the end of the process, and prints the faults that nobody saw.
///
/// Commands in flight get two seconds to end. The rest are cancelled, and whatever still runs a second
/// later keeps its memory for good.
pub fn shutdown(interrupt: Interrupt<'_>) {
    let ledgers = ledgers();
    let settle_within = |limit: Duration| {
        let start = Instant::now();
        let give_up = || start.elapsed() > limit || interrupt();
        ledgers.iter().all(|ledger| ledger.settle(&give_up).is_ok())
    };
    if !settle_within(Duration::from_secs(2)) {
        ledgers.iter().flat_map(|ledger| ledger.pending()).for_each(|event| event.cancel());
        settle_within(Duration::from_secs(1));
    }
    ledgers.iter().for_each(|ledger| ledger.print_unseen());
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// The lengths of both lists, for the launch that finds nothing to do here.
    pending: AtomicUsize,
    unseen: AtomicUsize,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    pending: VecDeque<Event>,
    unseen: VecDeque<Failure>,
    registered: bool,
}

/// A command's error, which its event and its queue share so that only one of them raises it.
#[derive(Clone)]
pub(crate) struct Failure(Arc<Mutex<Option<Error>>>);

/// The ledgers that have ever had a pending command.
static LEDGERS: PerProcess<Mutex<Vec<Weak<Ledger>>>> = PerProcess::new();

/// How many commands a queue may have in flight before a submission waits for the oldest.
const MAX_PENDING: usize = 4096;

fn ledgers() -> Vec<Arc<Ledger>> {
    let mut ledgers = lock(LEDGERS.get());
    ledgers.retain(|ledger| ledger.strong_count() > 0);
    ledgers.iter().filter_map(Weak::upgrade).collect()
}

impl Ledger {
    #[inline]
    pub fn owes(&self) -> bool {
        // A command's failure is added before the command is removed.
        self.pending.load(Ordering::Acquire) > 0 || self.unseen.load(Ordering::Acquire) > 0
    }

    pub fn add_pending(self: &Arc<Self>, event: Event) {
        let registered = self.update(|entries| {
            entries.pending.push_back(event);
            std::mem::replace(&mut entries.registered, true)
        });
        if !registered {
            lock(LEDGERS.get()).push(Arc::downgrade(self));
        }
    }

    pub fn add_unseen(&self, failure: Failure) {
        self.update(|entries| entries.unseen.push_back(failure));
    }

    /// Raises the oldest fault that nothing has raised.
    pub fn raise_unseen(&self) -> Result<()> {
        while self.unseen.load(Ordering::Acquire) > 0
            && let Some(failure) = self.update(|entries| entries.unseen.pop_front())
        {
            failure.raise()?;
        }
        Ok(())
    }

    /// Finishes the oldest commands, up to the first that is not over.
    pub fn collect(&self) {
        let mut oldest = self.oldest();
        while let Some(event) = oldest.filter(Event::try_finish) {
            oldest = self.remove(&event);
        }
    }

    /// Finishes the commands that are over, among `last` and those submitted before it.
    pub fn collect_through(&self, last: &Event) {
        let earlier: Vec<_> = self.update(|Entries { pending, .. }| {
            let count = pending.iter().position(|event| event.is(last)).map_or(0, |index| index + 1);
            pending.range(..count).cloned().collect()
        });
        earlier.iter().filter(|event| event.try_finish()).for_each(|event| drop(self.remove(event)));
    }

    /// Waits for the commands submitted so far, and finishes them.
    pub fn settle(&self, interrupt: Interrupt<'_>) -> Result<()> {
        for event in self.pending() {
            event.settle(interrupt)?;
            self.remove(&event);
        }
        Ok(())
    }

    /// Bounds the memory of a program that submits faster than its device runs.
    pub fn make_room(&self, interrupt: Interrupt<'_>) -> Result<()> {
        self.collect();
        let oldest = (self.pending.load(Ordering::Acquire) > MAX_PENDING).then(|| self.oldest()).flatten();
        oldest.map_or(Ok(()), |event| event.settle(interrupt))
    }

    fn pending(&self) -> Vec<Event> {
        self.update(|entries| entries.pending.iter().cloned().collect())
    }

    fn oldest(&self) -> Option<Event> {
        (self.pending.load(Ordering::Acquire) > 0)
            .then(|| self.update(|entries| entries.pending.front().cloned()))?
    }

    /// Gives the oldest command that is left.
    fn remove(&self, event: &Event) -> Option<Event> {
        // The caller's handle outlives the lock, so this never drops the event itself.
        self.update(|Entries { pending, .. }| {
            pending.iter().position(|other| other.is(event)).and_then(|index| pending.remove(index));
            pending.front().cloned()
        })
    }

    fn print_unseen(&self) {
        while let Err(error) = self.raise_unseen() {
            let _ = writeln!(std::io::stderr(), "syclone: an asynchronous launch failed unseen: {error}");
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut Entries) -> T) -> T {
        let mut entries = lock(&self.entries);
        let result = change(&mut entries);
        self.pending.store(entries.pending.len(), Ordering::Release);
        self.unseen.store(entries.unseen.len(), Ordering::Release);
        result
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.print_unseen();
    }
}

impl Failure {
    pub fn new(error: Error) -> Self {
        Self(Arc::new(Mutex::new(Some(error))))
    }

    pub fn raise(&self) -> Result<()> {
        lock(&self.0).take().map_or(Ok(()), Err)
    }
}
