//! Platforms and devices.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::ptr;
use std::sync::{Mutex, PoisonError};

use runtime::{Device, Error, Platform, Result};

use crate::boundary::{c_string, guard, required, status, text};

/// A platform. It is never deleted, its strings last as long, and equal platforms have equal pointers.
pub struct SyclonePlatform {
    platform: Platform,
    name: CString,
    vendor: CString,
    version: CString,
    backend: CString,
}

/// A device. It is never deleted, its strings last as long, and equal devices have equal pointers.
pub struct SycloneDevice {
    pub(crate) device: Device,
    name: CString,
    filter: CString,
}

/// How many platforms there are. This loads every driver.
#[unsafe(no_mangle)]
pub extern "C" fn syclone_platform_count() -> usize {
    guard(0, || Ok(Platform::all().len()))
}

/// The platform at `index` in the list of all.
#[unsafe(no_mangle)]
pub extern "C" fn syclone_platform_at(index: usize) -> *const SyclonePlatform {
    guard(ptr::null(), || Ok(platform_handle(nth(&Platform::all(), index)?)))
}

/// The platform of the device that `filter` selects. NULL selects the default device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_platform_select(filter: *const c_char) -> *const SyclonePlatform {
    // SAFETY: the crate's contract.
    guard(ptr::null(), || Ok(platform_handle(select(unsafe { text(filter) }?)?.platform())))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_platform_name(platform: *const SyclonePlatform) -> *const c_char {
    // SAFETY: the crate's contract.
    guard(ptr::null(), || Ok(unsafe { required(platform, "the platform") }?.name.as_ptr()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_platform_vendor(platform: *const SyclonePlatform) -> *const c_char {
    // SAFETY: the crate's contract.
    guard(ptr::null(), || Ok(unsafe { required(platform, "the platform") }?.vendor.as_ptr()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_platform_version(platform: *const SyclonePlatform) -> *const c_char {
    // SAFETY: the crate's contract.
    guard(ptr::null(), || Ok(unsafe { required(platform, "the platform") }?.version.as_ptr()))
}

/// The first part of its devices' filter strings, such as "opencl".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_platform_backend(platform: *const SyclonePlatform) -> *const c_char {
    // SAFETY: the crate's contract.
    guard(ptr::null(), || Ok(unsafe { required(platform, "the platform") }?.backend.as_ptr()))
}

/// Prints to stdout: one line at verbosity 0, the platform's properties at 1, and its devices too at 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_platform_print(platform: *const SyclonePlatform, verbosity: u32) -> c_int {
    // SAFETY: the crate's contract, and the format takes one string. C's own buffer keeps the output
    // in order with the caller's.
    status(|| unsafe {
        let description = c_string(&required(platform, "the platform")?.platform.describe(verbosity));
        libc::printf(c"%s".as_ptr(), description.as_ptr());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_platform_device_count(platform: *const SyclonePlatform) -> usize {
    // SAFETY: the crate's contract.
    guard(0, || Ok(unsafe { required(platform, "the platform") }?.platform.devices().len()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_platform_device_at(
    platform: *const SyclonePlatform,
    index: usize,
) -> *const SycloneDevice {
    guard(ptr::null(), || {
        // SAFETY: the crate's contract.
        let devices = unsafe { required(platform, "the platform") }?.platform.devices();
        Ok(device_handle(nth(devices, index)?))
    })
}

/// The device that a filter string such as "opencl:cpu:0" selects. NULL selects the default device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_device_select(filter: *const c_char) -> *const SycloneDevice {
    // SAFETY: the crate's contract.
    guard(ptr::null(), || Ok(device_handle(select(unsafe { text(filter) }?)?)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_device_name(device: *const SycloneDevice) -> *const c_char {
    // SAFETY: the crate's contract.
    guard(ptr::null(), || Ok(unsafe { required(device, "the device") }?.name.as_ptr()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_device_filter_string(device: *const SycloneDevice) -> *const c_char {
    // SAFETY: the crate's contract.
    guard(ptr::null(), || Ok(unsafe { required(device, "the device") }?.filter.as_ptr()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_device_platform(device: *const SycloneDevice) -> *const SyclonePlatform {
    // SAFETY: the crate's contract.
    guard(ptr::null(), || Ok(platform_handle(unsafe { required(device, "the device") }?.device.platform())))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_device_max_work_group_size(device: *const SycloneDevice) -> u64 {
    // SAFETY: the crate's contract.
    guard(0, || Ok(unsafe { required(device, "the device") }?.device.info().max_group_size))
}

/// Bytes of local memory for each work-group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_device_local_mem_size(device: *const SycloneDevice) -> u64 {
    // SAFETY: the crate's contract.
    guard(0, || Ok(unsafe { required(device, "the device") }?.device.info().local_memory))
}

/// Whether the device has one of SYCL's aspects, such as "fp64" or "atomic64".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_device_has_aspect(
    device: *const SycloneDevice,
    aspect: *const c_char,
) -> bool {
    guard(false, || {
        // SAFETY: the crate's contract.
        let (device, aspect) = unsafe { (required(device, "the device")?.device, text(aspect)?) };
        Ok(aspect.parse().is_ok_and(|aspect| device.has(aspect)))
    })
}

fn select(filter: &str) -> Result<Device> {
    if filter.is_empty() { Ok(Device::best()) } else { Device::select(filter) }
}

fn nth<T: Copy>(list: &[T], index: usize) -> Result<T> {
    list.get(index)
        .copied()
        .ok_or_else(|| Error::Invalid(format!("index {index} is past a list of {}", list.len())))
}

fn platform_handle(platform: Platform) -> *const SyclonePlatform {
    let info = platform.info();
    intern(platform.id(), || SyclonePlatform {
        platform,
        name: c_string(&info.name),
        vendor: c_string(&info.vendor),
        version: c_string(&info.version),
        backend: c_string(info.backend.into()),
    })
}

fn device_handle(device: Device) -> *const SycloneDevice {
    intern(device.id(), || SycloneDevice {
        device,
        name: c_string(&device.info().name),
        filter: c_string(&device.to_string()),
    })
}

/// The one handle for the runtime object with this id.
fn intern<T: Any + Send>(id: u64, make: impl FnOnce() -> T) -> *const T {
    static HANDLES: Mutex<BTreeMap<u64, Box<dyn Any + Send>>> = Mutex::new(BTreeMap::new());
    let mut handles = HANDLES.lock().unwrap_or_else(PoisonError::into_inner);
    handles.entry(id).or_insert_with(|| Box::new(make())).downcast_ref().map_or(ptr::null(), ptr::from_ref)
}
