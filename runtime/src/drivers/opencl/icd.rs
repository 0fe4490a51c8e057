//! Finds and loads installable client drivers (ICDs).
//!
//! They are loaded directly, because each of the common ICD loaders honours only one of the two
//! environment variables, and none finds a driver that pip installed.

use std::ffi::{c_char, c_void};
use std::path::{Path, PathBuf};
use std::{env, fs, ptr};

use libloading::Library;
use opencl_sys::{cl_int, cl_platform_id, cl_uint};

use super::api::Api;
use crate::search;

const INTEL_CPU_RUNTIME: &str = "libintelocl.so";

/// The platforms of every driver that loads, and a complaint about each one that does not.
///
/// Drivers that the environment names come first, then the system's, then Intel's from a Python package.
pub(super) fn platforms() -> (Vec<Api>, Vec<String>) {
    let mut libraries: Vec<PathBuf> = Vec::new();
    if let Some(names) = env::var_os("OCL_ICD_FILENAMES") {
        libraries.extend(env::split_paths(&names).filter(|name| !name.as_os_str().is_empty()));
    }
    let vendors = env::var_os("OCL_ICD_VENDORS").filter(|vendors| !vendors.is_empty());
    libraries.extend(registered(Path::new(vendors.as_deref().unwrap_or("/etc/OpenCL/vendors".as_ref()))));
    let mut packaged = search::library_dirs().into_iter().map(|dir| dir.join(INTEL_CPU_RUNTIME));
    libraries.extend(packaged.find(|path| path.exists()));

    let (mut apis, mut complaints) = (Vec::<Api>::new(), Vec::new());
    let mut has_intel = false;
    for library in libraries {
        // Two copies of Intel's runtime would share, and corrupt, the libraries that they depend on.
        let is_intel =
            library.file_name().is_some_and(|name| name.to_string_lossy().starts_with(INTEL_CPU_RUNTIME));
        if is_intel && has_intel {
            continue;
        }
        match load(&library) {
            Ok(platforms) => {
                has_intel |= is_intel;
                for platform in platforms {
                    if apis.iter().all(|api| api.platform != platform) {
                        // SAFETY: `load` never unloads a driver.
                        apis.push(unsafe { Api::new(platform) });
                    }
                }
            }
            Err(reason) => complaints.push(format!("{} does not load ({reason})", library.display())),
        }
    }
    (apis, complaints)
}

/// The libraries that `path` names. It is a folder of `.icd` files, one such file, or itself a library.
fn registered(path: &Path) -> Vec<PathBuf> {
    let is_icd = |path: &Path| path.extension().is_some_and(|extension| extension == "icd");
    let mut files: Vec<PathBuf> = match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).filter(|path| is_icd(path)).collect(),
        Err(_) if is_icd(path) => vec![path.into()],
        Err(_) if path.to_string_lossy().contains(".so") => return vec![path.into()],
        Err(_) => Vec::new(),
    };
    files.sort();
    let named = |file| Some(PathBuf::from(fs::read_to_string(file).ok()?.lines().next()?.trim()));
    files.iter().filter_map(named).filter(|library| !library.as_os_str().is_empty()).collect()
}

fn load(path: &Path) -> Result<Vec<cl_platform_id>, String> {
    type Lookup = unsafe extern "C" fn(*const c_char) -> Option<ListPlatforms>;
    type ListPlatforms = unsafe extern "C" fn(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;
    // SAFETY: the user or the system named this library as an ICD, so it has the two functions of
    // `cl_khr_icd`, with these types.
    unsafe {
        let library = Box::leak(Box::new(Library::new(path).map_err(|error| search::explain(&error))?));
        let lookup = library.get::<Lookup>(c"clGetExtensionFunctionAddress").ok();
        let list = lookup.and_then(|lookup| lookup(c"clIcdGetPlatformIDsKHR".as_ptr()));
        let list = list.ok_or("it is not an OpenCL driver")?;
        let mut count = 0;
        if list(0, ptr::null_mut(), &mut count) != 0 || count == 0 {
            return Err("it has no platform".into());
        }
        let mut platforms = vec![ptr::null_mut::<c_void>(); count as usize];
        list(count, platforms.as_mut_ptr(), ptr::null_mut());
        platforms.retain(|platform| !platform.is_null());
        Ok(platforms)
    }
}
