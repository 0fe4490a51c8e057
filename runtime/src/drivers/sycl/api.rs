//! The C functions of dpctl's `libDPCTLSyclInterface`, as its `syclinterface` headers declare them.
//!
//! They report failure by a null result, and give the reason only on stderr, if `DPCTL_VERBOSITY` is set.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use libloading::Library;

use crate::{Error, Result, search};

/// A pointer to one of the library's objects.
pub(super) type Ref = *mut c_void;

pub(super) const ALL_DEVICE_TYPES: c_int = (1 << 6) - 1;
pub(super) const ENABLE_PROFILING: c_int = 1;
pub(super) const IN_ORDER: c_int = 2;

/// `DPCTLKernelArgType`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) enum ArgType {
    Int8,
    UInt8,
    Int16,
    UInt16,
    Int32,
    UInt32,
    Int64,
    UInt64,
    Float32,
    Float64,
    Pointer,
    LocalAccessor,
    Raw = 13,
}

/// `MDLocalAccessor`.
#[repr(C)]
pub(super) struct LocalAccessor {
    pub rank: usize,
    pub element: ArgType,
    pub extents: [usize; 3],
}

macro_rules! functions {
    ($($name:ident($($arg:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Api {
            $(pub $name: unsafe extern "C" fn($($arg),*) $(-> $result)?,)*
        }

        /// # Safety
        /// `library` is `libDPCTLSyclInterface`.
        unsafe fn resolve(library: &'static Library) -> Result<Api, libloading::Error> {
            // SAFETY: each type is that of the function in dpctl's headers.
            unsafe { Ok(Api { $($name: *library.get(stringify!($name))?,)* }) }
        }
    };
}

functions! {
    DPCTLCString_Delete(*const c_char);
    DPCTLSize_t_Array_Delete(*mut usize);

    DPCTLPlatform_GetPlatforms() -> Ref;
    DPCTLPlatformVector_Size(Ref) -> usize;
    DPCTLPlatformVector_GetAt(Ref, usize) -> Ref;
    DPCTLPlatformVector_Delete(Ref);
    DPCTLPlatform_GetName(Ref) -> *const c_char;
    DPCTLPlatform_GetVendor(Ref) -> *const c_char;
    DPCTLPlatform_GetVersion(Ref) -> *const c_char;
    DPCTLPlatform_GetBackend(Ref) -> c_int;
    DPCTLPlatform_GetDevices(Ref, c_int) -> Ref;
    DPCTLPlatform_GetDefaultContext(Ref) -> Ref;
    DPCTLPlatform_Delete(Ref);

    DPCTLDeviceVector_CreateFromArray(usize, *const Ref) -> Ref;
    DPCTLDeviceVector_Size(Ref) -> usize;
    DPCTLDeviceVector_GetAt(Ref, usize) -> Ref;
    DPCTLDeviceVector_Delete(Ref);
    DPCTLDevice_GetName(Ref) -> *const c_char;
    DPCTLDevice_GetVendor(Ref) -> *const c_char;
    DPCTLDevice_GetDriverVersion(Ref) -> *const c_char;
    DPCTLDevice_GetDeviceType(Ref) -> c_int;
    DPCTLDevice_HasAspect(Ref, c_int) -> bool;
    DPCTLDevice_GetMaxComputeUnits(Ref) -> u32;
    DPCTLDevice_GetMaxWorkGroupSize(Ref) -> usize;
    DPCTLDevice_GetMaxWorkItemSizes3d(Ref) -> *mut usize;
    DPCTLDevice_GetMaxNumSubGroups(Ref) -> u32;
    DPCTLDevice_GetSubGroupSizes(Ref, *mut usize) -> *mut usize;
    DPCTLDevice_GetLocalMemSize(Ref) -> u64;
    DPCTLDevice_GetGlobalMemSize(Ref) -> u64;
    DPCTLDevice_GetMaxMemAllocSize(Ref) -> u64;
    DPCTLDevice_GetMaxClockFrequency(Ref) -> u32;
    DPCTLDevice_GetGlobalMemCacheSize(Ref) -> u64;
    DPCTLDevice_GetGlobalMemCacheLineSize(Ref) -> u32;
    DPCTLDevice_GetProfilingTimerResolution(Ref) -> usize;
    DPCTLDevice_GetParentDevice(Ref) -> Ref;
    DPCTLDevice_AreEq(Ref, Ref) -> bool;
    DPCTLDevice_Delete(Ref);

    DPCTLContext_CreateFromDevices(Ref, *const c_void, c_int) -> Ref;
    DPCTLContext_GetDevices(Ref) -> Ref;
    DPCTLContext_AreEq(Ref, Ref) -> bool;
    DPCTLContext_Delete(Ref);

    DPCTLQueue_Create(Ref, Ref, *const c_void, c_int) -> Ref;
    DPCTLQueue_Copy(Ref) -> Ref;
    DPCTLQueue_GetContext(Ref) -> Ref;
    DPCTLQueue_GetDevice(Ref) -> Ref;
    DPCTLQueue_IsInOrder(Ref) -> bool;
    DPCTLQueue_HasEnableProfiling(Ref) -> bool;
    DPCTLQueue_AreEq(Ref, Ref) -> bool;
    DPCTLQueue_SubmitRange(Ref, Ref, *const Ref, *const ArgType, usize, *const usize, usize, *const Ref, usize) -> Ref;
    DPCTLQueue_SubmitNDRange(
        Ref, Ref, *const Ref, *const ArgType, usize, *const usize, *const usize, usize, *const Ref, usize
    ) -> Ref;
    DPCTLQueue_MemcpyWithEvents(Ref, usize, usize, usize, *const Ref, usize) -> Ref;
    DPCTLQueue_Fill8(Ref, usize, u8, usize) -> Ref;
    DPCTLQueue_Fill16(Ref, usize, u16, usize) -> Ref;
    DPCTLQueue_Fill32(Ref, usize, u32, usize) -> Ref;
    DPCTLQueue_Fill64(Ref, usize, u64, usize) -> Ref;
    DPCTLQueue_Fill128(Ref, usize, *const u64, usize) -> Ref;
    DPCTLQueue_SubmitBarrier(Ref) -> Ref;
    DPCTLQueue_SubmitBarrierForEvents(Ref, *const Ref, usize) -> Ref;
    DPCTLQueue_Delete(Ref);

    DPCTLaligned_alloc_device(usize, usize, Ref) -> usize;
    DPCTLaligned_alloc_shared(usize, usize, Ref) -> usize;
    DPCTLaligned_alloc_host(usize, usize, Ref) -> usize;
    DPCTLfree_with_context(usize, Ref);

    DPCTLKernelBundle_CreateFromSpirv(Ref, Ref, *const u8, usize, *const c_char) -> Ref;
    DPCTLKernelBundle_CreateFromOCLSource(Ref, Ref, *const c_char, *const c_char) -> Ref;
    DPCTLKernelBundle_HasKernel(Ref, *const c_char) -> bool;
    DPCTLKernelBundle_GetKernel(Ref, *const c_char) -> Ref;
    DPCTLKernelBundle_Delete(Ref);
    DPCTLKernel_GetNumArgs(Ref) -> usize;
    DPCTLKernel_GetWorkGroupSize(Ref) -> usize;
    DPCTLKernel_GetPreferredWorkGroupSizeMultiple(Ref) -> usize;
    DPCTLKernel_GetPrivateMemSize(Ref) -> usize;
    DPCTLKernel_Delete(Ref);
    DPCTLRawKernelArg_Create(*const u8, usize) -> Ref;
    DPCTLRawKernelArg_Delete(Ref);

    DPCTLEvent_Copy(Ref) -> Ref;
    DPCTLEvent_GetCommandExecutionStatus(Ref) -> c_int;
    DPCTLEvent_GetProfilingInfoSubmit(Ref) -> u64;
    DPCTLEvent_GetProfilingInfoStart(Ref) -> u64;
    DPCTLEvent_GetProfilingInfoEnd(Ref) -> u64;
    DPCTLEvent_Wait(Ref);
    DPCTLEvent_Delete(Ref);
}

impl Api {
    /// The copy of the library that dpctl has loaded, or else the one in dpctl's package.
    pub fn get() -> Result<&'static Self, String> {
        const NAME: &str = "libDPCTLSyclInterface.so";
        static API: OnceLock<Result<Api, String>> = OnceLock::new();
        let load = || {
            let mut packaged = search::package_dirs().into_iter().map(|dir| dir.join("dpctl").join(NAME));
            // SAFETY: a library of this name is dpctl's, and it is never unloaded.
            unsafe {
                let library = match (Library::new(NAME), packaged.find(|path| path.exists())) {
                    (Ok(library), _) => library,
                    (Err(_), Some(path)) => Library::new(path)
                        .map_err(|error| format!("dpctl does not load ({})", search::explain(&error)))?,
                    (Err(_), None) => {
                        return Err("dpctl is not installed. `pip install dpctl` adds it".to_owned());
                    }
                };
                resolve(Box::leak(Box::new(library))).map_err(|error| {
                    format!(
                        "dpctl is too old ({}). `pip install -U dpctl` renews it",
                        search::explain(&error)
                    )
                })
            }
        };
        API.get_or_init(load).as_ref().map_err(String::clone)
    }

    /// # Safety
    /// `text` is null, or a string that the library has given away.
    pub unsafe fn take_text(&self, text: *const c_char) -> String {
        if text.is_null() {
            return String::new();
        }
        // SAFETY: the caller's contract.
        unsafe {
            let copy = CStr::from_ptr(text).to_string_lossy().trim().to_owned();
            (self.DPCTLCString_Delete)(text);
            copy
        }
    }

    /// # Safety
    /// `sizes` is null, or an array of `count` sizes that the library has given away.
    pub unsafe fn take_sizes(&self, sizes: *mut usize, count: usize) -> Vec<u64> {
        if sizes.is_null() {
            return Vec::new();
        }
        // SAFETY: the caller's contract.
        unsafe {
            let copy = std::slice::from_raw_parts(sizes, count).iter().map(|&size| size as u64).collect();
            (self.DPCTLSize_t_Array_Delete)(sizes);
            copy
        }
    }

    /// # Safety
    /// `vector` is null, or a vector of devices that the library has given away.
    pub unsafe fn take_devices(&self, vector: Ref) -> Result<Vec<Handle>> {
        // SAFETY: the caller's contract; each element is given away as a copy.
        unsafe {
            let vector = Handle::new(vector, self.DPCTLDeviceVector_Delete, "list devices")?;
            let device = |index| (self.DPCTLDeviceVector_GetAt)(vector.raw, index);
            (0..(self.DPCTLDeviceVector_Size)(vector.raw))
                .map(|index| Handle::new(device(index), self.DPCTLDevice_Delete, "list devices"))
                .collect()
        }
    }
}

/// One of the library's objects, deleted on drop.
pub(super) struct Handle {
    pub raw: Ref,
    delete: unsafe extern "C" fn(Ref),
}

// SAFETY: SYCL's objects may be used from any thread.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    /// `raw` is null, because the library could not do `action`, or is the caller's to `delete`.
    pub unsafe fn new(raw: Ref, delete: unsafe extern "C" fn(Ref), action: &str) -> Result<Self> {
        if raw.is_null() {
            return Err(Error::Driver(format!("SYCL could not {action}; DPCTL_VERBOSITY=error shows why")));
        }
        Ok(Self { raw, delete })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the contract of `new`.
        unsafe { (self.delete)(self.raw) };
    }
}
