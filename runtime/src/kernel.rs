//! Kernels, their arguments, and the check of one against the other.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::driver::Object;
use crate::{Device, Error, Geometry, Program, Queue, Result};

/// An entry point of a [`Program`].
#[derive(Clone)]
pub struct Kernel(Arc<Inner>);

/// A kernel's properties on its device. A figure that the driver does not give is 0.
#[derive(Clone, Debug, Default)]
pub struct KernelInfo {
    /// `None` if not even their number is known.
    pub parameters: Option<Vec<Parameter>>,
    pub max_group_size: u64,
    pub preferred_group_multiple: u64,
    /// Bytes of local memory that the kernel declares itself.
    pub local_memory: u64,
    pub private_memory: u64,
}

/// What a kernel takes in one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Integer {
        bytes: usize,
    },
    Float {
        bytes: usize,
    },
    /// A pointer to global or constant memory.
    Pointer,
    /// A pointer to local memory.
    Local,
    /// Any other value, such as a structure. The driver checks its size.
    Value,
    /// An image, a sampler or a pipe, which no [`KernelArg`] can supply.
    Opaque,
    /// The program does not say.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KernelArg<'a> {
    Scalar(Scalar),
    /// An address in USM of the queue's context, or 0.
    Pointer(usize),
    /// This many bytes of local memory for each work-group.
    Local(usize),
    /// The bytes of a value, such as a structure.
    Raw(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    F32(f32),
    F64(f64),
}

struct Inner {
    name: String,
    info: KernelInfo,
    object: Object,
    program: Program,
    loop_free: AtomicBool,
}

impl Kernel {
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn info(&self) -> &KernelInfo {
        &self.0.info
    }

    /// Promises that the kernel has no loop. A small launch of it is then sure to end soon, so it is
    /// waited for in a way that is quicker but cannot be interrupted.
    pub fn declare_loop_free(&self) {
        self.0.loop_free.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_brief(&self, geometry: &Geometry) -> bool {
        const FEW_ITEMS: u64 = 1 << 18;
        self.0.loop_free.load(Ordering::Relaxed) && geometry.size() <= FEW_ITEMS
    }

    pub(crate) fn new(program: Program, name: &str, object: Object, info: KernelInfo) -> Self {
        Self(Arc::new(Inner { name: name.into(), info, object, program, loop_free: AtomicBool::new(false) }))
    }

    pub(crate) fn device(&self) -> Device {
        self.0.program.device()
    }

    pub(crate) fn object(&self) -> &Object {
        &self.0.object
    }

    /// Checks everything about a launch that a driver might crash on.
    pub(crate) fn validate(&self, queue: &Queue, args: &[KernelArg<'_>], geometry: &Geometry) -> Result<()> {
        let (name, device, program) = (self.name(), queue.device(), &self.0.program);
        if program.context() != queue.context() || program.device() != device {
            return Err(Error::Arguments(format!(
                "kernel `{name}` was built for {} and another context than that of this queue on {device}",
                program.device()
            )));
        }
        geometry.validate(device)?;
        if self.info().max_group_size > 0 {
            geometry
                .check_group_size(self.info().max_group_size, format_args!("kernel `{name}` on {device}"))?;
        }
        if let Some(parameters) = &self.info().parameters {
            check_signature(name, parameters, args)?;
        }
        let mut local = self.info().local_memory;
        for (index, arg) in args.iter().enumerate() {
            match *arg {
                KernelArg::Local(0) | KernelArg::Raw([]) => {
                    return Err(Error::Arguments(format!(
                        "argument {index} of kernel `{name}` has no bytes"
                    )));
                }
                KernelArg::Local(bytes) => local = local.saturating_add(bytes as u64),
                KernelArg::Scalar(_) | KernelArg::Pointer(_) | KernelArg::Raw(_) => {}
            }
        }
        match device.info().local_memory {
            limit if local > limit => Err(Error::Arguments(format!(
                "kernel `{name}` needs {local} bytes of local memory, but the limit of {device} is {limit}"
            ))),
            _ => Ok(()),
        }
    }
}

fn check_signature(name: &str, parameters: &[Parameter], args: &[KernelArg<'_>]) -> Result<()> {
    if parameters.len() != args.len() {
        let (wanted, given) = (parameters.len(), args.len());
        return Err(Error::Arguments(format!(
            "kernel `{name}` takes {wanted} arguments, but was given {given}"
        )));
    }
    match parameters.iter().zip(args).position(|(parameter, arg)| !parameter.accepts(arg)) {
        None => Ok(()),
        Some(index) => Err(Error::Arguments(format!(
            "argument {index} of kernel `{name}` must be {}, but this is {}",
            parameters[index],
            args[index].kind()
        ))),
    }
}

impl Parameter {
    fn accepts(self, arg: &KernelArg<'_>) -> bool {
        match (self, arg) {
            (Self::Unknown, _) | (Self::Value, KernelArg::Scalar(_)) => true,
            (Self::Integer { bytes } | Self::Float { bytes }, KernelArg::Raw(raw)) => raw.len() == bytes,
            _ => self == arg.kind(),
        }
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer { bytes } => write!(f, "an integer of {} bits", bytes * 8),
            Self::Float { bytes } => write!(f, "a float of {} bits", bytes * 8),
            Self::Pointer => f.write_str("USM memory"),
            Self::Local => f.write_str("local memory"),
            Self::Value => f.write_str("a value given as raw bytes"),
            Self::Opaque => f.write_str("an image, sampler or pipe (which are not supported)"),
            Self::Unknown => f.write_str("anything"),
        }
    }
}

impl KernelArg<'_> {
    fn kind(&self) -> Parameter {
        match self {
            Self::Scalar(scalar @ (Scalar::F32(_) | Scalar::F64(_))) => {
                Parameter::Float { bytes: scalar.bytes().len() }
            }
            Self::Scalar(scalar) => Parameter::Integer { bytes: scalar.bytes().len() },
            Self::Pointer(_) => Parameter::Pointer,
            Self::Local(_) => Parameter::Local,
            Self::Raw(_) => Parameter::Value,
        }
    }
}

impl Scalar {
    /// The value as it lies in memory.
    pub fn bytes(&self) -> &[u8] {
        fn of<T>(number: &T) -> &[u8] {
            // SAFETY: `T` is a primitive number, which has no padding.
            unsafe { std::slice::from_raw_parts(std::ptr::from_ref(number).cast(), size_of::<T>()) }
        }
        match self {
            Self::I8(value) => of(value),
            Self::U8(value) => of(value),
            Self::I16(value) => of(value),
            Self::U16(value) => of(value),
            Self::I32(value) => of(value),
            Self::U32(value) => of(value),
            Self::I64(value) => of(value),
            Self::U64(value) => of(value),
            Self::F32(value) => of(value),
            Self::F64(value) => of(value),
        }
    }
}
