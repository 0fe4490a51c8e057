//! The `sycl` driver: Intel's SYCL runtime, through the C library in dpctl's package.
//!
//! It runs kernels on dpnp's own queues, and is the way to Level Zero devices.

mod api;
mod info;
pub mod interop;

use std::ptr;
use std::time::Duration;

use smallvec::SmallVec;

use self::api::{Api, ArgType, Handle, LocalAccessor, Ref};
use crate::driver::{Command, Driver, Found, Object, Source, Target, c_string};
use crate::waiter::Awaited;
use crate::{
    Error, EventStatus, Geometry, KernelArg, KernelInfo, Parameter, Profile, QueueOptions, Result, Scalar,
    UsmKind,
};

struct Sycl {
    api: &'static Api,
    platform: Handle,
    /// The addresses of the handles of the platform's devices.
    devices: Vec<usize>,
}

struct Allocation {
    api: &'static Api,
    context: usize,
    address: usize,
}

pub(super) fn discover() -> Result<Vec<Found>, String> {
    let found = list(Api::get()?).map_err(|error| error.to_string())?;
    if found.is_empty() {
        return Err("dpctl sees no device. For Intel's CPU runtime, set OCL_ICD_FILENAMES to the path of \
                    libintelocl.so; for an Intel GPU, install its Level Zero driver"
            .into());
    }
    Ok(found)
}

/// Whether SYCL could have a Level Zero device. Asking SYCL itself takes a good part of a second.
pub(super) fn level_zero_is_installed() -> bool {
    static INSTALLED: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    *INSTALLED.get_or_init(|| {
        // SAFETY: this is Level Zero's loader, which is never unloaded.
        unsafe { libloading::Library::new("libze_loader.so.1") }.map(std::mem::forget).is_ok()
    })
}

fn list(api: &'static Api) -> Result<Vec<Found>> {
    let (mut found, action) = (Vec::new(), "list platforms");
    // SAFETY: each getter gives a new object.
    unsafe {
        let platforms =
            Handle::new((api.DPCTLPlatform_GetPlatforms)(), api.DPCTLPlatformVector_Delete, action)?;
        for index in 0..(api.DPCTLPlatformVector_Size)(platforms.raw) {
            let platform = (api.DPCTLPlatformVector_GetAt)(platforms.raw, index);
            let platform = Handle::new(platform, api.DPCTLPlatform_Delete, action)?;
            let devices =
                api.take_devices((api.DPCTLPlatform_GetDevices)(platform.raw, api::ALL_DEVICE_TYPES))?;
            let Some(info) = info::platform(api, &platform).filter(|_| !devices.is_empty()) else { continue };
            let driver = Box::new(Sycl {
                api,
                platform,
                devices: devices.iter().map(|device| device.raw as usize).collect(),
            });
            let describe = |device| {
                let info = info::device(api, &device, info.backend);
                (Object::new(device), info)
            };
            found.push(Found { driver, devices: devices.into_iter().map(describe).collect(), info });
        }
    }
    Ok(found)
}

fn raw(object: &Object) -> Ref {
    object.get::<Handle>().raw
}

fn event_ref(event: &Object) -> Ref {
    event.get::<Awaited<Handle>>().event.raw
}

impl Driver for Sycl {
    fn create_context(&self, devices: &[&Object]) -> Result<Object> {
        let (api, action) = (self.api, "create a context");
        let devices: Vec<Ref> = devices.iter().map(|device| raw(device)).collect();
        // SAFETY: the objects are valid, and the count is that of the devices.
        unsafe {
            // dpnp allocates in the platform's default context, so its arrays mix with ours.
            let context = if devices.iter().map(|device| device.addr()).eq(self.devices.iter().copied()) {
                (api.DPCTLPlatform_GetDefaultContext)(self.platform.raw)
            } else {
                let vector = (api.DPCTLDeviceVector_CreateFromArray)(devices.len(), devices.as_ptr());
                let vector = Handle::new(vector, api.DPCTLDeviceVector_Delete, action)?;
                (api.DPCTLContext_CreateFromDevices)(vector.raw, ptr::null(), 0)
            };
            Handle::new(context, api.DPCTLContext_Delete, action).map(Object::new)
        }
    }

    fn create_queue(&self, context: &Object, device: &Object, options: QueueOptions) -> Result<Object> {
        let properties = if options.in_order { api::IN_ORDER } else { 0 }
            | if options.profiling { api::ENABLE_PROFILING } else { 0 };
        // SAFETY: the objects are valid, and the error handler may be null.
        unsafe {
            let queue = (self.api.DPCTLQueue_Create)(raw(context), raw(device), ptr::null(), properties);
            Handle::new(queue, self.api.DPCTLQueue_Delete, "create a queue").map(Object::new)
        }
    }

    fn allocate(
        &self,
        on: Target<'_>,
        kind: UsmKind,
        bytes: usize,
        alignment: usize,
    ) -> Result<(usize, Object)> {
        let allocate = match kind {
            UsmKind::Device => self.api.DPCTLaligned_alloc_device,
            UsmKind::Shared => self.api.DPCTLaligned_alloc_shared,
            UsmKind::Host => self.api.DPCTLaligned_alloc_host,
        };
        // SAFETY: the queue is valid.
        match unsafe { allocate(alignment, bytes, raw(on.queue)) } {
            0 => Err(Error::OutOfMemory { bytes }),
            address => {
                let context = raw(on.context) as usize;
                Ok((address, Object::new(Allocation { api: self.api, context, address })))
            }
        }
    }

    fn build(&self, on: Target<'_>, source: Source<'_>, options: &str) -> Result<Object> {
        let (api, context, device) = (self.api, raw(on.context), raw(on.device));
        let options = c_string(options, "build options")?;
        // SAFETY: the objects are valid, and each buffer has its length passed or is terminated.
        unsafe {
            let program = match source {
                Source::Spirv(il) => (api.DPCTLKernelBundle_CreateFromSpirv)(
                    context,
                    device,
                    il.as_ptr(),
                    il.len(),
                    options.as_ptr(),
                ),
                Source::OpenClC(text) => {
                    let text = c_string(text, "source code")?;
                    (api.DPCTLKernelBundle_CreateFromOCLSource)(
                        context,
                        device,
                        text.as_ptr(),
                        options.as_ptr(),
                    )
                }
                Source::Binary(_) => {
                    return Err(Error::Unsupported("the sycl driver loads no binaries".into()));
                }
            };
            let program = Handle::new(program, api.DPCTLKernelBundle_Delete, "build the program");
            program.map(Object::new).map_err(|error| Error::Build(error.to_string()))
        }
    }

    fn create_kernel(&self, program: &Object, name: &str) -> Result<Option<(Object, KernelInfo)>> {
        let (api, name) = (self.api, c_string(name, "a kernel's name")?);
        // SAFETY: the program is valid, and the name is terminated.
        unsafe {
            if !(api.DPCTLKernelBundle_HasKernel)(raw(program), name.as_ptr()) {
                return Ok(None);
            }
            let kernel = (api.DPCTLKernelBundle_GetKernel)(raw(program), name.as_ptr());
            let kernel = Handle::new(kernel, api.DPCTLKernel_Delete, "create a kernel")?;
            // A query that fails gives -1.
            let ask = |query: unsafe extern "C" fn(Ref) -> usize| u32::try_from(query(kernel.raw)).ok();
            let info = KernelInfo {
                parameters: ask(api.DPCTLKernel_GetNumArgs)
                    .map(|count| vec![Parameter::Unknown; count as usize]),
                max_group_size: ask(api.DPCTLKernel_GetWorkGroupSize).map_or(0, u64::from),
                preferred_group_multiple: ask(api.DPCTLKernel_GetPreferredWorkGroupSizeMultiple)
                    .map_or(0, u64::from),
                local_memory: 0,
                private_memory: ask(api.DPCTLKernel_GetPrivateMemSize).map_or(0, u64::from),
            };
            Ok(Some((Object::new(kernel), info)))
        }
    }

    unsafe fn enqueue(&self, queue: &Object, command: &Command<'_>, after: &[&Object]) -> Result<Object> {
        let (api, queue) = (self.api, raw(queue));
        let after: SmallVec<[Ref; 4]> = after.iter().map(|event| event_ref(event)).collect();
        let (list, count) = (after.as_ptr(), after.len());
        // SAFETY: the objects are valid, the caller vouches for the memory, and SYCL copies the rest.
        unsafe {
            let event = match *command {
                Command::Launch { kernel, args, geometry } => {
                    self.launch(queue, raw(kernel), args, geometry, &after)?
                }
                Command::Native(_) => {
                    return Err(Error::Unsupported("SYCL cannot run the host's machine code".into()));
                }
                Command::Copy { to, from, bytes } => {
                    (api.DPCTLQueue_MemcpyWithEvents)(queue, to, from, bytes, list, count)
                }
                Command::Fill { to, pattern, bytes } => self.fill(queue, to, pattern, bytes),
                Command::Barrier if count == 0 => (api.DPCTLQueue_SubmitBarrier)(queue),
                Command::Barrier => (api.DPCTLQueue_SubmitBarrierForEvents)(queue, list, count),
            };
            Handle::new(event, api.DPCTLEvent_Delete, "submit a command").map(Awaited::new).map(Object::new)
        }
    }

    fn status(&self, event: &Object) -> Result<EventStatus> {
        // SAFETY: the event is valid.
        match unsafe { (self.api.DPCTLEvent_GetCommandExecutionStatus)(event_ref(event)) } {
            1 => Ok(EventStatus::Submitted),
            2 => Ok(EventStatus::Running),
            3 => Ok(EventStatus::Complete),
            _ => Err(Error::Driver("a SYCL command failed; DPCTL_VERBOSITY=error shows why".into())),
        }
    }

    fn wait(&self, event: &Object, timeout: Duration) -> Result<bool> {
        let wait = self.api.DPCTLEvent_Wait;
        // SAFETY: the event is valid.
        let block = move |event: &Handle| unsafe { wait(event.raw) };
        event.get::<Awaited<Handle>>().wait(
            timeout,
            || Ok(self.status(event)? == EventStatus::Complete),
            block,
        )
    }

    fn block(&self, event: &Object) {
        // SAFETY: the event is valid.
        unsafe { (self.api.DPCTLEvent_Wait)(event_ref(event)) };
    }

    fn profile(&self, event: &Object) -> Result<Profile> {
        // SAFETY: the event is valid.
        unsafe {
            Ok(Profile {
                submit: (self.api.DPCTLEvent_GetProfilingInfoSubmit)(event_ref(event)),
                start: (self.api.DPCTLEvent_GetProfilingInfoStart)(event_ref(event)),
                end: (self.api.DPCTLEvent_GetProfilingInfoEnd)(event_ref(event)),
            })
        }
    }

    fn shares_events(&self) -> bool {
        true
    }
}

impl Sycl {
    /// # Safety
    /// As for [`Driver::enqueue`].
    unsafe fn launch(
        &self,
        queue: Ref,
        kernel: Ref,
        args: &[KernelArg<'_>],
        geometry: &Geometry,
        after: &[Ref],
    ) -> Result<Ref> {
        let api = self.api;
        // Scalars are passed by address, and these two kinds by objects that must outlive the call.
        let (mut accessors, mut raws) = (Vec::new(), Vec::new());
        let (mut values, mut types) = (SmallVec::<[Ref; 32]>::new(), SmallVec::<[ArgType; 32]>::new());
        for arg in args {
            let (value, ty) = match arg {
                KernelArg::Scalar(scalar) => (scalar.bytes().as_ptr() as Ref, scalar_type(*scalar)),
                KernelArg::Pointer(address) => (*address as Ref, ArgType::Pointer),
                KernelArg::Local(bytes) => {
                    let extents = [bytes.div_ceil(8), 0, 0];
                    let accessor = accessors.push_mut(Box::new(LocalAccessor {
                        rank: 1,
                        element: ArgType::Int64,
                        extents,
                    }));
                    (&raw const **accessor as Ref, ArgType::LocalAccessor)
                }
                KernelArg::Raw(bytes) => {
                    // SAFETY: the bytes are passed with their length, and a new object comes back.
                    let value = unsafe {
                        let value = (api.DPCTLRawKernelArg_Create)(bytes.as_ptr(), bytes.len());
                        Handle::new(value, api.DPCTLRawKernelArg_Delete, "pass raw bytes")?
                    };
                    (raws.push_mut(value).raw, ArgType::Raw)
                }
            };
            values.push(value);
            types.push(ty);
        }
        let sizes = |extents: [u64; 3]| extents.map(|extent| extent as usize);
        let (global, rank) = (sizes(geometry.global), geometry.rank);
        let (global, values, types, count) = (global.as_ptr(), values.as_ptr(), types.as_ptr(), args.len());
        let (list, waits) = (after.as_ptr(), after.len());
        // SAFETY: each array is passed with its length, and the caller vouches for the rest.
        Ok(unsafe {
            match &geometry.local.map(sizes) {
                None => (api.DPCTLQueue_SubmitRange)(
                    kernel, queue, values, types, count, global, rank, list, waits,
                ),
                Some(local) => {
                    let submit = api.DPCTLQueue_SubmitNDRange;
                    submit(kernel, queue, values, types, count, global, local.as_ptr(), rank, list, waits)
                }
            }
        })
    }

    /// # Safety
    /// As for [`Command::Fill`].
    unsafe fn fill(&self, queue: Ref, to: usize, pattern: &[u8], bytes: usize) -> Ref {
        let (api, count, value) = (self.api, bytes / pattern.len(), pattern.as_ptr());
        // SAFETY: each arm reads as many bytes as the pattern has.
        unsafe {
            match pattern.len() {
                1 => (api.DPCTLQueue_Fill8)(queue, to, *value, count),
                2 => (api.DPCTLQueue_Fill16)(queue, to, value.cast::<u16>().read_unaligned(), count),
                4 => (api.DPCTLQueue_Fill32)(queue, to, value.cast::<u32>().read_unaligned(), count),
                8 => (api.DPCTLQueue_Fill64)(queue, to, value.cast::<u64>().read_unaligned(), count),
                _ => (api.DPCTLQueue_Fill128)(
                    queue,
                    to,
                    value.cast::<[u64; 2]>().read_unaligned().as_ptr(),
                    count,
                ),
            }
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the context outlives its allocations, and no command uses this one any more.
        unsafe { (self.api.DPCTLfree_with_context)(self.address, self.context as Ref) };
    }
}

fn scalar_type(scalar: Scalar) -> ArgType {
    match scalar {
        Scalar::I8(_) => ArgType::Int8,
        Scalar::U8(_) => ArgType::UInt8,
        Scalar::I16(_) => ArgType::Int16,
        Scalar::U16(_) => ArgType::UInt16,
        Scalar::I32(_) => ArgType::Int32,
        Scalar::U32(_) => ArgType::UInt32,
        Scalar::I64(_) => ArgType::Int64,
        Scalar::U64(_) => ArgType::UInt64,
        Scalar::F32(_) => ArgType::Float32,
        Scalar::F64(_) => ArgType::Float64,
    }
}
