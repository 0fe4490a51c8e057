//! Devices, and what is known about them.

use std::sync::OnceLock;
use std::{env, fmt};

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::driver::Object;
use crate::{Context, DriverKind, Platform, Queue, QueueOptions, Result, filter, fresh_id, identified_by_id};

/// A device. It lives as long as the process, and prints as its filter string.
#[derive(Clone, Copy)]
pub struct Device(&'static Inner);

/// The interface through which a device is reached: the first part of a filter string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Backend {
    NativeCpu,
    #[strum(serialize = "opencl")]
    OpenCl,
    LevelZero,
    Cuda,
    Hip,
}

/// The second part of a filter string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum DeviceType {
    #[default]
    Cpu,
    Gpu,
    Accelerator,
    Custom,
}

/// The form in which a device takes compiled kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CodeFormat {
    /// The host's machine code, through [`Queue::run_native`].
    Native,
    Spirv,
    Ptx,
}

/// An optional feature, under SYCL's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Aspect {
    Fp16,
    Fp64,
    Atomic64,
    Image,
    OnlineCompiler,
    OnlineLinker,
    QueueProfiling,
    HostDebuggable,
    Emulated,
    UsmDeviceAllocations,
    UsmHostAllocations,
    UsmSharedAllocations,
    UsmSystemAllocations,
    UsmAtomicHostAllocations,
    UsmAtomicSharedAllocations,
}

/// A device's properties. Sizes are in bytes, and a figure that the driver does not give is 0.
#[derive(Clone, Debug, Default)]
pub struct DeviceInfo {
    pub name: String,
    pub vendor: String,
    pub driver_version: String,
    pub device_type: DeviceType,
    /// `None` for a device that takes only source code.
    pub code_format: Option<CodeFormat>,
    pub aspects: Vec<Aspect>,
    /// OpenCL's names for its extensions, such as `cl_ext_float_atomics`.
    pub extensions: Vec<String>,
    /// Whether a program can be built with `-cl-fp32-correctly-rounded-divide-sqrt`.
    pub can_round_fp32_correctly: bool,
    pub compute_units: u64,
    pub clock_mhz: u64,
    pub max_group_size: u64,
    /// The largest extent of a group in each dimension, the *fastest* dimension first.
    pub max_item_sizes: [u64; 3],
    pub max_sub_groups: u64,
    pub sub_group_sizes: Vec<u64>,
    /// For each work-group.
    pub local_memory: u64,
    /// For each work-item.
    pub private_memory: u64,
    pub global_memory: u64,
    pub max_allocation: u64,
    pub cache_size: u64,
    pub cache_line_size: u64,
    pub timer_resolution_ns: u64,
    /// For char, short, int, long, float, double and half.
    pub preferred_vector_widths: [u64; 7],
    pub native_vector_widths: [u64; 7],
}

impl DeviceInfo {
    /// OpenCL and SYCL state no limit on private memory, and their CPU drivers overflow a stack
    /// instead of refusing a kernel.
    pub(crate) const UNSTATED_PRIVATE_MEMORY: u64 = 64 << 10;
}

struct Inner {
    id: u64,
    platform: Platform,
    object: Object,
    info: DeviceInfo,
    default_queue: OnceLock<Queue>,
}

identified_by_id!(Device);

impl Device {
    /// The host's processors. This loads no other driver.
    pub fn native_cpu() -> Self {
        DriverKind::NativeCpu.platforms().expect("native_cpu needs nothing installed")[0].devices()[0]
    }

    /// Every device, loading every driver.
    pub fn all() -> Vec<Self> {
        Platform::all().iter().flat_map(Platform::devices).copied().collect()
    }

    /// The best device that matches a filter string such as `opencl:cpu:0` or `gpu,cpu`.
    /// A filter that names a backend loads only that backend's driver.
    pub fn select(filter: &str) -> Result<Self> {
        filter::select(filter)
    }

    /// The device with the highest [`score`](Self::score).
    pub fn best() -> Self {
        filter::best(Self::all()).unwrap_or_else(Self::native_cpu)
    }

    /// How much the default selector likes this device: GPUs first, then CPUs.
    pub fn score(&self) -> u32 {
        let info = self.info();
        let kind = match info.device_type {
            DeviceType::Gpu => 500,
            DeviceType::Cpu => 300,
            DeviceType::Accelerator | DeviceType::Custom => 75,
        };
        if info.code_format.is_some() && self.has(Aspect::UsmDeviceAllocations) { kind } else { 0 }
    }

    pub fn info(&self) -> &'static DeviceInfo {
        &self.0.info
    }

    pub fn has(&self, aspect: Aspect) -> bool {
        self.info().aspects.contains(&aspect)
    }

    pub fn platform(&self) -> Platform {
        self.0.platform
    }

    pub fn backend(&self) -> Backend {
        self.platform().info().backend
    }

    pub fn is_native_cpu(&self) -> bool {
        self.platform().driver_kind() == DriverKind::NativeCpu
    }

    /// An in-order queue in the platform's default context, which lives as long as the process.
    #[inline]
    pub fn default_queue(&self) -> Result<&'static Queue> {
        if let Some(queue) = self.0.default_queue.get() {
            return Ok(queue);
        }
        let options = QueueOptions { in_order: true, profiling: false };
        // A sub-device of dpctl's is not in the default context.
        let default = self.platform().default_context()?;
        let context =
            if default.devices().contains(self) { default.clone() } else { Context::new(&[*self])? };
        let queue = Queue::new(&context, *self, options)?;
        Ok(self.0.default_queue.get_or_init(|| queue))
    }

    pub(crate) fn new(platform: Platform, object: Object, mut info: DeviceInfo) -> Self {
        // Hiding an aspect lets the paths for lesser devices be tested on any device.
        let hidden = env::var("SYCLONE_HIDE_ASPECTS").unwrap_or_default();
        info.aspects.retain(|&aspect| !hidden.split(',').any(|name| name.trim().parse() == Ok(aspect)));
        Self(Box::leak(Box::new(Inner {
            id: fresh_id(),
            platform,
            object,
            info,
            default_queue: OnceLock::new(),
        })))
    }

    pub(crate) fn object(&self) -> &'static Object {
        &self.0.object
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&filter::name(*self))
    }
}
