//! Keeps square roots and quotients in the branches that guard them. The code generator takes them for cheap
//! and would compute them ahead of the branch, where their operands are the ones that take longest.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::Module;
use inkwell::types::BasicType;
use inkwell::values::{AsValueRef, BasicValueEnum, InstructionOpcode, InstructionValue};
use jit_core::codegen::Error;
use llvm_sys::core::LLVMGetFastMathFlags;

use crate::instructions;

/// Passes an operand of each through a move that LLVM cannot see into, on both sides of a branch with weights.
pub fn anchor_slow_operations(module: &Module) -> Result<(), Error> {
    let context = module.get_context();
    let (builder, weights) = (context.create_builder(), context.get_kind_id("prof"));
    let branches = instructions(module, InstructionOpcode::Br);
    let weighted = branches.into_iter().filter(|branch| branch.get_metadata(weights).is_some());
    for block in weighted.flat_map(|branch| branch.get_operands().filter_map(|operand| operand?.block())) {
        for instruction in block.get_instructions() {
            let Some((position, operand)) = slow_operand(instruction) else { continue };
            let (text, constraints) = match operand.get_type() {
                ty if ty == context.f64_type().into() => ("mov.b64 $0, $1;", "=d,d"),
                ty if ty == context.f32_type().into() => ("mov.b32 $0, $1;", "=f,f"),
                _ => continue,
            };
            let ty = operand.get_type().fn_type(&[operand.get_type().into()], false);
            let code =
                context.create_inline_asm(ty, text.into(), constraints.into(), false, false, None, false);
            builder.position_before(&instruction);
            let moved = builder.build_indirect_call(ty, code, &[operand.into()], "")?;
            // With these it does not come between loads that could be made as one.
            for name in ["memory", "nounwind", "willreturn"] {
                let attribute = context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0);
                moved.add_attribute(AttributeLoc::Function, attribute);
            }
            moved.try_as_basic_value().basic().inspect(|&moved| _ = instruction.set_operand(position, moved));
        }
    }
    Ok(())
}

/// The last operand that is not a constant, with its position, of a root or quotient that is rounded correctly.
fn slow_operand(instruction: InstructionValue) -> Option<(u32, BasicValueEnum)> {
    let operand = |position| instruction.get_operand(position)?.value();
    let is_root = instruction.get_opcode() == InstructionOpcode::Call
        && operand(1).is_some_and(|callee| callee.get_name().to_bytes().starts_with(b"llvm.sqrt."));
    let is_slow = is_root || instruction.get_opcode() == InstructionOpcode::FDiv;
    // SAFETY: both operations can have these flags.
    if !is_slow || unsafe { LLVMGetFastMathFlags(instruction.as_value_ref()) } != 0 {
        return None;
    }
    let varies =
        |value: &BasicValueEnum| matches!(value, BasicValueEnum::FloatValue(float) if !float.is_const());
    [1, 0].into_iter().find_map(|position| Some((position, operand(position).filter(varies)?)))
}
