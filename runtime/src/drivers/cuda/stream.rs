//! Streams, and the events that mark places in them.

use std::sync::{Arc, Mutex, OnceLock};

use super::api::{EVENT_DISABLE_TIMING, Handle};
use super::gpu::Gpu;
use super::program::Kernel;
use super::signal::{Signal, Ticket};
use crate::driver::Command;
use crate::{Error, Result, lock};

/// A blocking stream: one that is in order with the legacy default stream, where other libraries work
/// unless told otherwise.
pub(super) struct Stream {
    handle: Handle,
    timing: Timing,
    /// Made by the first launch.
    signal: OnceLock<Arc<Signal>>,
    gpu: &'static Gpu,
}

/// How the end of a command is known.
pub(super) enum Event {
    /// `start` is only there on a queue with profiling.
    Marked {
        start: Option<Marker>,
        end: Marker,
    },
    Signalled(Ticket),
}

/// A recorded event.
pub(super) struct Marker {
    pub handle: Handle,
    timing: Timing,
    gpu: &'static Gpu,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Timing {
    Timed,
    Untimed,
}

impl Stream {
    pub fn new(gpu: &'static Gpu, profiling: bool) -> Result<Self> {
        let _current = gpu.enter()?;
        let timing = if profiling { Timing::Timed } else { Timing::Untimed };
        // SAFETY: the context is current.
        let handle = unsafe { get!(gpu.api, cuStreamCreate(0)) }?;
        let stream = Self { handle, timing, signal: OnceLock::new(), gpu };
        if profiling && gpu.epoch.get().is_none() {
            // SAFETY: the context is current, and the stream is its own.
            let epoch = unsafe { Marker::record(gpu, stream.handle, Timing::Timed) }?;
            gpu.epoch.get_or_init(|| epoch);
        }
        Ok(stream)
    }

    /// Holds up later commands until `event` is complete.
    ///
    /// # Safety
    /// The context is current.
    pub unsafe fn follow(&self, event: &Event) -> Result<()> {
        if matches!(event, Event::Signalled(ticket) if ticket.precedes(self.handle)) {
            return Ok(());
        }
        self.mark_signals()?;
        // SAFETY: the caller's contract, and the event is recorded.
        let wait =
            |end: &Marker| unsafe { call!(self.gpu.api, cuStreamWaitEvent(self.handle, end.handle, 0)) };
        match event {
            Event::Marked { end, .. } => wait(end),
            Event::Signalled(ticket) => ticket.with_marker(wait),
        }
    }

    /// # Safety
    /// The context is current, and the command's memory stays valid until its event is complete.
    #[inline]
    pub unsafe fn enqueue(&self, command: &Command<'_>) -> Result<Event> {
        let Self { handle, timing, gpu, .. } = *self;
        // SAFETY: the caller's contract, and the stream is the context's own.
        unsafe {
            if let Command::Launch { kernel, args, geometry } = *command
                && let kernel = kernel.get::<Kernel>()
                && timing == Timing::Untimed
                && kernel.signals(geometry)
            {
                let launch = |last| kernel.launch(handle, args, geometry, last);
                return self.signal()?.with_ticket(launch).map(Event::Signalled);
            }
            self.mark_signals()?;
            let start = (timing == Timing::Timed).then(|| Marker::record(gpu, handle, timing)).transpose()?;
            match *command {
                Command::Launch { kernel, args, geometry } => {
                    kernel.get::<Kernel>().launch(handle, args, geometry, self.signal()?.silent())
                }
                Command::Native(_) => {
                    Err(Error::Unsupported("a GPU cannot run the host's machine code".into()))
                }
                Command::Copy { to, from, bytes } => call!(gpu.api, cuMemcpyAsync(to, from, bytes, handle)),
                Command::Fill { to, pattern, bytes } => self.fill(to, pattern, bytes),
                Command::Barrier => Ok(()),
            }?;
            Ok(Event::Marked { start, end: Marker::record(gpu, handle, timing)? })
        }
    }

    /// # Safety
    /// The context is current.
    #[inline]
    unsafe fn signal(&self) -> Result<&Arc<Signal>> {
        if let Some(signal) = self.signal.get() {
            return Ok(signal);
        }
        // Of two that raced, one would be freed with its counters still to be cleared.
        static MAKING: Mutex<()> = Mutex::new(());
        let _alone = lock(&MAKING);
        // SAFETY: the caller's contract, and a queue outlives its events.
        let make = || unsafe { Signal::new(self.gpu, self.handle) }.map(Arc::new);
        let signal = self.signal.get().cloned().map_or_else(make, Ok)?;
        Ok(self.signal.get_or_init(|| signal))
    }

    fn mark_signals(&self) -> Result<()> {
        self.signal.get().map_or(Ok(()), |signal| signal.mark())
    }

    /// Repeats `pattern` over `bytes` at `to`.
    ///
    /// # Safety
    /// The context is current, and the memory stays valid until the stream has passed this.
    unsafe fn fill(&self, to: usize, pattern: &[u8], bytes: usize) -> Result<()> {
        let (api, stream) = (self.gpu.api, self.handle);
        // SAFETY: the caller's contract. Every write and copy stays inside the range.
        unsafe {
            match *pattern {
                [byte, ref rest @ ..] if rest.iter().all(|&other| other == byte) => {
                    call!(api, cuMemsetD8Async(to, byte, bytes, stream))
                }
                [a, b] => call!(api, cuMemsetD16Async(to, u16::from_ne_bytes([a, b]), bytes / 2, stream)),
                [a, b, c, d] => {
                    call!(api, cuMemsetD32Async(to, u32::from_ne_bytes([a, b, c, d]), bytes / 4, stream))
                }
                // There is no wider fill, so the pattern is written once and then doubled.
                _ => {
                    for (index, word) in pattern.chunks(4).enumerate() {
                        self.fill(to + 4 * index, word, 4)?;
                    }
                    let mut done = pattern.len();
                    while done < bytes {
                        call!(api, cuMemcpyAsync(to + done, to, done.min(bytes - done), stream))?;
                        done *= 2;
                    }
                    Ok(())
                }
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is this object's. The driver lets its work finish.
        unsafe { self.gpu.release(self.gpu.api.cuStreamDestroy_v2, self.handle) };
    }
}

impl Event {
    #[inline]
    pub fn is_reached(&self) -> Result<bool> {
        match self {
            Self::Marked { end, .. } => {
                // SAFETY: the event is valid.
                end.gpu.api.is_ready(unsafe { (end.gpu.api.cuEventQuery)(end.handle) })
            }
            Self::Signalled(ticket) => ticket.is_reached(),
        }
    }
}

impl Marker {
    /// Marks the end of the work that `stream` has now.
    ///
    /// # Safety
    /// The GPU's context is current, and `stream` is one of its streams.
    #[inline]
    pub unsafe fn record(gpu: &'static Gpu, stream: Handle, timing: Timing) -> Result<Self> {
        let (idle, flags) = match timing {
            Timing::Timed => (None, 0),
            Timing::Untimed => (lock(&gpu.idle_events).pop(), EVENT_DISABLE_TIMING),
        };
        // SAFETY: the caller's contract.
        unsafe {
            let handle = idle.map_or_else(|| get!(gpu.api, cuEventCreate(flags)), Ok)?;
            let marker = Self { handle, timing, gpu };
            call!(gpu.api, cuEventRecord(handle, stream)).map(|()| marker)
        }
    }

    /// Both must be timed and reached.
    pub fn nanoseconds_since(&self, earlier: &Marker) -> Result<u64> {
        let _current = self.gpu.enter()?;
        // SAFETY: the events are valid.
        let milliseconds = unsafe { get!(self.gpu.api, cuEventElapsedTime(earlier.handle, self.handle)) }?;
        Ok((f64::from(milliseconds) * 1e6) as u64)
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        match self.timing {
            // A stream that waits for this record is not affected by the next.
            Timing::Untimed => lock(&self.gpu.idle_events).push(self.handle),
            // SAFETY: the event is this object's.
            Timing::Timed => unsafe { self.gpu.release(self.gpu.api.cuEventDestroy_v2, self.handle) },
        }
    }
}
