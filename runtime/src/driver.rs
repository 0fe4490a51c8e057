//! The interface that each driver implements.
//!
//! Drivers are thin. The layer above has checked every request against the device's limits and the
//! kernel's signature, passes a driver only objects that it made itself, and keeps each object alive
//! for as long as anything made from it, or any command that uses it.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::fork::Generation;
use crate::{
    DeviceInfo, Error, EventStatus, Geometry, Job, KernelArg, KernelInfo, PlatformInfo, Profile,
    QueueOptions, Result, UsmKind,
};

/// One platform's way to make objects and run commands.
pub(crate) trait Driver: Send + Sync {
    fn create_context(&self, devices: &[&Object]) -> Result<Object>;

    /// An out-of-order queue may run its commands in order.
    fn create_queue(&self, context: &Object, device: &Object, options: QueueOptions) -> Result<Object>;

    /// Gives the address of `bytes > 0` bytes, and an object that frees them when it is dropped.
    fn allocate(
        &self,
        on: Target<'_>,
        kind: UsmKind,
        bytes: usize,
        alignment: usize,
    ) -> Result<(usize, Object)>;

    fn build(&self, on: Target<'_>, source: Source<'_>, options: &str) -> Result<Object>;

    /// What `build` takes back as [`Source::Binary`], if the driver can give it.
    fn binary(&self, _program: &Object) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Gives `None` if the program has no such kernel.
    fn create_kernel(&self, program: &Object, name: &str) -> Result<Option<(Object, KernelInfo)>>;

    /// Lets a kernel use memory that is not among its arguments, if the driver must be told.
    fn allow_indirect_access(&self, _kernel: &Object) {}

    /// Starts `command` once the events in `after` are complete, and gives its event without waiting.
    ///
    /// # Safety
    /// The memory that `command` names stays valid until the event is complete.
    unsafe fn enqueue(&self, queue: &Object, command: &Command<'_>, after: &[&Object]) -> Result<Object>;

    /// Runs a copy or a fill to its end, on a queue that has no other work.
    ///
    /// # Safety
    /// The memory that `command` names is valid.
    unsafe fn execute(&self, queue: &Object, command: &Command<'_>) -> Result<()> {
        // SAFETY: the memory stays valid because this does not return before the event is complete.
        let event = unsafe { self.enqueue(queue, command, &[]) }?;
        self.block_if_safe(&event);
        while !self.wait(&event, Duration::from_secs(1))? {}
        Ok(())
    }

    /// An error means that the command has ended, and failed.
    fn status(&self, event: &Object) -> Result<EventStatus>;

    /// Waits for about `timeout` at most, and says whether the event is complete.
    fn wait(&self, event: &Object, timeout: Duration) -> Result<bool> {
        poll(timeout, || Ok(self.status(event)? == EventStatus::Complete))
    }

    /// Calls [`block`](Self::block), unless some kernel in flight may run for long.
    fn block_if_safe(&self, event: &Object) {
        if RUNNING_LONG.load(Ordering::SeqCst) == 0 {
            self.block(event);
        }
    }

    /// The driver's own wait, if that is quicker than [`wait`](Self::wait). Nothing can interrupt it.
    fn block(&self, _event: &Object) {}

    /// The times of a complete event, from a queue with profiling.
    fn profile(&self, event: &Object) -> Result<Profile>;

    /// Whether a command can wait for an event from another context of this driver.
    fn shares_events(&self) -> bool {
        false
    }
}

/// Counts a kernel in flight that may run for long.
///
/// A CPU driver lends a blocked thread to any kernel that has work, so no thread blocks while there is one.
pub(crate) struct MayRunLong(());

static RUNNING_LONG: AtomicUsize = AtomicUsize::new(0);

impl MayRunLong {
    pub fn new() -> Self {
        RUNNING_LONG.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for MayRunLong {
    fn drop(&mut self) {
        RUNNING_LONG.fetch_sub(1, Ordering::SeqCst);
    }
}

/// A platform that a driver found.
pub(crate) struct Found {
    pub driver: Box<dyn Driver>,
    pub info: PlatformInfo,
    pub devices: Vec<(Object, DeviceInfo)>,
}

/// A queue, with its context and device.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub context: &'a Object,
    pub device: &'a Object,
    pub queue: &'a Object,
}

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Spirv(&'a [u8]),
    OpenClC(&'a str),
    /// What [`Driver::binary`] gave, or PTX.
    Binary(&'a [u8]),
}

pub(crate) enum Command<'a> {
    /// The range is not empty. Threads may launch one kernel at the same time.
    Launch { kernel: &'a Object, args: &'a [KernelArg<'a>], geometry: &'a Geometry },
    /// Only `native_cpu` is given this.
    Native(Job<'a>),
    /// Either side may be ordinary host memory. They do not overlap, and `bytes > 0`.
    Copy { to: usize, from: usize, bytes: usize },
    /// The pattern has 1, 2, 4, 8 or 16 bytes, which divides `to` and `bytes > 0`. It waits for no event.
    Fill { to: usize, pattern: &'a [u8], bytes: usize },
    /// Holds up later commands until the events that it waits for are complete or, if there are none,
    /// until all earlier commands are.
    Barrier,
}

/// Something that a driver made, which releases itself when it is dropped.
///
/// A forked child leaks it instead: the driver's threads and locks did not survive.
pub(crate) struct Object {
    value: ManuallyDrop<Box<dyn Any + Send + Sync>>,
    made_in: Option<Generation>,
}

impl Object {
    pub fn new(value: impl Any + Send + Sync) -> Self {
        Self { value: ManuallyDrop::new(Box::new(value)), made_in: Some(Generation::current()) }
    }

    /// An object that a forked child can use and release too.
    pub fn inheritable(value: impl Any + Send + Sync) -> Self {
        Self { value: ManuallyDrop::new(Box::new(value)), made_in: None }
    }

    pub fn get<T: Any>(&self) -> &T {
        self.value.downcast_ref().expect("a driver is given only its own objects")
    }

    pub fn is_usable(&self) -> bool {
        self.made_in.is_none_or(Generation::is_current)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        if self.is_usable() {
            // SAFETY: the value is not used again.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}

/// Asks `done` until it agrees or `timeout` passes. A short wait spins; a long one sleeps, in naps
/// that add about 3% to it at most.
pub(crate) fn poll(timeout: Duration, done: impl Fn() -> Result<bool>) -> Result<bool> {
    const SPIN: Duration = Duration::from_micros(200);
    let start = Instant::now();
    while !done()? {
        match start.elapsed() {
            waited if waited >= timeout => return Ok(false),
            waited if waited < SPIN => thread::yield_now(),
            waited => thread::sleep(waited / 32),
        }
    }
    Ok(true)
}

/// Text for a C interface.
pub(crate) fn c_string(text: &str, what: &str) -> Result<std::ffi::CString> {
    std::ffi::CString::new(text).map_err(|_| Error::Invalid(format!("{what} cannot hold a NUL character")))
}
