//! Arithmetic, comparisons and casts. LLVM's `i1` is an integer, but SPIR-V's boolean is not.

use llvm_sys::{
    LLVMFastMathAll, LLVMFastMathAllowReassoc, LLVMFastMathAllowReciprocal, LLVMFastMathFlags,
    LLVMFastMathNoInfs, LLVMFastMathNoNaNs, LLVMFastMathNoSignedZeros, LLVMIntPredicate, LLVMRealPredicate,
};
use rspirv::spirv::{Decoration, FPFastMathMode, Op, OpenclStd100Op, Word};

use crate::Error;
use crate::function::Body;
use crate::input::{Type, Value};

/// What a boolean is computed in, where SPIR-V has no logical operation for it.
const WIDE_BOOL: Type = Type::Int(32);

impl<'m> Body<'_, 'm> {
    pub fn integer(
        &mut self,
        op: Op,
        ty: Type,
        operands: [Value<'m>; 2],
        no_signed_wrap: bool,
    ) -> Result<Word, Error> {
        if ty == Type::Bool {
            return self.boolean(op, operands);
        }
        let result = self.op_on(op, ty, &operands)?;
        if no_signed_wrap {
            self.output.decorate(result, Decoration::NoSignedWrap, None);
        }
        Ok(result)
    }

    pub fn float(
        &mut self,
        op: Op,
        ty: Type,
        operands: [Value<'m>; 2],
        flags: LLVMFastMathFlags,
        accumulates: bool,
    ) -> Result<Word, Error> {
        let operands = self.values(&operands)?;
        if accumulates
            && flags & LLVMFastMathAllowReassoc == 0
            && let Some(result) = self.as_fma(op, ty, operands[0], operands[1])
        {
            return Ok(result);
        }
        // `OpFRem` is undefined for a zero divisor, where LLVM's `frem` gives NaN.
        if op == Op::FRem {
            return Ok(self.opencl(OpenclStd100Op::fmod, ty, &operands));
        }
        let result = self.op(op, ty, &operands);
        let modes = [
            (LLVMFastMathNoNaNs, FPFastMathMode::NOT_NAN),
            (LLVMFastMathNoInfs, FPFastMathMode::NOT_INF),
            (LLVMFastMathNoSignedZeros, FPFastMathMode::NSZ),
            (LLVMFastMathAllowReciprocal, FPFastMathMode::ALLOW_RECIP),
            (LLVMFastMathAll, FPFastMathMode::FAST),
        ];
        let mode: FPFastMathMode =
            modes.into_iter().filter(|&(needed, _)| flags & needed == needed).map(|(_, mode)| mode).collect();
        if !mode.is_empty() {
            self.output.decorate(result, Decoration::FPFastMathMode, Some(mode.into()));
        }
        Ok(result)
    }

    pub fn compare_ints(
        &mut self,
        predicate: LLVMIntPredicate,
        operands: [Value<'m>; 2],
    ) -> Result<Word, Error> {
        use LLVMIntPredicate::*;
        let (op, extend) = match predicate {
            LLVMIntEQ => (Op::IEqual, Op::UConvert),
            LLVMIntNE => (Op::INotEqual, Op::UConvert),
            LLVMIntUGT => (Op::UGreaterThan, Op::UConvert),
            LLVMIntUGE => (Op::UGreaterThanEqual, Op::UConvert),
            LLVMIntULT => (Op::ULessThan, Op::UConvert),
            LLVMIntULE => (Op::ULessThanEqual, Op::UConvert),
            LLVMIntSGT => (Op::SGreaterThan, Op::SConvert),
            LLVMIntSGE => (Op::SGreaterThanEqual, Op::SConvert),
            LLVMIntSLT => (Op::SLessThan, Op::SConvert),
            LLVMIntSLE => (Op::SLessThanEqual, Op::SConvert),
        };
        let operands = [self.as_integer(operands[0], extend)?, self.as_integer(operands[1], extend)?];
        Ok(self.op(op, Type::Bool, &operands))
    }

    pub fn compare_floats(
        &mut self,
        predicate: LLVMRealPredicate,
        operands: [Value<'m>; 2],
    ) -> Result<Word, Error> {
        use LLVMRealPredicate::*;
        let op = match predicate {
            LLVMRealPredicateFalse => return Ok(self.output.constant(Type::Bool, 0)),
            LLVMRealPredicateTrue => return Ok(self.output.constant(Type::Bool, 1)),
            LLVMRealOEQ => Op::FOrdEqual,
            LLVMRealOGT => Op::FOrdGreaterThan,
            LLVMRealOGE => Op::FOrdGreaterThanEqual,
            LLVMRealOLT => Op::FOrdLessThan,
            LLVMRealOLE => Op::FOrdLessThanEqual,
            LLVMRealONE => Op::FOrdNotEqual,
            LLVMRealORD => Op::Ordered,
            LLVMRealUNO => Op::Unordered,
            LLVMRealUEQ => Op::FUnordEqual,
            LLVMRealUGT => Op::FUnordGreaterThan,
            LLVMRealUGE => Op::FUnordGreaterThanEqual,
            LLVMRealULT => Op::FUnordLessThan,
            LLVMRealULE => Op::FUnordLessThanEqual,
            LLVMRealUNE => Op::FUnordNotEqual,
        };
        self.op_on(op, Type::Bool, &operands)
    }

    /// Converts `value` with `op`, unless it already has the type.
    pub fn cast(&mut self, op: Op, value: Word, from: Type, to: Type) -> Word {
        if from == to {
            value
        } else if from == Type::Bool {
            let signed = matches!(op, Op::SConvert | Op::ConvertSToF);
            let wide = if matches!(to, Type::Int(_)) { to } else { WIDE_BOOL };
            let one = self.output.constant(wide, if signed { u64::MAX } else { 1 });
            let zero = self.output.constant(wide, 0);
            let integer = self.op(Op::Select, wide, &[value, one, zero]);
            self.cast(op, integer, wide, to)
        } else if to == Type::Bool {
            let wide = if matches!(from, Type::Int(_)) { from } else { WIDE_BOOL };
            let integer = self.cast(op, value, from, wide);
            let one = self.output.constant(wide, 1);
            let low_bit = self.op(Op::BitwiseAnd, wide, &[integer, one]);
            self.op(Op::IEqual, Type::Bool, &[low_bit, one])
        } else {
            self.op(op, to, &[value])
        }
    }

    /// The same sum or product, bit for bit, in a form that Intel's CPU driver leaves in order. It takes
    /// any plain one that a loop carries for a reduction, and reorders it whatever the module says.
    fn as_fma(&mut self, op: Op, ty: Type, a: Word, b: Word) -> Option<Word> {
        let mut constant = |value: f32| {
            let bits =
                if ty == Type::Float(32) { value.to_bits().into() } else { f64::from(value).to_bits() };
            self.output.constant(ty, bits)
        };
        let operands = match op {
            Op::FAdd => [b, constant(1.0), a],
            Op::FSub => [b, constant(-1.0), a],
            Op::FMul => [a, b, constant(-0.0)],
            _ => return None,
        };
        Some(self.opencl(OpenclStd100Op::fma, ty, &operands))
    }

    fn boolean(&mut self, op: Op, operands: [Value<'m>; 2]) -> Result<Word, Error> {
        let logical = [
            (Op::BitwiseAnd, Op::LogicalAnd),
            (Op::BitwiseOr, Op::LogicalOr),
            (Op::BitwiseXor, Op::LogicalNotEqual),
        ];
        if let Some((_, logical)) = logical.into_iter().find(|&(bitwise, _)| bitwise == op) {
            return self.op_on(logical, Type::Bool, &operands);
        }
        // With one bit, the sign does not change the result of any operation that is defined.
        let operands =
            [self.as_integer(operands[0], Op::UConvert)?, self.as_integer(operands[1], Op::UConvert)?];
        let result = self.op(op, WIDE_BOOL, &operands);
        Ok(self.cast(Op::UConvert, result, WIDE_BOOL, Type::Bool))
    }

    /// A pointer's address, a boolean extended with `extend`, or an integer as it is.
    fn as_integer(&mut self, value: Value<'m>, extend: Op) -> Result<Word, Error> {
        let id = self.value(value)?;
        Ok(match value.ty()? {
            Type::Bool => self.cast(extend, id, Type::Bool, WIDE_BOOL),
            Type::Pointer(_) => self.op(Op::ConvertPtrToU, Type::Int(64), &[id]),
            Type::Void | Type::Int(_) | Type::Float(_) => id,
        })
    }
}
