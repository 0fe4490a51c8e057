//! Puts atomics into a form that LLVM's code generator for PTX gets right.

use inkwell::module::Module;
use inkwell::values::AsValueRef;
use llvm_sys::LLVMAtomicOrdering::{self, *};
use llvm_sys::core::*;

/// Renames the synchronisation scopes, and orders each `atomicrmw` with fences: LLVM 22 emits every one
/// as a relaxed `atom`, whatever it asks for.
pub fn legalise(module: &Module) {
    let (context, builder) = (module.get_context(), module.get_context().create_builder());
    // SAFETY: the name is passed with its length.
    let scope = |name: &str| unsafe { LLVMGetSyncScopeID(context.raw(), name.as_ptr().cast(), name.len()) };
    // PTX has no scope narrower than the block, and a wider scope is always right.
    let (narrow, block) = (["singlethread", "subgroup", "workgroup"].map(scope), scope("block"));

    let blocks = module.get_functions().flat_map(|function| function.get_basic_blocks());
    let instructions: Vec<_> = blocks.flat_map(|block| block.get_instructions()).collect();
    for instruction in instructions.iter().map(AsValueRef::as_value_ref) {
        // SAFETY: only atomics are asked for their scope, and only an `atomicrmw` for its ordering. That
        // never ends a block, so it has a next instruction.
        unsafe {
            if LLVMIsAtomic(instruction) == 0 {
                continue;
            }
            if narrow.contains(&LLVMGetAtomicSyncScopeID(instruction)) {
                LLVMSetAtomicSyncScopeID(instruction, block);
            }
            if LLVMIsAAtomicRMWInst(instruction).is_null() {
                continue;
            }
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
