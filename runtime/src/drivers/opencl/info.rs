//! Reads the properties of platforms, devices and kernels.

use std::ptr;

use opencl_sys::*;

use super::api::Api;
use crate::{
    Aspect, Backend, CodeFormat, DeviceInfo, DeviceType, KernelInfo, Parameter, PlatformInfo, Result,
};

pub(super) fn platform(api: &Api) -> Result<PlatformInfo> {
    // SAFETY: the platform is valid, and `Query` passes buffers of the size that it states.
    let text = |name| unsafe { query!(api.core, clGetPlatformInfo(api.platform, name)).text() };
    Ok(PlatformInfo {
        name: text(CL_PLATFORM_NAME)?,
        vendor: text(CL_PLATFORM_VENDOR)?,
        version: text(CL_PLATFORM_VERSION)?,
        backend: Backend::OpenCl,
    })
}

pub(super) fn device_ids(api: &Api) -> Result<Vec<cl_device_id>> {
    let mut count = 0;
    // SAFETY: the list has room for the count that is passed with it.
    unsafe {
        call!(api.core, clGetDeviceIDs(api.platform, CL_DEVICE_TYPE_ALL, 0, ptr::null_mut(), &mut count))?;
        let mut ids = vec![ptr::null_mut(); count as usize];
        call!(
            api.core,
            clGetDeviceIDs(api.platform, CL_DEVICE_TYPE_ALL, count, ids.as_mut_ptr(), &mut count)
        )?;
        Ok(ids)
    }
}

/// # Safety
/// `device` belongs to the platform.
pub(super) unsafe fn device(api: &Api, device: cl_device_id) -> Result<DeviceInfo> {
    // SAFETY: the device is valid, and `Query` passes buffers of the size that it states.
    let ask = |name: cl_device_info| unsafe { query!(api.core, clGetDeviceInfo(device, name)) };
    // A driver refuses to answer for a feature that it lacks.
    let uint = |name| u64::from(ask(name).value::<cl_uint>().unwrap_or(0));
    let ulong = |name| ask(name).value::<cl_ulong>().unwrap_or(0);
    let size = |name| ask(name).value::<usize>().unwrap_or(0) as u64;
    let sizes = |name| ask(name).list::<usize>().unwrap_or_default().into_iter().map(|size| size as u64);

    let extensions: Vec<String> =
        ask(CL_DEVICE_EXTENSIONS).text()?.split_whitespace().map(Into::into).collect();
    let has = |name: &str| extensions.iter().any(|extension| extension == name);
    let (host, shared) = (
        ulong(CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL),
        ulong(CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL),
    );
    let atomic = CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ATOMIC_ACCESS_INTEL;
    let aspects = [
        (Aspect::Fp16, has("cl_khr_fp16")),
        (Aspect::Fp64, has("cl_khr_fp64")),
        (Aspect::Atomic64, has("cl_khr_int64_base_atomics") && has("cl_khr_int64_extended_atomics")),
        (Aspect::OnlineCompiler, uint(CL_DEVICE_COMPILER_AVAILABLE) != 0),
        (Aspect::OnlineLinker, uint(CL_DEVICE_LINKER_AVAILABLE) != 0),
        (Aspect::QueueProfiling, true),
        (Aspect::UsmDeviceAllocations, ulong(CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL) != 0),
        (Aspect::UsmHostAllocations, host != 0),
        (Aspect::UsmSharedAllocations, shared != 0),
        (Aspect::UsmSystemAllocations, ulong(CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL) != 0),
        (Aspect::UsmAtomicHostAllocations, host & atomic != 0),
        (Aspect::UsmAtomicSharedAllocations, shared & atomic != 0),
    ];
    let device_type = match ulong(CL_DEVICE_TYPE) {
        bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceType::Gpu,
        bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceType::Cpu,
        bits if bits & CL_DEVICE_TYPE_ACCELERATOR != 0 => DeviceType::Accelerator,
        _ => DeviceType::Custom,
    };
    // An older driver may take SPIR-V through an extension, but its table has no `clCreateProgramWithIL`.
    // A module's addressing model must be the device's, and every module here has 64 bits.
    let takes_spirv = ask(CL_DEVICE_VERSION).text()?.as_str() >= "OpenCL 2.1"
        && uint(CL_DEVICE_ADDRESS_BITS) == 64
        && ask(CL_DEVICE_IL_VERSION).text().is_ok_and(|versions| versions.contains("SPIR-V"));
    let mut item_sizes = sizes(CL_DEVICE_MAX_WORK_ITEM_SIZES);
    Ok(DeviceInfo {
        name: ask(CL_DEVICE_NAME).text()?,
        vendor: ask(CL_DEVICE_VENDOR).text()?,
        driver_version: ask(CL_DRIVER_VERSION).text()?,
        device_type,
        code_format: takes_spirv.then_some(CodeFormat::Spirv),
        aspects: aspects.into_iter().filter_map(|(aspect, present)| present.then_some(aspect)).collect(),
        can_round_fp32_correctly: ulong(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
            != 0,
        compute_units: uint(CL_DEVICE_MAX_COMPUTE_UNITS),
        clock_mhz: uint(CL_DEVICE_MAX_CLOCK_FREQUENCY),
        max_group_size: size(CL_DEVICE_MAX_WORK_GROUP_SIZE),
        max_item_sizes: std::array::from_fn(|_| item_sizes.next().unwrap_or(1)),
        max_sub_groups: uint(CL_DEVICE_MAX_NUM_SUB_GROUPS),
        sub_group_sizes: sizes(CL_DEVICE_SUB_GROUP_SIZES_INTEL).collect(),
        local_memory: ulong(CL_DEVICE_LOCAL_MEM_SIZE),
        private_memory: DeviceInfo::UNSTATED_PRIVATE_MEMORY,
        global_memory: ulong(CL_DEVICE_GLOBAL_MEM_SIZE),
        max_allocation: ulong(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        cache_size: ulong(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE),
        cache_line_size: uint(CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE),
        timer_resolution_ns: size(CL_DEVICE_PROFILING_TIMER_RESOLUTION),
        preferred_vector_widths: [
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR,
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT,
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT,
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG,
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT,
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE,
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF,
        ]
        .map(uint),
        native_vector_widths: [
            CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR,
            CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT,
            CL_DEVICE_NATIVE_VECTOR_WIDTH_INT,
            CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG,
            CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT,
            CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE,
            CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF,
        ]
        .map(uint),
        extensions,
    })
}

/// # Safety
/// `kernel` was built for `device`, and has no arguments set.
pub(super) unsafe fn kernel(api: &Api, kernel: cl_kernel, device: cl_device_id) -> Result<KernelInfo> {
    // SAFETY: both are valid, and `Query` passes buffers of the size that it states.
    unsafe {
        let ask = |name: cl_uint| query!(api.core, clGetKernelWorkGroupInfo(kernel, device, name));
        let count = query!(api.core, clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS)).value::<cl_uint>()?;
        let parameter_at = |index: cl_uint| -> Result<Parameter> {
            let ask = |name: cl_uint| query!(api.core, clGetKernelArgInfo(kernel, index, name));
            Ok(parameter(
                ask(CL_KERNEL_ARG_ADDRESS_QUALIFIER).value()?,
                &ask(CL_KERNEL_ARG_TYPE_NAME).text()?,
            ))
        };
        Ok(KernelInfo {
            parameters: Some(
                (0..count).map(|index| parameter_at(index).unwrap_or(Parameter::Unknown)).collect(),
            ),
            max_group_size: ask(CL_KERNEL_WORK_GROUP_SIZE).value::<usize>()? as u64,
            preferred_group_multiple: ask(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE).value::<usize>()?
                as u64,
            local_memory: ask(CL_KERNEL_LOCAL_MEM_SIZE).value()?,
            private_memory: ask(CL_KERNEL_PRIVATE_MEM_SIZE).value()?,
        })
    }
}

fn parameter(address_space: cl_uint, type_name: &str) -> Parameter {
    match (address_space, type_name) {
        (CL_KERNEL_ARG_ADDRESS_LOCAL, _) => Parameter::Local,
        (CL_KERNEL_ARG_ADDRESS_PRIVATE, "char" | "uchar") => Parameter::Integer { bytes: 1 },
        (CL_KERNEL_ARG_ADDRESS_PRIVATE, "short" | "ushort") => Parameter::Integer { bytes: 2 },
        (CL_KERNEL_ARG_ADDRESS_PRIVATE, "int" | "uint") => Parameter::Integer { bytes: 4 },
        (CL_KERNEL_ARG_ADDRESS_PRIVATE, "long" | "ulong") => Parameter::Integer { bytes: 8 },
        (CL_KERNEL_ARG_ADDRESS_PRIVATE, "half") => Parameter::Float { bytes: 2 },
        (CL_KERNEL_ARG_ADDRESS_PRIVATE, "float") => Parameter::Float { bytes: 4 },
        (CL_KERNEL_ARG_ADDRESS_PRIVATE, "double") => Parameter::Float { bytes: 8 },
        (CL_KERNEL_ARG_ADDRESS_PRIVATE, "sampler_t" | "queue_t") => Parameter::Opaque,
        (CL_KERNEL_ARG_ADDRESS_PRIVATE, _) => Parameter::Value,
        (_, name) if name.starts_with("image") && name.ends_with("_t") => Parameter::Opaque,
        _ => Parameter::Pointer,
    }
}
