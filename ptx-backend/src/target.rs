//! What the lowering needs to know about NVIDIA GPUs.
//!
//! The kernel follows the conventions of the runtime's `cuda` driver: local-memory arguments arrive as
//! offsets, and the launch's first block and what [`signals`] needs follow the arguments.

use inkwell::attributes::AttributeLoc;
use inkwell::module::Module;
use inkwell::values::{BasicValue, InstructionOpcode as Code};
use jit_core::Variant;
use jit_core::interface::{Interface, LOCAL_ALIGNMENT};
use jit_core::ir::{MathFn, Mem, Op, Scalar, Scope};
use jit_core::llvm::{Emitter, Entry, Result, Target, Val, device};
use llvm_sys::LLVMRealPredicate;

use crate::{Error, signals};

pub struct Ptx;

/// The size of one more local-memory argument, after the inputs, if the kernel takes one. It holds the
/// fixed local memories when they are too large to be declared.
pub fn extra_local_bytes(interface: &Interface) -> Option<u64> {
    const DECLARABLE: u64 = 48 << 10;
    let (_, offset) = interface.fixed_offsets().last()?;
    Some(offset + interface.fixed.last()?.1).filter(|&bytes| bytes > DECLARABLE - LOCAL_ALIGNMENT)
}

impl Target for Ptx {
    fn configure(&self, module: &Module<'_>) -> Result<()> {
        crate::GENERATORS[0].configure(module)
    }

    fn enter<'c>(&self, e: &Emitter<'c>, variant: &Variant) -> Result<Entry<'c>> {
        let (interface, threads) = (&variant.interface, variant.blocks.and_then(|blocks| blocks.threads));
        let has_extra = extra_local_bytes(interface).is_some();
        let mut entry = device::define_kernel(
            e,
            variant,
            e.ty(Scalar::I64),
            usize::from(has_extra) + 3 + signals::PARAMETERS,
        );
        entry.function.set_call_conventions(PTX_KERNEL);
        // This limits each thread's registers to what lets the block run.
        let most = threads.map_or(MAX_THREADS, |threads| threads.iter().product::<u64>().min(MAX_THREADS));
        let limit = e.context.create_string_attribute("nvvm.maxntid", &most.to_string());
        entry.function.add_attribute(AttributeLoc::Function, limit);
        if variant.blocks.is_some_and(|blocks| blocks.signals) {
            let signals = e.context.create_string_attribute(signals::SIGNALS, "");
            entry.function.add_attribute(AttributeLoc::Function, signals);
        }
        entry.memories.get(&Mem::STATUS).inspect(|status| status.set_name(signals::STATUS));
        let parameters = entry.function.get_params();
        let (extra, first_block) = parameters[interface.inputs.len()..].split_at(has_extra.into());

        let dynamic = dynamic_memory(e);
        for (mem, offset) in device::local_parameters(&entry, variant) {
            entry.memories.insert(mem, e.offset(Scalar::I8, dynamic, offset).into_pointer_value());
        }
        for ((mem, offset), &(_, bytes)) in interface.fixed_offsets().zip(&interface.fixed) {
            let address = extra.first().map_or_else(
                || device::local_array(e, bytes),
                |&start| {
                    let start = e.offset(Scalar::I8, dynamic, start);
                    e.offset(Scalar::I8, start, e.constant(Scalar::I64, offset)).into_pointer_value()
                },
            );
            entry.memories.insert(mem, address);
        }

        for (dimension, axis) in variant.dimensions() {
            let most = threads.map_or(MAX_THREADS, |threads| threads[usize::from(axis)]);
            let id = register(e, "tid", dimension, most)?;
            let block = e.binary(
                Code::Add,
                register(e, "ctaid", dimension, i32::MAX as u64)?,
                first_block[dimension],
            )?;
            entry.leaves.extend([(Op::Id(axis), id), (Op::GroupId(axis), block)]);
        }
        Ok(entry)
    }

    fn math<'c>(&self, e: &Emitter<'c>, function: MathFn, operands: &[Val<'c>]) -> Result<Val<'c>> {
        let ty = operands[0].get_type();
        let suffix = if ty == e.ty(Scalar::F32) { "f" } else { "" };
        let result = e.call_pure(&format!("__nv_{}{suffix}", function.name()), ty, operands)?;
        if function != MathFn::Hypot || !suffix.is_empty() {
            return Ok(result);
        }
        // libdevice's rounding error overflows at the largest double. Where one side is too short to
        // matter, the answer is the other.
        let (x, y) = (e.intrinsic("fabs", &operands[..1])?, e.intrinsic("fabs", &operands[1..])?);
        [(x, y), (y, x)].into_iter().try_fold(result, |result, (long, short)| {
            let negligible =
                e.binary(Code::FMul, long, e.constant(Scalar::F64, 0.5f64.powi(27).to_bits()))?;
            Ok(e.select(e.compare_floats(LLVMRealPredicate::LLVMRealOLT, short, negligible), long, result))
        })
    }

    fn barrier(&self, e: &Emitter<'_>, scope: Scope) -> Result<()> {
        // The barrier itself orders memory only within the block.
        let wider = match scope {
            Scope::WorkItem | Scope::SubGroup | Scope::WorkGroup => None,
            Scope::Device => Some("llvm.nvvm.membar.gl"),
            Scope::System => Some("llvm.nvvm.membar.sys"),
        };
        let fence = || wider.map(|name| e.call_site(name, None, &[])).transpose();
        fence()?;
        e.call_site("llvm.nvvm.barrier.cta.sync.aligned.all", None, &[e.constant(Scalar::I32, 0)])?;
        fence().map(drop)
    }

    fn shuffle<'c>(&self, e: &Emitter<'c>, value: Val<'c>, ty: Scalar, from: Val<'c>) -> Result<Val<'c>> {
        let (word, wide, whole) = (e.ty(Scalar::I32), e.ty(Scalar::I64), e.ty(Scalar::int(ty.bytes())));
        // The instruction reads the low five bits of the lane, and does not wait for threads that do not exist.
        let (lane, everyone, last) = (
            e.cast(Code::Trunc, from, word)?,
            e.constant(Scalar::I32, u32::MAX.into()),
            e.constant(Scalar::I32, 31),
        );
        let bits = e.cast(Code::ZExt, e.cast(Code::BitCast, value, whole)?, wide)?;
        let mut sent = e.constant(Scalar::I64, 0);
        for offset in (0..ty.bits()).step_by(32) {
            let offset = e.constant(Scalar::I64, offset.into());
            let own = e.cast(Code::Trunc, e.binary(Code::LShr, bits, offset)?, word)?;
            let got = e.call("llvm.nvvm.shfl.sync.idx.i32", word, &[everyone, own, lane, last])?;
            sent = e.binary(Code::Or, sent, e.binary(Code::Shl, e.cast(Code::ZExt, got, wide)?, offset)?)?;
        }
        e.cast(Code::BitCast, e.cast(Code::Trunc, sent, whole)?, e.ty(ty))
    }

    /// PTX has no scope narrower than the block, and a wider scope is always right.
    fn scope_name(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::WorkItem | Scope::SubGroup | Scope::WorkGroup => "block",
            Scope::Device => "device",
            Scope::System => "",
        }
    }
}

/// LLVM's number for the `ptx_kernel` calling convention.
const PTX_KERNEL: u32 = 71;

const MAX_THREADS: u64 = 1024;

/// Reads a special register, whose value is below `end`, as an i64.
fn register<'c>(e: &Emitter<'c>, name: &str, dimension: usize, end: u64) -> Result<Val<'c>> {
    let name = format!("llvm.nvvm.read.ptx.sreg.{name}.{}", ["x", "y", "z"][dimension]);
    let value = e.call(&name, e.ty(Scalar::I32), &[])?;
    let range = e.context.metadata_node(&[0, end].map(|bound| e.constant(Scalar::I32, bound).into()));
    if let Some(call) = value.as_instruction_value() {
        call.set_metadata(range, e.context.get_kind_id("range")).map_err(|error| Error(error.to_string()))?;
    }
    e.cast(Code::ZExt, value, e.ty(Scalar::I64))
}

/// The start of the shared memory whose size each launch decides.
fn dynamic_memory<'c>(e: &Emitter<'c>) -> Val<'c> {
    let array =
        e.module.add_global(e.context.i8_type().array_type(0), Some(device::LOCAL.into()), "launch_local");
    array.set_alignment(16);
    array.as_pointer_value().into()
}
