//! The `cuda` driver, over NVIDIA's driver API. Each GPU is a platform, and each queue a stream.

#[macro_use]
mod api;
mod gpu;
mod memory;
mod program;
mod signal;
mod stream;

use std::thread;
use std::time::{Duration, Instant};

use self::api::{Api, LEGACY_STREAM, POINTER_DEVICE_ORDINAL};
use self::gpu::Gpu;
use self::memory::Allocation;
pub use self::program::Footprint;
use self::program::{Kernel, Program};
use self::stream::{Event, Marker, Stream, Timing};
use crate::driver::{Command, Driver, Found, Object, Source, Target};
use crate::{
    Backend, Device, DriverKind, Error, EventStatus, KernelInfo, PlatformInfo, Profile, QueueOptions, Result,
    UsmKind,
};

/// The GPU that CUDA numbers `ordinal`.
pub fn device(ordinal: i32) -> Result<Device> {
    devices()?.find(|&device| gpu(device).is_ok_and(|gpu| gpu.ordinal == ordinal)).ok_or_else(|| {
        Error::NoDevice(format!("CUDA device {ordinal} is absent, or older than compute capability 7.0"))
    })
}

/// The GPU whose memory is at `address`.
pub fn device_at(address: usize) -> Result<Device> {
    let first = devices()?.next().map(gpu).transpose()?.ok_or_else(|| Error::NoDevice(NO_GPU.into()))?;
    // SAFETY: the driver only looks the address up, and this attribute is an `int`.
    let ordinal = unsafe { get!(first.api, cuPointerGetAttribute(POINTER_DEVICE_ORDINAL, address)) };
    device(ordinal.map_err(|_| Error::Invalid(format!("there is no CUDA memory at {address:#x}")))?)
}

/// CUDA's number for the GPU.
pub fn ordinal(device: Device) -> Result<i32> {
    Ok(gpu(device)?.ordinal)
}

/// The number in the name of the GPU's architecture, such as 90 for `sm_90`.
pub fn compute_capability(device: Device) -> Result<u32> {
    Ok(gpu(device)?.capability)
}

/// What `kernel` takes in blocks of `threads`, given local-memory arguments of these sizes.
pub fn footprint(
    kernel: &crate::Kernel,
    threads: u64,
    local_args: impl Iterator<Item = usize>,
) -> Result<Footprint> {
    gpu(kernel.device())?;
    kernel.object().get::<Kernel>().footprint(threads, local_args)
}

/// Makes later commands, on all of `device`'s queues, wait for the work that another library's `stream`
/// has now. As in CUDA, 0 and 1 are the legacy default stream, and 2 is this thread's default stream.
///
/// # Safety
/// `stream` is a stream of the device's primary context.
#[inline]
pub unsafe fn follow_stream(device: Device, stream: usize) -> Result<()> {
    if stream <= LEGACY_STREAM {
        return Ok(());
    }
    let gpu = gpu(device)?;
    let _current = gpu.enter()?;
    // SAFETY: the caller's contract. Every queue's stream follows the legacy stream.
    unsafe {
        let marker = Marker::record(gpu, stream, Timing::Untimed)?;
        call!(gpu.api, cuStreamWaitEvent(LEGACY_STREAM, marker.handle, 0))
    }
}

/// Promises that a kernel on a CUDA device has no loop, and writes its ticket to the host's word when it is
/// over, if it is given one.
pub fn declare_signalling(kernel: &crate::Kernel) {
    kernel.object().get::<Kernel>().declare_signalling();
}

pub(super) fn discover() -> Result<Vec<Found>, String> {
    let api = Api::load().map_err(|reason| format!("NVIDIA's driver is not installed ({reason})"))?;
    let found = platforms(Box::leak(Box::new(api))).map_err(|error| error.to_string())?;
    if found.is_empty() { Err(NO_GPU.into()) } else { Ok(found) }
}

const VENDOR: &str = "NVIDIA Corporation";

/// PTX has had a memory model since then.
const OLDEST_CAPABILITY: u32 = 70;
const NO_GPU: &str = "there is no NVIDIA GPU of compute capability 7.0 or later";

struct Cuda(&'static Gpu);

fn platforms(api: &'static Api) -> Result<Vec<Found>> {
    // SAFETY: these calls have no preconditions but their order.
    let (version, count) = unsafe {
        call!(api, cuInit(0))?;
        (get!(api, cuDriverGetVersion())?, get!(api, cuDeviceGetCount())?)
    };
    let version = format!("CUDA {}.{}", version / 1000, version % 1000 / 10);
    let gpus = (0..count).map(|ordinal| Gpu::new(api, ordinal, &version)).collect::<Result<Vec<_>>>()?;
    let platform = |gpu| {
        let gpu: &'static Gpu = Box::leak(Box::new(gpu));
        let (name, vendor) = ("NVIDIA CUDA".into(), VENDOR.into());
        Found {
            driver: Box::new(Cuda(gpu)),
            info: PlatformInfo { name, vendor, version: version.clone(), backend: Backend::Cuda },
            devices: vec![(Object::new(gpu), gpu.info.clone())],
        }
    };
    Ok(gpus.into_iter().filter(|gpu| gpu.capability >= OLDEST_CAPABILITY).map(platform).collect())
}

fn devices() -> Result<impl Iterator<Item = Device>> {
    let platforms = DriverKind::Cuda.platforms().map_err(|reason| Error::NoDevice(reason.into()))?;
    Ok(platforms.iter().flat_map(|platform| platform.devices()).copied())
}

fn gpu(device: Device) -> Result<&'static Gpu> {
    if device.platform().driver_kind() != DriverKind::Cuda {
        return Err(Error::Invalid(format!("{device} is not a CUDA device")));
    }
    // This fails in a forked child.
    device.platform().driver()?;
    Ok(device.object().get::<&Gpu>())
}

impl Driver for Cuda {
    /// Every context is the primary one.
    fn create_context(&self, _: &[&Object]) -> Result<Object> {
        Ok(Object::new(()))
    }

    fn create_queue(&self, _: &Object, _: &Object, options: QueueOptions) -> Result<Object> {
        Stream::new(self.0, options.profiling).map(Object::new)
    }

    /// The driver aligns every allocation to 256 bytes.
    fn allocate(&self, _: Target<'_>, kind: UsmKind, bytes: usize, _: usize) -> Result<(usize, Object)> {
        Allocation::new(self.0, kind, bytes).map(|allocation| (allocation.address, Object::new(allocation)))
    }

    fn build(&self, _: Target<'_>, source: Source<'_>, _: &str) -> Result<Object> {
        match source {
            Source::Binary(code) => Program::new(self.0, code).map(Object::new),
            Source::Spirv(_) | Source::OpenClC(_) => {
                Err(Error::Unsupported("NVIDIA's driver takes neither SPIR-V nor OpenCL C".into()))
            }
        }
    }

    fn create_kernel(&self, program: &Object, name: &str) -> Result<Option<(Object, KernelInfo)>> {
        Ok(program.get::<Program>().kernel(name)?.map(|(kernel, info)| (Object::new(kernel), info)))
    }

    unsafe fn enqueue(&self, queue: &Object, command: &Command<'_>, after: &[&Object]) -> Result<Object> {
        let (stream, _current) = (queue.get::<Stream>(), self.0.enter()?);
        // SAFETY: the context is current, and the caller vouches for the memory.
        unsafe {
            after.iter().try_for_each(|event| stream.follow(event.get()))?;
            stream.enqueue(command).map(Object::new)
        }
    }

    /// CUDA does not say whether a command has started.
    fn status(&self, event: &Object) -> Result<EventStatus> {
        Ok(if event.get::<Event>().is_reached()? { EventStatus::Complete } else { EventStatus::Running })
    }

    /// Spins, as CUDA's own waits do: the shortest sleep is as long as many kernels.
    fn wait(&self, event: &Object, timeout: Duration) -> Result<bool> {
        const SELFISH: Duration = Duration::from_micros(100);
        let (event, start) = (event.get::<Event>(), Instant::now());
        while !event.is_reached()? {
            match start.elapsed() {
                waited if waited >= timeout => return Ok(false),
                waited if waited >= SELFISH => thread::yield_now(),
                _ => {}
            }
        }
        Ok(true)
    }

    fn profile(&self, event: &Object) -> Result<Profile> {
        let (Event::Marked { start: Some(start), end }, Some(epoch)) = (event.get(), self.0.epoch.get())
        else {
            return Ok(Profile::default());
        };
        // An elapsed time has 24 bits of precision, so the duration is asked for separately.
        let (at, duration) = (start.nanoseconds_since(epoch)?, end.nanoseconds_since(start)?);
        Ok(Profile { submit: at, start: at, end: at + duration })
    }

    fn shares_events(&self) -> bool {
        true
    }
}
