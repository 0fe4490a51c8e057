//! What the targets for devices have in common: a kernel whose parameters are its inputs.

use inkwell::attributes::AttributeLoc;
use inkwell::module::Linkage;
use inkwell::types::BasicTypeEnum;
use inkwell::values::PointerValue;

use super::{Emitter, Entry};
use crate::Variant;
use crate::interface::{Input, LOCAL_ALIGNMENT};
use crate::ir::{Op, Scalar};

/// LLVM's address spaces for global and local memory, which SPIR-V and PTX agree on.
pub const GLOBAL: u16 = 1;
pub const LOCAL: u16 = 3;

/// Defines a kernel with a parameter for each input, and then `extra` more of type i64. The caller adds
/// the ids and the fixed local memories to the entry.
pub fn define_kernel<'c>(e: &Emitter<'c>, variant: &Variant, convention: u32, extra: usize) -> Entry<'c> {
    let (inputs, word) = (&variant.interface.inputs, e.ty(Scalar::I64));
    let ty = |input: &Input| -> BasicTypeEnum<'c> {
        match input {
            Input::Word(_) => word,
            Input::Global { .. } => e.context.ptr_type(GLOBAL.into()).into(),
            Input::Local { .. } => e.context.ptr_type(LOCAL.into()).into(),
        }
    };
    let function = e.define_kernel(&inputs.iter().map(ty).chain(vec![word; extra]).collect::<Vec<_>>());
    function.set_call_conventions(convention);
    let mut entry = Entry { function, leaves: Default::default(), memories: Default::default() };
    for ((position, &input), parameter) in (0..).zip(inputs).zip(function.get_param_iter()) {
        match input {
            Input::Word(word) => entry.leaves.extend([(Op::Word(word), parameter)]),
            Input::Global { mem, .. } | Input::Local { mem, .. } => {
                entry.memories.insert(mem, parameter.into_pointer_value());
            }
        }
        if let Input::Global { written, .. } = input
            && variant.exclusive
        {
            // With both, a GPU reads through its constant-data path.
            for name in ["noalias"].into_iter().chain((!written).then_some("readonly")) {
                function.add_attribute(AttributeLoc::Param(position), e.attribute(name, 0));
            }
        }
    }
    entry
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
