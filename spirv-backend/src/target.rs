//! What the lowering needs to know about SPIR-V devices.

use inkwell::AddressSpace;
use inkwell::attributes::AttributeLoc;
use inkwell::module::{Linkage, Module};
use inkwell::targets::{TargetData, TargetTriple};
use inkwell::types::BasicTypeEnum;
use jit_core::Variant;
use jit_core::interface::{Input, LOCAL_ALIGNMENT};
use jit_core::ir::{MathFn, Op, Scalar, Scope};
use jit_core::llvm::{Emitter, Entry, Result, Target, Val};
use rspirv::spirv::{self, MemorySemantics};

/// LLVM's number for the `spir_kernel` calling convention.
const SPIR_KERNEL: u32 = 76;
const GLOBAL: u16 = 1;
const LOCAL: u16 = 3;

pub struct Spirv;

impl Target for Spirv {
    fn configure(&self, module: &Module<'_>) -> Result<()> {
        module.set_triple(&TargetTriple::create("spirv64-unknown-unknown"));
        module.set_data_layout(&TargetData::create("e-i64:64").get_data_layout());
        Ok(())
    }

    fn enter<'c>(&self, e: &Emitter<'c>, variant: &Variant) -> Result<Entry<'c>> {
        let inputs = &variant.interface.inputs;
        let ty = |input: &Input| -> BasicTypeEnum<'c> {
            match input {
                Input::Word(_) => e.ty(Scalar::I64),
                Input::Global { .. } => e.context.ptr_type(GLOBAL.into()).into(),
                Input::Local { .. } => e.context.ptr_type(LOCAL.into()).into(),
            }
        };
        let function = e.define_kernel(&inputs.iter().map(ty).collect::<Vec<_>>());
        function.set_call_conventions(SPIR_KERNEL);
        let mut entry = Entry { function, leaves: Default::default(), memories: Default::default() };
        for ((position, &input), parameter) in (0..).zip(inputs).zip(function.get_param_iter()) {
            match input {
                Input::Word(word) => {
                    entry.leaves.insert(Op::Word(word), parameter);
                }
                Input::Global { mem, .. } | Input::Local { mem, .. } => {
                    entry.memories.insert(mem, parameter.into_pointer_value());
                }
            }
            if variant.exclusive && matches!(input, Input::Global { .. }) {
                function.add_attribute(AttributeLoc::Param(position), e.attribute("noalias", 0));
            }
        }
        for &(mem, bytes) in &variant.interface.fixed {
            let ty = e.context.i64_type().array_type(bytes.div_ceil(8).max(1) as u32);
            let array = e.module.add_global(ty, Some(AddressSpace::from(LOCAL)), "");
            array.set_initializer(&ty.get_undef());
            array.set_linkage(Linkage::Internal);
            array.set_alignment(LOCAL_ALIGNMENT as u32);
            entry.memories.insert(mem, array.as_pointer_value());
        }
        for axis in 0..variant.item.rank {
            // SYCL's last dimension is the fastest, and OpenCL's first.
            let dimension = e.constant(Scalar::I32, (variant.item.rank - 1 - axis).into());
            let own = if variant.item.grouped { "LocalInvocationId" } else { "GlobalInvocationId" };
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
            Scope::WorkItem => "singlethread",
            Scope::SubGroup => "subgroup",
            Scope::WorkGroup => "workgroup",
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
