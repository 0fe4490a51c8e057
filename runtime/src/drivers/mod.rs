//! The drivers, each loaded on first use.

pub mod cuda;
pub(crate) mod native_cpu;
mod opencl;
mod recycling;
pub(crate) mod sycl;

use std::sync::OnceLock;

use strum::{Display, EnumCount, EnumIter};

use crate::Platform;
use crate::driver::Found;

/// A driver. Where devices tie, the order here is the order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumCount, EnumIter)]
pub enum DriverKind {
    #[strum(serialize = "cuda")]
    Cuda,
    #[strum(serialize = "sycl")]
    Sycl,
    #[strum(serialize = "opencl")]
    OpenCl,
    #[strum(serialize = "native_cpu")]
    NativeCpu,
}

impl DriverKind {
    /// Loads the driver and gives its platforms, or says why there are none and how to get some.
    pub fn platforms(self) -> Result<&'static [Platform], &'static str> {
        static LOADED: [OnceLock<Result<Vec<Platform>, String>>; DriverKind::COUNT] =
            [const { OnceLock::new() }; DriverKind::COUNT];
        let loaded = LOADED[self as usize].get_or_init(|| {
            Ok(self.discover()?.into_iter().map(|found| Platform::new(self, found)).collect())
        });
        loaded.as_deref().map_err(String::as_str)
    }

    /// The platforms that filters and listings show. Those of SYCL's that another driver also reaches are
    /// left out; only a filter that starts with `sycl` selects them.
    pub(crate) fn listed_platforms(self) -> impl Iterator<Item = Platform> {
        let worth_loading = self != Self::Sycl || sycl::level_zero_is_installed();
        let platforms = worth_loading.then(|| self.platforms().ok()).flatten().unwrap_or_default();
        platforms.iter().copied().filter(Platform::is_listed)
    }

    fn discover(self) -> Result<Vec<Found>, String> {
        match self {
            Self::Cuda => cuda::discover(),
            Self::Sycl => sycl::discover(),
            Self::OpenCl => opencl::discover(),
            Self::NativeCpu => Ok(vec![native_cpu::discover()]),
        }
    }
}
