//! Loads whose lanes lie anywhere.

use inkwell::values::{BasicValue, InstructionOpcode as Code};
use llvm_sys::LLVMIntPredicate::{LLVMIntEQ, LLVMIntULE, LLVMIntULT};

use super::memory::aligned;
use super::{Lowering, Result, Val, left_over};
use crate::ir::{Access, Caching, Lanes, Scalar, Type};

/// The smallest page of any processor.
const PAGE: u64 = 4096;

impl<'c> Lowering<'_, 'c> {
    /// If the lanes turn out to lie within one vector of the first, that vector is loaded and
    /// permuted. It may reach past the array, but never into another page.
    pub(super) fn scattered_load(
        &mut self,
        access: &Access,
        addresses: Val<'c>,
        ty: Type,
        mask: Option<Val<'c>>,
    ) -> Result<Val<'c>> {
        let (Lanes::Scattered(offsets), Caching::Clustered, true) =
            (access.lanes, access.caching, self.target.permutes(ty))
        else {
            return self.gather(access, addresses, ty, mask);
        };
        let (e, int, offsets) = (&self.e, self.program.ty(offsets), self.value(offsets)?);
        let first = e.builder.build_extract_element(
            offsets.into_vector_value(),
            e.constant(Scalar::I32, 0).into_int_value(),
            "",
        )?;
        let start =
            e.offset(ty.scalar, e.offset(ty.scalar, self.base(access)?, self.value(access.index)?), first);
        let sources = e.binary(Code::Sub, offsets, e.splat(first, int)?)?;
        let word = |bits| e.constant(Scalar::I64, bits);
        let near = e.mask_bits(e.compare(LLVMIntULT, sources, e.constant(int, ty.lanes.into())))?;
        let on = e.mask_bits(mask.unwrap_or(e.constant(ty.of(Scalar::Bool), 1)))?;
        // Every lane that is on is near, and the first is on.
        let all_near = e.compare(LLVMIntEQ, e.binary(Code::And, near, on)?, e.binary(Code::Or, on, word(1))?);
        let in_page =
            e.binary(Code::And, e.cast(Code::PtrToInt, start, e.ty(Scalar::I64))?, word(PAGE - 1))?;
        let fits =
            e.compare(LLVMIntULE, in_page, word(PAGE - u64::from(ty.lanes) * ty.scalar.bytes() as u64));
        let side = |this: &mut Self, clustered: bool| {
            if !clustered {
                return Ok(vec![this.gather(access, addresses, ty, mask)?]);
            }
            let (e, bits) = (&this.e, ty.of(Scalar::int(ty.scalar.bytes())));
            let window = e.builder.build_load(e.ty(bits), start.into_pointer_value(), "")?;
            aligned(window.as_instruction_value(), ty)?;
            let sources =
                e.cast(if bits.scalar < int.scalar { Code::Trunc } else { Code::ZExt }, sources, e.ty(bits))?;
            let value = e.cast(Code::BitCast, this.target.permute(e, window, sources)?, e.ty(ty))?;
            Ok(vec![mask.map_or(value, |mask| e.select(mask, value, e.constant(ty, 0)))])
        };
        Ok(self.either(e.binary(Code::And, all_near, fits)?, None, side)?[0])
    }

    fn gather(
        &self,
        access: &Access,
        addresses: Val<'c>,
        ty: Type,
        mask: Option<Val<'c>>,
    ) -> Result<Val<'c>> {
        let (e, words, is_masked) = (&self.e, ty.of(Scalar::I32), mask.is_some());
        let mask = mask.unwrap_or(e.constant(ty.of(Scalar::Bool), 1));
        let gather = |ty: Type, addresses| {
            self.masked("gather", ty, &[addresses, mask, e.constant(ty, 0)], 0)?
                .ok_or_else(|| left_over("a gather without a result"))
        };
        let (offsets, int) = match access.lanes {
            _ if ty.scalar >= Scalar::I32 => return gather(ty, addresses),
            Lanes::Scattered(offsets) => (self.value(offsets)?, self.program.ty(offsets)),
            // LLVM would branch on each lane of the mask.
            Lanes::Strided(stride) if is_masked && self.target.has_avx512() => {
                (self.strides(stride, ty)?, ty.of(Scalar::I64))
            }
            Lanes::Strided(_) | Lanes::Adjacent | Lanes::Spaced(_) => return gather(ty, addresses),
        };
        // No processor gathers small elements. The aligned word around one is always in the same page.
        let start = e.offset(ty.scalar, self.base(access)?, self.value(access.index)?);
        let skew =
            e.binary(Code::And, e.cast(Code::PtrToInt, start, e.ty(int.scalar))?, e.constant(int.scalar, 3))?;
        let base = e.offset(Scalar::I8, start, e.binary(Code::Sub, e.constant(int.scalar, 0), skew)?);
        // Split before adding, so that the sum cannot wrap. `per_word` elements make a word.
        let per_word = 4 / ty.scalar.bytes() as u64;
        let within = e.binary(Code::And, offsets, e.constant(int, per_word - 1))?;
        let bytes = e.binary(
            Code::Add,
            e.binary(Code::Mul, within, e.constant(int, 4 / per_word))?,
            e.splat(skew, int)?,
        )?;
        let word = e.binary(Code::AShr, offsets, e.constant(int, per_word.ilog2().into()))?;
        let word = e.binary(Code::Add, word, e.binary(Code::LShr, bytes, e.constant(int, 2))?)?;
        let bits =
            e.binary(Code::Shl, e.binary(Code::And, bytes, e.constant(int, 3))?, e.constant(int, 3))?;
        let bits = if int == words { bits } else { e.cast(Code::Trunc, bits, e.ty(words))? };
        e.cast(
            Code::Trunc,
            e.binary(Code::LShr, gather(words, e.offset(Scalar::I32, base, word))?, bits)?,
            e.ty(ty),
        )
    }
}
