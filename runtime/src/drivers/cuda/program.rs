//! Loading PTX, and launching its kernels.
//!
//! CUDA has neither local-memory arguments nor unbounded grids, so kernels follow these conventions:
//! - A local-memory argument arrives as a 64-bit offset into the block's dynamic shared memory.
//! - Three more 64-bit parameters follow the arguments: what to add to the block's index in x, y and z.
//!   A range past the grid's limits takes several launches.
//! - The last three are [`Parameters`].

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{array, iter, ptr};

use smallvec::SmallVec;

use super::api::{
    FunctionAttribute, Handle, JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES, JIT_GENERATE_LINE_INFO,
    NOT_FOUND,
};
use super::gpu::Gpu;
use super::signal::Parameters;
use crate::driver::c_string;
use crate::{Error, Geometry, KernelArg, KernelInfo, Result};

pub(super) struct Program {
    module: Handle,
    gpu: &'static Gpu,
}

pub(super) struct Kernel {
    function: Handle,
    declared_shared: usize,
    can_signal: AtomicBool,
    gpu: &'static Gpu,
}

/// What a kernel takes of a multiprocessor.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// For each thread.
    pub registers: u32,
    /// The warps of it that a multiprocessor can hold, as a fraction of the most for any kernel.
    pub occupancy: f64,
}

impl Program {
    /// The driver keeps the machine code in a disk cache of its own. Its linker would hand that code
    /// back, but makes slower code.
    pub fn new(gpu: &'static Gpu, ptx: &[u8]) -> Result<Self> {
        let (text, _current) = (c_string(&String::from_utf8_lossy(ptx), "PTX")?, gpu.enter()?);
        let mut log = [0u8; 4096];
        let options = [JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES, JIT_GENERATE_LINE_INFO];
        let has_lines = ptx.split(|&byte| byte == b'\n').any(|line| line.trim_ascii().starts_with(b".file"));
        let mut values = [log.as_mut_ptr() as usize, log.len(), has_lines.into()];
        // SAFETY: the context is current, the text is terminated, and each option has its value.
        let module = unsafe {
            get!(gpu.api, cuModuleLoadDataEx(text.as_ptr(), 3, options.as_ptr(), values.as_mut_ptr()))
        };
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        Ok(Self {
            module: module.map_err(|error| Error::Build(format!("{error}\n{log}").trim_end().into()))?,
            gpu,
        })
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
            let (declared_shared, can_signal) = (info.local_memory as usize, AtomicBool::new(false));
            Ok(Some((Kernel { function, declared_shared, can_signal, gpu }, info)))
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
    pub fn declare_signalling(&self) {
        self.can_signal.store(true, Ordering::Relaxed);
    }

    /// Whether this launch should signal. Counting many blocks would take longer than an event does.
    #[inline]
    pub fn signals(&self, geometry: &Geometry) -> bool {
        const FEW_BLOCKS: u64 = 512;
        let block = |local: [u64; 3]| local[..geometry.rank].iter().product::<u64>();
        self.can_signal.load(Ordering::Relaxed)
            && geometry.local.is_some_and(|local| geometry.size() <= FEW_BLOCKS * block(local))
    }

    pub fn footprint(&self, threads: u64, local_args: impl Iterator<Item = usize>) -> Result<Footprint> {
        let (gpu, function, _current) = (self.gpu, self.function, self.gpu.enter()?);
        let shared = local_args.fold(0, |end: usize, bytes| end.next_multiple_of(LOCAL_ALIGNMENT) + bytes);
        self.allow_shared(shared)?;
        // SAFETY: the context is current, and the function is valid.
        let (registers, blocks): (c_int, c_int) = unsafe {
            (
                get!(gpu.api, cuFuncGetAttribute(FunctionAttribute::NumRegs, function))?,
                get!(
                    gpu.api,
                    cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads as c_int, shared)
                )?,
            )
        };
        let held = blocks as u64 * threads.next_multiple_of(gpu.info.sub_group_sizes[0]);
        Ok(Footprint { registers: registers as u32, occupancy: held as f64 / gpu.resident_threads as f64 })
    }

    /// Lets launches have this much dynamic shared memory.
    #[inline]
    fn allow_shared(&self, shared: usize) -> Result<()> {
        if self.declared_shared + shared <= UNASKED_SHARED {
            return Ok(());
        }
        let (attribute, most) = (
            FunctionAttribute::MaxDynamicSharedSizeBytes,
            self.gpu.info.local_memory as usize - self.declared_shared,
        );
        // SAFETY: the function is valid. Every thread asks for the same amount.
        unsafe { call!(self.gpu.api, cuFuncSetAttribute(self.function, attribute, most as c_int)) }
    }

    /// # Safety
    /// The context is current, `args` are what the kernel takes, and their memory stays valid until
    /// `stream` has passed this.
    pub unsafe fn launch(
        &self,
        stream: Handle,
        args: &[KernelArg<'_>],
        geometry: &Geometry,
        last: Parameters,
    ) -> Result<()> {
        let mut shared = 0usize;
        let mut offsets = SmallVec::<[usize; 8]>::new();
        for arg in args {
            if let KernelArg::Local(bytes) = arg {
                offsets.push(shared.next_multiple_of(LOCAL_ALIGNMENT));
                shared = shared.next_multiple_of(LOCAL_ALIGNMENT) + bytes;
            }
        }
        self.allow_shared(shared)?;
        let mut offsets = offsets.iter();
        let mut parameters = SmallVec::<[*const c_void; 48]>::new();
        for arg in args {
            parameters.push(match arg {
                KernelArg::Scalar(scalar) => scalar.bytes().as_ptr().cast(),
                KernelArg::Raw(bytes) => bytes.as_ptr().cast(),
                KernelArg::Pointer(address) => ptr::from_ref(address).cast(),
                KernelArg::Local(_) => offsets.next().map_or(ptr::null(), ptr::from_ref).cast(),
            });
        }

        let (global, local) = geometry.fastest_first();
        let block = local.unwrap_or_else(|| [1 << global[0].trailing_zeros().min(8), 1, 1]);
        for (first, grid) in grids(array::from_fn(|axis| global[axis] / block[axis])) {
            parameters.truncate(args.len());
            for words in [&first, &last] {
                parameters.extend_from_slice(&words.each_ref().map(|word| ptr::from_ref(word).cast()));
            }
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

/// A kernel must ask before it may use more shared memory than this.
const UNASKED_SHARED: usize = 48 << 10;

/// Enough for the widest load.
const LOCAL_ALIGNMENT: usize = 16;

/// The most blocks in one launch, on every GPU since compute capability 3.0.
const MAX_GRID: [u64; 3] = [(1 << 31) - 1, 65535, 65535];

/// The first block and the size of each launch that it takes to run `blocks`.
fn grids(blocks: [u64; 3]) -> impl Iterator<Item = ([u64; 3], [u64; 3])> {
    let next = move |first: &[u64; 3]| {
        let axis = (0..3).find(|&axis| first[axis] + MAX_GRID[axis] < blocks[axis])?;
        let mut next = *first;
        next[..axis].fill(0);
        next[axis] += MAX_GRID[axis];
        Some(next)
    };
    iter::successors(Some([0; 3]), next)
        .map(move |first| (first, array::from_fn(|axis| MAX_GRID[axis].min(blocks[axis] - first[axis]))))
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
}
