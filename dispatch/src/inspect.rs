//! Shows what a launch would be compiled to, without running it or touching the caches.

use std::sync::Arc;

use jit_core::explain::{Explanation, Footprint};
use jit_core::interface::Interface;
use jit_core::ir::{MathFn, Scalar};
use jit_core::{Facts, Function, GpuFacts, Library, MergeTypes, Specialisation};
use runtime::{Aspect, Device, Queue};

use crate::arguments::Arguments;
use crate::build::BackEnd;
use crate::device_code::DeviceCode;
use crate::launch::{check_limits, check_writes};
use crate::variants::is_eager;
use crate::{Error, Kernel, Result, cache, gpu, placement, using_caches};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// The typed IR, and then the variant for this launch.
    Ir,
    Llvm,
    Spirv,
    Ptx,
    /// The host's assembly code.
    Asm,
}

impl Kernel {
    pub fn inspect(
        &self,
        stage: Stage,
        function: &Arc<Function>,
        args: &mut Arguments,
        queue: Option<&Queue>,
        library: &dyn Library,
    ) -> Result<String> {
        let device = placement::queue(function, args, queue)?.device();
        args.geometry().validate(device)?;
        let _caches = using_caches()?;
        let typed = specialise(function, args, device.has(Aspect::Fp64), library)?;
        let back_end = match stage {
            Stage::Ir | Stage::Llvm => BackEnd::of(device)?,
            Stage::Spirv => BackEnd::spirv(device),
            Stage::Ptx => BackEnd::ptx(device),
            Stage::Asm => BackEnd::Native,
        };
        let variant = back_end.variant(&typed, &wanted_facts(function, &typed, args, back_end)?)?;
        match stage {
            Stage::Ir => {
                Ok(format!("; typed\n{}\n; for this launch on {device}\n{}", typed.text(), variant.program))
            }
            Stage::Llvm => back_end.with_module(&variant, |module| Ok(module.to_string())),
            Stage::Spirv => back_end.with_module(&variant, |module| {
                Ok(spirv_backend::disassemble(&spirv_backend::translate(module)?))
            }),
            Stage::Ptx => String::from_utf8(back_end.compile(&variant)?)
                .map_err(|error| Error::Internal(error.to_string())),
            Stage::Asm => back_end.with_module(&variant, cpu_backend::assembly),
        }
    }

    /// Where a launch would run, and what would be slow in it.
    pub fn explain(
        &self,
        function: &Arc<Function>,
        args: &mut Arguments,
        queue: Option<&Queue>,
        library: &dyn Library,
    ) -> Result<(Device, Explanation)> {
        let queue = placement::queue(function, args, queue)?.clone();
        let device = queue.device();
        args.geometry().validate(device)?;
        let _caches = using_caches()?;
        let (typed, back_end) =
            (specialise(function, args, device.has(Aspect::Fp64), library)?, BackEnd::of(device)?);
        check_limits(&typed, args, device)?;
        let facts = wanted_facts(function, &typed, args, back_end)?;
        let variant = back_end.variant(&typed, &facts)?;
        // Every vector function has a form for the narrowest register.
        let has_vector_form = |function: MathFn, ty: Scalar| {
            cpu_backend::vector_function(function.name(), ty.bits(), 128 / ty.bits()).is_some()
        };
        let mut explanation = typed.explain(&variant, &facts, back_end.machine()?, &has_vector_form)?;
        if let (BackEnd::Ptx { .. }, Some(threads)) = (back_end, explanation.mapping.block()) {
            let code = DeviceCode::new(back_end.compile(&variant)?, variant.blocks, typed.loops, &queue)?;
            explanation.footprint =
                Some(footprint(&code.loaded(&queue)?.kernel, &variant.interface, args, threads)?);
        }
        Ok((device, explanation))
    }

    /// A module for any launch with this signature. It has a parameter for each word of the launch.
    pub fn to_spirv(
        &self,
        function: &Arc<Function>,
        args: &mut Arguments,
        library: &dyn Library,
    ) -> Result<Vec<u8>> {
        let _caches = using_caches()?;
        let (typed, back_end) =
            (specialise(function, args, true, library)?, BackEnd::Spirv { rereads: false });
        let mut variant = back_end.variant(&typed, &typed.general_facts())?;
        variant.interface = variant.interface.completed(&variant.program);
        back_end.compile(&variant)
    }

    pub fn merge_types(
        &self,
        function: &Arc<Function>,
        args: &mut Arguments,
        library: &dyn Library,
    ) -> Result<Arc<MergeTypes>> {
        let device = Device::native_cpu();
        args.geometry().validate(device)?;
        let _caches = using_caches()?;
        let typed = specialise(function, args, true, library)?;
        check_limits(&typed, args, device)?;
        check_writes(function, &typed, args)?;
        Ok(typed.merge_types())
    }
}

/// The facts that a variant would be built for, if this launch were the kernel's first.
fn wanted_facts(
    function: &Function,
    typed: &Specialisation,
    args: &Arguments,
    back_end: BackEnd,
) -> Result<Facts> {
    let gpu = if back_end.is_gpu() { gpu::facts(args) } else { GpuFacts::default() };
    Ok(typed.observe(&args.words, check_writes(function, typed, args)?, is_eager()).with(gpu).wanted)
}

fn footprint(
    kernel: &runtime::Kernel,
    interface: &Interface,
    args: &Arguments,
    threads: u64,
) -> Result<Footprint> {
    let local = interface
        .sized()
        .map(|(_, size)| size.bytes(&args.words))
        .chain(ptx_backend::extra_local_bytes(interface));
    let runtime::cuda::Footprint { registers, occupancy } =
        runtime::cuda::footprint(kernel, threads, local.map(|bytes| bytes as usize))?;
    Ok(Footprint { registers, occupancy, stack_bytes: kernel.info().private_memory })
}

fn specialise(
    function: &Function,
    args: &mut Arguments,
    fp64: bool,
    library: &dyn Library,
) -> Result<Specialisation> {
    cache::prepare(function, args)?;
    Ok(Specialisation::new(function, &args.signature(fp64), library)?)
}
