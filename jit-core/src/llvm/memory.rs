//! Loads, stores, atomics and fences.

use inkwell::attributes::AttributeLoc;
use inkwell::types::BasicType;
use inkwell::values::{AsValueRef, BasicValue, InstructionOpcode as Code, InstructionValue};
use llvm_sys::core::{
    LLVMBuildAtomicCmpXchg, LLVMBuildAtomicRMW, LLVMBuildFence, LLVMGetSyncScopeID, LLVMSetAtomicSyncScopeID,
    LLVMSetOrdering,
};
use llvm_sys::prelude::LLVMValueRef;
use llvm_sys::{LLVMAtomicOrdering as Ordering, LLVMAtomicRMWBinOp as Update, LLVMIntPredicate};

use super::emitter::mangled;
use super::{Lowering, Result, Val, left_over};
use crate::Space;
use crate::codegen::Error;
use crate::ir::{Access, AtomicOp, Inst, Order, Origin, Scalar, Scope, Sync, Type, Value};

impl<'c> Lowering<'_, 'c> {
    /// Gives each private array that is used a place on the stack.
    pub(super) fn allocate_private(&mut self) -> Result<()> {
        let mut used = std::collections::BTreeSet::new();
        self.program.body.walk(&mut |inst| {
            if let Inst::Do(_, effect) = inst {
                used.extend(effect.access().map(|access| access.mem));
            }
        });
        for mem in used {
            let memory = self.program.memory(mem);
            if let (Space::Private, Origin::Fixed { bytes }) = (memory.space, memory.origin) {
                let words = self.e.ty(Scalar::I64).array_type(bytes.div_ceil(8).max(1) as u32);
                self.entry.memories.insert(mem, self.e.builder.build_alloca(words, "")?);
            }
        }
        Ok(())
    }

    pub(super) fn load(&mut self, access: &Access, ty: Type) -> Result<Val<'c>> {
        let plain = |this: &mut Self, address: Val<'c>| {
            let value = this.e.builder.build_load(this.e.ty(ty), address.into_pointer_value(), "")?;
            aligned(value.as_instruction_value(), ty).map(|()| Some(value))
        };
        let masked = |this: &mut Self, address: Val<'c>, mask| {
            let name = if access.offsets.is_some() { "gather" } else { "load" };
            this.masked(name, ty, &[address, mask, this.e.constant(ty, 0)], 0)
        };
        self.access(access, ty, false, plain, masked)?.ok_or_else(|| left_over("a load without a result"))
    }

    pub(super) fn store(&mut self, access: &Access, value: Value) -> Result<()> {
        let (ty, value) = (self.program.ty(value), self.value(value)?);
        let plain = |this: &mut Self, address: Val<'c>| {
            aligned(Some(this.e.builder.build_store(address.into_pointer_value(), value)?), ty).map(|()| None)
        };
        let masked = |this: &mut Self, address: Val<'c>, mask| {
            this.masked(
                if access.offsets.is_some() { "scatter" } else { "store" },
                ty,
                &[value, address, mask],
                1,
            )
        };
        self.access(access, ty, true, plain, masked).map(drop)
    }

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
        let plain = |this: &mut Self, address| {
            Ok(this.atomic_at(op, address, &operands, ty, sync)?.filter(|_| result.is_some()))
        };
        self.access(access, ty, result.is_none(), plain, |_, _, _| Err(left_over("an atomic on a vector")))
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

    /// Does an access under its guard, in the cheapest way that the guard allows.
    fn access(
        &mut self,
        access: &Access,
        ty: Type,
        stores: bool,
        plain: impl Fn(&mut Self, Val<'c>) -> Result<Option<Val<'c>>>,
        masked: impl Fn(&mut Self, Val<'c>, Val<'c>) -> Result<Option<Val<'c>>>,
    ) -> Result<Option<Val<'c>>> {
        let base =
            *self.entry.memories.get(&access.mem).ok_or_else(|| left_over("a memory without an address"))?;
        let mut address = self.e.offset(ty.scalar, base.into(), self.value(access.index)?);
        if let Some(offsets) = access.offsets {
            address = self.e.offset(ty.scalar, address, self.value(offsets)?);
        }
        let (guard, all) = (self.value(access.guard)?, self.e.constant(ty.of(Scalar::Bool), 1));
        let whole = |this: &mut Self| {
            if access.offsets.is_some() { masked(this, address, all) } else { plain(this, address) }
        };
        let values = if self.program.truth(access.guard) == Some(true) {
            return whole(self);
        } else if !self.program.ty(access.guard).is_vector() {
            let nothing = (!stores).then(|| self.e.constant(ty, 0));
            self.either(guard, None, |this, truth| {
                Ok(if truth { whole(this)? } else { nothing }.into_iter().collect())
            })?
        } else if access.offsets.is_none()
            && !self.program.is_leaf(access.guard)
            && self.target.masking_is_slow(ty.scalar.bytes(), stores)
        {
            let full =
                self.e.compare(LLVMIntPredicate::LLVMIntEQ, self.mask_bits(guard)?, self.mask_bits(all)?);
            self.either(full, Some(true), |this, truth| {
                Ok(if truth { whole(this) } else { masked(this, address, guard) }?.into_iter().collect())
            })?
        } else {
            return masked(self, address, guard);
        };
        Ok(values.first().copied())
    }

    /// Calls `llvm.masked.<name>`, of whose operands the one at `pointer` is the address.
    fn masked(&self, name: &str, ty: Type, operands: &[Val<'c>], pointer: usize) -> Result<Option<Val<'c>>> {
        let data = self.e.ty(ty);
        let name = format!("llvm.masked.{name}.{}.{}", mangled(data), mangled(operands[pointer].get_type()));
        let site = self.e.call_site(&name, (pointer == 0).then_some(data), operands)?;
        site.add_attribute(
            AttributeLoc::Param(pointer as u32),
            self.e.attribute("align", ty.scalar.bytes() as u64),
        );
        Ok(site.try_as_basic_value().basic())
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

/// Arrays are only known to be aligned to one component.
fn aligned(instruction: Option<InstructionValue<'_>>, ty: Type) -> Result<()> {
    let instruction = instruction.ok_or_else(|| left_over("an access that is no instruction"))?;
    instruction.set_alignment(ty.scalar.bytes() as u32).map_err(|error| Error(error.to_string()))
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
