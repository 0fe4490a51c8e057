//! Moves strided arrays between the host and a device.

use std::ops::Range;
use std::ptr;

use crate::layout::Runs;
use crate::{Error, Interrupt, Layout, Memory, Queue, Result, UsmKind};

/// A host array that a kernel on another device takes.
#[derive(Clone, Copy, Debug)]
pub struct HostArray<'a> {
    pub layout: Layout<'a>,
    pub written: bool,
}

/// Device copies of a launch's host arrays.
///
/// The copies keep their strides and their alignment, and arrays that overlap still overlap.
pub struct Staging {
    queue: Queue,
    addresses: Vec<usize>,
    written: Vec<Written>,
    _regions: Vec<Memory>,
    bytes_in: usize,
}

struct Written {
    runs: Runs,
    host: Range<usize>,
    /// The device's copy of `host.start`.
    device: usize,
}

impl Staging {
    /// Waits for the queue's earlier work, which may write these arrays, and copies them in.
    ///
    /// # Safety
    /// Each array's whole span is readable.
    pub unsafe fn new(queue: &Queue, arrays: &[HostArray<'_>], interrupt: Interrupt<'_>) -> Result<Self> {
        let mut regions = Vec::new();
        let mut addresses = vec![0; arrays.len()];
        let mut written = Vec::new();
        let mut bytes_in = 0;
        for region in merge(arrays.iter().map(|array| array.layout.span())) {
            let skew = region.start % Memory::ALIGNMENT;
            let memory = Memory::new(queue, UsmKind::Device, skew + region.len())?;
            let on_device = |host: usize| memory.address() + skew + (host - region.start);
            // SAFETY: the region is a union of overlapping spans, and `memory` has room for it.
            unsafe { queue.memcpy(on_device(region.start), region.start, region.len(), interrupt) }?;
            for (HostArray { layout, written: is_written }, address) in arrays.iter().zip(&mut addresses) {
                if layout.is_empty() || !region.contains(&layout.address) {
                    continue;
                }
                *address = on_device(layout.address);
                if *is_written {
                    let host = layout.span();
                    written.push(Written { runs: layout.occupied(), device: on_device(host.start), host });
                }
            }
            bytes_in += region.len();
            regions.push(memory);
        }
        Ok(Self { queue: queue.clone(), addresses, written, _regions: regions, bytes_in })
    }

    /// The device's address for each array, in the order given. An empty array's is 0.
    pub fn addresses(&self) -> &[usize] {
        &self.addresses
    }

    /// How much was copied to the device.
    pub fn bytes_in(&self) -> usize {
        self.bytes_in
    }

    /// How much [`copy_back`](Self::copy_back) reads from the device.
    pub fn bytes_back(&self) -> usize {
        self.written.iter().map(|written| written.host.len()).sum()
    }

    /// Copies the written arrays back, and nothing that lies between their elements. It does not wait
    /// for the queue, so a [`Completion`](crate::Completion) may call it.
    ///
    /// # Safety
    /// The kernel is over, and the written arrays are still valid.
    pub unsafe fn copy_back(&self) -> Result<()> {
        for Written { runs, host, device } in &self.written {
            if runs.count() == 1 {
                // SAFETY: the array fills its span, which was staged at `device`.
                unsafe { self.queue.copy_unordered(host.start, *device, host.len()) }?;
                continue;
            }
            // SAFETY: the span was staged at `device`.
            let copy = unsafe { fetch(&self.queue, *device..device + host.len()) }?;
            let base = copy.as_ptr() as usize;
            // SAFETY: each run is part of the array, and so of its span.
            runs.addresses().for_each(|to| unsafe { copy_run(to, base + (to - host.start), runs.length) });
        }
        Ok(())
    }
}

/// Copies a device array's elements to adjacent places at `to` on the host, in C order.
///
/// # Safety
/// `from` lies in one allocation of the queue's context, and `to` has room for its elements.
pub unsafe fn download(queue: &Queue, from: &Layout<'_>, to: usize, interrupt: Interrupt<'_>) -> Result<()> {
    queue.wait(interrupt)?;
    if from.is_empty() {
        return Ok(());
    }
    let (runs, span) = (from.runs(), from.span());
    let places = (to..).step_by(runs.length);
    // SAFETY: every run lies in the span, and `to` has room for all the runs.
    unsafe {
        if from.has_few_runs() {
            return runs
                .addresses()
                .zip(places)
                .try_for_each(|(from, to)| queue.memcpy(to, from, runs.length, interrupt));
        }
        let copy = fetch(queue, span.clone())?;
        let base = copy.as_ptr() as usize;
        runs.addresses()
            .zip(places)
            .for_each(|(from, to)| copy_run(to, base + (from - span.start), runs.length));
    }
    Ok(())
}

/// Copies adjacent elements at `from` on the host to a device array, in C order, with a command for each run.
///
/// # Safety
/// `to` lies in one allocation of the queue's context, and `from` holds as many elements, elsewhere.
pub unsafe fn upload(queue: &Queue, to: &Layout<'_>, from: usize, interrupt: Interrupt<'_>) -> Result<()> {
    queue.wait(interrupt)?;
    if to.is_empty() {
        return Ok(());
    }
    let runs = to.runs();
    let mut pairs = runs.addresses().zip((from..).step_by(runs.length));
    // SAFETY: every run lies in the allocation, and `from` holds all the runs.
    pairs.try_for_each(|(to, from)| unsafe { queue.memcpy(to, from, runs.length, interrupt) })
}

/// # Safety
/// `span` is not empty, and lies in one allocation of the queue's context.
unsafe fn fetch(queue: &Queue, span: Range<usize>) -> Result<Vec<u8>> {
    let (mut copy, bytes) = (Vec::new(), span.len());
    copy.try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory { bytes })?;
    // SAFETY: the vector has room, and the copy initialises all of it.
    unsafe {
        queue.copy_unordered(copy.as_mut_ptr() as usize, span.start, bytes)?;
        copy.set_len(bytes);
    }
    Ok(copy)
}

/// # Safety
/// Both are host addresses, valid for `bytes`, and the ranges do not overlap.
#[inline]
unsafe fn copy_run(to: usize, from: usize, bytes: usize) {
    let (to, from) = (to as *mut u8, from as *const u8);
    // SAFETY: the caller's contract. A constant length compiles to one move instead of a call.
    unsafe {
        match bytes {
            1 => ptr::copy_nonoverlapping(from, to, 1),
            2 => ptr::copy_nonoverlapping(from, to, 2),
            4 => ptr::copy_nonoverlapping(from, to, 4),
            8 => ptr::copy_nonoverlapping(from, to, 8),
            _ => ptr::copy_nonoverlapping(from, to, bytes),
        }
    }
}

/// The unions of the spans that overlap.
fn merge(spans: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut spans: Vec<_> = spans.filter(|span| !span.is_empty()).collect();
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, region| {
        let overlaps = next.start < region.end;
        if overlaps {
            region.end = region.end.max(next.end);
        }
        overlaps
    });
    spans
}
