//! Unified shared memory. C holds plain pointers, and a table here holds the allocations.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use runtime::{Error, Memory, Queue, Result, UsmKind};
use strum::FromRepr;

use crate::boundary::{guard, never, required, status};
use crate::queue::SycloneQueue;

#[repr(C)]
#[derive(FromRepr)]
pub enum SycloneUsmType {
    /// On the device. The host reaches it only by `syclone_memcpy`.
    Device = 1,
    /// Moves between the host and the device as they touch it.
    Shared = 2,
    /// On the host, where the device can reach it.
    Host = 3,
}

/// Uninitialised memory of a `SycloneUsmType`, aligned to 64 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_malloc(
    queue: *const SycloneQueue,
    usm_type: u32,
    bytes: usize,
) -> *mut c_void {
    guard(ptr::null_mut(), || {
        let kind = match SycloneUsmType::from_repr(usm_type as usize) {
            Some(SycloneUsmType::Device) => UsmKind::Device,
            Some(SycloneUsmType::Shared) => UsmKind::Shared,
            Some(SycloneUsmType::Host) => UsmKind::Host,
            None => return Err(Error::Invalid(format!("{usm_type} is not a SycloneUsmType"))),
        };
        // SAFETY: the crate's contract.
        let memory = Memory::new(&unsafe { required(queue, "the queue") }?.0, kind, bytes)?;
        let address = memory.address();
        allocations().insert(address, memory);
        Ok(address as *mut c_void)
    })
}

/// Frees the memory once the kernels that were given it are over. It accepts NULL.
#[unsafe(no_mangle)]
pub extern "C" fn syclone_free(pointer: *mut c_void) -> c_int {
    status(|| {
        let freed = allocations().remove(&(pointer as usize));
        match freed.is_some() || pointer.is_null() {
            true => Ok(()),
            false => Err(Error::Invalid(format!("{pointer:p} is not a live result of syclone_malloc"))),
        }
    })
}

/// Copies between USM and ordinary memory, in any direction, after the queue's earlier work. It waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_memcpy(
    queue: *const SycloneQueue,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let queue = &required(queue, "the queue")?.0;
        let _alive = [find(queue, to as usize, bytes)?, find(queue, from as usize, bytes)?];
        if bytes > 0 && (to.is_null() || from.is_null()) {
            return Err(Error::Invalid("one side of the copy is NULL".into()));
        }
        queue.memcpy(to as usize, from as usize, bytes, &never)
    })
}

/// Sets bytes of USM, after the queue's earlier work. It waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_memset(
    queue: *const SycloneQueue,
    to: *mut c_void,
    value: u8,
    bytes: usize,
) -> c_int {
    // SAFETY: the crate's contract, and the allocation has room.
    status(|| unsafe {
        let queue = &required(queue, "the queue")?.0;
        let _alive =
            find(queue, to as usize, bytes)?.ok_or_else(|| Error::Invalid(format!("{to:p} is not USM")))?;
        queue.fill(to as usize, &[value], bytes, &never)
    })
}

/// The allocation that `address` points into, if any. It must suit `queue` and have `bytes` from there.
pub fn find(queue: &Queue, address: usize, bytes: usize) -> Result<Option<Memory>> {
    let before = allocations().range(..=address).next_back().map(|(_, memory)| memory.clone());
    let Some(memory) = before.filter(|memory| address - memory.address() < memory.size().max(1)) else {
        return Ok(None);
    };
    let room = memory.size() - (address - memory.address());
    if memory.queue().context() != queue.context() {
        Err(Error::Invalid(format!(
            "memory on {} cannot be used on {}",
            memory.queue().device(),
            queue.device()
        )))
    } else if bytes > room {
        Err(Error::Invalid(format!("cannot use {bytes} bytes where the allocation has {room}")))
    } else {
        Ok(Some(memory))
    }
}

fn allocations() -> MutexGuard<'static, BTreeMap<usize, Memory>> {
    static ALLOCATIONS: Mutex<BTreeMap<usize, Memory>> = Mutex::new(BTreeMap::new());
    ALLOCATIONS.lock().unwrap_or_else(PoisonError::into_inner)
}
