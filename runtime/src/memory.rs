//! Unified shared memory (USM).

use std::sync::Arc;

use strum::{Display, EnumString, IntoStaticStr};

use crate::driver::Object;
use crate::pages::ask_for_huge_pages;
use crate::{Aspect, DeviceType, Error, Queue, Result, collect_finished};

/// An allocation, uninitialised at first, which is freed with its last handle.
#[derive(Clone)]
pub struct Memory(Arc<Inner>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum UsmKind {
    /// On the device. The host reaches it only by copying.
    Device,
    /// Moves between the host and the device as they touch it.
    Shared,
    /// On the host, where the device can reach it.
    Host,
}

struct Inner {
    address: usize,
    bytes: usize,
    kind: UsmKind,
    queue: Queue,
    allocation: Option<Object>,
}

impl Memory {
    /// Every allocation starts at a multiple of this.
    pub const ALIGNMENT: usize = 64;

    pub fn new(queue: &Queue, kind: UsmKind, bytes: usize) -> Result<Self> {
        Self::aligned(queue, kind, bytes, Self::ALIGNMENT)
    }

    pub fn aligned(queue: &Queue, kind: UsmKind, bytes: usize, alignment: usize) -> Result<Self> {
        let device = queue.device();
        let driver = device.platform().driver()?;
        if !device.has(kind.aspect()) {
            return Err(Error::Unsupported(format!("{device} has no unified {kind} memory")));
        }
        if !alignment.is_power_of_two() {
            return Err(Error::Invalid(format!(
                "an alignment must be a power of two, but this is {alignment}"
            )));
        }
        // Drivers differ in the alignments that they accept, so larger ones are made by padding.
        let padded = bytes.max(1).checked_add(alignment.saturating_sub(Self::ALIGNMENT));
        let padded =
            padded.filter(|&size| isize::try_from(size).is_ok()).ok_or(Error::OutOfMemory { bytes })?;
        // Finished launches may be the last owners of other allocations.
        collect_finished();
        let (base, allocation) = driver.allocate(queue.target(), kind, padded, Self::ALIGNMENT)?;
        if device.info().device_type == DeviceType::Cpu {
            ask_for_huge_pages(base, padded);
        }
        let address = base.next_multiple_of(alignment);
        Ok(Self(Arc::new(Inner { address, bytes, kind, queue: queue.clone(), allocation: Some(allocation) })))
    }

    pub fn address(&self) -> usize {
        self.0.address
    }

    pub fn size(&self) -> usize {
        self.0.bytes
    }

    pub fn kind(&self) -> UsmKind {
        self.0.kind
    }

    pub fn queue(&self) -> &Queue {
        &self.0.queue
    }
}

impl UsmKind {
    fn aspect(self) -> Aspect {
        match self {
            Self::Device => Aspect::UsmDeviceAllocations,
            Self::Shared => Aspect::UsmSharedAllocations,
            Self::Host => Aspect::UsmHostAllocations,
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let Some(allocation) = self.allocation.take() {
            self.queue.context().free(allocation);
        }
    }
}
