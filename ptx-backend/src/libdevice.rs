//! Finds and links libdevice, NVIDIA's math library.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fs};

use inkwell::module::Module;
use inkwell::values::BasicValue;
use jit_core::codegen::{Error, link_library};

pub fn link(module: &Module, package_dirs: &[PathBuf]) -> Result<(), Error> {
    let missing = || {
        module
            .get_functions()
            .filter(|function| {
                function.count_basic_blocks() == 0 && function.as_global_value().get_first_use().is_some()
            })
            .find_map(|function| Some(function.get_name().to_str().ok()?.strip_prefix("__nv_")?.to_owned()))
    };
    let Some(name) = missing() else { return Ok(()) };
    let bitcode = read(package_dirs).ok_or_else(|| {
        Error(format!(
            "`{name}` on an NVIDIA GPU needs libdevice, which was not found: \
             run `pip install 'syclone[cuda]'`, or set CUDA_HOME to a CUDA toolkit"
        ))
    })?;
    link_library(module, bitcode).map_err(|error| Error(format!("libdevice cannot be used: {error}")))?;
    missing().map_or(Ok(()), |name| Err(Error(format!("libdevice has no `{name}`"))))
}

/// Only success is remembered, so that installing it takes effect in a running process.
fn read(package_dirs: &[PathBuf]) -> Option<&'static [u8]> {
    static BITCODE: OnceLock<Vec<u8>> = OnceLock::new();
    if let Some(bitcode) = BITCODE.get() {
        return Some(bitcode);
    }
    let bitcode =
        roots(package_dirs).find_map(|root| fs::read(root.join("nvvm/libdevice/libdevice.10.bc")).ok())?;
    Some(BITCODE.get_or_init(|| bitcode))
}

/// The folders that may hold `nvvm`: NVIDIA's wheels for CUDA 12 and 13, then toolkits.
fn roots(package_dirs: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let wheels = package_dirs.iter().flat_map(|dir| [dir.join("nvidia/cuda_nvcc"), dir.join("nvidia/cu13")]);
    let named =
        ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let usual = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"].map(PathBuf::from);
    wheels.chain(named).chain(usual)
}
