//! Shows what a launch would be compiled to, without running it or touching the caches.

use std::sync::Arc;

use jit_core::{Function, GpuFacts, Library, MergeTypes, Specialisation};
use runtime::{Aspect, Queue};

use crate::arguments::Arguments;
use crate::build::BackEnd;
use crate::launch::check_writes;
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
        let gpu = if back_end.is_gpu() { gpu::facts(args) } else { GpuFacts::default() };
        let seen = typed.observe(&args.words, check_writes(function, &typed, args)?, is_eager()).with(gpu);
        let variant = back_end.variant(&typed, &seen.wanted)?;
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
        let device = runtime::Device::native_cpu();
        args.geometry().validate(device)?;
        let _caches = using_caches()?;
        let typed = specialise(function, args, true, library)?;
        crate::launch::check_limits(&typed, args, device)?;
        check_writes(function, &typed, args)?;
        Ok(typed.merge_types())
    }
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
