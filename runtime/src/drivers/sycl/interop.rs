//! Shares queues and events with dpctl, by the handles that its `addressof_ref()` methods give.

use std::sync::Mutex;

use super::api::{Api, Handle, Ref};
use super::{event_ref, info, raw};
use crate::driver::Object;
use crate::event::Held;
use crate::fork::PerProcess;
use crate::waiter::Awaited;
use crate::{Context, Device, DriverKind, Error, Event, Platform, Queue, QueueOptions, Result, lock};

/// Our handles for dpctl's objects, so that one SYCL object always has the same one.
#[derive(Default)]
struct Known {
    queues: Vec<Queue>,
    contexts: Vec<Context>,
    sub_devices: Vec<Device>,
    /// The ids of those queues that dpctl made.
    imported: Vec<u64>,
}

static KNOWN: PerProcess<Mutex<Known>> = PerProcess::new();

/// Our handle for a dpctl queue.
///
/// # Safety
/// `handle` is a live `DPCTLSyclQueueRef`.
pub unsafe fn import_queue(handle: usize) -> Result<Queue> {
    let (api, _) = load()?;
    let handle = handle as Ref;
    let mut known = lock(KNOWN.get());
    // SAFETY: the caller's contract, and each getter gives a new object.
    unsafe {
        if let Some(queue) =
            known.queues.iter().find(|queue| (api.DPCTLQueue_AreEq)(queue_ref(queue), handle))
        {
            return Ok(queue.clone());
        }
        let action = "read a queue";
        let device = Handle::new((api.DPCTLQueue_GetDevice)(handle), api.DPCTLDevice_Delete, action)?;
        let context = Handle::new((api.DPCTLQueue_GetContext)(handle), api.DPCTLContext_Delete, action)?;
        let copy = Handle::new((api.DPCTLQueue_Copy)(handle), api.DPCTLQueue_Delete, action)?;
        let options = QueueOptions {
            in_order: (api.DPCTLQueue_IsInOrder)(handle),
            profiling: (api.DPCTLQueue_HasEnableProfiling)(handle),
        };
        let device = known.device(api, device)?;
        let context = known.context(api, context, device.platform())?;
        let queue = Queue::from_object(context, device, options, Object::new(copy));
        known.imported.push(queue.id());
        let unused = known.remember(&queue);
        drop(known);
        drop(unused);
        Ok(queue)
    }
}

/// Whether dpctl made this queue.
pub fn is_imported(queue: &Queue) -> bool {
    lock(KNOWN.get()).imported.contains(&queue.id())
}

/// The `DPCTLSyclQueueRef` inside a queue of the `sycl` driver. It lives as long as the queue.
pub fn export_queue(queue: &Queue) -> Option<usize> {
    is_usable(queue.device().platform()).then(|| {
        let _unused = lock(KNOWN.get()).remember(queue);
        queue_ref(queue) as usize
    })
}

/// Our handle for a dpctl event.
///
/// # Safety
/// `handle` is a live `DPCTLSyclEventRef`.
pub unsafe fn import_event(handle: usize) -> Result<Event> {
    let (api, platforms) = load()?;
    // SAFETY: the caller's contract.
    let copy =
        unsafe { Handle::new((api.DPCTLEvent_Copy)(handle as Ref), api.DPCTLEvent_Delete, "copy an event") }?;
    // Events do not depend on their platform, so any will do.
    Ok(Event::new(platforms[0], None, Object::new(Awaited::new(copy)), Held::default()))
}

/// The `DPCTLSyclEventRef` inside an event of the `sycl` driver. It lives as long as the event.
pub fn export_event(event: &Event) -> Option<usize> {
    let queue = event.queue().filter(|queue| is_usable(queue.device().platform()))?;
    event.object_for(queue).map(|object| event_ref(object) as usize)
}

fn load() -> Result<(&'static Api, &'static [Platform])> {
    let platforms = DriverKind::Sycl.platforms().map_err(|reason| Error::Unsupported(reason.into()))?;
    platforms[0].driver()?;
    Ok((Api::get().map_err(Error::Unsupported)?, platforms))
}

fn is_usable(platform: Platform) -> bool {
    platform.driver_kind() == DriverKind::Sycl && platform.driver().is_ok()
}

fn queue_ref(queue: &Queue) -> Ref {
    raw(queue.target().queue)
}

impl Known {
    /// Gives back the queues that it forgets, to be dropped outside the lock.
    fn remember(&mut self, queue: &Queue) -> Vec<Queue> {
        const KEPT: usize = 16;
        if self.queues.contains(queue) {
            return Vec::new();
        }
        self.queues.push(queue.clone());
        let older = self.queues.len().saturating_sub(KEPT);
        let unused: Vec<_> = self.queues.extract_if(..older, |queue| queue.is_last_handle()).collect();
        self.imported.retain(|&id| unused.iter().all(|queue| queue.id() != id));
        unused
    }

    fn device(&mut self, api: &Api, device: Handle) -> Result<Device> {
        let roots = load()?.1.iter().flat_map(Platform::devices).copied();
        let mut known = roots.chain(self.sub_devices.iter().copied());
        // SAFETY: all the devices are valid, and the parent is a new object.
        unsafe {
            if let Some(found) = known.find(|known| (api.DPCTLDevice_AreEq)(raw(known.object()), device.raw))
            {
                return Ok(found);
            }
            let parent = (api.DPCTLDevice_GetParentDevice)(device.raw);
            let parent = self.device(api, Handle::new(parent, api.DPCTLDevice_Delete, "place a device")?)?;
            let info = info::device(api, &device, parent.backend());
            let sub_device = Device::new(parent.platform(), Object::new(device), info);
            self.sub_devices.push(sub_device);
            Ok(sub_device)
        }
    }

    fn context(&mut self, api: &Api, context: Handle, platform: Platform) -> Result<Context> {
        let mut known = std::slice::from_ref(platform.default_context()?).iter().chain(&self.contexts);
        // SAFETY: all the contexts are valid, and the vector is a new object.
        let devices = unsafe {
            if let Some(found) =
                known.find(|known| (api.DPCTLContext_AreEq)(raw(known.object()), context.raw))
            {
                return Ok(found.clone());
            }
            api.take_devices((api.DPCTLContext_GetDevices)(context.raw))?
        };
        let devices = devices.into_iter().map(|device| self.device(api, device)).collect::<Result<_>>()?;
        let context = Context::from_object(devices, Object::new(context));
        self.contexts.push(context.clone());
        Ok(context)
    }
}
