//! Programs: code built for one device in one context.

use std::collections::HashMap;
use std::sync::Arc;

use crate::driver::{Object, Source};
use crate::{
    Backend, CodeFormat, Context, Device, DriverKind, Error, Kernel, Parameter, Platform, Queue, Result,
    spirv,
};

/// A program. Its kernels run on any queue with the context and device of the one it was built on.
#[derive(Clone)]
pub struct Program(Arc<Inner>);

struct Inner {
    object: Object,
    signatures: Signatures,
    device: Device,
    context: Context,
}

/// Where the kernels' parameters are read from.
enum Signatures {
    Driver,
    Module(HashMap<String, Vec<Parameter>>),
    /// The same source, built by the `opencl` driver. SYCL tells neither the kinds of a kernel's
    /// parameters nor why a build failed.
    Twin(Program),
}

impl Program {
    pub fn from_spirv(queue: &Queue, module: &[u8], options: &str) -> Result<Self> {
        Self::build(queue, Source::Spirv(module), options, read_spirv(queue.device(), module)?)
    }

    /// The checks that [`from_spirv`](Self::from_spirv) makes before the driver sees the module.
    pub fn check_spirv(device: Device, module: &[u8]) -> Result<()> {
        read_spirv(device, module).map(drop)
    }

    /// Compiles OpenCL C.
    pub fn from_source(queue: &Queue, source: &str, options: &str) -> Result<Self> {
        let signatures = match opencl_twin(queue.device()) {
            Some(twin) => Signatures::Twin(Self::from_source(twin.default_queue()?, source, options)?),
            None => Signatures::Driver,
        };
        Self::build(queue, Source::OpenClC(source), options, signatures)
    }

    /// Loads what [`binary`](Self::binary) gave on this device and driver version, or PTX.
    /// Drivers trust these bytes.
    pub fn from_binary(queue: &Queue, binary: &[u8], options: &str) -> Result<Self> {
        Self::build(queue, Source::Binary(binary), options, Signatures::Driver)
    }

    /// The built code, or `None` if the driver does not give it out.
    pub fn binary(&self) -> Result<Option<Vec<u8>>> {
        self.device().platform().driver()?.binary(&self.0.object)
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.find_kernel(name)?
            .ok_or_else(|| Error::Invalid(format!("the program has no kernel named {name:?}")))
    }

    /// A kernel that may follow pointers which it finds in memory or in a structure, as in SYCL. On some
    /// drivers, each launch of it takes longer the more allocations there are.
    pub fn foreign_kernel(&self, name: &str) -> Result<Kernel> {
        let kernel = self.kernel(name)?;
        self.device().platform().driver()?.allow_indirect_access(kernel.object());
        Ok(kernel)
    }

    pub fn find_kernel(&self, name: &str) -> Result<Option<Kernel>> {
        let declared = match &self.0.signatures {
            _ if name.contains('\0') => return Ok(None),
            Signatures::Driver => None,
            Signatures::Module(kernels) if !kernels.contains_key(name) => return Ok(None),
            Signatures::Module(kernels) => kernels.get(name).cloned(),
            Signatures::Twin(twin) => {
                twin.find_kernel(name)?.and_then(|kernel| kernel.info().parameters.clone())
            }
        };
        let created = self.device().platform().driver()?.create_kernel(&self.0.object, name)?;
        Ok(created.map(|(object, mut info)| {
            info.parameters = declared.or(info.parameters);
            Kernel::new(self.clone(), name, object, info)
        }))
    }

    pub fn device(&self) -> Device {
        self.0.device
    }

    pub fn context(&self) -> &Context {
        &self.0.context
    }

    fn build(queue: &Queue, source: Source<'_>, options: &str, signatures: Signatures) -> Result<Self> {
        let device = queue.device();
        let object = device.platform().driver()?.build(queue.target(), source, options)?;
        Ok(Self(Arc::new(Inner { object, signatures, device, context: queue.context().clone() })))
    }
}

fn read_spirv(device: Device, module: &[u8]) -> Result<Signatures> {
    if device.info().code_format != Some(CodeFormat::Spirv) {
        return Err(Error::Build(format!(
            "{device} takes no SPIR-V; use an OpenCL or Level Zero device that does"
        )));
    }
    spirv::signatures(module).map(Signatures::Module)
}

/// The same device on the `opencl` driver, for a device that SYCL reaches through OpenCL.
fn opencl_twin(device: Device) -> Option<Device> {
    if device.platform().driver_kind() != DriverKind::Sycl || device.backend() != Backend::OpenCl {
        return None;
    }
    let identity = |device: &Device| (&device.info().name, &device.info().driver_version);
    let mut devices = DriverKind::OpenCl.platforms().ok()?.iter().flat_map(Platform::devices);
    devices.find(|twin| identity(twin) == identity(&device)).copied()
}
