//! What the lowering needs to know about SPIR-V devices.

use inkwell::attributes::AttributeLoc;
use inkwell::module::Module;
use inkwell::targets::{TargetData, TargetTriple};
use jit_core::Variant;
use jit_core::ir::{MathFn, Op, Scalar, Scope};
use jit_core::llvm::{Emitter, Entry, Result, Target, Val, device};
use rspirv::spirv::{self, MemorySemantics};

/// LLVM's number for the `spir_kernel` calling convention.
const SPIR_KERNEL: u32 = 76;

pub struct Spirv;

impl Target for Spirv {
    fn configure(&self, module: &Module<'_>) -> Result<()> {
        module.set_triple(&TargetTriple::create("spirv64-unknown-unknown"));
        module.set_data_layout(&TargetData::create("e-i64:64").get_data_layout());
        Ok(())
    }

    fn enter<'c>(&self, e: &Emitter<'c>, variant: &Variant) -> Result<Entry<'c>> {
        let mut entry = device::define_kernel(e, variant, e.context.ptr_type(device::LOCAL.into()).into(), 0);
        entry.function.set_call_conventions(SPIR_KERNEL);
        for (mem, parameter) in device::local_parameters(&entry, variant) {
            entry.memories.insert(mem, parameter.into_pointer_value());
        }
        let fixed = variant.interface.fixed.iter();
        entry.memories.extend(fixed.map(|&(mem, bytes)| (mem, device::local_array(e, bytes))));
        for (dimension, axis) in variant.dimensions() {
            let dimension = e.constant(Scalar::I32, dimension as u64);
            let grouped = variant.item.grouped || variant.blocks.is_some();
            let own = if grouped { "LocalInvocationId" } else { "GlobalInvocationId" };
            for (op, name) in [(Op::Id(axis), own), (Op::GroupId(axis), "WorkgroupId")] {
                entry.leaves.insert(
                    op,
                    e.call_pure(&format!("__spirv_BuiltIn{name}"), e.ty(Scalar::I64), &[dimension])?,
                );
            }
        }
        Ok(entry)
    }

    fn math<'c>(&self, e: &Emitter<'c>, function: MathFn, operands: &[Val<'c>]) -> Result<Val<'c>> {
        let ty = operands[0].get_type();
        e.call_pure(
            &format!("__spirv_ocl_{}_f{}", function.name(), ty.into_float_type().get_bit_width()),
            ty,
            operands,
        )
    }

    fn barrier(&self, e: &Emitter<'_>, scope: Scope) -> Result<()> {
        let memory = match scope {
            Scope::WorkItem | Scope::SubGroup | Scope::WorkGroup => spirv::Scope::Workgroup,
            Scope::Device => spirv::Scope::Device,
            Scope::System => spirv::Scope::CrossDevice,
        };
        let semantics = MemorySemantics::SEQUENTIALLY_CONSISTENT
            | MemorySemantics::WORKGROUP_MEMORY
            | MemorySemantics::CROSS_WORKGROUP_MEMORY;
        let operands = [spirv::Scope::Workgroup as u32, memory as u32, semantics.bits()]
            .map(|operand| e.constant(Scalar::I32, operand.into()));
        let site = e.call_site("__spirv_ControlBarrier", None, &operands)?;
        site.add_attribute(AttributeLoc::Function, e.attribute("convergent", 0));
        Ok(())
    }

    fn scope_name(&self, scope: Scope) -> &'static str {
        match scope {
            // OpenCL has no atomics of one item's scope, and a device's sub-groups may be smaller than ours.
            Scope::WorkItem | Scope::SubGroup | Scope::WorkGroup => "workgroup",
            Scope::Device => "device",
            Scope::System => "",
        }
    }

    /// A device need not have a half type, but all can load and store one.
    fn convert_half<'c>(&self, e: &Emitter<'c>, op: Op, operand: Val<'c>) -> Result<Val<'c>> {
        let (name, ty) = if op == Op::HalfToFloat {
            ("__syclone_half_to_float", Scalar::F32)
        } else {
            ("__syclone_float_to_half", Scalar::I16)
        };
        e.call_pure(name, e.ty(ty), &[operand])
    }
}
