//! Keeps PoCL from making a load again after a barrier, where it should keep the value.
//!
//! PoCL 7 recomputes a value that crosses a barrier if no instruction behind it has a side effect, and it
//! counts a plain load as having none. It also puts barriers of its own into loops.

use inkwell::AddressSpace;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::Module;
use inkwell::values::{InstructionOpcode, InstructionValue, PointerValue};

/// Makes volatile each load of global or local memory that the kernel may change.
pub fn forbid_rereads(module: &Module) {
    let read_only = Attribute::get_named_enum_kind_id("readonly");
    for function in module.get_functions() {
        let is_constant = |base: PointerValue| {
            (0..).zip(function.get_param_iter()).any(|(position, parameter)| {
                parameter == base
                    && function.get_enum_attribute(AttributeLoc::Param(position), read_only).is_some()
            })
        };
        let instructions = function.get_basic_block_iter().flat_map(|block| block.get_instructions());
        for load in instructions.filter(|instruction| instruction.get_opcode() == InstructionOpcode::Load) {
            let is_shared =
                |base: &PointerValue| base.get_type().get_address_space() != AddressSpace::default();
            if base(load).filter(is_shared).is_some_and(|base| !is_constant(base)) {
                load.set_volatile(true).expect("a load can be volatile");
            }
        }
    }
}

/// The start of the memory that an instruction's first operand points into.
fn base(instruction: InstructionValue<'_>) -> Option<PointerValue<'_>> {
    let pointer = instruction.get_operand(0)?.value()?.into_pointer_value();
    let offset =
        pointer.as_instruction().filter(|step| step.get_opcode() == InstructionOpcode::GetElementPtr);
    offset.map_or(Some(pointer), base)
}
