//! Unified shared memory. Small blocks are reused, because Intel's driver for CPUs grows a little with
//! each one that a kernel has used.

use std::ptr;
use std::sync::Arc;

use opencl_sys::*;

use super::api::{Api, Handle};
use crate::drivers::recycling::{Class, Pool};
use crate::{Error, Result, UsmKind};

const LARGEST_REUSED: usize = 64 << 10;
const POOL_BYTES: usize = 4 << 20;

pub(super) struct Context {
    pub handle: Handle,
    api: &'static Api,
    pool: Pool,
}

pub(super) struct Allocation {
    pub address: usize,
    /// Only a block that may be reused has one.
    class: Option<Class>,
    context: Arc<Context>,
}

impl Context {
    pub fn new(api: &'static Api, handle: Handle, devices: usize) -> Arc<Self> {
        // A block belongs to one device.
        Arc::new(Self { handle, api, pool: Pool::new(if devices == 1 { POOL_BYTES } else { 0 }) })
    }

    /// `alignment` must be the same in every call.
    pub fn allocate(
        self: &Arc<Self>,
        device: cl_device_id,
        kind: UsmKind,
        bytes: usize,
        alignment: usize,
    ) -> Result<Allocation> {
        let class = (bytes <= LARGEST_REUSED).then(|| Class::of(kind, bytes));
        let own = |address| Allocation { address, class, context: self.clone() };
        if let Some(address) = class.and_then(|class| self.pool.take(class)) {
            return Ok(own(address));
        }
        let (usm, context, size) = (&self.api.usm, self.handle.raw, class.map_or(bytes, |class| class.bytes));
        let (none, alignment) = (ptr::null(), alignment as cl_uint);
        // SAFETY: the context and the device are valid, and the properties may be null.
        let allocated = unsafe {
            match kind {
                UsmKind::Device => {
                    create!(usm, clDeviceMemAllocINTEL(context, device, none, size, alignment))
                }
                UsmKind::Shared => {
                    create!(usm, clSharedMemAllocINTEL(context, device, none, size, alignment))
                }
                UsmKind::Host => create!(usm, clHostMemAllocINTEL(context, none, size, alignment)),
            }
        };
        let address =
            allocated.ok().filter(|address| !address.is_null()).ok_or(Error::OutOfMemory { bytes })?;
        Ok(own(address as usize))
    }

    /// # Safety
    /// `address` is a block of this context that nothing uses.
    unsafe fn free(&self, address: usize) {
        // SAFETY: the caller's contract.
        self.api.usm.clMemFreeINTEL.map(|free| unsafe { free(self.handle.raw, address as _) });
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the pool owned these blocks.
        self.pool.drain().for_each(|(_, address)| unsafe { self.free(address) });
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if !self.class.is_some_and(|class| self.context.pool.keep(class, self.address)) {
            // SAFETY: no command uses an allocation that is dropped.
            unsafe { self.context.free(self.address) };
        }
    }
}
