//! Assembling PTX, loading the result, and launching its kernels.
//!
//! CUDA has no local-memory arguments, plain ranges or unbounded grids, so kernels follow conventions:
//! - A local-memory argument arrives as a 64-bit offset into the block's dynamic shared memory.
//! - Three 64-bit parameters follow the arguments: what to add to the block's index in x, y and z. A
//!   range past the grid's limits takes several launches.
//! - Three more give the global range. Without a local range it is rounded up to whole blocks of at most
//!   256 threads, and the threads outside it must do nothing.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::{array, ptr, slice};

use smallvec::SmallVec;

use super::api::{
    FunctionAttribute, Handle, JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES, JIT_INPUT_PTX,
    NOT_FOUND,
};
use super::gpu::Gpu;
use crate::driver::c_string;
use crate::{Error, Geometry, KernelArg, KernelInfo, Result};

pub(super) struct Program {
    pub cubin: Vec<u8>,
    module: Handle,
    gpu: &'static Gpu,
}

pub(super) struct Kernel {
    function: Handle,
    gpu: &'static Gpu,
}

impl Program {
    /// Takes PTX, or the `cubin` of an earlier program.
    pub fn new(gpu: &'static Gpu, code: &[u8]) -> Result<Self> {
        let _current = gpu.enter()?;
        let cubin = if code.starts_with(b"\x7fELF") { code.to_vec() } else { assemble(gpu, code)? };
        // SAFETY: the context is current, and the driver made this image.
        let module = unsafe { get!(gpu.api, cuModuleLoadData(cubin.as_ptr())) };
        Ok(Self { module: module.map_err(|error| Error::Build(error.to_string()))?, cubin, gpu })
    }

    pub fn kernel(&self, name: &str) -> Result<Option<(Kernel, KernelInfo)>> {
        let (gpu, api, name) = (self.gpu, self.gpu.api, c_string(name, "a kernel's name")?);
        let (_current, mut function) = (gpu.enter()?, 0);
        // SAFETY: the context is current, the module is loaded, and the name is terminated.
        unsafe {
            match (api.cuModuleGetFunction)(&mut function, self.module, name.as_ptr()) {
                NOT_FOUND => return Ok(None),
                status => api.check("cuModuleGetFunction", status)?,
            }
            let ask =
                |attribute| get!(api, cuFuncGetAttribute(attribute, function)).map(|value| value as u64);
            let info = KernelInfo {
                parameters: None,
                max_group_size: ask(FunctionAttribute::MaxThreadsPerBlock)?,
                preferred_group_multiple: gpu.info.sub_group_sizes[0],
                local_memory: ask(FunctionAttribute::SharedSizeBytes)?,
                private_memory: ask(FunctionAttribute::LocalSizeBytes)?,
            };
            // A kernel must ask before it may use more than 48 KB.
            let dynamic = gpu.info.local_memory.saturating_sub(info.local_memory) as c_int;
            call!(api, cuFuncSetAttribute(function, FunctionAttribute::MaxDynamicSharedSizeBytes, dynamic))?;
            Ok(Some((Kernel { function, gpu }, info)))
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the module is this object's, and outlives its kernels and their launches.
        unsafe { self.gpu.release(self.gpu.api.cuModuleUnload, self.module) };
    }
}

impl Kernel {
    /// # Safety
    /// The context is current, `args` are what the kernel takes, and their memory stays valid until
    /// `stream` has passed this.
    pub unsafe fn launch(&self, stream: Handle, args: &[KernelArg<'_>], geometry: &Geometry) -> Result<()> {
        let mut shared = 0usize;
        let mut offsets = SmallVec::<[usize; 8]>::new();
        for arg in args {
            if let KernelArg::Local(bytes) = arg {
                offsets.push(shared.next_multiple_of(LOCAL_ALIGNMENT));
                shared = shared.next_multiple_of(LOCAL_ALIGNMENT) + bytes;
            }
        }
        let mut offsets = offsets.iter();
        let mut parameters: SmallVec<[*const c_void; 48]> = args
            .iter()
            .map(|arg| match arg {
                KernelArg::Scalar(scalar) => scalar.bytes().as_ptr().cast(),
                KernelArg::Raw(bytes) => bytes.as_ptr().cast(),
                KernelArg::Pointer(address) => ptr::from_ref(address).cast(),
                KernelArg::Local(_) => offsets.next().map_or(ptr::null(), ptr::from_ref).cast(),
            })
            .collect();

        let (global, local) = geometry.fastest_first();
        let block = local.unwrap_or_else(|| block_for(global));
        for (first, grid) in grids(array::from_fn(|axis| global[axis].div_ceil(block[axis]))) {
            parameters.truncate(args.len());
            parameters.extend(first.iter().chain(&global).map(|word| ptr::from_ref(word).cast()));
            let ([gx, gy, gz], [bx, by, bz]) = (grid.map(|n| n as c_uint), block.map(|n| n as c_uint));
            let (function, shared, list) = (self.function, shared as c_uint, parameters.as_ptr());
            // SAFETY: the caller's contract. The driver copies the parameters before it returns.
            unsafe {
                call!(
                    self.gpu.api,
                    cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, list, ptr::null_mut())
                )
            }?;
        }
        Ok(())
    }
}

/// Enough for the widest load.
const LOCAL_ALIGNMENT: usize = 16;

/// The most blocks in one launch, on every GPU since compute capability 3.0.
const MAX_GRID: [u64; 3] = [(1 << 31) - 1, 65535, 65535];

/// The first block and the size of each launch that it takes to run `blocks`.
fn grids(blocks: [u64; 3]) -> impl Iterator<Item = ([u64; 3], [u64; 3])> {
    let starts = move |axis: usize| (0..blocks[axis]).step_by(MAX_GRID[axis] as usize);
    starts(2)
        .flat_map(move |z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])))
        .map(move |first| (first, array::from_fn(|axis| MAX_GRID[axis].min(blocks[axis] - first[axis]))))
}

/// A block that is a warp wide, so that accesses coalesce, and wider only if the range is too flat to fill it.
fn block_for([x, y, z]: [u64; 3]) -> [u64; 3] {
    const THREADS: u64 = 256;
    const WARP: u64 = 32;
    const MAX_DEPTH: u64 = 64;
    let narrow = x.min(WARP);
    let height = y.min(THREADS / narrow);
    let depth = z.min(THREADS / (narrow * height)).min(MAX_DEPTH);
    let warps = (THREADS / (height * depth) / WARP).max(1);
    [x.min(warps * WARP), height, depth]
}

/// Loading PTX would assemble it too, but only the linker hands the machine code back.
fn assemble(gpu: &Gpu, ptx: &[u8]) -> Result<Vec<u8>> {
    let (api, text) = (gpu.api, c_string(&String::from_utf8_lossy(ptx), "PTX")?);
    let mut log = [0u8; 4096];
    let mut options = [JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr() as usize, log.len()];
    let (mut state, mut image, mut length) = (0, ptr::null(), 0);
    // SAFETY: the options outlive the link state, and the image is copied before that is destroyed.
    let cubin = unsafe {
        call!(api, cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), &mut state))?;
        let (size, name) = (text.count_bytes() + 1, c"kernel.ptx".as_ptr());
        let cubin = call!(
            api,
            cuLinkAddData_v2(
                state,
                JIT_INPUT_PTX,
                text.as_ptr(),
                size,
                name,
                0,
                ptr::null_mut(),
                ptr::null_mut()
            )
        )
        .and_then(|()| call!(api, cuLinkComplete(state, &mut image, &mut length)))
        .map(|()| slice::from_raw_parts(image, length).to_vec());
        (api.cuLinkDestroy)(state);
        cubin
    };
    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
    cubin.map_err(|error| Error::Build(format!("{error}\n{log}").trim_end().into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_past_the_grid_takes_several_launches() {
        assert!(grids([5, 65535, 1]).eq([([0; 3], [5, 65535, 1])]));
        assert!(grids([5, 70000, 1]).eq([([0; 3], [5, 65535, 1]), ([0, 65535, 0], [5, 4465, 1])]));
        let blocks = [1 << 32, 65536, 65536];
        assert_eq!(grids(blocks).count(), 3 * 2 * 2);
        assert_eq!(grids(blocks).last(), Some(([(1 << 32) - 2, 65535, 65535], [2, 1, 1])));
    }

    #[test]
    fn a_block_fits_the_shape_of_the_range() {
        assert_eq!(block_for([1001, 1, 1]), [256, 1, 1]);
        assert_eq!(block_for([1001, 1001, 7]), [32, 8, 1]);
        assert_eq!(block_for([1001, 3, 1]), [64, 3, 1]);
        assert_eq!(block_for([3, 1001, 1]), [3, 85, 1]);
        assert_eq!(block_for([1, 1, 1001]), [1, 1, 64]);
    }
}
