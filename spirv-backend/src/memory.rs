//! Private variables, addresses, and ordinary loads and stores.

use rspirv::dr::Operand;
use rspirv::spirv::{MemoryAccess, Op, StorageClass, Word};

use crate::function::{Body, ids};
use crate::input::{Access, Elements, Type, Value};
use crate::{Error, unsupported};

impl<'m> Body<'_, 'm> {
    /// Intel's compiler for CPUs drops an array that is only filled with one byte and then read, and
    /// gives garbage for its elements. A volatile load keeps the array.
    pub fn alloca(&mut self, elements: Elements, align: u32) -> Word {
        let pointer = self.output.array_pointer(StorageClass::Function, elements);
        let variable = self.variable(pointer);
        self.output.align(variable, align);
        let start = self.op(Op::Bitcast, Type::Pointer(StorageClass::Function), &[variable]);
        let byte = self.output.ty(Type::Int(8));
        self.emit(Op::Load, byte, vec![Operand::IdRef(start), MemoryAccess::VOLATILE.into()]);
        start
    }

    /// Steps in units of the element, not of bytes, so that a driver can see consecutive accesses.
    pub fn offset(
        &mut self,
        base: Value<'m>,
        index: Value<'m>,
        step: Elements,
        in_bounds: bool,
    ) -> Result<Word, Error> {
        const INDEX: Type = Type::Int(64);
        let (pointer, pointer_type) = self.pointer_to(base, step.ty)?;
        let id = self.value(index)?;
        let mut count = self.cast(Op::SConvert, id, index.ty()?, INDEX);
        if step.count != 1 {
            let scale = self.output.constant(INDEX, step.count);
            count = self.op(Op::IMul, INDEX, &[count, scale]);
        }
        let op = if in_bounds { Op::InBoundsPtrAccessChain } else { Op::PtrAccessChain };
        let element = self.emit(op, pointer_type, ids(&[pointer, count]));
        Ok(if step.ty == Type::Int(8) { element } else { self.op(Op::Bitcast, base.ty()?, &[element]) })
    }

    pub fn load(&mut self, access: Access<'m>, ty: Type) -> Result<Word, Error> {
        let (pointer, _) = self.pointer_to(access.pointer, ty.stored())?;
        let stored = self.output.ty(ty.stored());
        let value = self.emit(Op::Load, stored, with_access(&[pointer], access));
        Ok(self.cast(Op::UConvert, value, ty.stored(), ty))
    }

    pub fn store(&mut self, access: Access<'m>, value: Value<'m>) -> Result<(), Error> {
        let (id, ty) = (self.value(value)?, value.ty()?);
        let (pointer, _) = self.pointer_to(access.pointer, ty.stored())?;
        let stored = self.cast(Op::UConvert, id, ty, ty.stored());
        self.effect(Op::Store, with_access(&[pointer, stored], access));
        Ok(())
    }

    /// Casts a byte pointer to point to `pointee`. Returns it and its new type.
    pub fn pointer_to(&mut self, pointer: Value<'m>, pointee: Type) -> Result<(Word, Word), Error> {
        let Type::Pointer(class) = pointer.ty()? else {
            return Err(unsupported(format_args!("{pointer} as a pointer")));
        };
        let (id, ty) = (self.value(pointer)?, self.output.pointer(class, pointee));
        Ok((if pointee == Type::Int(8) { id } else { self.emit(Op::Bitcast, ty, ids(&[id])) }, ty))
    }
}

fn with_access(operands: &[Word], access: Access) -> Vec<Operand> {
    let mut flags = MemoryAccess::ALIGNED;
    flags.set(MemoryAccess::VOLATILE, access.volatile);
    let mut operands = ids(operands);
    operands.extend([flags.into(), Operand::LiteralBit32(access.align)]);
    operands
}
