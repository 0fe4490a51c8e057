//! Compiles an LLVM module to PTX, which NVIDIA's driver assembles.
//!
//! The module holds a `ptx_kernel` named `kernel`, and may call libdevice's `__nv_*` functions.

mod anchors;
mod atomics;
mod counting;
mod libdevice;
mod mending;
mod signals;
mod target;

use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::LazyLock;

use inkwell::module::Module;
use inkwell::targets::{InitializationConfig, Target};
use inkwell::values::{InstructionOpcode, InstructionValue};
use jit_core::codegen::Generator;

pub use jit_core::codegen::Error;
pub use target::{Ptx, extra_local_bytes};

/// Optimises `module` in place, and returns PTX for a GPU of this compute capability, such as 90.
///
/// If the module needs libdevice, that is looked for in `package_dirs` and in CUDA toolkits.
pub fn compile(module: &Module, capability: u32, package_dirs: &[PathBuf]) -> Result<String, Error> {
    let newest = ARCHITECTURES.iter().rposition(|&architecture| architecture <= capability);
    let generator =
        &GENERATORS[newest.ok_or_else(|| Error(format!("sm_{capability} is too old for syclone")))?];
    generator.configure(module)?;
    atomics::add_fences(module);
    signals::gate_faults(module)?;
    libdevice::link(module, package_dirs)?;
    let amend = |module: &Module| {
        counting::predicate_counts(module)?;
        anchors::anchor_slow_operations(module)?;
        signals::signal_end(module)
    };
    Ok(mending::mend(&generator.amended_assembly(module, PASSES, amend)?))
}

/// PTX runs on every GPU that is newer than its target, and later targets add nothing that is used here.
const ARCHITECTURES: [u32; 3] = [70, 80, 90];

static GENERATORS: LazyLock<[Generator; ARCHITECTURES.len()]> = LazyLock::new(|| {
    Target::initialize_nvptx(&InitializationConfig::default());
    // Drivers have taken this version of PTX since CUDA 11.8.
    ARCHITECTURES
        .map(|architecture| Generator::new("nvptx64-nvidia-cuda", &format!("sm_{architecture}"), "+ptx78"))
});

/// `nvvm-reflect` settles libdevice's questions about the target, so that the other answers fold away.
/// `sink` moves each item's arithmetic down to its guarded store, which leaves a thread's loads together.
const PASSES: &CStr = c"nvvm-reflect,always-inline,globaldce,\
    function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),\
    loop(indvars),loop-unroll<O3>,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,sink,infer-alignment)";

/// Every instruction with this opcode, gathered so that the module can be changed meanwhile.
fn instructions<'c>(module: &Module<'c>, opcode: InstructionOpcode) -> Vec<InstructionValue<'c>> {
    let blocks = module.get_functions().flat_map(|function| function.get_basic_blocks());
    blocks
        .flat_map(|block| block.get_instructions())
        .filter(|instruction| instruction.get_opcode() == opcode)
        .collect()
}
