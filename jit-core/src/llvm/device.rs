//! What the targets for devices have in common: a kernel whose parameters are its inputs.

use inkwell::attributes::AttributeLoc;
use inkwell::module::Linkage;
use inkwell::types::BasicTypeEnum;
use inkwell::values::PointerValue;

use super::{Emitter, Entry, Val};
use crate::interface::{Input, LOCAL_ALIGNMENT};
use crate::ir::{Effect, Mem, Op, Scalar};
use crate::{Blocks, Variant};

/// LLVM's address spaces for global and local memory, which SPIR-V and PTX agree on.
pub const GLOBAL: u16 = 1;
pub const LOCAL: u16 = 3;

/// Defines a kernel with a parameter for each input, and then `extra` more of type i64. Local memory
/// arrives as a `local`. The caller adds that memory and the ids to the entry.
pub fn define_kernel<'c>(
    e: &Emitter<'c>,
    variant: &Variant,
    local: BasicTypeEnum<'c>,
    extra: usize,
) -> Entry<'c> {
    let (inputs, word) = (&variant.interface.inputs, e.ty(Scalar::I64));
    let ty = |input: &Input| match input {
        Input::Word(_) => word,
        Input::Global { .. } => e.context.ptr_type(GLOBAL.into()).into(),
        Input::Local { .. } => local,
    };
    let function = e.define_kernel(&inputs.iter().map(ty).chain(vec![word; extra]).collect::<Vec<_>>());
    let mut entry = Entry { function, leaves: Default::default(), memories: Default::default() };
    for ((position, &input), parameter) in (0..).zip(inputs).zip(function.get_param_iter()) {
        if let Input::Word(word) = input {
            entry.leaves.insert(Op::Word(word), parameter);
        }
        let Input::Global { mem, written, .. } = input else { continue };
        entry.memories.insert(mem, parameter.into_pointer_value());
        let add =
            |name, value| function.add_attribute(AttributeLoc::Param(position), e.attribute(name, value));
        // An atomic is there to see what others write.
        let is_atomic =
            |effect: &Effect| matches!(effect, Effect::Atomic { access, .. } if access.mem == mem);
        if variant.exclusive && !variant.program.body.any_effect(is_atomic) {
            // With both, a GPU reads through its constant-data path.
            ["noalias"].into_iter().chain((!written).then_some("readonly")).for_each(|name| add(name, 0));
        }
        if variant.blocks.is_some_and(|blocks| blocks.aligned) {
            add("align", Blocks::ALIGNMENT);
        }
    }
    entry
}

/// Each local memory whose size the launch decides, with its parameter.
pub fn local_parameters<'c>(entry: &Entry<'c>, variant: &Variant) -> Vec<(Mem, Val<'c>)> {
    let local = |(input, parameter)| {
        if let &Input::Local { mem, .. } = input { Some((mem, parameter)) } else { None }
    };
    variant.interface.inputs.iter().zip(entry.function.get_param_iter()).filter_map(local).collect()
}

/// Declares uninitialised local memory.
pub fn local_array<'c>(e: &Emitter<'c>, bytes: u64) -> PointerValue<'c> {
    let ty = e.context.i64_type().array_type(bytes.div_ceil(8).max(1) as u32);
    let array = e.module.add_global(ty, Some(LOCAL.into()), "local");
    array.set_initializer(&ty.get_undef());
    array.set_linkage(Linkage::Internal);
    array.set_alignment(LOCAL_ALIGNMENT as u32);
    array.as_pointer_value()
}
