//! Queues: where commands are submitted.
//!
//! A synchronous call runs after all of the queue's earlier work, even on an out-of-order queue, and
//! first raises any fault of that work that nothing has raised.

use std::any::Any;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use crate::driver::{Command, Driver, MayRunLong, Object, Target};
use crate::drivers::native_cpu;
use crate::event::{Held, INTERRUPT_PERIOD};
use crate::fork::PerProcess;
use crate::ledger::Ledger;
use crate::{
    Backend, Completion, Context, Device, Error, Event, Geometry, Interrupt, Job, Kernel, KernelArg,
    NativeTask, Result, collect_finished, fresh_id, identified_by_id, lock,
};

#[derive(Clone)]
pub struct Queue(Arc<Inner>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueOptions {
    pub in_order: bool,
    /// Whether events record their times.
    pub profiling: bool,
}

/// Another library that submits to the same queue, and keeps its own record of the order of its work.
pub trait Neighbour: Any + Send + Sync {
    /// Its work in flight, which ours must follow.
    fn pending(&self) -> Result<Vec<Event>>;

    /// Makes its later work follow `event`.
    fn follow(&self, event: &Event) -> Result<()>;
}

struct Inner {
    id: u64,
    ledger: PerProcess<Arc<Ledger>>,
    object: ManuallyDrop<Object>,
    /// A second queue, for copies that must not wait behind this one's kernels.
    side: OnceLock<Object>,
    neighbour: OnceLock<Box<dyn Neighbour>>,
    options: QueueOptions,
    device: Device,
    context: Context,
}

identified_by_id!(Queue);

/// How long an interrupted launch is given to stop before it is left running.
const STOP_GRACE: Duration = Duration::from_millis(500);

impl Queue {
    pub fn new(context: &Context, device: Device, options: QueueOptions) -> Result<Self> {
        if !context.devices().contains(&device) {
            return Err(Error::Invalid(format!("{device} is not one of the context's devices")));
        }
        collect_finished();
        let object = device.platform().driver()?.create_queue(context.object(), device.object(), options)?;
        Ok(Self::from_object(context.clone(), device, options, object))
    }

    pub fn device(&self) -> Device {
        self.0.device
    }

    pub fn context(&self) -> &Context {
        &self.0.context
    }

    pub fn options(&self) -> QueueOptions {
        self.0.options
    }

    /// Runs the completions of its commands that are over. It never waits for the device.
    pub fn collect_finished(&self) {
        self.ledger().collect();
    }

    /// Its neighbour, if it has one of this type.
    pub fn neighbour<N: Neighbour>(&self) -> Option<&N> {
        (&**self.0.neighbour.get()? as &dyn Any).downcast_ref()
    }

    /// Orders this queue's commands with those of `neighbour`, unless it has one already.
    pub fn set_neighbour(&self, neighbour: Box<dyn Neighbour>) {
        let _ = self.0.neighbour.set(neighbour);
    }

    /// Waits for everything submitted so far.
    #[inline]
    pub fn wait(&self, interrupt: Interrupt<'_>) -> Result<()> {
        self.driver()?;
        if let Some(neighbour) = self.0.neighbour.get() {
            neighbour.pending()?.iter().try_for_each(|event| event.settle(interrupt))?;
        }
        let ledger = self.ledger();
        if ledger.owes() {
            ledger.settle(interrupt)?;
            ledger.raise_unseen()?;
        }
        Ok(())
    }

    /// Runs a kernel and waits for it. If that is interrupted, the kernel is cancelled; should it not
    /// stop, the queue keeps `completion`, and the context frees no memory, until it does.
    ///
    /// # Safety
    /// The kernel touches only memory that is valid for it, as its pointer arguments are.
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        args: &[KernelArg<'_>],
        geometry: &Geometry,
        completion: Option<Box<dyn Completion>>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        kernel.validate(self, args, geometry)?;
        self.wait(interrupt)?;
        let driver = self.driver()?;
        let _long = (!kernel.is_brief(geometry)).then(MayRunLong::new);
        // SAFETY: the caller vouches for the memory, and an interrupt keeps it alive as documented.
        let event = unsafe { driver.enqueue(&self.0.object, &launch_command(kernel, args, geometry), &[]) }?;
        driver.block_if_safe(&event);
        while !driver.wait(&event, INTERRUPT_PERIOD)? {
            if interrupt() {
                self.abandon(driver, event, kernel, completion);
                return Err(Error::Interrupted);
            }
        }
        completion.map_or(Ok(()), Completion::finish).map_err(Error::Fault)
    }

    /// Starts a kernel once `after` is complete, and returns at once. It waits only for an event that
    /// the device cannot see, from another context, or when thousands of commands are in flight.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch), and `completion` keeps that memory alive.
    pub unsafe fn submit(
        &self,
        kernel: &Kernel,
        args: &[KernelArg<'_>],
        geometry: &Geometry,
        after: &[Event],
        completion: Option<Box<dyn Completion>>,
        interrupt: Interrupt<'_>,
    ) -> Result<Event> {
        kernel.validate(self, args, geometry)?;
        let held = Held { completion, _kernel: Some((kernel.clone(), MayRunLong::new())), abandoned: false };
        // SAFETY: the caller's contract.
        unsafe { self.enqueue(&launch_command(kernel, args, geometry), after, held, interrupt) }
    }

    /// Runs a job on `native_cpu`, with the calling thread taking part. An interrupt stops the job
    /// before this returns.
    ///
    /// # Safety
    /// `job.entry` is sound to call with `job.words`, from several threads at once.
    #[inline]
    pub unsafe fn run_native(&self, job: &Job<'_>, interrupt: Interrupt<'_>) -> Result<()> {
        self.require_native()?;
        self.wait(interrupt)?;
        // SAFETY: the caller's contract.
        unsafe { native_cpu::run(job, interrupt) }
    }

    /// The asynchronous form of [`run_native`](Self::run_native).
    ///
    /// # Safety
    /// As for `run_native`, and what the task's job borrows does not change until the task is finished.
    pub unsafe fn submit_native(
        &self,
        task: Box<dyn NativeTask>,
        after: &[Event],
        interrupt: Interrupt<'_>,
    ) -> Result<Event> {
        self.require_native()?;
        let task = Box::into_raw(task);
        // SAFETY: the job borrows from the heap, which the event owns until the job is over.
        unsafe {
            let held = Held { completion: Some(Box::from_raw(task)), ..Held::default() };
            self.enqueue(&Command::Native((*task).job()), after, held, interrupt)
        }
    }

    /// Copies between USM of this queue's context and the host, in any direction, and waits.
    ///
    /// # Safety
    /// Both addresses are valid for `bytes`.
    pub unsafe fn memcpy(
        &self,
        to: usize,
        from: usize,
        bytes: usize,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        // A copy cannot be stopped, so a large one is made in pieces.
        const PIECE: usize = 256 << 20;
        check_disjoint(to, from, bytes)?;
        self.wait(interrupt)?;
        for done in (0..bytes).step_by(PIECE) {
            if done > 0 && interrupt() {
                return Err(Error::Interrupted);
            }
            // SAFETY: the piece lies inside the caller's ranges.
            unsafe { self.copy_unordered(to + done, from + done, PIECE.min(bytes - done)) }?;
        }
        Ok(())
    }

    /// The asynchronous form of [`memcpy`](Self::memcpy).
    ///
    /// # Safety
    /// Both addresses are valid for `bytes`, and `completion` keeps them so.
    pub unsafe fn submit_memcpy(
        &self,
        to: usize,
        from: usize,
        bytes: usize,
        after: &[Event],
        completion: Option<Box<dyn Completion>>,
        interrupt: Interrupt<'_>,
    ) -> Result<Event> {
        check_disjoint(to, from, bytes)?;
        let command = if bytes == 0 { Command::Barrier } else { Command::Copy { to, from, bytes } };
        // SAFETY: the caller's contract.
        unsafe { self.enqueue(&command, after, Held { completion, ..Held::default() }, interrupt) }
    }

    /// Repeats a pattern of 1, 2, 4, 8 or 16 bytes over USM, and waits.
    ///
    /// # Safety
    /// `to` is valid for `bytes`.
    pub unsafe fn fill(
        &self,
        to: usize,
        pattern: &[u8],
        bytes: usize,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let size = pattern.len();
        if !matches!(size, 1 | 2 | 4 | 8 | 16) || !to.is_multiple_of(size) || !bytes.is_multiple_of(size) {
            return Err(Error::Invalid(format!(
                "a pattern of {size} bytes cannot fill {bytes} bytes at {to:#x}"
            )));
        }
        self.wait(interrupt)?;
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's contract.
        unsafe { self.driver()?.execute(self.side()?, &Command::Fill { to, pattern, bytes }) }
    }

    /// Holds up later commands until `after` is complete or, if that is empty, until all earlier commands
    /// are. `completion` is finished then.
    pub fn submit_barrier(
        &self,
        after: &[Event],
        completion: Option<Box<dyn Completion>>,
        interrupt: Interrupt<'_>,
    ) -> Result<Event> {
        // SAFETY: a barrier names no memory.
        unsafe { self.enqueue(&Command::Barrier, after, Held { completion, ..Held::default() }, interrupt) }
    }

    pub(crate) fn from_object(
        context: Context,
        device: Device,
        options: QueueOptions,
        object: Object,
    ) -> Self {
        let (id, ledger, side, neighbour) = (fresh_id(), PerProcess::new(), OnceLock::new(), OnceLock::new());
        let object = ManuallyDrop::new(object);
        Self(Arc::new(Inner { id, ledger, object, side, neighbour, options, device, context }))
    }

    pub(crate) fn is_last_handle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub(crate) fn target(&self) -> Target<'_> {
        Target { context: self.context().object(), device: self.device().object(), queue: &self.0.object }
    }

    #[inline]
    pub(crate) fn ledger(&self) -> &Arc<Ledger> {
        self.0.ledger.get()
    }

    /// Copies now, whatever the queue is running, and raises no fault.
    ///
    /// # Safety
    /// Both addresses are valid for `bytes > 0`, and the ranges do not overlap.
    pub(crate) unsafe fn copy_unordered(&self, to: usize, from: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.driver()?.execute(self.side()?, &Command::Copy { to, from, bytes }) }
    }

    #[inline]
    fn driver(&self) -> Result<&'static dyn Driver> {
        self.device().platform().driver()
    }

    fn side(&self) -> Result<&Object> {
        if let Some(side) = self.0.side.get() {
            return Ok(side);
        }
        let Target { context, device, .. } = self.target();
        let side = self.driver()?.create_queue(
            context,
            device,
            QueueOptions { in_order: true, profiling: false },
        )?;
        Ok(self.0.side.get_or_init(|| side))
    }

    #[inline]
    fn require_native(&self) -> Result<()> {
        match self.device() {
            device if device.is_native_cpu() => Ok(()),
            device => Err(Error::Unsupported(format!("{device} cannot run the host's machine code"))),
        }
    }

    /// # Safety
    /// `held` keeps the command's memory valid.
    unsafe fn enqueue(
        &self,
        command: &Command<'_>,
        after: &[Event],
        held: Held,
        interrupt: Interrupt<'_>,
    ) -> Result<Event> {
        let (driver, ledger) = (self.driver()?, self.ledger());
        let neighbour = self.0.neighbour.get();
        let theirs = neighbour.map(|neighbour| neighbour.pending()).transpose()?.unwrap_or_default();
        // A barrier with no events already waits for everything on the queue.
        let waits_for_all = after.is_empty() && matches!(command, Command::Barrier);
        let mut visible = SmallVec::<[&Object; 4]>::new();
        for event in after.iter().chain(theirs.iter().filter(|_| !waits_for_all)) {
            match event.object_for(self) {
                Some(object) => visible.push(object),
                None => event.settle(interrupt)?,
            }
        }
        ledger.make_room(interrupt)?;
        ledger.raise_unseen()?;
        // SAFETY: the ledger keeps `held` until the event is complete.
        let object = unsafe { driver.enqueue(&self.0.object, command, &visible) }?;
        let event = self.track(object, held);
        neighbour.map_or(Ok(()), |neighbour| neighbour.follow(&event))?;
        Ok(event)
    }

    fn track(&self, object: Object, held: Held) -> Event {
        let event = Event::new(self.device().platform(), Some(self.clone()), object, held);
        self.ledger().add_pending(event.clone());
        event
    }

    fn abandon(
        &self,
        driver: &dyn Driver,
        event: Object,
        kernel: &Kernel,
        completion: Option<Box<dyn Completion>>,
    ) {
        completion.iter().for_each(|completion| completion.cancel());
        let _ = driver.wait(&event, STOP_GRACE);
        self.context().abandon_launch();
        self.track(
            event,
            Held { completion, _kernel: Some((kernel.clone(), MayRunLong::new())), abandoned: true },
        );
        self.ledger().collect();
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let object = unsafe { ManuallyDrop::take(&mut self.object) };
        if self.device.backend() == Backend::OpenCl && object.is_usable() {
            retire((object, self.side.take(), self.context.clone()));
        }
    }
}

/// Drops an OpenCL queue some seconds from now, when another is retired.
///
/// In Intel's CPU runtime, a worker still holds the queue for a moment after a command's event is complete.
/// If that is the last reference, the worker waits for itself, and the device never runs anything again.
fn retire(queue: impl Send + 'static) {
    const DELAY: Duration = Duration::from_secs(2);
    type Retired = VecDeque<(Instant, Box<dyn Send>)>;
    static RETIRED: PerProcess<Mutex<Retired>> = PerProcess::new();
    let mut retired = lock(RETIRED.get());
    let count = retired.partition_point(|(since, _)| since.elapsed() > DELAY);
    let due: Retired = retired.drain(..count).collect();
    retired.push_back((Instant::now(), Box::new(queue)));
    drop(retired);
    drop(due);
}

fn launch_command<'a>(kernel: &'a Kernel, args: &'a [KernelArg<'a>], geometry: &'a Geometry) -> Command<'a> {
    if geometry.is_empty() {
        Command::Barrier
    } else {
        Command::Launch { kernel: kernel.object(), args, geometry }
    }
}

fn check_disjoint(to: usize, from: usize, bytes: usize) -> Result<()> {
    if to.abs_diff(from) < bytes {
        return Err(Error::Invalid("the source and the destination of a copy overlap".into()));
    }
    Ok(())
}
