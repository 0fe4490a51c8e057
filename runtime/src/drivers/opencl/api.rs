//! Calling OpenCL: a platform's function table, status codes and `clGet*Info` queries.

use std::ffi::{CStr, c_void};
use std::ptr;

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::*;

use crate::{Error, Result};

/// One platform's functions.
pub(super) struct Api {
    pub platform: cl_platform_id,
    pub core: &'static cl_icd_dispatch,
    pub usm: Usm,
}

/// The functions of `cl_intel_unified_shared_memory`.
#[allow(non_snake_case)]
pub(super) struct Usm {
    pub clHostMemAllocINTEL: clHostMemAllocINTEL_t,
    pub clDeviceMemAllocINTEL: clDeviceMemAllocINTEL_t,
    pub clSharedMemAllocINTEL: clSharedMemAllocINTEL_t,
    pub clMemFreeINTEL: clMemFreeINTEL_t,
    pub clSetKernelArgMemPointerINTEL: clSetKernelArgMemPointerINTEL_t,
    pub clEnqueueMemFillINTEL: clEnqueueMemFillINTEL_t,
    pub clEnqueueMemcpyINTEL: clEnqueueMemcpyINTEL_t,
}

// SAFETY: OpenCL's functions may be called from any thread, and the table never changes.
unsafe impl Send for Api {}
// SAFETY: as above.
unsafe impl Sync for Api {}

/// The function `$name` of a table, or else returns an error.
macro_rules! function {
    ($table:expr, $name:ident) => {
        $table.$name.ok_or_else(|| {
            $crate::Error::Unsupported(concat!("this OpenCL driver has no ", stringify!($name)).into())
        })?
    };
}

/// Calls a function that returns a status.
macro_rules! call {
    ($table:expr, $name:ident($($arg:expr),* $(,)?)) => {
        $crate::drivers::opencl::api::check(stringify!($name), function!($table, $name)($($arg),*))
    };
}

/// Calls a function that returns an object, and takes a place for its status last.
macro_rules! create {
    ($table:expr, $name:ident($($arg:expr),* $(,)?)) => {{
        let mut status = 0;
        let object = function!($table, $name)($($arg,)* &mut status);
        $crate::drivers::opencl::api::check(stringify!($name), status).map(|()| object)
    }};
}

/// Binds the leading arguments of a `clGet*Info` function.
macro_rules! query {
    ($table:expr, $name:ident($($arg:expr),* $(,)?)) => {
        $crate::drivers::opencl::api::Query(move |size: usize, value: *mut std::ffi::c_void, needed: *mut usize| {
            call!($table, $name($($arg,)* size, value, needed))
        })
    };
}

impl Api {
    /// # Safety
    /// `platform` came from an installable client driver that stays loaded.
    pub unsafe fn new(platform: cl_platform_id) -> Self {
        // SAFETY: under `cl_khr_icd`, every object starts with a pointer to its driver's table.
        let core = unsafe { &**platform.cast::<*const cl_icd_dispatch>() };
        // SAFETY: each field has the type that the extension gives to the function of its name.
        let usm = unsafe {
            Usm {
                clHostMemAllocINTEL: extension(core, platform, c"clHostMemAllocINTEL"),
                clDeviceMemAllocINTEL: extension(core, platform, c"clDeviceMemAllocINTEL"),
                clSharedMemAllocINTEL: extension(core, platform, c"clSharedMemAllocINTEL"),
                clMemFreeINTEL: extension(core, platform, c"clMemFreeINTEL"),
                clSetKernelArgMemPointerINTEL: extension(core, platform, c"clSetKernelArgMemPointerINTEL"),
                clEnqueueMemFillINTEL: extension(core, platform, c"clEnqueueMemFillINTEL"),
                clEnqueueMemcpyINTEL: extension(core, platform, c"clEnqueueMemcpyINTEL"),
            }
        };
        Self { platform, core, usm }
    }
}

/// # Safety
/// `F` is the type of the function called `name`.
unsafe fn extension<F>(core: &cl_icd_dispatch, platform: cl_platform_id, name: &CStr) -> Option<F> {
    // SAFETY: the name is terminated, and a function pointer has the size of an address.
    unsafe {
        let address = core.clGetExtensionFunctionAddressForPlatform?(platform, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// A reference to an OpenCL object, released on drop.
pub(super) struct Handle {
    pub raw: *mut c_void,
    release: Release,
}

type Release = Option<unsafe extern "C" fn(*mut c_void) -> cl_int>;

// SAFETY: OpenCL objects may be used from any thread. Kernels, the one exception, are behind a mutex.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    /// The caller owns a reference to `raw`, which `release` gives up.
    pub unsafe fn new(raw: *mut c_void, release: Release) -> Self {
        Self { raw, release }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the contract of `new`.
        self.release.map(|release| unsafe { release(self.raw) });
    }
}

/// A `clGet*Info` function that lacks only its size, value and size-needed arguments.
pub(super) struct Query<F>(pub F);

impl<F: Fn(usize, *mut c_void, *mut usize) -> Result<()>> Query<F> {
    /// `T` is the integer type that the specification gives for the property.
    pub fn value<T: Default>(&self) -> Result<T> {
        let mut value = T::default();
        self.0(size_of::<T>(), (&raw mut value).cast(), ptr::null_mut())?;
        Ok(value)
    }

    pub fn list<T: Default + Clone>(&self) -> Result<Vec<T>> {
        let mut bytes = 0;
        self.0(0, ptr::null_mut(), &mut bytes)?;
        let mut values = vec![T::default(); bytes.div_ceil(size_of::<T>())];
        if bytes > 0 {
            self.0(bytes, values.as_mut_ptr().cast(), ptr::null_mut())?;
        }
        Ok(values)
    }

    pub fn text(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.list::<u8>()?).trim_end_matches('\0').trim().to_owned())
    }
}

#[inline]
pub(super) fn check(function: &str, status: cl_int) -> Result<()> {
    if status == CL_SUCCESS { Ok(()) } else { Err(failure(function, status)) }
}

#[cold]
fn failure(function: &str, status: cl_int) -> Error {
    let failed = |meaning: &str| format!("{function} failed: {meaning} (OpenCL error {status})");
    match status {
        CL_INVALID_ARG_SIZE => Error::Arguments(failed("an argument has the wrong size")),
        CL_INVALID_ARG_VALUE | CL_INVALID_KERNEL_ARGS => Error::Arguments(failed("an argument is not valid")),
        CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE => {
            Error::Range(failed("the kernel cannot run in work-groups of this size"))
        }
        CL_INVALID_GLOBAL_WORK_SIZE => Error::Range(failed("the range is too large")),
        CL_INVALID_BUILD_OPTIONS => Error::Build(failed("the options are not valid")),
        CL_INVALID_BINARY => Error::Build(failed("the binary is not for this device")),
        CL_BUILD_PROGRAM_FAILURE => Error::Build(failed("the program does not compile")),
        CL_OUT_OF_RESOURCES | CL_MEM_OBJECT_ALLOCATION_FAILURE => {
            Error::Driver(failed("out of device resources"))
        }
        CL_OUT_OF_HOST_MEMORY => Error::Driver(failed("out of host memory")),
        CL_DEVICE_NOT_AVAILABLE => Error::Driver(failed("the device is not available")),
        _ => Error::Driver(failed("the driver refused")),
    }
}
