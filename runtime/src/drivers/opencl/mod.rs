//! The `opencl` driver, over Intel's extension for unified shared memory.

#[macro_use]
mod api;
mod icd;
mod info;
mod memory;

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opencl_sys::*;
use smallvec::SmallVec;

use self::api::{Api, Handle, check};
use self::memory::Context;
use crate::driver::{Command, Driver, Found, Object, Source, Target, c_string};
use crate::waiter::Awaited;
use crate::{
    Error, EventStatus, Geometry, KernelArg, KernelInfo, Profile, QueueOptions, Result, UsmKind, lock,
};

struct OpenCl(&'static Api);

struct Program {
    handle: Handle,
    device: usize,
}

/// A kernel and the arguments that it holds, which a launch need not set again.
struct Kernel {
    handle: Handle,
    held: Vec<Option<HeldArg>>,
}

/// Pointers are not among these: a driver ties one to its allocation, and addresses are reused.
#[derive(PartialEq)]
enum HeldArg {
    Value(SmallVec<[u8; 16]>),
    Local(usize),
}

type Event = Awaited<Handle>;

pub(super) fn discover() -> Result<Vec<Found>, String> {
    let (apis, mut complaints) = icd::platforms();
    let mut found = Vec::new();
    for api in apis {
        match describe(Box::leak(Box::new(api))) {
            Ok(platform) => found.push(platform),
            Err(error) => complaints.push(format!("a platform has no usable device ({error})")),
        }
    }
    if !found.is_empty() {
        return Ok(found);
    }
    let reason =
        if complaints.is_empty() { "no OpenCL driver is installed".into() } else { complaints.join("; ") };
    Err(format!("{reason}. `pip install 'syclone[opencl]'` adds Intel's, which runs on x86-64 CPUs"))
}

fn describe(api: &'static Api) -> Result<Found> {
    // SAFETY: the ids are this platform's.
    let device = |id| Ok((Object::new(id as usize), unsafe { info::device(api, id) }?));
    let devices = info::device_ids(api)?.into_iter().map(device).collect::<Result<_>>()?;
    Ok(Found { driver: Box::new(OpenCl(api)), info: info::platform(api)?, devices })
}

fn raw(object: &Object) -> *mut c_void {
    object.get::<Handle>().raw
}

fn context_of(object: &Object) -> &Arc<Context> {
    object.get()
}

fn device_id(object: &Object) -> cl_device_id {
    *object.get::<usize>() as cl_device_id
}

impl Driver for OpenCl {
    fn create_context(&self, devices: &[&Object]) -> Result<Object> {
        let (cl, ids) = (self.0.core, devices.iter().map(|device| device_id(device)).collect::<Vec<_>>());
        let properties = [CL_CONTEXT_PLATFORM, self.0.platform as cl_context_properties, 0];
        // SAFETY: the properties are terminated, and the count is that of the ids.
        unsafe {
            let context = create!(
                cl,
                clCreateContext(
                    properties.as_ptr(),
                    ids.len() as cl_uint,
                    ids.as_ptr(),
                    None,
                    ptr::null_mut()
                )
            )?;
            Ok(Object::new(Context::new(self.0, Handle::new(context, cl.clReleaseContext), ids.len())))
        }
    }

    fn create_queue(&self, context: &Object, device: &Object, options: QueueOptions) -> Result<Object> {
        let (cl, device) = (self.0.core, device_id(device));
        let wanted = if options.in_order { 0 } else { CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE }
            | if options.profiling { CL_QUEUE_PROFILING_ENABLE } else { 0 };
        // SAFETY: the context and the device are valid.
        unsafe {
            let offered: cl_bitfield =
                query!(cl, clGetDeviceInfo(device, CL_DEVICE_QUEUE_PROPERTIES)).value()?;
            let queue =
                create!(cl, clCreateCommandQueue(context_of(context).handle.raw, device, wanted & offered))?;
            Ok(Object::new(Handle::new(queue, cl.clReleaseCommandQueue)))
        }
    }

    fn allocate(
        &self,
        on: Target<'_>,
        kind: UsmKind,
        bytes: usize,
        alignment: usize,
    ) -> Result<(usize, Object)> {
        let allocation = context_of(on.context).allocate(device_id(on.device), kind, bytes, alignment)?;
        Ok((allocation.address, Object::new(allocation)))
    }

    fn build(&self, on: Target<'_>, source: Source<'_>, options: &str) -> Result<Object> {
        let (cl, device) = (self.0.core, device_id(on.device));
        let arg_info = if matches!(source, Source::OpenClC(_)) { " -cl-kernel-arg-info" } else { "" };
        let options = c_string(&format!("{options}{arg_info}"), "build options")?;
        let handle = self.create_program(context_of(on.context).handle.raw, device, source)?;
        // SAFETY: the program and the device are valid, and the options are terminated.
        unsafe {
            match call!(cl, clBuildProgram(handle.raw, 1, &device, options.as_ptr(), None, ptr::null_mut())) {
                Ok(()) => Ok(Object::new(Program { handle, device: device as usize })),
                Err(error) => {
                    let log =
                        query!(cl, clGetProgramBuildInfo(handle.raw, device, CL_PROGRAM_BUILD_LOG)).text();
                    Err(Error::Build(format!("{error}\n{}", log.unwrap_or_default()).trim_end().into()))
                }
            }
        }
    }

    fn binary(&self, program: &Object) -> Result<Option<Vec<u8>>> {
        let Program { handle, device } = program.get();
        let program = handle.raw;
        // SAFETY: there is one buffer for each of the program's devices, of the size given for it.
        unsafe {
            let ask = |name: cl_uint| query!(self.0.core, clGetProgramInfo(program, name));
            let sizes = ask(CL_PROGRAM_BINARY_SIZES).list::<usize>()?;
            let mut binaries: Vec<Vec<u8>> = sizes.into_iter().map(|size| vec![0; size]).collect();
            let mut places: Vec<*mut u8> = binaries.iter_mut().map(|binary| binary.as_mut_ptr()).collect();
            ask(CL_PROGRAM_BINARIES).0(size_of_val(&*places), places.as_mut_ptr().cast(), ptr::null_mut())?;
            let mut built = ask(CL_PROGRAM_DEVICES).list::<usize>()?.into_iter().zip(binaries);
            Ok(built.find(|(id, binary)| id == device && !binary.is_empty()).map(|(_, binary)| binary))
        }
    }

    fn create_kernel(&self, program: &Object, name: &str) -> Result<Option<(Object, KernelInfo)>> {
        let (cl, program, name) = (self.0.core, program.get::<Program>(), c_string(name, "a kernel's name")?);
        let mut status = CL_SUCCESS;
        // SAFETY: the program is built for this device, and the name is terminated.
        unsafe {
            let kernel = function!(cl, clCreateKernel)(program.handle.raw, name.as_ptr(), &mut status);
            if status == CL_INVALID_KERNEL_NAME {
                return Ok(None);
            }
            check("clCreateKernel", status)?;
            let handle = Handle::new(kernel, cl.clReleaseKernel);
            let info = info::kernel(self.0, kernel, program.device as cl_device_id)?;
            Ok(Some((Object::new(Mutex::new(Kernel { handle, held: Vec::new() })), info)))
        }
    }

    /// A driver refuses this for a kind of USM that it lacks.
    fn allow_indirect_access(&self, kernel: &Object) {
        let (kernel, yes) = (lock(kernel.get::<Mutex<Kernel>>()), CL_TRUE);
        let Some(set) = self.0.core.clSetKernelExecInfo else { return };
        for kind in [
            CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
            CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL,
            CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
        ] {
            // SAFETY: the kernel is valid and locked, and each of these settings is a `cl_bool`.
            unsafe { set(kernel.handle.raw, kind, size_of_val(&yes), (&raw const yes).cast()) };
        }
    }

    unsafe fn enqueue(&self, queue: &Object, command: &Command<'_>, after: &[&Object]) -> Result<Object> {
        let (cl, usm, queue) = (self.0.core, &self.0.usm, raw(queue));
        let after: SmallVec<[cl_event; 4]> =
            after.iter().map(|event| event.get::<Event>().event.raw).collect();
        let (count, list) =
            (after.len() as cl_uint, if after.is_empty() { ptr::null() } else { after.as_ptr() });
        let mut event = ptr::null_mut();
        // SAFETY: the objects are valid, the caller vouches for the memory, and OpenCL copies the rest.
        unsafe {
            match *command {
                Command::Launch { kernel, args, geometry } => {
                    let mut kernel = lock(kernel.get::<Mutex<Kernel>>());
                    kernel.set_args(self.0, args)?;
                    let (rank, global, local) = work_sizes(geometry);
                    let (kernel, offset) = (kernel.handle.raw, ptr::null());
                    let (global, local) =
                        (global.as_ptr(), local.as_ref().map_or(ptr::null(), |l| l.as_ptr()));
                    call!(
                        cl,
                        clEnqueueNDRangeKernel(
                            queue, kernel, rank, offset, global, local, count, list, &mut event
                        )
                    )
                }
                Command::Native(_) => {
                    Err(Error::Unsupported("OpenCL cannot run the host's machine code".into()))
                }
                Command::Copy { to, from, bytes } => {
                    let (to, from) = (to as *mut c_void, from as *const c_void);
                    call!(
                        usm,
                        clEnqueueMemcpyINTEL(queue, CL_FALSE, to, from, bytes, count, list, &mut event)
                    )
                }
                Command::Fill { to, pattern, bytes } => {
                    let (to, size, pattern) = (to as *mut c_void, pattern.len(), pattern.as_ptr().cast());
                    call!(
                        usm,
                        clEnqueueMemFillINTEL(queue, to, pattern, size, bytes, count, list, &mut event)
                    )
                }
                Command::Barrier => call!(cl, clEnqueueBarrierWithWaitList(queue, count, list, &mut event)),
            }?;
            // The command is in flight, so a failure to flush is left for its event to report.
            cl.clFlush.map(|flush| flush(queue));
            Ok(Object::new(Event::new(Handle::new(event, cl.clReleaseEvent))))
        }
    }

    fn status(&self, event: &Object) -> Result<EventStatus> {
        let event = event.get::<Event>().event.raw;
        // SAFETY: the event is valid, and its status is a `cl_int`.
        match unsafe { query!(self.0.core, clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS)) }
            .value()?
        {
            CL_RUNNING => Ok(EventStatus::Running),
            CL_QUEUED | CL_SUBMITTED => Ok(EventStatus::Submitted),
            status => check("a command", status).map(|()| EventStatus::Complete),
        }
    }

    fn wait(&self, event: &Object, timeout: Duration) -> Result<bool> {
        let wait = function!(self.0.core, clWaitForEvents);
        // SAFETY: the event is valid. Its status reports a failure.
        let block = move |event: &Handle| _ = unsafe { wait(1, &event.raw) };
        event.get::<Event>().wait(timeout, || Ok(self.status(event)? == EventStatus::Complete), block)
    }

    fn block(&self, event: &Object) {
        // SAFETY: the event is valid. Its status reports a failure.
        self.0.core.clWaitForEvents.map(|wait| unsafe { wait(1, &event.get::<Event>().event.raw) });
    }

    fn profile(&self, event: &Object) -> Result<Profile> {
        let event = event.get::<Event>().event.raw;
        // SAFETY: the event is valid, and each time is a `cl_ulong`.
        let time = |name| unsafe { query!(self.0.core, clGetEventProfilingInfo(event, name)).value() };
        Ok(Profile {
            submit: time(CL_PROFILING_COMMAND_SUBMIT)?,
            start: time(CL_PROFILING_COMMAND_START)?,
            end: time(CL_PROFILING_COMMAND_END)?,
        })
    }
}

impl OpenCl {
    fn create_program(
        &self,
        context: cl_context,
        device: cl_device_id,
        source: Source<'_>,
    ) -> Result<Handle> {
        let cl = self.0.core;
        // SAFETY: each buffer is passed with its length, or is terminated.
        unsafe {
            let program = match source {
                Source::Spirv(il) => {
                    create!(cl, clCreateProgramWithIL(context, il.as_ptr().cast(), il.len()))
                }
                Source::OpenClC(text) => {
                    let text = c_string(text, "source code")?;
                    create!(cl, clCreateProgramWithSource(context, 1, &mut text.as_ptr(), ptr::null()))
                }
                Source::Binary(binary) => {
                    let (length, mut binary, statuses) = (binary.len(), binary.as_ptr(), ptr::null_mut());
                    create!(
                        cl,
                        clCreateProgramWithBinary(context, 1, &device, &length, &mut binary, statuses)
                    )
                }
            };
            Ok(Handle::new(program.map_err(|error| Error::Build(error.to_string()))?, cl.clReleaseProgram))
        }
    }
}

impl Kernel {
    fn set_args(&mut self, api: &Api, args: &[KernelArg<'_>]) -> Result<()> {
        let kernel = self.handle.raw;
        self.held.resize_with(args.len(), || None);
        for (index, (arg, held)) in (0..).zip(args.iter().zip(&mut self.held)) {
            let wanted = match arg {
                KernelArg::Scalar(scalar) => HeldArg::Value(SmallVec::from_slice(scalar.bytes())),
                KernelArg::Raw(bytes) => HeldArg::Value(SmallVec::from_slice(bytes)),
                KernelArg::Local(bytes) => HeldArg::Local(*bytes),
                KernelArg::Pointer(address) => {
                    // SAFETY: the kernel is valid and locked.
                    unsafe { call!(api.usm, clSetKernelArgMemPointerINTEL(kernel, index, *address as _)) }?;
                    *held = None;
                    continue;
                }
            };
            if held.take().as_ref() != Some(&wanted) {
                let (size, value) = match &wanted {
                    HeldArg::Value(bytes) => (bytes.len(), bytes.as_ptr()),
                    HeldArg::Local(bytes) => (*bytes, ptr::null()),
                };
                // SAFETY: the kernel is valid and locked, and `value` is null or has `size` bytes.
                unsafe { call!(api.core, clSetKernelArg(kernel, index, size, value.cast())) }?;
            }
            *held = Some(wanted);
        }
        Ok(())
    }
}

fn work_sizes(geometry: &Geometry) -> (cl_uint, [usize; 3], Option<[usize; 3]>) {
    let (global, local) = geometry.fastest_first();
    let sizes = |extents: [u64; 3]| extents.map(|extent| extent as usize);
    (geometry.rank as cl_uint, sizes(global), local.map(sizes))
}
