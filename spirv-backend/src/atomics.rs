//! Atomics and fences. Floats go through integer atomics, because SPIR-V's float atomics are
//! extensions that a device may lack.

use llvm_sys::{LLVMAtomicOrdering, LLVMAtomicRMWBinOp};
use rspirv::spirv::{Capability, MemorySemantics, Op, OpenclStd100Op, StorageClass, Word};

use crate::function::{Body, ids};
use crate::input::{Order, Type, Value};
use crate::{Error, unsupported};

impl<'m> Body<'_, 'm> {
    pub fn atomic_load(&mut self, pointer: Value<'m>, ty: Type, order: Order) -> Result<Word, Error> {
        let cell = self.cell(pointer, ty, order)?;
        let bits = self.op(Op::AtomicLoad, cell.bits, &[cell.pointer, cell.scope, cell.semantics]);
        Ok(self.cast(Op::Bitcast, bits, cell.bits, ty))
    }

    pub fn atomic_store(&mut self, pointer: Value<'m>, value: Value<'m>, order: Order) -> Result<(), Error> {
        let (id, ty) = (self.value(value)?, value.ty()?);
        let cell = self.cell(pointer, ty, order)?;
        let bits = self.cast(Op::Bitcast, id, ty, cell.bits);
        self.effect(Op::AtomicStore, ids(&[cell.pointer, cell.scope, cell.semantics, bits]));
        Ok(())
    }

    pub fn atomic_update(
        &mut self,
        op: LLVMAtomicRMWBinOp,
        pointer: Value<'m>,
        value: Value<'m>,
        order: Order,
    ) -> Result<Word, Error> {
        use LLVMAtomicRMWBinOp::*;
        let (operand, ty) = (self.value(value)?, value.ty()?);
        let cell = self.cell(pointer, ty, order)?;
        let direct = |body: &mut Self, op| {
            let bits = body.cast(Op::Bitcast, operand, ty, cell.bits);
            body.op(op, cell.bits, &[cell.pointer, cell.scope, cell.semantics, bits])
        };
        let arithmetic =
            |body: &mut Self, op| body.retry(cell, ty, |body, old| body.op(op, ty, &[old, operand]));
        let extreme =
            |body: &mut Self, op| body.retry(cell, ty, |body, old| body.opencl(op, ty, &[old, operand]));
        let old = match op {
            LLVMAtomicRMWBinOpXchg => direct(self, Op::AtomicExchange),
            LLVMAtomicRMWBinOpAdd => direct(self, Op::AtomicIAdd),
            LLVMAtomicRMWBinOpSub => direct(self, Op::AtomicISub),
            LLVMAtomicRMWBinOpAnd => direct(self, Op::AtomicAnd),
            LLVMAtomicRMWBinOpOr => direct(self, Op::AtomicOr),
            LLVMAtomicRMWBinOpXor => direct(self, Op::AtomicXor),
            LLVMAtomicRMWBinOpMin => direct(self, Op::AtomicSMin),
            LLVMAtomicRMWBinOpMax => direct(self, Op::AtomicSMax),
            LLVMAtomicRMWBinOpUMin => direct(self, Op::AtomicUMin),
            LLVMAtomicRMWBinOpUMax => direct(self, Op::AtomicUMax),
            LLVMAtomicRMWBinOpFAdd => arithmetic(self, Op::FAdd),
            LLVMAtomicRMWBinOpFSub => arithmetic(self, Op::FSub),
            LLVMAtomicRMWBinOpFMin => extreme(self, OpenclStd100Op::fmin),
            LLVMAtomicRMWBinOpFMax => extreme(self, OpenclStd100Op::fmax),
            other => return Err(unsupported(format_args!("{other:?}"))),
        };
        Ok(self.cast(Op::Bitcast, old, cell.bits, ty))
    }

    pub fn compare_exchange(
        &mut self,
        operands: [Value<'m>; 3],
        success: Order,
        failure: Order,
    ) -> Result<Word, Error> {
        let [pointer, expected, desired] = operands;
        // SPIR-V does not let the failure's ordering be the stronger of the two.
        let ordering = combined(success.ordering, failure.ordering);
        let cell = self.cell(pointer, expected.ty()?, Order { ordering, ..success })?;
        let (failure, desired, expected) =
            (self.semantics(failure.ordering), self.value(desired)?, self.value(expected)?);
        let operands = [cell.pointer, cell.scope, cell.semantics, failure, desired, expected];
        Ok(self.op(Op::AtomicCompareExchange, cell.bits, &operands))
    }

    pub fn fence(&mut self, order: Order) {
        let operands = [self.word(order.scope as u32), self.semantics(order.ordering)];
        self.effect(Op::MemoryBarrier, ids(&operands));
    }

    /// Replaces the cell's value with `update` of it, trying until no other work-item gets in between.
    /// Returns the old bits. Comparing bits, not floats, ends the loop for NaN too.
    fn retry(&mut self, cell: Cell, ty: Type, update: impl FnOnce(&mut Self, Word) -> Word) -> Word {
        let relaxed = self.word(MemorySemantics::RELAXED.bits());
        let first = self.op(Op::AtomicLoad, cell.bits, &[cell.pointer, cell.scope, relaxed]);
        let [attempt, done, found] = [(); 3].map(|()| self.output.id());
        self.effect(Op::Branch, ids(&[attempt]));

        let before = self.start_block(attempt);
        let expected = self.op(Op::Phi, cell.bits, &[first, before, found, attempt]);
        let old = self.cast(Op::Bitcast, expected, cell.bits, ty);
        let new = update(self, old);
        let desired = self.cast(Op::Bitcast, new, ty, cell.bits);
        let operands = ids(&[cell.pointer, cell.scope, cell.semantics, relaxed, desired, expected]);
        let bits = self.output.ty(cell.bits);
        self.define(found, Op::AtomicCompareExchange, bits, operands);
        let exchanged = self.op(Op::IEqual, Type::Bool, &[found, expected]);
        self.effect(Op::BranchConditional, ids(&[exchanged, done, attempt]));

        self.start_block(done);
        found
    }

    fn cell(&mut self, pointer: Value<'m>, ty: Type, order: Order) -> Result<Cell, Error> {
        let shared = pointer.ty()? != Type::Pointer(StorageClass::Function);
        let (true, Type::Int(width @ (32 | 64)) | Type::Float(width)) = (shared, ty) else {
            return Err(unsupported(format_args!("an atomic {ty:?} at {pointer}")));
        };
        if width == 64 {
            self.output.require(Capability::Int64Atomics);
        }
        let bits = Type::Int(width);
        let (pointer, _) = self.pointer_to(pointer, bits)?;
        Ok(Cell {
            pointer,
            bits,
            scope: self.word(order.scope as u32),
            semantics: self.semantics(order.ordering),
        })
    }

    /// As in SYCL, an ordering covers both local and global memory.
    fn semantics(&mut self, ordering: LLVMAtomicOrdering) -> Word {
        use LLVMAtomicOrdering::*;
        let memory = MemorySemantics::WORKGROUP_MEMORY | MemorySemantics::CROSS_WORKGROUP_MEMORY;
        let semantics = match ordering {
            LLVMAtomicOrderingNotAtomic | LLVMAtomicOrderingUnordered | LLVMAtomicOrderingMonotonic => {
                MemorySemantics::RELAXED
            }
            LLVMAtomicOrderingAcquire => MemorySemantics::ACQUIRE | memory,
            LLVMAtomicOrderingRelease => MemorySemantics::RELEASE | memory,
            LLVMAtomicOrderingAcquireRelease => MemorySemantics::ACQUIRE_RELEASE | memory,
            LLVMAtomicOrderingSequentiallyConsistent => MemorySemantics::SEQUENTIALLY_CONSISTENT | memory,
        };
        self.word(semantics.bits())
    }

    fn word(&mut self, value: u32) -> Word {
        self.output.constant(Type::Int(32), value.into())
    }
}

/// The operands that every atomic instruction starts with, and the integer type that it works on.
#[derive(Clone, Copy)]
struct Cell {
    pointer: Word,
    scope: Word,
    semantics: Word,
    bits: Type,
}

/// The weakest ordering that includes both.
fn combined(success: LLVMAtomicOrdering, failure: LLVMAtomicOrdering) -> LLVMAtomicOrdering {
    use LLVMAtomicOrdering::*;
    if (success, failure) == (LLVMAtomicOrderingRelease, LLVMAtomicOrderingAcquire) {
        LLVMAtomicOrderingAcquireRelease
    } else if failure as u32 > success as u32 {
        failure
    } else {
        success
    }
}
