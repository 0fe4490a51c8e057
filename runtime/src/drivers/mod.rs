//! The drivers, each loaded on first use.

pub mod cuda;
pub(crate) mod native_cpu;
mod opencl;

use std::sync::OnceLock;

use strum::{Display, EnumCount, EnumIter};

use crate::Platform;
use crate::driver::Found;

/// A driver. Where devices tie, the order here is the order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumCount, EnumIter)]
pub enum DriverKind {
    #[strum(serialize = "cuda")]
    Cuda,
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

    fn discover(self) -> Result<Vec<Found>, String> {
        match self {
            Self::Cuda => cuda::discover(),
            Self::OpenCl => opencl::discover(),
            Self::NativeCpu => Ok(vec![native_cpu::discover()]),
        }
    }
}
