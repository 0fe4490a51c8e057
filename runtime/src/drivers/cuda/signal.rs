//! How a brief kernel tells the host that it is over: it writes its ticket to a word of pinned memory.
//! That arrives a microsecond before an event would, and neither side makes a call to the driver for it.
//!
//! Only another stream needs an event, so one is recorded when that stream asks, or before anything
//! that may take long comes after the kernel.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::api::Handle;
use super::gpu::Gpu;
use super::memory::Allocation;
use super::stream::{Marker, Timing};
use crate::{Result, UsmKind, lock};

/// A stream's word and counters. The stream outlives it.
pub(super) struct Signal {
    /// The ticket of the last launch that has signalled.
    word: Allocation,
    /// On the GPU, for the kernels' own use.
    counters: Allocation,
    /// Held during a launch, so that tickets are in the stream's order.
    state: Mutex<State>,
    stream: Handle,
    gpu: &'static Gpu,
}

#[derive(Default)]
struct State {
    issued: u64,
    /// The last ticket that will be signalled, unless a marker follows it.
    unmarked: Option<u64>,
    /// Each with the last such ticket before it.
    markers: VecDeque<(u64, Marker)>,
}

/// A launch that signals.
pub(super) struct Ticket {
    number: u64,
    issued: Instant,
    signal: Arc<Signal>,
}

/// A kernel's last parameters: the counters' address, its ticket, and the word's address if it is to signal.
pub(super) type Parameters = [u64; 3];

const COUNTER_BYTES: usize = 16;

impl Signal {
    /// # Safety
    /// The GPU's context is current, and `stream` is one of its streams.
    pub unsafe fn new(gpu: &'static Gpu, stream: Handle) -> Result<Self> {
        let word = Allocation::new(gpu, UsmKind::Host, size_of::<u64>())?;
        let counters = Allocation::new(gpu, UsmKind::Device, COUNTER_BYTES)?;
        // SAFETY: the caller's contract, and both allocations are this large.
        unsafe {
            (word.address as *mut u64).write(0);
            call!(gpu.api, cuMemsetD8Async(counters.address, 0, COUNTER_BYTES, stream))?;
        }
        Ok(Self { word, counters, state: Mutex::default(), stream, gpu })
    }

    /// Makes a launch that signals.
    #[inline]
    pub fn with_ticket(self: &Arc<Self>, launch: impl FnOnce(Parameters) -> Result<()>) -> Result<Ticket> {
        let mut state = lock(&self.state);
        state.issued += 1;
        launch([self.counters.address as u64, state.issued, self.word.address as u64])?;
        state.unmarked = Some(state.issued);
        Ok(Ticket { number: state.issued, issued: Instant::now(), signal: self.clone() })
    }

    /// For a launch that does not signal.
    pub fn silent(&self) -> Parameters {
        let mut state = lock(&self.state);
        state.issued += 1;
        [self.counters.address as u64, state.issued, 0]
    }

    /// Records an event after the launches so far, unless they have one or are over.
    pub fn mark(&self) -> Result<()> {
        self.mark_in(&mut lock(&self.state))
    }

    fn mark_in(&self, state: &mut State) -> Result<()> {
        let reached = self.reached();
        let passed = state.markers.partition_point(|&(number, _)| number <= reached);
        state.markers.drain(..passed);
        if let Some(number) = state.unmarked.filter(|&number| number > reached) {
            let _current = self.gpu.enter()?;
            // SAFETY: the context is current, and the stream is its own.
            state
                .markers
                .push_back((number, unsafe { Marker::record(self.gpu, self.stream, Timing::Untimed) }?));
        }
        state.unmarked = None;
        Ok(())
    }

    #[inline]
    fn reached(&self) -> u64 {
        // SAFETY: the word is aligned and lives as long as `self`, and the GPU writes it atomically.
        unsafe { AtomicU64::from_ptr(self.word.address as *mut u64) }.load(Ordering::Acquire)
    }
}

impl Ticket {
    /// A kernel that the GPU aborts never signals, so the driver is asked about one that is late.
    #[inline]
    pub fn is_reached(&self) -> Result<bool> {
        const LATE: Duration = Duration::from_micros(50);
        let Signal { gpu, stream, .. } = *self.signal;
        if self.signal.reached() >= self.number {
            return Ok(true);
        }
        if self.issued.elapsed() < LATE {
            return Ok(false);
        }
        let _current = gpu.enter()?;
        // SAFETY: the context is current, and the stream is its own.
        gpu.api.is_ready(unsafe { (gpu.api.cuStreamQuery)(stream) })
    }

    /// Whether a command on `stream` would come after this launch anyway.
    pub fn precedes(&self, stream: Handle) -> bool {
        self.signal.stream == stream || self.signal.reached() >= self.number
    }

    /// Calls `follow` with an event that comes after this launch, unless the launch is over.
    pub fn with_marker(&self, follow: impl FnOnce(&Marker) -> Result<()>) -> Result<()> {
        let mut state = lock(&self.signal.state);
        self.signal.mark_in(&mut state)?;
        let first = state.markers.iter().find(|&&(number, _)| number >= self.number);
        first.filter(|_| self.signal.reached() < self.number).map_or(Ok(()), |(_, marker)| follow(marker))
    }
}
