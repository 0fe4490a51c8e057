//! Device, managed and pinned memory, through a pool: the driver takes about 100 µs to allocate, and
//! waits for every running kernel before it frees.

use super::api::{MEM_ATTACH_GLOBAL, MEMHOSTALLOC_PORTABLE_DEVICEMAP, OUT_OF_MEMORY};
use super::gpu::Gpu;
use crate::drivers::recycling::Class;
use crate::{Error, Result, UsmKind};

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
    // SAFETY: the pool owned these blocks.
    gpu.pool.drain().for_each(|(class, address)| unsafe { free(gpu, class, address) });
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
