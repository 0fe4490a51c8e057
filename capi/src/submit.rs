//! Launching a kernel.

use std::ffi::c_void;

use runtime::{Error, Geometry, KeepAlive, KernelArg, Memory, Queue, Result, Scalar};
use strum::FromRepr;

use crate::boundary::{array, create, never, required};
use crate::memory::find;
use crate::program::SycloneKernel;
use crate::queue::{SycloneEvent, SycloneQueue};

/// The kinds of argument, numbered as dpctl's `kernel_arg_type`.
#[repr(C)]
#[derive(Clone, Copy, FromRepr)]
pub enum SycloneArgType {
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Uint32,
    Int64,
    Uint64,
    Float32,
    Float64,
    /// `value` is itself the argument: a pointer into USM, or NULL.
    Pointer,
    /// `value` points to a `SycloneLocalAccessor`.
    LocalAccessor,
    /// `size` bytes of local memory. `value` is not read.
    WorkGroupMemory,
    /// `value` points to `size` bytes, such as a structure.
    Raw,
}

/// One argument of a kernel. For a number, `value` points to it.
#[repr(C)]
pub struct SycloneArg {
    /// A `SycloneArgType`.
    pub kind: u32,
    pub value: *const c_void,
    pub size: usize,
}

/// An array in local memory, of 1 to 3 dimensions.
#[repr(C)]
pub struct SycloneLocalAccessor {
    /// One of the ten numeric `SycloneArgType`s.
    pub element: u32,
    pub rank: usize,
    pub shape: [usize; 3],
}

/// Starts a kernel once the events in `after` are complete, and returns without waiting for it.
///
/// `global` has `rank` extents, the last being the fastest, as in SYCL. `local` has as many, or is NULL
/// to leave the work-groups to the driver. The arguments are checked against the kernel's signature.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syclone_submit(
    queue: *const SycloneQueue,
    kernel: *const SycloneKernel,
    args: *const SycloneArg,
    arg_count: usize,
    rank: usize,
    global: *const u64,
    local: *const u64,
    after: *const *const SycloneEvent,
    after_count: usize,
) -> *mut SycloneEvent {
    // SAFETY: the crate's contract. Each pointer argument is USM of the queue's context, kept alive.
    create(|| unsafe {
        let (queue, kernel) = (&required(queue, "the queue")?.0, &required(kernel, "the kernel")?.0);
        let local = (!local.is_null()).then(|| array(local, rank, "the local range")).transpose()?;
        let geometry = Geometry::new(array(global, rank, "the global range")?, local)?;
        let mut alive = Vec::new();
        let args = array(args, arg_count, "the list of arguments")?.iter().enumerate().map(|(index, arg)| {
            read(queue, arg, &mut alive)
                .map_err(|error| Error::Arguments(format!("argument {index}: {error}")))
        });
        let args = args.collect::<Result<Vec<_>>>()?;
        let after = array(after, after_count, "the list of events")?.iter();
        let after =
            after.map(|&event| Ok(required(event, "an event")?.0.clone())).collect::<Result<Vec<_>>>()?;
        queue
            .submit(kernel, &args, &geometry, &after, Some(Box::new(KeepAlive(alive))), &never)
            .map(SycloneEvent)
    })
}

/// # Safety
/// `arg.value` is null, or is what its kind says.
unsafe fn read<'a>(queue: &Queue, arg: &'a SycloneArg, alive: &mut Vec<Memory>) -> Result<KernelArg<'a>> {
    let SycloneArg { kind, value, size } = *arg;
    // SAFETY: the caller's contract.
    unsafe {
        Ok(match arg_type(kind)? {
            SycloneArgType::Pointer if value.is_null() => KernelArg::Pointer(0),
            SycloneArgType::Pointer => {
                alive.push(
                    find(queue, value as usize, 0)?
                        .ok_or_else(|| Error::Invalid(format!("{value:p} is not USM")))?,
                );
                KernelArg::Pointer(value as usize)
            }
            SycloneArgType::LocalAccessor => {
                KernelArg::Local(local_bytes(required(value.cast(), "its value")?)?)
            }
            SycloneArgType::WorkGroupMemory => KernelArg::Local(size),
            SycloneArgType::Raw => KernelArg::Raw(array(value.cast(), size, "its value")?),
            number => KernelArg::Scalar(scalar(number, value)?),
        })
    }
}

/// # Safety
/// `value` is null, or points to a number of this kind.
unsafe fn scalar(kind: SycloneArgType, value: *const c_void) -> Result<Scalar> {
    use SycloneArgType::*;
    // SAFETY: the caller's contract.
    unsafe {
        required(value.cast::<u8>(), "its value")?;
        Ok(match kind {
            Int8 => Scalar::I8(*value.cast()),
            Uint8 => Scalar::U8(*value.cast()),
            Int16 => Scalar::I16(*value.cast()),
            Uint16 => Scalar::U16(*value.cast()),
            Int32 => Scalar::I32(*value.cast()),
            Uint32 => Scalar::U32(*value.cast()),
            Int64 => Scalar::I64(*value.cast()),
            Uint64 => Scalar::U64(*value.cast()),
            Float32 => Scalar::F32(*value.cast()),
            Float64 => Scalar::F64(*value.cast()),
            Pointer | LocalAccessor | WorkGroupMemory | Raw => {
                return Err(Error::Invalid(format!("{} is not a numeric SycloneArgType", kind as u32)));
            }
        })
    }
}

fn local_bytes(accessor: &SycloneLocalAccessor) -> Result<usize> {
    let SycloneLocalAccessor { element, rank, shape } = *accessor;
    // SAFETY: these eight zero bytes are a value of every numeric type.
    let element_size = unsafe { scalar(arg_type(element)?, std::ptr::from_ref(&0u64).cast()) }?.bytes().len();
    let shape = shape.get(..rank).filter(|_| rank > 0);
    let shape =
        shape.ok_or_else(|| Error::Invalid(format!("a local accessor has 1 to 3 dimensions, not {rank}")))?;
    Ok(shape.iter().fold(element_size, |bytes, &extent| bytes.saturating_mul(extent)))
}

fn arg_type(number: u32) -> Result<SycloneArgType> {
    SycloneArgType::from_repr(number as usize)
        .ok_or_else(|| Error::Invalid(format!("{number} is not a SycloneArgType")))
}
