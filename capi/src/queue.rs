//! Queues and events.

use std::ffi::c_int;

use runtime::{Error, Event, Queue, QueueOptions};

use crate::boundary::{create, delete, never, required, status};
use crate::device::SycloneDevice;

/// A queue, in its platform's default context.
pub struct SycloneQueue(pub(crate) Queue);

/// The state of a submitted kernel.
pub struct SycloneEvent(pub(crate) Event);

/// A queue's commands run in the order of their submission.
pub const SYCLONE_QUEUE_IN_ORDER: u32 = 2;

/// `properties` is 0 or `SYCLONE_QUEUE_IN_ORDER`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_queue_create(
    device: *const SycloneDevice,
    properties: u32,
) -> *mut SycloneQueue {
    create(|| {
        // SAFETY: the crate's contract.
        let device = unsafe { required(device, "the device") }?.device;
        if properties & !SYCLONE_QUEUE_IN_ORDER != 0 {
            return Err(Error::Invalid(format!("{properties} is not a set of queue properties")));
        }
        let options = QueueOptions { in_order: properties != 0, profiling: false };
        Queue::new(device.platform().default_context()?, device, options).map(SycloneQueue)
    })
}

/// Waits for everything submitted so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_queue_wait(queue: *const SycloneQueue) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { required(queue, "the queue") }?.0.wait(&never))
}

/// Waits for the queue's work first. Like every `delete` function, it accepts NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_queue_delete(queue: *mut SycloneQueue) {
    if !queue.is_null() {
        // SAFETY: the crate's contract.
        unsafe {
            syclone_queue_wait(queue);
            delete(queue);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_event_wait(event: *const SycloneEvent) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { required(event, "the event") }?.0.wait(&never))
}

/// The kernel goes on running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_event_delete(event: *mut SycloneEvent) {
    // SAFETY: the crate's contract.
    unsafe { delete(event) }
}
