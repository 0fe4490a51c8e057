//! Undoes one of LLVM's simplifications: it turns `if c: n += 1` into `n += int(c)`. That takes a GPU two
//! instructions, where the original is one predicated addition.

use inkwell::module::Module;
use inkwell::values::{BasicValue, BasicValueEnum, InstructionOpcode, InstructionValue, IntValue};
use jit_core::codegen::Error;

use crate::instructions;

pub fn predicate_counts(module: &Module) -> Result<(), Error> {
    let builder = module.get_context().create_builder();
    for sum in instructions(module, InstructionOpcode::Add) {
        let parts = |side| Some((condition(operand(sum, side)?)?, operand(sum, 1 - side)?));
        let Some((cond, count)) = parts(1).or_else(|| parts(0)) else { continue };
        builder.position_before(&sum);
        let more = builder.build_int_add(count, count.get_type().const_int(1, false), "")?;
        if let Some(chosen) = builder.build_select(cond, more, count, "")?.as_instruction_value() {
            sum.replace_all_uses_with(&chosen);
            sum.erase_from_basic_block();
        }
    }
    Ok(())
}

/// `c`, if `value` is `int(c)`.
fn condition(value: IntValue) -> Option<IntValue> {
    let extension = value.as_instruction().filter(|source| source.get_opcode() == InstructionOpcode::ZExt)?;
    operand(extension, 0).filter(|cond| cond.get_type().get_bit_width() == 1)
}

fn operand(instruction: InstructionValue, index: u32) -> Option<IntValue> {
    let BasicValueEnum::IntValue(value) = instruction.get_operand(index)?.value()? else { return None };
    Some(value)
}
