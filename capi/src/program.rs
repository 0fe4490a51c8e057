//! Programs and their kernels.

use std::ffi::{c_char, c_void};

use runtime::{Kernel, Program};

use crate::boundary::{array, create, delete, required, text};
use crate::queue::SycloneQueue;

/// Code built for one device.
pub struct SycloneProgram(Program);

/// An entry point of a program. It keeps its program alive.
pub struct SycloneKernel(pub(crate) Kernel);

/// Builds a SPIR-V module for the queue's device. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_program_from_spirv(
    queue: *const SycloneQueue,
    module: *const c_void,
    bytes: usize,
    options: *const c_char,
) -> *mut SycloneProgram {
    // SAFETY: the crate's contract.
    create(|| unsafe {
        let module = array(module.cast(), bytes, "the module")?;
        Program::from_spirv(&required(queue, "the queue")?.0, module, text(options)?).map(SycloneProgram)
    })
}

/// Compiles OpenCL C for the queue's device. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_program_from_source(
    queue: *const SycloneQueue,
    source: *const c_char,
    options: *const c_char,
) -> *mut SycloneProgram {
    // SAFETY: the crate's contract.
    create(|| unsafe {
        required(source, "the source")?;
        Program::from_source(&required(queue, "the queue")?.0, text(source)?, text(options)?)
            .map(SycloneProgram)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_program_delete(program: *mut SycloneProgram) {
    // SAFETY: the crate's contract.
    unsafe { delete(program) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_kernel_create(
    program: *const SycloneProgram,
    name: *const c_char,
) -> *mut SycloneKernel {
    // SAFETY: the crate's contract.
    create(|| unsafe { required(program, "the program")?.0.foreign_kernel(text(name)?).map(SycloneKernel) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_kernel_delete(kernel: *mut SycloneKernel) {
    // SAFETY: the crate's contract.
    unsafe { delete(kernel) }
}
