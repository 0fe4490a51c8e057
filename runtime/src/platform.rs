//! Platforms: the devices that one vendor's driver offers.

use std::fmt::Write;
use std::sync::OnceLock;

use strum::IntoEnumIterator;

use crate::driver::{Driver, Found};
use crate::fork::Generation;
use crate::{Backend, Context, Device, DriverKind, Error, Result, fresh_id, identified_by_id};

/// A platform. It lives as long as the process.
#[derive(Clone, Copy)]
pub struct Platform(&'static Inner);

#[derive(Clone, Debug)]
pub struct PlatformInfo {
    pub name: String,
    pub vendor: String,
    pub version: String,
    pub backend: Backend,
}

struct Inner {
    id: u64,
    kind: DriverKind,
    driver: Box<dyn Driver>,
    loaded_in: Generation,
    info: PlatformInfo,
    devices: OnceLock<Vec<Device>>,
    default_context: OnceLock<Context>,
}

identified_by_id!(Platform);

impl Platform {
    /// Every platform, loading every driver.
    pub fn all() -> Vec<Self> {
        DriverKind::iter().flat_map(DriverKind::listed_platforms).collect()
    }

    pub fn info(&self) -> &'static PlatformInfo {
        &self.0.info
    }

    pub fn driver_kind(&self) -> DriverKind {
        self.0.kind
    }

    pub fn devices(&self) -> &'static [Device] {
        self.0.devices.get().map_or(&[], Vec::as_slice)
    }

    /// The context of all the platform's devices, which lives as long as the process.
    pub fn default_context(&self) -> Result<&'static Context> {
        if let Some(context) = self.0.default_context.get() {
            return Ok(context);
        }
        let context = Context::new(self.devices())?;
        Ok(self.0.default_context.get_or_init(|| context))
    }

    /// One line at verbosity 0, the platform's properties at 1, and its devices too at 2.
    pub fn describe(&self, verbosity: u32) -> String {
        let PlatformInfo { name, vendor, version, backend } = self.info();
        if verbosity == 0 {
            return format!("{name} {version}\n");
        }
        let count = self.devices().len();
        let mut text = format!(
            "    Name        {name}\n    Version     {version}\n    Vendor      {vendor}\n    \
             Backend     {backend}\n    Num Devices {count}\n"
        );
        for (index, device) in self.devices().iter().enumerate().filter(|_| verbosity > 1) {
            let info = device.info();
            let _ = write!(
                text,
                "      # {index}\n        Name                {}\n        Version             {}\n        \
                 Filter string       {device}\n",
                info.name, info.driver_version
            );
        }
        text
    }

    pub(crate) fn new(kind: DriverKind, found: Found) -> Self {
        let platform = Self(Box::leak(Box::new(Inner {
            id: fresh_id(),
            kind,
            driver: found.driver,
            loaded_in: Generation::current(),
            info: found.info,
            devices: OnceLock::new(),
            default_context: OnceLock::new(),
        })));
        let devices = found.devices.into_iter().map(|(object, info)| Device::new(platform, object, info));
        platform.0.devices.get_or_init(|| devices.collect());
        platform
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.0.kind != DriverKind::Sycl || self.info().backend == Backend::LevelZero
    }

    /// The only way to a driver, so that a forked child gets an error where the driver would hang.
    pub(crate) fn driver(&self) -> Result<&'static dyn Driver> {
        if self.0.kind == DriverKind::NativeCpu || self.0.loaded_in.is_current() {
            Ok(&*self.0.driver)
        } else {
            Err(Error::Forked(self.0.kind))
        }
    }
}
