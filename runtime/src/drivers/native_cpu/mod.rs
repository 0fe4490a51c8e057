//! The `native_cpu` driver: the host's machine code, on a pool of threads.

mod block;
mod executor;
mod job;
mod pool;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use job::run;
pub use job::{CostEstimate, Entry, INTERRUPTED, Job, NativeTask, Worker};
pub(crate) use pool::spawn;
pub use pool::thread_count;

use self::block::Block;
use self::executor::{Executor, Progress, Task};
use crate::driver::{Command, Driver, Found, Object, Source, Target};
use crate::fork::PerProcess;
use crate::{
    Aspect, Backend, CodeFormat, DeviceInfo, DeviceType, Error, EventStatus, KernelInfo, PlatformInfo,
    Profile, QueueOptions, Result, UsmKind,
};

struct NativeCpu;

type NativeQueue = PerProcess<Arc<Executor>>;

pub(super) fn discover() -> Found {
    let info = PlatformInfo {
        name: "syclone native CPU".into(),
        vendor: "syclone".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        backend: Backend::NativeCpu,
    };
    Found { driver: Box::new(NativeCpu), info, devices: vec![(Object::inheritable(()), device_info())] }
}

impl Driver for NativeCpu {
    fn create_context(&self, _: &[&Object]) -> Result<Object> {
        Ok(Object::inheritable(()))
    }

    fn create_queue(&self, _: &Object, _: &Object, _: QueueOptions) -> Result<Object> {
        Ok(Object::inheritable(NativeQueue::new()))
    }

    fn allocate(&self, _: Target<'_>, _: UsmKind, bytes: usize, alignment: usize) -> Result<(usize, Object)> {
        let block = Block::new(bytes, alignment)?;
        Ok((block.as_ptr() as usize, Object::inheritable(block)))
    }

    fn build(&self, _: Target<'_>, _: Source<'_>, _: &str) -> Result<Object> {
        Err(takes_no_programs())
    }

    fn create_kernel(&self, _: &Object, _: &str) -> Result<Option<(Object, KernelInfo)>> {
        Err(takes_no_programs())
    }

    unsafe fn enqueue(&self, queue: &Object, command: &Command<'_>, after: &[&Object]) -> Result<Object> {
        let after = after.iter().map(|event| event.get::<Arc<Progress>>().clone()).collect();
        // SAFETY: the caller keeps the command's memory valid until its event is complete.
        let task = unsafe { Task::new(command) }?;
        queue.get::<NativeQueue>().get().submit(task, after).map(Object::new)
    }

    unsafe fn execute(&self, _: &Object, command: &Command<'_>) -> Result<()> {
        // SAFETY: the command's memory is valid, and the task is over when this returns.
        unsafe { Task::new(command) }?.run()
    }

    fn status(&self, event: &Object) -> Result<EventStatus> {
        event.get::<Arc<Progress>>().status()
    }

    fn wait(&self, event: &Object, timeout: Duration) -> Result<bool> {
        event.get::<Arc<Progress>>().wait(timeout)
    }

    fn profile(&self, event: &Object) -> Result<Profile> {
        Ok(event.get::<Arc<Progress>>().profile())
    }

    fn shares_events(&self) -> bool {
        true
    }
}

fn takes_no_programs() -> Error {
    Error::Build("native_cpu runs only @kernel functions; build this program for an OpenCL device".into())
}

fn device_info() -> DeviceInfo {
    const MAX_GROUP_SIZE: u64 = 8192;
    // SAFETY: `sysconf` has no preconditions.
    let sysconf = |name| u64::try_from(unsafe { libc::sysconf(name) }).unwrap_or(0);
    let memory = sysconf(libc::_SC_PHYS_PAGES) * sysconf(libc::_SC_PAGESIZE);
    let (name, vendor, vector_bytes) = processor();
    let widths = [1, 2, 4, 8, 4, 8, 2].map(|bytes| vector_bytes / bytes);
    DeviceInfo {
        name,
        vendor,
        driver_version: env!("CARGO_PKG_VERSION").into(),
        device_type: DeviceType::Cpu,
        code_format: Some(CodeFormat::Native),
        aspects: vec![
            Aspect::Fp16,
            Aspect::Fp64,
            Aspect::Atomic64,
            Aspect::QueueProfiling,
            Aspect::UsmDeviceAllocations,
            Aspect::UsmHostAllocations,
            Aspect::UsmSharedAllocations,
            Aspect::UsmSystemAllocations,
            Aspect::UsmAtomicHostAllocations,
            Aspect::UsmAtomicSharedAllocations,
        ],
        // A bad thread count is reported by the first launch.
        compute_units: thread_count().unwrap_or(1) as u64,
        max_group_size: MAX_GROUP_SIZE,
        max_item_sizes: [MAX_GROUP_SIZE; 3],
        local_memory: 4 << 20,
        private_memory: 1 << 20,
        global_memory: memory,
        max_allocation: memory,
        cache_line_size: 64,
        timer_resolution_ns: 1,
        preferred_vector_widths: widths,
        native_vector_widths: widths,
        ..DeviceInfo::default()
    }
}

/// The processor's name, its vendor, and the bytes in one of its vectors.
#[cfg(target_arch = "x86_64")]
fn processor() -> (String, String, u64) {
    use std::arch::x86_64::__cpuid;
    let text = |words: &[u32]| {
        let bytes: Vec<u8> =
            words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&b| b != 0).collect();
        String::from_utf8_lossy(&bytes).trim().to_owned()
    };
    let brand = [0x8000_0002, 0x8000_0003, 0x8000_0004].map(__cpuid).map(|r| [r.eax, r.ebx, r.ecx, r.edx]);
    let vendor = __cpuid(0);
    let vector_bytes = match (is_x86_feature_detected!("avx512f"), is_x86_feature_detected!("avx2")) {
        (true, _) => 64,
        (false, true) => 32,
        (false, false) => 16,
    };
    (text(brand.as_flattened()), text(&[vendor.ebx, vendor.edx, vendor.ecx]), vector_bytes)
}

#[cfg(not(target_arch = "x86_64"))]
fn processor() -> (String, String, u64) {
    (format!("{} CPU", std::env::consts::ARCH), "unknown".into(), 16)
}
