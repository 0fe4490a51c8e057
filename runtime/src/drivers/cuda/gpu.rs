//! One GPU: its properties, and its primary context, which PyTorch, CuPy and JAX use too.

use std::ffi::{CStr, c_int};
use std::sync::{Mutex, OnceLock};

use super::api::{Api, DeviceAttribute, Handle};
use super::stream::Marker;
use crate::drivers::recycling::Pool;
use crate::{Aspect, CodeFormat, DeviceInfo, DeviceType, Result};

/// It lives as long as the process.
pub(super) struct Gpu {
    pub api: &'static Api,
    pub ordinal: c_int,
    /// As in `sm_90`.
    pub capability: u32,
    /// The most threads that a multiprocessor holds at once.
    pub resident_threads: u64,
    pub info: DeviceInfo,
    pub pool: Pool,
    /// Events without timing that are free to be recorded again.
    pub idle_events: Mutex<Vec<Handle>>,
    /// The moment from which profiles count.
    pub epoch: OnceLock<Marker>,
    device: c_int,
    /// Retained on first use: it takes hundreds of megabytes, and listing devices should not.
    context: OnceLock<Handle>,
}

/// While this lives, the GPU's context is current on this thread.
pub(super) struct Current {
    pushed: Option<&'static Api>,
}

impl Gpu {
    pub fn new(api: &'static Api, ordinal: c_int, driver_version: &str) -> Result<Self> {
        // SAFETY: the driver checks the ordinal.
        let device = unsafe { get!(api, cuDeviceGet(ordinal)) }?;
        let ask = |which| attribute(api, device, which);
        let info = describe(api, device, driver_version)?;
        Ok(Self {
            api,
            ordinal,
            capability: (ask(DeviceAttribute::ComputeCapabilityMajor)? * 10
                + ask(DeviceAttribute::ComputeCapabilityMinor)?) as u32,
            resident_threads: ask(DeviceAttribute::MaxThreadsPerMultiprocessor)?,
            // Other libraries share the GPU, and cannot make this pool give memory back.
            pool: Pool::new(info.global_memory as usize / 16),
            info,
            idle_events: Mutex::default(),
            epoch: OnceLock::new(),
            device,
            context: OnceLock::new(),
        })
    }

    /// Other libraries take the current context to mean the current device, so it is put back after.
    #[inline]
    pub fn enter(&self) -> Result<Current> {
        // SAFETY: the device is valid, and the context is retained for good.
        unsafe {
            let context = match self.context.get() {
                Some(&context) => context,
                None => {
                    let context = get!(self.api, cuDevicePrimaryCtxRetain(self.device))?;
                    *self.context.get_or_init(|| context)
                }
            };
            if get!(self.api, cuCtxGetCurrent())? == context {
                return Ok(Current { pushed: None });
            }
            call!(self.api, cuCtxPushCurrent_v2(context))?;
        }
        Ok(Current { pushed: Some(self.api) })
    }

    /// Releases something of this GPU's. A destructor has nobody to report a failure to.
    ///
    /// # Safety
    /// `handle` is valid for `release`, and is not used again.
    pub unsafe fn release(&self, release: unsafe extern "C" fn(Handle) -> c_int, handle: Handle) {
        if let Ok(_current) = self.enter() {
            // SAFETY: the caller's contract.
            unsafe { release(handle) };
        }
    }
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if let Some(api) = self.pushed {
            // SAFETY: this pops what `enter` pushed.
            unsafe { (api.cuCtxPopCurrent_v2)(&mut 0) };
        }
    }
}

fn attribute(api: &Api, device: c_int, which: DeviceAttribute) -> Result<u64> {
    // SAFETY: the driver checks the device.
    unsafe { get!(api, cuDeviceGetAttribute(which, device)) }.map(|value| value as u64)
}

fn describe(api: &Api, device: c_int, driver_version: &str) -> Result<DeviceInfo> {
    use DeviceAttribute::*;
    let mut name = [0u8; 256];
    // SAFETY: the device is valid, and the name's buffer has the stated size.
    let memory = unsafe {
        call!(api, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int, device))?;
        get!(api, cuDeviceTotalMem_v2(device))? as u64
    };
    let ask = |which| attribute(api, device, which);
    let mut aspects = vec![
        Aspect::Fp16,
        Aspect::Fp64,
        Aspect::Atomic64,
        Aspect::QueueProfiling,
        Aspect::UsmDeviceAllocations,
        Aspect::UsmHostAllocations,
    ];
    // Without this, the host faults if it touches any managed memory while any kernel runs.
    aspects.extend((ask(ConcurrentManagedAccess)? != 0).then_some(Aspect::UsmSharedAllocations));
    Ok(DeviceInfo {
        can_round_fp32_correctly: false,
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        vendor: super::VENDOR.into(),
        driver_version: driver_version.into(),
        device_type: DeviceType::Gpu,
        code_format: Some(CodeFormat::Ptx),
        aspects,
        extensions: Vec::new(),
        compute_units: ask(MultiprocessorCount)?,
        clock_mhz: ask(ClockRate)? / 1000,
        max_group_size: ask(MaxThreadsPerBlock)?,
        max_item_sizes: [ask(MaxBlockDimX)?, ask(MaxBlockDimY)?, ask(MaxBlockDimZ)?],
        max_sub_groups: ask(MaxThreadsPerBlock)? / ask(WarpSize)?,
        sub_group_sizes: vec![ask(WarpSize)?],
        local_memory: ask(MaxSharedMemoryPerBlockOptin)?,
        // The hardware allows 512 KB, but the driver reserves it for every thread that could be resident.
        private_memory: DeviceInfo::UNSTATED_PRIVATE_MEMORY,
        global_memory: memory,
        max_allocation: memory,
        cache_size: ask(L2CacheSize)?,
        cache_line_size: 128,
        timer_resolution_ns: 500,
        preferred_vector_widths: [1; 7],
        native_vector_widths: [1; 7],
    })
}
