//! Calling the CUDA driver: its functions, its constants and its status codes.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use libloading::Library;

use crate::search::explain;
use crate::{Error, Result};

/// A context, stream, event, module or function.
pub(super) type Handle = usize;

pub(super) const LEGACY_STREAM: Handle = 1;

pub(super) const OUT_OF_MEMORY: c_int = 2;
pub(super) const NOT_FOUND: c_int = 500;
const NOT_READY: c_int = 600;

pub(super) const EVENT_DISABLE_TIMING: c_uint = 2;
pub(super) const MEM_ATTACH_GLOBAL: c_uint = 1;
pub(super) const MEMHOSTALLOC_PORTABLE_DEVICEMAP: c_uint = 1 | 2;
pub(super) const POINTER_DEVICE_ORDINAL: c_int = 9;
pub(super) const JIT_ERROR_LOG_BUFFER: c_int = 5;
pub(super) const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: c_int = 6;
pub(super) const JIT_GENERATE_LINE_INFO: c_int = 13;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) enum DeviceAttribute {
    MaxThreadsPerBlock = 1,
    MaxBlockDimX = 2,
    MaxBlockDimY = 3,
    MaxBlockDimZ = 4,
    WarpSize = 10,
    ClockRate = 13,
    MultiprocessorCount = 16,
    L2CacheSize = 38,
    MaxThreadsPerMultiprocessor = 39,
    ComputeCapabilityMajor = 75,
    ComputeCapabilityMinor = 76,
    ConcurrentManagedAccess = 89,
    MaxSharedMemoryPerBlockOptin = 97,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) enum FunctionAttribute {
    MaxThreadsPerBlock = 0,
    SharedSizeBytes = 1,
    LocalSizeBytes = 3,
    NumRegs = 4,
    MaxDynamicSharedSizeBytes = 8,
}

/// Calls a driver function, and turns its status into a `Result`.
macro_rules! call {
    ($api:expr, $name:ident($($arg:expr),* $(,)?)) => {
        $api.check(stringify!($name), ($api.$name)($($arg),*))
    };
}

/// Calls a driver function that takes a place for its answer first, and gives the answer.
macro_rules! get {
    ($api:expr, $name:ident($($arg:expr),* $(,)?)) => {{
        let mut answer = Default::default();
        call!($api, $name(&raw mut answer $(, $arg)*)).map(|()| answer)
    }};
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
            _library: Library,
        }

        impl Api {
            pub fn load() -> Result<Self, String> {
                // SAFETY: this is NVIDIA's driver, and each type is that of the function in `cuda.h`.
                unsafe {
                    let library = Library::new("libcuda.so.1").map_err(|error| explain(&error))?;
                    Ok(Self {
                        $($name: *library.get(stringify!($name)).map_err(|error| explain(&error))?,)*
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuGetErrorName(c_int, *mut *const c_char);
    cuGetErrorString(c_int, *mut *const c_char);

    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, DeviceAttribute, c_int);
    cuDeviceTotalMem_v2(*mut usize, c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuCtxGetCurrent(*mut Handle);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);

    cuStreamCreate(*mut Handle, c_uint);
    cuStreamDestroy_v2(Handle);
    cuStreamQuery(Handle);
    cuStreamWaitEvent(Handle, Handle, c_uint);
    cuEventCreate(*mut Handle, c_uint);
    cuEventDestroy_v2(Handle);
    cuEventRecord(Handle, Handle);
    cuEventQuery(Handle);
    cuEventElapsedTime(*mut f32, Handle, Handle);

    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemAlloc_v2(*mut usize, usize);
    cuMemAllocManaged(*mut usize, usize, c_uint);
    cuMemHostAlloc(*mut usize, usize, c_uint);
    cuMemFree_v2(usize);
    cuMemFreeHost(usize);
    cuMemcpyAsync(usize, usize, usize, Handle);
    cuMemsetD8Async(usize, u8, usize, Handle);
    cuMemsetD16Async(usize, u16, usize, Handle);
    cuMemsetD32Async(usize, u32, usize, Handle);
    cuPointerGetAttribute(*mut c_int, c_int, usize);

    cuModuleLoadDataEx(*mut Handle, *const c_char, c_uint, *const c_int, *mut usize);
    cuModuleUnload(Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuFuncGetAttribute(*mut c_int, FunctionAttribute, Handle);
    cuFuncSetAttribute(Handle, FunctionAttribute, c_int);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut c_int, Handle, c_int, usize);
    cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *const *const c_void, *mut *mut c_void
    );
}

impl Api {
    #[inline]
    pub fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(self.failure(function, status)) }
    }

    /// The answer of a query about a stream or an event.
    #[inline]
    pub fn is_ready(&self, status: c_int) -> Result<bool> {
        if status == NOT_READY { Ok(false) } else { self.check("a command", status).map(|()| true) }
    }

    #[cold]
    fn failure(&self, function: &str, status: c_int) -> Error {
        let [name, meaning] = [self.cuGetErrorName, self.cuGetErrorString].map(|describe| {
            let mut text = ptr::null();
            // SAFETY: the driver gives a static string, or null for a status that it does not know.
            unsafe {
                describe(status, &mut text);
                if text.is_null() {
                    status.to_string()
                } else {
                    CStr::from_ptr(text).to_string_lossy().into()
                }
            }
        });
        Error::Driver(format!("{function} failed with {name} ({meaning})"))
    }
}
