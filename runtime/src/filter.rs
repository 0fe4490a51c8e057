//! Filter strings: `backend:type:number`, with any part left out, or a comma-separated list of those.
//! A leading `sycl:` picks among the SYCL runtime's devices, in place of those of our own drivers.

use std::fmt::Write;

use strum::IntoEnumIterator;

use crate::{Backend, Device, DeviceType, DriverKind, Error, Platform, Result};

#[derive(Debug, PartialEq)]
struct Filter {
    sycl: bool,
    backend: Option<Backend>,
    device_type: Option<DeviceType>,
    /// A position among the devices that match the other parts.
    number: Option<usize>,
}

pub(crate) fn select(text: &str) -> Result<Device> {
    let filters = text.split(',').map(Filter::parse).collect::<Option<Vec<_>>>().ok_or_else(|| {
        Error::NoDevice(format!(
            "{text:?} is not a filter string; write backend:type:number or some of those parts, \
             such as \"native_cpu\", \"opencl:cpu:0\" or \"gpu\""
        ))
    })?;
    best(filters.iter().flat_map(Filter::devices)).ok_or_else(|| no_match(text, &filters))
}

/// The first of the devices with the highest score.
pub(crate) fn best(devices: impl IntoIterator<Item = Device>) -> Option<Device> {
    devices.into_iter().min_by_key(|device| std::cmp::Reverse(device.score()))
}

/// The filter string that selects `device` and no other.
pub(crate) fn name(device: Device) -> String {
    let (backend, device_type) = (device.backend(), device.info().device_type);
    if backend == Backend::NativeCpu {
        return backend.to_string();
    }
    let sycl = !device.platform().is_listed();
    let filter = Filter { sycl, backend: Some(backend), device_type: Some(device_type), number: None };
    let number = filter.devices().iter().take_while(|&&other| other != device).count();
    format!("{}{backend}:{device_type}:{number}", if sycl { "sycl:" } else { "" })
}

fn no_match(text: &str, filters: &[Filter]) -> Error {
    let mut message = format!("no device matches {text:?}");
    for kind in DriverKind::iter().filter(|&kind| filters.iter().any(|filter| filter.asks(kind))) {
        let _ = match kind.platforms() {
            Ok(platforms) => {
                let names: Vec<_> =
                    platforms.iter().flat_map(Platform::devices).map(Device::to_string).collect();
                write!(message, "\n  {kind}: found {}", names.join(", "))
            }
            Err(reason) => write!(message, "\n  {kind}: {reason}"),
        };
    }
    Error::NoDevice(message)
}

impl Filter {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.trim().split(':').peekable();
        let sycl = parts.next_if_eq(&"sycl").is_some();
        let backend = parts.peek().and_then(|part| part.parse().ok());
        parts.next_if(|_| backend.is_some());
        let device_type = parts.peek().and_then(|part| part.parse().ok());
        parts.next_if(|_| device_type.is_some());
        let number = parts.next().map(str::parse).transpose().ok()?;
        parts.next().is_none().then_some(Self { sycl, backend, device_type, number })
    }

    /// Whether the driver could have a device that matches.
    fn asks(&self, kind: DriverKind) -> bool {
        if self.sycl {
            return kind == DriverKind::Sycl;
        }
        self.backend.is_none_or(|backend| match kind {
            DriverKind::Cuda => backend == Backend::Cuda,
            DriverKind::Sycl => backend == Backend::LevelZero,
            DriverKind::OpenCl => backend == Backend::OpenCl,
            DriverKind::NativeCpu => backend == Backend::NativeCpu,
        })
    }

    fn devices(&self) -> Vec<Device> {
        let platforms: Vec<Platform> = if self.sycl {
            DriverKind::Sycl.platforms().unwrap_or_default().to_vec()
        } else {
            DriverKind::iter()
                .filter(|&kind| self.asks(kind))
                .flat_map(DriverKind::listed_platforms)
                .collect()
        };
        let mut matches = platforms.iter().flat_map(Platform::devices).copied().filter(|device| {
            self.backend.is_none_or(|backend| backend == device.backend())
                && self.device_type.is_none_or(|device_type| device_type == device.info().device_type)
        });
        match self.number {
            Some(number) => matches.nth(number).into_iter().collect(),
            None => matches.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_part_may_be_left_out() {
        let parts =
            |text| Filter::parse(text).map(|filter| (filter.backend, filter.device_type, filter.number));
        assert_eq!(parts("opencl:cpu:2"), Some((Some(Backend::OpenCl), Some(DeviceType::Cpu), Some(2))));
        assert_eq!(parts("level_zero:1"), Some((Some(Backend::LevelZero), None, Some(1))));
        assert_eq!(parts("gpu"), Some((None, Some(DeviceType::Gpu), None)));
        assert_eq!(parts("0"), Some((None, None, Some(0))));
    }

    #[test]
    fn malformed_filters_are_refused() {
        for text in ["", "abc", "-1", "opencl:gpu:-1", "cpu:opencl", "opencl::0", "gpu:0:0", "opencl:"] {
            assert_eq!(Filter::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_device_is_selected_by_its_own_name() {
        let device = Device::native_cpu();
        assert_eq!(Device::select(&device.to_string()).unwrap(), device);
        assert_eq!(Device::select("native_cpu:gpu, native_cpu:cpu:0").unwrap(), device);
    }
}
