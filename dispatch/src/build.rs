//! Turns a variant into code for a device, by way of the disk cache.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use inkwell::context::Context;
use inkwell::module::Module;
use jit_core::interface::Interface;
use jit_core::ir::Effect;
use jit_core::llvm::{self, Target};
use jit_core::{Facts, Gpu, Machine, Specialisation, Variant, disk};
use runtime::{CodeFormat, CostEstimate, Device, Queue};

use crate::cache::Counts;
use crate::device_code::DeviceCode;
use crate::{Error, Result, gpu};

/// The name of PoCL's platform.
const POCL: &str = "Portable Computing Language";

/// A variant that is ready to run. Launches in flight hold it.
pub(crate) struct Executable {
    pub typed: Arc<Specialisation>,
    pub interface: Interface,
    pub code: Code,
}

pub(crate) enum Code {
    Native { code: cpu_backend::Code, tile: [u64; 3], cost: CostEstimate },
    Device(DeviceCode),
}

/// The back end for one kind of code.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BackEnd {
    Native,
    /// `rereads` says that the driver needs [`spirv_backend::forbid_rereads`].
    Spirv {
        rereads: bool,
    },
    SpirvGpu(Gpu),
    Ptx {
        capability: u32,
        gpu: Gpu,
    },
}

impl BackEnd {
    pub fn of(device: Device) -> Result<Self> {
        let unsupported = || {
            runtime::Error::Unsupported(format!(
                "{device} takes no SPIR-V, so it cannot run syclone's kernels"
            ))
        };
        let gpu = |nvidia| Gpu {
            local_bytes: device.info().local_memory,
            max_threads: device.info().max_group_size,
            independent_threads: nvidia,
            shuffles: nvidia,
        };
        Ok(match device.info().code_format.ok_or_else(unsupported)? {
            CodeFormat::Native => Self::Native,
            CodeFormat::Spirv if gpu::is_gpu(device) => Self::SpirvGpu(gpu(false)),
            CodeFormat::Spirv => Self::Spirv { rereads: device.platform().info().name == POCL },
            CodeFormat::Ptx => {
                Self::Ptx { capability: runtime::cuda::compute_capability(device)?, gpu: gpu(true) }
            }
        })
    }

    /// SPIR-V as `device` would get it, or else as a CPU's driver would.
    pub fn spirv(device: Device) -> Self {
        let is_spirv = |own: &Self| matches!(own, Self::Spirv { .. } | Self::SpirvGpu(_));
        Self::of(device).ok().filter(is_spirv).unwrap_or(Self::Spirv { rereads: false })
    }

    /// PTX as `device` would get it, or else as an H100 would.
    pub fn ptx(device: Device) -> Self {
        let h100 = Self::Ptx {
            capability: 90,
            gpu: Gpu { local_bytes: 227 << 10, max_threads: 1024, independent_threads: true, shuffles: true },
        };
        Self::of(device).ok().filter(|own| matches!(own, Self::Ptx { .. })).unwrap_or(h100)
    }

    pub fn is_gpu(self) -> bool {
        matches!(self, Self::SpirvGpu(_) | Self::Ptx { .. })
    }

    pub fn machine(self) -> Result<Machine> {
        Ok(match self {
            Self::Native => cpu_backend::Host::get()?.machine(runtime::thread_count()? as u64)?,
            Self::Spirv { .. } => Machine::Device,
            Self::SpirvGpu(gpu) | Self::Ptx { gpu, .. } => Machine::Gpu(gpu),
        })
    }

    pub fn variant(self, typed: &Specialisation, facts: &Facts) -> Result<Variant> {
        Ok(typed.variant(facts, self.machine()?)?)
    }

    /// Lowers a variant in a context of its own, and hands the module to `work`.
    pub fn with_module<T>(
        self,
        variant: &Variant,
        work: impl FnOnce(&Module<'_>) -> Result<T, jit_core::codegen::Error>,
    ) -> Result<T> {
        let target: &dyn Target = match self {
            Self::Native => cpu_backend::Host::get()?,
            Self::Spirv { .. } | Self::SpirvGpu(_) => &spirv_backend::Spirv,
            Self::Ptx { .. } => &ptx_backend::Ptx,
        };
        let context = Context::create();
        let (module, body) = (llvm::lower(&context, variant, target)?, &variant.program.body);
        if self == (Self::Spirv { rereads: true }) && (body.has_loop() || body.any_effect(Effect::is_barrier))
        {
            spirv_backend::forbid_rereads(&module);
        }
        Ok(work(&module)?)
    }

    /// An object file, a SPIR-V module or PTX.
    pub fn compile(self, variant: &Variant) -> Result<Vec<u8>> {
        match self {
            Self::Native => self.with_module(variant, cpu_backend::compile),
            Self::Spirv { .. } | Self::SpirvGpu(_) => {
                let words = self.with_module(variant, spirv_backend::translate)?;
                let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                dump(&bytes, "spv").map(|()| bytes)
            }
            Self::Ptx { capability, .. } => {
                let compile =
                    |module: &Module<'_>| ptx_backend::compile(module, capability, &runtime::package_dirs());
                let bytes = self.with_module(variant, compile)?.into_bytes();
                dump(&bytes, "ptx").map(|()| bytes)
            }
        }
    }
}

/// Writes a device's code to `SYCLONE_DUMP_DIR`, if that is set.
fn dump(bytes: &[u8], extension: &str) -> Result<()> {
    let Some(folder) = std::env::var_os("SYCLONE_DUMP_DIR").filter(|folder| !folder.is_empty()) else {
        return Ok(());
    };
    let path = std::path::Path::new(&folder).join(format!("{}.{extension}", blake3::hash(bytes)));
    std::fs::write(&path, bytes)
        .map_err(|error| Error::Launch(format!("cannot write {}: {error}", path.display())))
}

pub(crate) fn build(
    typed: &Arc<Specialisation>,
    facts: &Facts,
    queue: &Queue,
    counts: &Counts,
) -> Result<Executable> {
    let back_end = BackEnd::of(queue.device())?;
    let variant = back_end.variant(typed, facts)?;
    let key = typed.options.cache.then(|| key(&variant, queue.device())).transpose()?;
    let load = |bytes: Vec<u8>| -> Result<Code> {
        Ok(if back_end == BackEnd::Native {
            Code::Native {
                code: cpu_backend::load(&bytes, &typed.title())?,
                tile: variant.tile,
                cost: CostEstimate::default(),
            }
        } else {
            Code::Device(DeviceCode::new(bytes, variant.blocks, typed.loops, queue)?)
        })
    };
    // An entry that does not load, as when a library has gone, is a miss like any other.
    if let Some(code) = key.as_ref().and_then(disk::get).and_then(|bytes| load(bytes).ok()) {
        counts.disk_hits.fetch_add(1, Relaxed);
        return Ok(Executable { typed: typed.clone(), interface: variant.interface, code });
    }
    let bytes = back_end.compile(&variant)?;
    let code = load(bytes.clone())?;
    counts.compiles.fetch_add(1, Relaxed);
    if let Some(key) = key {
        let binary = if let Code::Device(code) = &code { code.binary() } else { None };
        disk::put(&key, &binary.unwrap_or(bytes));
    }
    Ok(Executable { typed: typed.clone(), interface: variant.interface, code })
}

/// Everything that the code depends on. Sites are only numbers, so it holds no name, path or line
/// unless the code has line information.
fn key(variant: &Variant, device: Device) -> Result<[u8; 32]> {
    let Variant { program, interface, item, tile, tiling: _, blocks, fastmath, exclusive, lines } = variant;
    let machine = if device.is_native_cpu() {
        let host = cpu_backend::Host::get()?;
        [&host.triple, &host.cpu, &host.features]
    } else {
        [&device.info().vendor, &device.info().name, &device.info().driver_version]
    };
    let text = format!(
        "{} {} {machine:?} {interface:?} {item} {tile:?} {blocks:?} {fastmath} {exclusive}\n{program}{}",
        disk::BUILD_ID,
        device.backend(),
        lines.as_ref().map(|lines| lines.describe(program)).unwrap_or_default()
    );
    Ok(blake3::hash(text.as_bytes()).into())
}
