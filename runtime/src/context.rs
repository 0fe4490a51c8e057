//! Contexts: devices that share memory allocations and programs.

use std::sync::{Arc, Mutex};

use crate::driver::Object;
use crate::{Device, Error, Platform, Result, fresh_id, identified_by_id, lock};

#[derive(Clone)]
pub struct Context(Arc<Inner>);

struct Inner {
    id: u64,
    devices: Vec<Device>,
    abandoned: Mutex<Abandoned>,
    object: Object,
}

/// Launches that were interrupted but have not stopped. Nothing owns their arguments any more, so no
/// memory of the context is freed until they end.
#[derive(Default)]
struct Abandoned {
    launches: usize,
    allocations: Vec<Object>,
}

identified_by_id!(Context);

impl Context {
    /// A new context, of devices from one platform.
    pub fn new(devices: &[Device]) -> Result<Self> {
        let platform =
            devices.first().ok_or_else(|| Error::Invalid("a context needs a device".into()))?.platform();
        if let Some(other) = devices.iter().find(|device| device.platform() != platform) {
            let first = devices[0];
            return Err(Error::Invalid(format!("{first} and {other} are on different platforms")));
        }
        let objects: Vec<_> = devices.iter().map(Device::object).collect();
        Ok(Self::from_object(devices.to_vec(), platform.driver()?.create_context(&objects)?))
    }

    pub fn devices(&self) -> &[Device] {
        &self.0.devices
    }

    pub fn platform(&self) -> Platform {
        self.0.devices[0].platform()
    }

    pub(crate) fn from_object(devices: Vec<Device>, object: Object) -> Self {
        Self(Arc::new(Inner { id: fresh_id(), devices, abandoned: Mutex::default(), object }))
    }

    pub(crate) fn object(&self) -> &Object {
        &self.0.object
    }

    pub(crate) fn free(&self, allocation: Object) {
        // `native_cpu` abandons nothing, and after a fork the lock may be held for ever.
        if self.0.devices[0].is_native_cpu() || !allocation.is_usable() {
            return;
        }
        let mut abandoned = lock(&self.0.abandoned);
        if abandoned.launches > 0 {
            abandoned.allocations.push(allocation);
        }
    }

    pub(crate) fn abandon_launch(&self) {
        lock(&self.0.abandoned).launches += 1;
    }

    pub(crate) fn abandoned_launch_ended(&self) {
        let mut abandoned = lock(&self.0.abandoned);
        abandoned.launches -= 1;
        if abandoned.launches == 0 {
            abandoned.allocations.clear();
        }
    }
}
