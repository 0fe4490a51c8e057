//! Streams, and the events that mark places in them.

use super::api::{EVENT_DISABLE_TIMING, Handle, NOT_READY};
use super::gpu::Gpu;
use crate::{Result, lock};

/// A blocking stream: one that is in order with the legacy default stream, where other libraries work
/// unless told otherwise.
pub(super) struct Stream {
    pub handle: Handle,
    pub profiling: bool,
    gpu: &'static Gpu,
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
        // SAFETY: the context is current.
        let stream = Self { handle: unsafe { get!(gpu.api, cuStreamCreate(0)) }?, profiling, gpu };
        if profiling && gpu.epoch.get().is_none() {
            // SAFETY: the context is current, and the stream is its own.
            let epoch = unsafe { Marker::record(gpu, stream.handle, Timing::Timed) }?;
            gpu.epoch.get_or_init(|| epoch);
        }
        Ok(stream)
    }

    /// Repeats `pattern` over `bytes` at `to`.
    ///
    /// # Safety
    /// The context is current, and the memory stays valid until the stream has passed this.
    pub unsafe fn fill(&self, to: usize, pattern: &[u8], bytes: usize) -> Result<()> {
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

    #[inline]
    pub fn is_reached(&self) -> Result<bool> {
        // SAFETY: the event is valid.
        match unsafe { (self.gpu.api.cuEventQuery)(self.handle) } {
            NOT_READY => Ok(false),
            status => self.gpu.api.check("a command", status).map(|()| true),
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
