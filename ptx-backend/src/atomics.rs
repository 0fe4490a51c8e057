//! Orders each `atomicrmw` with fences: LLVM 22 emits every one as a relaxed `atom`, whatever it asks for.

use inkwell::module::Module;
use inkwell::values::{AsValueRef, InstructionOpcode};
use llvm_sys::LLVMAtomicOrdering::{self, *};
use llvm_sys::core::*;

use crate::instructions;

pub fn add_fences(module: &Module) {
    let builder = module.get_context().create_builder();
    for instruction in instructions(module, InstructionOpcode::AtomicRMW).iter().map(AsValueRef::as_value_ref)
    {
        // SAFETY: an `atomicrmw` has a scope and an ordering. It never ends a block, so it has a next instruction.
        unsafe {
            let places = [instruction, LLVMGetNextInstruction(instruction)];
            for (place, fence) in places.into_iter().zip(fences(LLVMGetOrdering(instruction))) {
                if let Some(ordering) = fence {
                    LLVMPositionBuilderBefore(builder.as_mut_ptr(), place);
                    let scope = LLVMGetAtomicSyncScopeID(instruction);
                    LLVMBuildFenceSyncScope(builder.as_mut_ptr(), ordering, scope, c"".as_ptr());
                }
            }
            LLVMSetOrdering(instruction, LLVMAtomicOrderingMonotonic);
        }
    }
}

/// The fences before and after a relaxed operation that give it `ordering`.
fn fences(ordering: LLVMAtomicOrdering) -> [Option<LLVMAtomicOrdering>; 2] {
    let (release, acquire) = (Some(LLVMAtomicOrderingRelease), Some(LLVMAtomicOrderingAcquire));
    match ordering {
        LLVMAtomicOrderingNotAtomic | LLVMAtomicOrderingUnordered | LLVMAtomicOrderingMonotonic => {
            [None, None]
        }
        LLVMAtomicOrderingAcquire => [None, acquire],
        LLVMAtomicOrderingRelease => [release, None],
        LLVMAtomicOrderingAcquireRelease => [release, acquire],
        LLVMAtomicOrderingSequentiallyConsistent => [Some(ordering), acquire],
    }
}
