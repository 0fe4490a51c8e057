//! The threads that help a launching thread with its job.
//!
//! Each helper has a mailbox. A launcher posts its job to the empty ones, so threads that launch at
//! the same time share the helpers without a lock. When the job runs dry the launcher takes back the
//! posts that nobody opened: it never waits for a helper to wake up.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{env, hint, io, thread};

use super::job::Team;
use crate::event::INTERRUPT_PERIOD;
use crate::fork::PerProcess;
use crate::{Error, Result, lock};

/// How many threads run a job: `SYCLONE_NUM_THREADS`, or else as many as the process's CPU affinity
/// and cgroup quota allow. A forked child decides afresh.
pub fn thread_count() -> Result<usize> {
    Ok(Pool::get()?.threads)
}

pub(super) struct Pool {
    /// Counting the launcher.
    pub threads: usize,
    mailboxes: Box<[Mailbox]>,
    /// How many mailboxes have a helper, once they have been started.
    started: OnceLock<usize>,
    posted: Signal,
    returned: Signal,
}

/// [`EMPTY`], or the address of a [`Team`], with [`OPENED`] added while the helper works for it.
#[derive(Default)]
#[repr(align(128))]
struct Mailbox(AtomicUsize);

const EMPTY: usize = 0;
const OPENED: usize = 1;
const MAX_THREADS: usize = 4096;

impl Pool {
    #[inline]
    pub fn get() -> Result<&'static Self> {
        static POOL: PerProcess<OnceLock<Result<Pool>>> = PerProcess::new();
        POOL.get().get_or_init(Self::new).as_ref().map_err(Error::clone)
    }

    /// Offers `team` to those of the first `helpers` helpers that are idle, and says how many were.
    ///
    /// # Safety
    /// [`dismiss`](Self::dismiss) is called before `team` is moved or dropped.
    pub unsafe fn post(&'static self, team: &Team<'_>, helpers: usize) -> usize {
        let started = *self.started.get_or_init(|| self.start());
        let address = std::ptr::from_ref(team).expose_provenance();
        let idle =
            self.mailboxes[..helpers.min(started)].iter().filter(|mailbox| mailbox.swap(EMPTY, address));
        let posted = idle.count();
        if posted > 0 {
            self.posted.notify();
        }
        posted
    }

    /// Returns once no helper can touch `team`, calling `meanwhile` now and then.
    pub fn dismiss(&self, team: &Team<'_>, mut meanwhile: impl FnMut()) {
        let address = std::ptr::from_ref(team).addr();
        for mailbox in &self.mailboxes {
            mailbox.swap(address, EMPTY);
        }
        for mailbox in &self.mailboxes {
            while !self.returned.wait(Some(INTERRUPT_PERIOD), || mailbox.read() != address + OPENED) {
                meanwhile();
            }
        }
    }

    fn new() -> Result<Self> {
        let threads = match env::var_os("SYCLONE_NUM_THREADS").filter(|text| !text.is_empty()) {
            None => thread::available_parallelism().map_or(1, usize::from),
            Some(text) => {
                let count = text.to_str().and_then(|text| text.trim().parse().ok());
                count.filter(|count| (1..=MAX_THREADS).contains(count)).ok_or_else(|| {
                    Error::Invalid(format!(
                        "SYCLONE_NUM_THREADS must be from 1 to {MAX_THREADS}, but it is {text:?}"
                    ))
                })?
            }
        };
        // Even one thread gets a helper, which only a kernel whose items wait for each other calls in.
        let mailboxes = (1..threads.max(2)).map(|_| Mailbox::default()).collect();
        let (posted, returned) = Default::default();
        Ok(Self { threads, mailboxes, started: OnceLock::new(), posted, returned })
    }

    /// Starts as many helpers as the system allows; a job needs none of them.
    fn start(&'static self) -> usize {
        let started = |&index: &usize| spawn("syclone-worker", move || self.serve(index)).is_ok();
        (0..self.mailboxes.len()).take_while(started).count()
    }

    fn serve(&self, index: usize) {
        let mailbox = &self.mailboxes[index];
        loop {
            self.posted.wait(None, || mailbox.read() != EMPTY);
            let address = mailbox.read();
            if address != EMPTY && mailbox.swap(address, address + OPENED) {
                // SAFETY: the launcher stays in `dismiss` until this mailbox is emptied.
                unsafe { (*std::ptr::with_exposed_provenance::<Team<'_>>(address)).help(index + 1) };
                mailbox.0.store(EMPTY, Ordering::SeqCst);
                self.returned.notify();
            }
        }
    }
}

/// Starts a thread with room on its stack for a kernel's private memory.
pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.into()).stack_size(8 << 20).spawn(body).map(drop)
}

impl Mailbox {
    fn read(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }

    fn swap(&self, from: usize, to: usize) -> bool {
        self.read() == from && self.0.compare_exchange(from, to, Ordering::SeqCst, Ordering::SeqCst).is_ok()
    }
}

/// Lets threads wait for a change to a mailbox. Notifying costs one load while they are still spinning.
#[derive(Default)]
#[repr(align(128))]
struct Signal {
    sleepers: AtomicUsize,
    mutex: Mutex<()>,
    changed: Condvar,
}

impl Signal {
    /// Says whether `ready` came true before the timeout.
    fn wait(&self, timeout: Option<Duration>, ready: impl Fn() -> bool) -> bool {
        if ready() || spin(&ready) {
            return true;
        }
        // Sequential consistency makes this see the change, or else the notifier see a sleeper.
        self.sleepers.fetch_add(1, Ordering::SeqCst);
        let guard = lock(&self.mutex);
        match timeout {
            Some(timeout) => drop(self.changed.wait_timeout_while(guard, timeout, |()| !ready())),
            // Any notification ends the sleep: a helper that came too late for one job spins for the next.
            None if !ready() => drop(self.changed.wait(guard).unwrap_or_else(PoisonError::into_inner)),
            None => drop(guard),
        }
        self.sleepers.fetch_sub(1, Ordering::SeqCst);
        ready()
    }

    fn notify(&self) {
        if self.sleepers.load(Ordering::SeqCst) > 0 {
            drop(lock(&self.mutex));
            self.changed.notify_all();
        }
    }
}

/// Spins for long enough to bridge the gap between launches in a Python loop.
fn spin(ready: impl Fn() -> bool) -> bool {
    const GREEDY: Duration = Duration::from_micros(20);
    const LIMIT: Duration = Duration::from_micros(300);
    let start = Instant::now();
    loop {
        for _ in 0..16 {
            if ready() {
                return true;
            }
            hint::spin_loop();
        }
        match start.elapsed() {
            spun if spun > LIMIT => return false,
            // The awaited thread may need this very processor.
            spun if spun > GREEDY => thread::yield_now(),
            _ => {}
        }
    }
}
