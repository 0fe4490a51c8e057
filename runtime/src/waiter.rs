//! Makes a driver's blocking wait interruptible, by leaving it to another thread.
//!
//! Polling alone would not do: Intel's CPU runtime starts one worker fewer than there are processors,
//! and counts on the thread that blocks to be the last. On two cores, a polled kernel takes twice as long.

use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::driver::poll;
use crate::drivers::native_cpu::spawn;
use crate::fork::PerProcess;
use crate::{Result, lock};

/// A driver's event, and the state of the wait for it.
pub(crate) struct Awaited<E> {
    pub event: Arc<E>,
    /// Made by the first wait that outlasts its spin.
    ended: OnceLock<Arc<Latch>>,
}

impl<E: Send + Sync + 'static> Awaited<E> {
    pub fn new(event: E) -> Self {
        Self { event: Arc::new(event), ended: OnceLock::new() }
    }

    /// Waits for about `timeout` at most, and gives `done`'s answer. `block` is the driver's own wait.
    pub fn wait(
        &self,
        timeout: Duration,
        done: impl Fn() -> Result<bool>,
        block: impl FnOnce(&E) + Send + 'static,
    ) -> Result<bool> {
        if self.ended.get().is_none() && spin(&done)? {
            return Ok(true);
        }
        let latch = self.ended.get_or_init(|| {
            let event = self.event.clone();
            delegate(Box::new(move || block(&event)))
        });
        if latch.wait(timeout) { poll(timeout, done) } else { done() }
    }
}

/// Asks `done` for as long as a small kernel takes, which is less than waking a thread does.
fn spin(done: impl Fn() -> Result<bool>) -> Result<bool> {
    const LIMIT: Duration = Duration::from_micros(25);
    // Each question takes a lock that the driver's worker needs, and asking without a pause makes
    // that worker sleep on it: a launch then takes two or three times as long.
    const PAUSE: Duration = Duration::from_nanos(700);
    let start = Instant::now();
    while !done()? {
        let asked = Instant::now();
        if asked - start > LIMIT {
            return Ok(false);
        }
        // The worker may be waiting for this very processor.
        std::thread::yield_now();
        while asked.elapsed() < PAUSE {
            std::hint::spin_loop();
        }
    }
    Ok(true)
}

type Errand = (Box<dyn FnOnce() + Send>, Arc<Latch>);

#[derive(Default)]
struct Waiters {
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    errands: Vec<Errand>,
    /// Threads that will take an errand, less those that already have one waiting for them.
    idle: usize,
}

#[derive(Default)]
struct Latch {
    is_set: Mutex<bool>,
    changed: Condvar,
}

/// Starts `block` on a thread of its own. The latch is set when it returns, or at once if there is no
/// thread to be had.
fn delegate(block: Box<dyn FnOnce() + Send>) -> Arc<Latch> {
    static WAITERS: PerProcess<Waiters> = PerProcess::new();
    let (waiters, latch) = (WAITERS.get(), Arc::<Latch>::default());
    let mut state = lock(&waiters.state);
    if state.idle > 0 {
        state.idle -= 1;
    } else if spawn("syclone-waiter", || waiters.serve()).is_err() {
        latch.set();
        return latch;
    }
    state.errands.push((block, latch.clone()));
    drop(state);
    waiters.arrived.notify_one();
    latch
}

impl Waiters {
    fn serve(&self) {
        const LINGER: Duration = Duration::from_secs(1);
        loop {
            let waited = self.arrived.wait_timeout_while(lock(&self.state), LINGER, |s| s.errands.is_empty());
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            let Some((block, latch)) = state.errands.pop() else {
                state.idle -= 1;
                return;
            };
            drop(state);
            block();
            lock(&self.state).idle += 1;
            latch.set();
        }
    }
}

impl Latch {
    fn set(&self) {
        *lock(&self.is_set) = true;
        self.changed.notify_all();
    }

    fn wait(&self, timeout: Duration) -> bool {
        let waited = self.changed.wait_timeout_while(lock(&self.is_set), timeout, |is_set| !*is_set);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
