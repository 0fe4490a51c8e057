//! What the lowering needs to know about NVIDIA GPUs.
//!
//! The kernel follows the conventions of the runtime's `cuda` driver: local-memory arguments arrive as
//! offsets, and the launch's first block and its range follow the arguments.

use inkwell::attributes::AttributeLoc;
use inkwell::module::Module;
use inkwell::values::InstructionOpcode as Code;
use jit_core::Variant;
use jit_core::interface::{Interface, LOCAL_ALIGNMENT};
use jit_core::ir::{MathFn, Op, Scalar, Scope};
use jit_core::llvm::{Emitter, Entry, Result, Target, Val, device};
use jit_core::signature::LOCAL_RANGE_WORD;
use llvm_sys::LLVMIntPredicate;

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
        let (interface, item) = (&variant.interface, variant.item);
        let has_extra = extra_local_bytes(interface).is_some();
        let mut entry = device::define_kernel(e, variant, PTX_KERNEL, usize::from(has_extra) + 6);
        let threads = e.context.create_string_attribute("nvvm.maxntid", &most_threads(variant).to_string());
        entry.function.add_attribute(AttributeLoc::Function, threads);
        let parameters = entry.function.get_params();
        let (extra, launch) = parameters[interface.inputs.len()..].split_at(has_extra.into());
        let (first_block, range) = launch.split_at(3);

        let dynamic = dynamic_memory(e);
        for (mem, _) in interface.sized() {
            let offset = e.cast(Code::PtrToInt, entry.memories[&mem].into(), e.ty(Scalar::I64))?;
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

        let mut inside = e.constant(Scalar::Bool, 1);
        // SYCL's last dimension is the fastest, and CUDA's first.
        for (dimension, axis) in (0..item.rank).rev().enumerate() {
            let register = |name| {
                let name = format!("llvm.nvvm.read.ptx.sreg.{name}.{}", ["x", "y", "z"][dimension]);
                e.cast(Code::ZExt, e.call(&name, e.ty(Scalar::I32), &[])?, e.ty(Scalar::I64))
            };
            let (mut id, block) =
                (register("tid")?, e.binary(Code::Add, register("ctaid")?, first_block[dimension])?);
            if !item.grouped {
                id = e.binary(Code::Add, e.binary(Code::Mul, block, register("ntid")?)?, id)?;
                inside = e.binary(
                    Code::And,
                    inside,
                    e.compare(LLVMIntPredicate::LLVMIntULT, id, range[dimension]),
                )?;
            }
            entry.leaves.extend([(Op::Id(axis), id), (Op::GroupId(axis), block)]);
        }
        // A plain range is rounded up to whole blocks.
        let [body, outside] = [(); 2].map(|()| e.context.append_basic_block(entry.function, ""));
        e.builder.build_conditional_branch(inside.into_int_value(), body, outside)?;
        e.builder.position_at_end(outside);
        e.builder.build_return(None)?;
        e.builder.position_at_end(body);
        Ok(entry)
    }

    fn math<'c>(&self, e: &Emitter<'c>, function: MathFn, operands: &[Val<'c>]) -> Result<Val<'c>> {
        let ty = operands[0].get_type();
        let suffix = if ty == e.ty(Scalar::F32) { "f" } else { "" };
        e.call_pure(&format!("__nv_{}{suffix}", function.name()), ty, operands)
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

/// The largest block that the kernel must be able to run in. It limits the registers of each thread.
fn most_threads(variant: &Variant) -> u64 {
    const PLAIN_RANGE: u64 = 256;
    const ANY_GROUP: u64 = 1024;
    if !variant.item.grouped {
        return PLAIN_RANGE;
    }
    let extent = |axis| {
        let word = Op::Word(LOCAL_RANGE_WORD as u32 + u32::from(axis));
        variant.program.pins.iter().find(|(op, _)| *op == word).map(|&(_, extent)| extent)
    };
    (0..variant.item.rank).map(extent).product::<Option<u64>>().map_or(ANY_GROUP, |size| size.min(ANY_GROUP))
}

/// The start of the shared memory whose size each launch decides.
fn dynamic_memory<'c>(e: &Emitter<'c>) -> Val<'c> {
    let array = e.module.add_global(e.context.i8_type().array_type(0), Some(device::LOCAL.into()), "dynamic");
    array.set_alignment(16);
    array.as_pointer_value().into()
}
