//! Hands a built variant to its queue, and reads what it reports.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use jit_core::Fault;
use jit_core::interface::Input;
use jit_core::signature::STATUS_WORD;
use jit_core::status;
use runtime::staging::{HostArray, Staging};
use runtime::{CodeFormat, Completion, Event, INTERRUPTED, Job, KernelArg, NativeTask, Queue, Scalar};
use smallvec::SmallVec;

use crate::arguments::{Arguments, Range, Words};
use crate::build::{Code, Executable};
use crate::device_code::DeviceStatus;
use crate::profile::{Activity, Probe, Timer};
use crate::{Error, Host, Result, gpu};

#[inline]
pub(crate) fn and_wait(
    executable: Arc<Executable>,
    args: &mut Arguments,
    queue: &Queue,
    probe: &Probe,
    host: &'static dyn Host,
) -> Result<()> {
    let reader = Reader { executable, range: args.range, host };
    if let Code::Native { .. } = reader.executable.code {
        let (mut small, mut large);
        let status: &mut [u64] = if reader.executable.typed.prints {
            large = vec![0; reader.executable.typed.status_words()];
            &mut large
        } else {
            small = [0; status::HEAD];
            &mut small
        };
        let scratch_bytes = lay_out(&reader.executable, &mut args.words, status.as_mut_ptr());
        let timer = probe.start();
        // SAFETY: the words describe the caller's arrays and `status`, as the code was built to read them.
        let ran =
            unsafe { queue.run_native(&reader.job(&args.words, scratch_bytes), &|| host.interrupted()) };
        timer.stop(Activity::Run(reader.range));
        let read = reader.read(status);
        ran?;
        return read.map_err(Error::Fault);
    }
    on_device(reader, args, queue, probe, None).map(drop)
}

pub(crate) fn later(
    executable: Arc<Executable>,
    args: &mut Arguments,
    queue: &Queue,
    after: &[Event],
    keep: Box<dyn Any + Send>,
    probe: &Probe,
    host: &'static dyn Host,
) -> Result<Event> {
    let reader = Reader { executable, range: args.range, host };
    if let Code::Device(_) = reader.executable.code {
        return on_device(reader, args, queue, probe, Some((after, keep)));
    }
    let mut status = vec![0; reader.executable.typed.status_words()];
    let scratch_bytes = lay_out(&reader.executable, &mut args.words, status.as_mut_ptr());
    let task = NativeLaunch {
        reader,
        words: std::mem::take(&mut args.words),
        scratch_bytes,
        status,
        timer: probe.start(),
        _keep: keep,
    };
    // SAFETY: the task owns the words and the status block, and `keep` owns the arrays.
    Ok(unsafe { queue.submit_native(Box::new(task), after, &|| host.interrupted()) }?)
}

/// Completes the words for the CPU, and gives the bytes of scratch memory that each thread needs.
#[inline]
fn lay_out(executable: &Executable, words: &mut Words, status: *mut u64) -> usize {
    words[STATUS_WORD] = status as u64;
    let mut offsets = SmallVec::<[u64; 8]>::new();
    let bytes = executable.interface.arena(words, |offset| offsets.push(offset));
    words.extend_from_slice(&offsets);
    bytes as usize
}

/// Starts a launch after the events in `later`, or else runs it and waits.
fn on_device(
    reader: Reader,
    args: &mut Arguments,
    queue: &Queue,
    probe: &Probe,
    later: Option<(&[Event], Box<dyn Any + Send>)>,
) -> Result<Event> {
    let (executable, host) = (&*reader.executable, reader.host);
    let Code::Device(code) = &executable.code else { unreachable!("a device needs its own code") };
    let interrupt = &|| host.interrupted();
    let (after, keep) = later.unzip();
    let loaded = code.loaded(queue)?;
    let is_hosted = args.arrays.iter().any(|array| array.queue.is_none());
    let staging = is_hosted
        .then(|| stage(executable, args, queue, after.unwrap_or_default(), probe, host))
        .transpose()?;
    let status = DeviceStatus::new(loaded.clone(), executable.typed.status_words())?;
    args.words[STATUS_WORD] = status.address() as u64;
    let parameter = |input: &Input| match *input {
        Input::Word(word) => KernelArg::Scalar(Scalar::I64(args.words[word as usize] as i64)),
        Input::Global { word, .. } => KernelArg::Pointer(args.words[word as usize] as usize),
        Input::Local { size, .. } => KernelArg::Local(size.bytes(&args.words).max(1) as usize),
    };
    // Collecting would copy the whole list, once it is made, to where it stays.
    let mut parameters = SmallVec::<[_; 16]>::new();
    executable.interface.inputs.iter().for_each(|input| parameters.push(parameter(input)));
    if queue.device().info().code_format == Some(CodeFormat::Ptx)
        && let Some(bytes) = ptx_backend::extra_local_bytes(&executable.interface)
    {
        parameters.push(KernelArg::Local(bytes as usize));
    }
    let mut geometry = args.geometry();
    // Items of one group may be run one after another, so those that wait for each other each get their own.
    geometry.local = geometry.local.or(executable.typed.spins.then_some([1; 3]));
    let geometry = code.blocks.as_ref().map_or(geometry, |blocks| gpu::geometry(blocks, geometry));
    let completion: Option<Box<dyn Completion>> = Some(Box::new(DeviceLaunch {
        reader,
        status,
        staging,
        keep,
        cancelled: Cell::new(false),
        timer: probe.start(),
    }));
    // SAFETY: the parameters are those that the code was built for. The caller keeps the arrays alive
    // while it waits, and otherwise the completion does.
    Ok(unsafe {
        match after {
            Some(after) => queue.submit(&loaded.kernel, &parameters, &geometry, after, completion, interrupt),
            None => queue
                .launch(&loaded.kernel, &parameters, &geometry, completion, interrupt)
                .map(|()| Event::default()),
        }
    }?)
}

/// Copies the host arrays to the device, once `after` is complete, and points their words at the copies.
fn stage(
    executable: &Executable,
    args: &mut Arguments,
    queue: &Queue,
    after: &[Event],
    probe: &Probe,
    host: &dyn Host,
) -> Result<Box<Staging>> {
    let hosted: SmallVec<[_; 6]> = args.arrays.iter().filter(|array| array.queue.is_none()).collect();
    let interrupt = &|| host.interrupted();
    after.iter().try_for_each(|event| event.wait(interrupt))?;
    let written = &executable.typed.written;
    let arrays: Vec<_> = hosted
        .iter()
        .map(|array| HostArray {
            layout: args.layout(array),
            written: written.contains(&(array.word as u32)),
        })
        .collect();
    let timer = probe.start();
    // SAFETY: the caller vouches for its arrays.
    let staging = unsafe { Staging::new(queue, &arrays, interrupt) }?;
    timer.stop(Activity::Upload(staging.bytes_in()));
    hosted
        .into_iter()
        .zip(staging.addresses())
        .for_each(|(array, &address)| args.words[array.word] = address as u64);
    Ok(Box::new(staging))
}

/// What it takes to make sense of a launch's status block.
struct Reader {
    executable: Arc<Executable>,
    range: Range,
    host: &'static dyn Host,
}

impl Reader {
    /// Prints what the kernel printed, and gives its fault.
    #[inline]
    fn read(&self, status: &[u64]) -> Result<(), Fault> {
        let typed = &self.executable.typed;
        if status[status::CURSOR] != 0 {
            self.host.print(typed.printed(status));
        }
        if status[status::STOP] == 0 {
            return Ok(());
        }
        typed.fault(status, &self.range.global[..self.range.rank.into()]).map_or(Ok(()), Err)
    }

    /// # Safety
    /// The code is native, and `words` have been through [`lay_out`] with a block that outlives the job.
    #[inline]
    unsafe fn job<'a>(&'a self, words: &'a [u64], scratch_bytes: usize) -> Job<'a> {
        let Code::Native { code, tile, cost } = &self.executable.code else {
            unreachable!("a job needs native code")
        };
        let unit = self.range.local.unwrap_or(*tile);
        let units = self
            .range
            .global
            .iter()
            .zip(unit)
            .take(self.range.rank.into())
            .map(|(extent, unit)| extent.div_ceil(unit))
            .product();
        // SAFETY: the CPU target defines the entry with this type, and the stop word is the caller's.
        let (entry, stop) = unsafe {
            let stop = (words[STATUS_WORD] as *mut u64).add(status::STOP);
            (
                std::mem::transmute::<*const (), runtime::Entry>(code.entry() as *const ()),
                AtomicU32::from_ptr(stop.cast()),
            )
        };
        Job { entry, words, units, scratch_bytes, stop, spread: self.executable.typed.spins, cost }
    }
}

struct NativeLaunch {
    reader: Reader,
    words: Words,
    scratch_bytes: usize,
    status: Vec<u64>,
    timer: Timer,
    _keep: Box<dyn Any + Send>,
}

impl NativeTask for NativeLaunch {
    fn job(&self) -> Job<'_> {
        // SAFETY: `later` laid the words out with this launch's own block.
        unsafe { self.reader.job(&self.words, self.scratch_bytes) }
    }
}

impl Completion for NativeLaunch {
    fn cancel(&self) {
        ask_to_stop(self.job().stop);
    }

    fn finish(self: Box<Self>) -> Result<(), runtime::Fault> {
        self.timer.stop(Activity::Run(self.reader.range));
        self.reader.read(&self.status).map_err(|fault| Arc::new(fault) as _)
    }
}

struct DeviceLaunch {
    reader: Reader,
    status: DeviceStatus,
    staging: Option<Box<Staging>>,
    /// `None` in a launch that waits, whose arrays may be gone once it has been cancelled.
    keep: Option<Box<dyn Any + Send>>,
    cancelled: Cell<bool>,
    timer: Timer,
}

impl Completion for DeviceLaunch {
    fn cancel(&self) {
        self.cancelled.set(true);
        ask_to_stop(self.status.stop());
    }

    fn finish(self: Box<Self>) -> Result<(), runtime::Fault> {
        let Self { reader, status, staging, keep, cancelled, timer } = *self;
        let probe = timer.stop(Activity::Run(reader.range));
        let abandoned = cancelled.get() && keep.is_none();
        // SAFETY: `finish` is called when the launch is over, and the arrays are alive unless it was abandoned.
        let (copied, read) = unsafe {
            (
                staging.filter(|_| !abandoned).map_or(Ok(()), |staging| {
                    probe.time(Activity::Download(staging.bytes_back()), || staging.copy_back())
                }),
                status.finish(|words| reader.read(words)),
            )
        };
        read.map_err(|fault| Arc::new(fault) as runtime::Fault)?;
        copied.map_err(|error| Arc::new(error) as _)
    }
}

/// A fault that came first stays.
fn ask_to_stop(stop: &AtomicU32) {
    let _ = stop.compare_exchange(0, INTERRUPTED, Relaxed, Relaxed);
}
