//! A variant's code on a device: its program in each context, and the status blocks of its launches.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jit_core::llvm::ENTRY;
use jit_core::{Blocks, status};
use runtime::{CodeFormat, Memory, Program, Queue, QueueOptions, UsmKind};

use crate::Result;

const SPIRV_MAGIC: [u8; 4] = 0x0723_0203_u32.to_le_bytes();
/// A variant stays loaded in this many contexts.
const MAX_CONTEXTS: usize = 4;
/// It keeps this many idle status blocks in each.
const MAX_IDLE: usize = 64;

pub(crate) struct DeviceCode {
    /// SPIR-V, PTX, or the driver's own binary.
    bytes: Vec<u8>,
    pub blocks: Option<Blocks>,
    loops: bool,
    loaded: Mutex<Vec<Arc<Loaded>>>,
}

pub(crate) struct Loaded {
    pub kernel: runtime::Kernel,
    program: Program,
    /// Owns the status blocks. A user's queue would be kept alive by them.
    queue: Queue,
    idle: Mutex<Vec<Memory>>,
}

/// A status block in host memory that the device can reach. It is reused if the launch left it blank.
pub(crate) struct DeviceStatus {
    memory: Memory,
    owner: Arc<Loaded>,
}

impl DeviceCode {
    pub fn new(bytes: Vec<u8>, blocks: Option<Blocks>, loops: bool, queue: &Queue) -> Result<Self> {
        let code = Self { bytes, blocks, loops, loaded: Mutex::default() };
        code.loaded(queue)?;
        Ok(code)
    }

    /// The driver's own binary, which loads much faster than SPIR-V.
    pub fn binary(&self) -> Option<Vec<u8>> {
        let first = lock(&self.loaded).first()?.clone();
        first.program.binary().ok()?
    }

    pub fn loaded(&self, queue: &Queue) -> Result<Arc<Loaded>> {
        if let Some(loaded) =
            lock(&self.loaded).iter().find(|loaded| loaded.program.context() == queue.context())
        {
            return Ok(loaded.clone());
        }
        let options = if queue.device().info().can_round_fp32_correctly {
            "-cl-fp32-correctly-rounded-divide-sqrt"
        } else {
            ""
        };
        let build =
            if self.bytes.starts_with(&SPIRV_MAGIC) { Program::from_spirv } else { Program::from_binary };
        let program = build(queue, &self.bytes, options)?;
        let default = queue.device().default_queue()?;
        let own = if default.context() == queue.context() {
            default.clone()
        } else {
            Queue::new(queue.context(), queue.device(), QueueOptions::default())?
        };
        let loaded =
            Arc::new(Loaded { kernel: program.kernel(ENTRY)?, program, queue: own, idle: Mutex::default() });
        if !self.loops {
            loaded.kernel.declare_loop_free();
        }
        if queue.device().info().code_format == Some(CodeFormat::Ptx)
            && self.blocks.is_some_and(|blocks| blocks.signals)
        {
            runtime::cuda::declare_signalling(&loaded.kernel);
        }
        let mut all = lock(&self.loaded);
        all.insert(0, loaded.clone());
        all.truncate(MAX_CONTEXTS);
        Ok(loaded)
    }
}

impl DeviceStatus {
    pub fn new(owner: Arc<Loaded>, words: usize) -> Result<Self> {
        let idle = lock(&owner.idle).pop();
        let memory = idle.map_or_else(|| blank(&owner.queue, words), Ok)?;
        Ok(Self { memory, owner })
    }

    pub fn address(&self) -> usize {
        self.memory.address()
    }

    pub fn stop(&self) -> &AtomicU32 {
        // SAFETY: the word is aligned and lives as long as `self`, and the device changes it atomically.
        unsafe { AtomicU32::from_ptr((self.address() as *mut u64).add(status::STOP).cast()) }
    }

    /// Reads the block, and gives it back.
    ///
    /// # Safety
    /// The launch is over.
    pub unsafe fn finish<T>(self, read: impl FnOnce(&[u64]) -> T) -> T {
        // SAFETY: the block is initialised, and by the caller's contract nothing is writing it.
        let words =
            unsafe { std::slice::from_raw_parts(self.address() as *const u64, self.memory.size() / 8) };
        let found = read(words);
        let mut idle = lock(&self.owner.idle);
        if words.len() == status::HEAD && words[status::STOP] == 0 && idle.len() < MAX_IDLE {
            idle.push(self.memory);
        }
        found
    }
}

fn blank(queue: &Queue, words: usize) -> Result<Memory> {
    let memory = Memory::new(queue, UsmKind::Host, 8 * words)?;
    // SAFETY: the memory is on the host, and has this size.
    unsafe { std::ptr::write_bytes(memory.address() as *mut u64, 0, words) };
    Ok(memory)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
