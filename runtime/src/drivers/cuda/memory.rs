//! Device, managed and pinned memory, through a pool: the driver takes about 100 µs to allocate, and
//! waits for every running kernel before it frees.

use std::collections::HashMap;
use std::mem;
use std::sync::Mutex;

use super::api::{MEM_ATTACH_GLOBAL, MEMHOSTALLOC_PORTABLE_DEVICEMAP, OUT_OF_MEMORY};
use super::gpu::Gpu;
use crate::{Error, Result, UsmKind, lock};

/// Goes back to its GPU's pool when it is dropped.
pub(super) struct Allocation {
    pub address: usize,
    class: Class,
    gpu: &'static Gpu,
}

impl Allocation {
    pub fn new(gpu: &'static Gpu, kind: UsmKind, bytes: usize) -> Result<Self> {
        let class = Class::of(kind, bytes);
        let address = match gpu.pool.take(class) {
            Some(address) => address,
            None => match allocate(gpu, class)? {
                Some(address) => address,
                None => {
                    free_idle(gpu);
                    allocate(gpu, class)?.ok_or(Error::OutOfMemory { bytes })?
                }
            },
        };
        Ok(Self { address, class, gpu })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if !self.gpu.pool.keep(self.class, self.address) {
            // SAFETY: no command uses an allocation that is dropped.
            unsafe { free(self.gpu, self.class, self.address) };
        }
    }
}

/// Blocks that are allocated but not in use.
pub(super) struct Pool {
    idle: Mutex<Idle>,
    /// Other libraries share the GPU, and cannot make this pool give memory back.
    limit: usize,
}

#[derive(Default)]
struct Idle {
    blocks: HashMap<Class, Vec<usize>>,
    bytes: usize,
}

/// Blocks that can stand in for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Class {
    kind: UsmKind,
    bytes: usize,
}

impl Class {
    /// Rounds up by an eighth at most, and a large block to the driver's own page size.
    fn of(kind: UsmKind, bytes: usize) -> Self {
        let step = ((1usize << bytes.ilog2()) / 8).clamp(512, 2 << 20);
        Self { kind, bytes: bytes.next_multiple_of(step) }
    }
}

impl Pool {
    pub fn new(device_memory: usize) -> Self {
        Self { idle: Mutex::default(), limit: device_memory / 16 }
    }

    fn take(&self, class: Class) -> Option<usize> {
        let mut idle = lock(&self.idle);
        let address = idle.blocks.get_mut(&class)?.pop()?;
        idle.bytes -= class.bytes;
        Some(address)
    }

    fn keep(&self, class: Class, address: usize) -> bool {
        let mut idle = lock(&self.idle);
        let fits = idle.bytes + class.bytes <= self.limit;
        if fits {
            idle.bytes += class.bytes;
            idle.blocks.entry(class).or_default().push(address);
        }
        fits
    }
}

/// `None` if there is not enough memory.
fn allocate(gpu: &Gpu, Class { kind, bytes }: Class) -> Result<Option<usize>> {
    let (api, _current) = (gpu.api, gpu.enter()?);
    let (mut address, mut available) = (0, 0);
    // SAFETY: the context is current, and each call has places for its answers.
    let status = unsafe {
        match kind {
            UsmKind::Device => (api.cuMemAlloc_v2)(&mut address, bytes),
            UsmKind::Host => (api.cuMemHostAlloc)(&mut address, bytes, MEMHOSTALLOC_PORTABLE_DEVICEMAP),
            UsmKind::Shared => {
                call!(api, cuMemGetInfo_v2(&mut available, &mut 0))?;
                // The driver would promise more than the GPU has, and then thrash or hang.
                if bytes > available {
                    return Ok(None);
                }
                (api.cuMemAllocManaged)(&mut address, bytes, MEM_ATTACH_GLOBAL)
            }
        }
    };
    if status == OUT_OF_MEMORY {
        return Ok(None);
    }
    api.check("an allocation", status).map(|()| Some(address))
}

fn free_idle(gpu: &Gpu) {
    let idle = mem::take(&mut *lock(&gpu.pool.idle));
    for (class, addresses) in idle.blocks {
        // SAFETY: the pool owned these blocks.
        addresses.into_iter().for_each(|address| unsafe { free(gpu, class, address) });
    }
}

/// # Safety
/// `address` is a block of this class that nothing uses.
unsafe fn free(gpu: &Gpu, class: Class, address: usize) {
    let release = match class.kind {
        UsmKind::Device | UsmKind::Shared => gpu.api.cuMemFree_v2,
        UsmKind::Host => gpu.api.cuMemFreeHost,
    };
    // SAFETY: the caller's contract.
    unsafe { gpu.release(release, address) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_up_a_little() {
        let rounded = [1, 513, 100_000, (1 << 30) + 1].map(|bytes| Class::of(UsmKind::Device, bytes).bytes);
        assert_eq!(rounded, [512, 1024, 106_496, (1 << 30) + (2 << 20)]);
    }

    #[test]
    fn the_pool_keeps_kinds_apart_and_has_a_limit() {
        let pool = Pool::new(16 * 1024);
        let [device, host] = [UsmKind::Device, UsmKind::Host].map(|kind| Class::of(kind, 512));
        assert_eq!([1, 2, 3].map(|address| pool.keep(device, address)), [true, true, false]);
        assert_eq!((pool.take(host), pool.take(device)), (None, Some(2)));
        assert!(pool.keep(host, 4));
    }
}
