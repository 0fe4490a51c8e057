//! Atomic operations and fences.

use inkwell::values::{AsValueRef, BasicValue, InstructionOpcode as Code, InstructionValue};
use llvm_sys::core::{
    LLVMBuildAtomicCmpXchg, LLVMBuildAtomicRMW, LLVMBuildFence, LLVMGetSyncScopeID, LLVMSetAtomicSyncScopeID,
    LLVMSetOrdering,
};
use llvm_sys::prelude::LLVMValueRef;
use llvm_sys::{LLVMAtomicOrdering as Ordering, LLVMAtomicRMWBinOp as Update};

use super::memory::aligned;
use super::{Lowering, Result, Val, left_over};
use crate::codegen::Error;
use crate::ir::{Access, AtomicOp, Order, Scalar, Scope, Sync, Type, Value};

impl<'c> Lowering<'_, 'c> {
    pub(super) fn atomic(
        &mut self,
        op: AtomicOp,
        access: &Access,
        operands: &[Value],
        sync: Sync,
        result: Option<Value>,
    ) -> Result<Option<Val<'c>>> {
        let ty = result
            .or(operands.first().copied())
            .map(|value| self.program.ty(value))
            .ok_or_else(|| left_over("an atomic without a type"))?;
        let operands = self.all(operands)?;
        let address = self.address(access, ty)?;
        self.guarded(access.guard, result.map(|_| ty), |this| {
            Ok(this.atomic_at(op, address, &operands, ty, sync)?.filter(|_| result.is_some()))
        })
    }

    pub(super) fn fence(&self, sync: Sync) -> Result<()> {
        // SAFETY: the builder is in a block, and the typer makes no relaxed fence, which LLVM would refuse.
        unsafe {
            self.scoped(
                LLVMBuildFence(self.e.builder.as_mut_ptr(), ordering(sync.order), 0, c"".as_ptr()),
                sync.scope,
            )
        };
        Ok(())
    }

    fn atomic_at(
        &self,
        op: AtomicOp,
        address: Val<'c>,
        operands: &[Val<'c>],
        ty: Type,
        sync: Sync,
    ) -> Result<Option<Val<'c>>> {
        let (e, pointer) = (&self.e, address.into_pointer_value());
        // A load cannot release and a store cannot acquire, so each keeps the half that applies to it.
        let half = |kept: Order| match sync.order {
            Order::AcqRel => kept,
            Order::Acquire | Order::Release if sync.order != kept => Order::Relaxed,
            order => order,
        };
        let ordered = |instruction: Option<InstructionValue<'c>>, order: Order| {
            aligned(instruction, ty)?;
            // SAFETY: it is a load or a store, with an ordering that it can have.
            instruction.iter().for_each(|instruction| unsafe {
                LLVMSetOrdering(instruction.as_value_ref(), ordering(order));
                self.scoped(instruction.as_value_ref(), sync.scope);
            });
            Ok::<_, Error>(())
        };
        let update = match op {
            AtomicOp::Load => {
                let value = e.builder.build_load(e.ty(ty), pointer, "")?;
                return ordered(value.as_instruction_value(), half(Order::Acquire)).map(|()| Some(value));
            }
            AtomicOp::Store => {
                return ordered(Some(e.builder.build_store(pointer, operands[0])?), half(Order::Release))
                    .map(|()| None);
            }
            AtomicOp::CompareExchange => {
                let bits = |value| {
                    e.cast(Code::BitCast, value, e.ty(Scalar::int(ty.scalar.bytes())))
                        .map(|bits| bits.as_value_ref())
                };
                let (expected, desired) = (bits(operands[0])?, bits(operands[1])?);
                let (success, failure) = (ordering(sync.order), ordering(half(Order::Acquire)));
                // SAFETY: the operands are a pointer and two integers of one type, and the result is a pair.
                let pair = unsafe {
                    let swap = LLVMBuildAtomicCmpXchg(
                        e.builder.as_mut_ptr(),
                        address.as_value_ref(),
                        expected,
                        desired,
                        success,
                        failure,
                        0,
                    );
                    Val::new(self.scoped(swap, sync.scope)).into_struct_value()
                };
                return e
                    .cast(Code::BitCast, e.builder.build_extract_value(pair, 0, "")?, e.ty(ty))
                    .map(Some);
            }
            AtomicOp::Exchange => Update::LLVMAtomicRMWBinOpXchg,
            AtomicOp::Add => Update::LLVMAtomicRMWBinOpAdd,
            AtomicOp::And => Update::LLVMAtomicRMWBinOpAnd,
            AtomicOp::Or => Update::LLVMAtomicRMWBinOpOr,
            AtomicOp::Xor => Update::LLVMAtomicRMWBinOpXor,
            AtomicOp::SMin => Update::LLVMAtomicRMWBinOpMin,
            AtomicOp::SMax => Update::LLVMAtomicRMWBinOpMax,
            AtomicOp::UMin => Update::LLVMAtomicRMWBinOpUMin,
            AtomicOp::UMax => Update::LLVMAtomicRMWBinOpUMax,
            AtomicOp::FAdd => Update::LLVMAtomicRMWBinOpFAdd,
            AtomicOp::FMin => Update::LLVMAtomicRMWBinOpFMin,
            AtomicOp::FMax => Update::LLVMAtomicRMWBinOpFMax,
        };
        // SAFETY: the operands are a pointer and a scalar of a type that the typer matched to the operation.
        Ok(Some(unsafe {
            let (builder, order) = (e.builder.as_mut_ptr(), ordering(sync.order));
            Val::new(self.scoped(
                LLVMBuildAtomicRMW(
                    builder,
                    update,
                    address.as_value_ref(),
                    operands[0].as_value_ref(),
                    order,
                    0,
                ),
                sync.scope,
            ))
        }))
    }

    /// Sets an instruction's synchronisation scope.
    ///
    /// # Safety
    /// `instruction` is an atomic instruction or a fence of this context.
    unsafe fn scoped(&self, instruction: LLVMValueRef, scope: Scope) -> LLVMValueRef {
        let name = self.target.scope_name(scope);
        // SAFETY: the caller's contract, and the name's length is given with it.
        unsafe {
            LLVMSetAtomicSyncScopeID(
                instruction,
                LLVMGetSyncScopeID(self.e.context.raw(), name.as_ptr().cast(), name.len()),
            )
        };
        instruction
    }
}

fn ordering(order: Order) -> Ordering {
    match order {
        Order::Relaxed => Ordering::LLVMAtomicOrderingMonotonic,
        Order::Acquire => Ordering::LLVMAtomicOrderingAcquire,
        Order::Release => Ordering::LLVMAtomicOrderingRelease,
        Order::AcqRel => Ordering::LLVMAtomicOrderingAcquireRelease,
        Order::SeqCst => Ordering::LLVMAtomicOrderingSequentiallyConsistent,
    }
}
