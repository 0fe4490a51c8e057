//! Reads the properties of SYCL's platforms and devices.

use super::api::{Api, Handle};
use crate::{Aspect, Backend, CodeFormat, DeviceInfo, DeviceType, PlatformInfo};

/// Gives `None` for a platform whose backend has no name here.
pub(super) fn platform(api: &Api, platform: &Handle) -> Option<PlatformInfo> {
    // SAFETY: the platform is valid, and each string is given away.
    unsafe {
        // `DPCTLSyclBackendType` has one bit for each, from bit 16.
        let backend = match (api.DPCTLPlatform_GetBackend)(platform.raw) >> 16 {
            1 => Backend::Cuda,
            2 => Backend::LevelZero,
            4 => Backend::OpenCl,
            8 => Backend::Hip,
            _ => return None,
        };
        Some(PlatformInfo {
            name: api.take_text((api.DPCTLPlatform_GetName)(platform.raw)),
            vendor: api.take_text((api.DPCTLPlatform_GetVendor)(platform.raw)),
            version: api.take_text((api.DPCTLPlatform_GetVersion)(platform.raw)),
            backend,
        })
    }
}

pub(super) fn device(api: &Api, device: &Handle, backend: Backend) -> DeviceInfo {
    /// With their numbers in `DPCTLSyclAspectType`.
    const ASPECTS: [(Aspect, i32); 13] = [
        (Aspect::Fp16, 5),
        (Aspect::Fp64, 6),
        (Aspect::Atomic64, 7),
        (Aspect::OnlineCompiler, 9),
        (Aspect::OnlineLinker, 10),
        (Aspect::QueueProfiling, 11),
        (Aspect::UsmDeviceAllocations, 12),
        (Aspect::UsmHostAllocations, 13),
        (Aspect::UsmSharedAllocations, 14),
        (Aspect::UsmSystemAllocations, 15),
        (Aspect::UsmAtomicHostAllocations, 16),
        (Aspect::UsmAtomicSharedAllocations, 17),
        (Aspect::HostDebuggable, 18),
    ];
    let device = device.raw;
    // SAFETY: the device is valid, and each string and array is given away.
    unsafe {
        let mut count = 0;
        let sub_group_sizes = (api.DPCTLDevice_GetSubGroupSizes)(device, &mut count);
        let mut item_sizes = api.take_sizes((api.DPCTLDevice_GetMaxWorkItemSizes3d)(device), 3);
        let present = |(aspect, number)| (api.DPCTLDevice_HasAspect)(device, number).then_some(aspect);
        DeviceInfo {
            name: api.take_text((api.DPCTLDevice_GetName)(device)),
            vendor: api.take_text((api.DPCTLDevice_GetVendor)(device)),
            driver_version: api.take_text((api.DPCTLDevice_GetDriverVersion)(device)),
            device_type: match (api.DPCTLDevice_GetDeviceType)(device) {
                1 => DeviceType::Accelerator,
                4 => DeviceType::Cpu,
                16 => DeviceType::Gpu,
                _ => DeviceType::Custom,
            },
            code_format: matches!(backend, Backend::OpenCl | Backend::LevelZero).then_some(CodeFormat::Spirv),
            aspects: ASPECTS.into_iter().filter_map(present).collect(),
            // dpctl has no query for this.
            can_round_fp32_correctly: true,
            compute_units: (api.DPCTLDevice_GetMaxComputeUnits)(device).into(),
            clock_mhz: (api.DPCTLDevice_GetMaxClockFrequency)(device).into(),
            max_group_size: (api.DPCTLDevice_GetMaxWorkGroupSize)(device) as u64,
            max_item_sizes: std::array::from_fn(|_| item_sizes.pop().unwrap_or(1)),
            max_sub_groups: (api.DPCTLDevice_GetMaxNumSubGroups)(device).into(),
            sub_group_sizes: api.take_sizes(sub_group_sizes, count),
            local_memory: (api.DPCTLDevice_GetLocalMemSize)(device),
            private_memory: DeviceInfo::UNSTATED_PRIVATE_MEMORY,
            global_memory: (api.DPCTLDevice_GetGlobalMemSize)(device),
            max_allocation: (api.DPCTLDevice_GetMaxMemAllocSize)(device),
            cache_size: (api.DPCTLDevice_GetGlobalMemCacheSize)(device),
            cache_line_size: (api.DPCTLDevice_GetGlobalMemCacheLineSize)(device).into(),
            timer_resolution_ns: (api.DPCTLDevice_GetProfilingTimerResolution)(device) as u64,
            ..DeviceInfo::default()
        }
    }
}
