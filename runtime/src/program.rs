//! Programs: code built for one device in one context.

use std::collections::HashMap;
use std::sync::Arc;

use crate::driver::{Object, Source};
use crate::{CodeFormat, Context, Device, Error, Kernel, Parameter, Queue, Result, spirv};

/// A program. Its kernels run on any queue with the context and device of the one it was built on.
#[derive(Clone)]
pub struct Program(Arc<Inner>);

struct Inner {
    object: Object,
    /// Each kernel's parameters, where the program came as SPIR-V.
    signatures: Option<HashMap<String, Vec<Parameter>>>,
    device: Device,
    context: Context,
}

impl Program {
    pub fn from_spirv(queue: &Queue, module: &[u8], options: &str) -> Result<Self> {
        let device = queue.device();
        if device.info().code_format != Some(CodeFormat::Spirv) {
            return Err(Error::Unsupported(format!(
                "{device} takes no SPIR-V; use an OpenCL or Level Zero device that does"
            )));
        }
        let signatures = spirv::signatures(module)?;
        Self::build(queue, Source::Spirv(module), options, Some(signatures))
    }

    /// Compiles OpenCL C.
    pub fn from_source(queue: &Queue, source: &str, options: &str) -> Result<Self> {
        Self::build(queue, Source::OpenClC(source), options, None)
    }

    /// Loads what [`binary`](Self::binary) gave on this device and driver version, or PTX.
    /// Drivers trust these bytes.
    pub fn from_binary(queue: &Queue, binary: &[u8], options: &str) -> Result<Self> {
        Self::build(queue, Source::Binary(binary), options, None)
    }

    /// The built code, or `None` if the driver does not give it out.
    pub fn binary(&self) -> Result<Option<Vec<u8>>> {
        self.device().platform().driver()?.binary(&self.0.object)
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.find_kernel(name)?
            .ok_or_else(|| Error::Invalid(format!("the program has no kernel named {name:?}")))
    }

    pub fn find_kernel(&self, name: &str) -> Result<Option<Kernel>> {
        let declared = self.0.signatures.as_ref().map(|signatures| signatures.get(name));
        if declared == Some(None) || name.contains('\0') {
            return Ok(None);
        }
        let created = self.device().platform().driver()?.create_kernel(&self.0.object, name)?;
        Ok(created.map(|(object, mut info)| {
            info.parameters = declared.flatten().cloned().or(info.parameters);
            Kernel::new(self.clone(), name, object, info)
        }))
    }

    pub fn device(&self) -> Device {
        self.0.device
    }

    pub fn context(&self) -> &Context {
        &self.0.context
    }

    fn build(
        queue: &Queue,
        source: Source<'_>,
        options: &str,
        signatures: Option<HashMap<String, Vec<Parameter>>>,
    ) -> Result<Self> {
        let device = queue.device();
        let object = device.platform().driver()?.build(queue.target(), source, options)?;
        Ok(Self(Arc::new(Inner { object, signatures, device, context: queue.context().clone() })))
    }
}
