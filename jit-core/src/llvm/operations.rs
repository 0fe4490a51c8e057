//! Pure operations. None may give poison or trap, whatever a switched-off lane holds.

use inkwell::values::InstructionOpcode as Code;
use llvm_sys::LLVMIntPredicate::{
    self, LLVMIntEQ, LLVMIntNE, LLVMIntSLE, LLVMIntSLT, LLVMIntULE, LLVMIntULT,
};
use llvm_sys::LLVMRealPredicate::{LLVMRealOEQ, LLVMRealOLE, LLVMRealOLT, LLVMRealUNE};

use super::emitter::mangled;
use super::{Lowering, Result, Val, left_over};
use crate::codegen::Error;
use crate::ir::{MathFn, Op, Scalar, Type, Value};

impl<'c> Lowering<'_, 'c> {
    pub(super) fn operation(&self, value: Value) -> Result<Val<'c>> {
        let expr = self.program.expr(value).ok_or_else(|| left_over("a value without a definition"))?;
        let (e, ty, operands) = (&self.e, self.program.ty(value), self.all(expr.operands())?);
        let [a, b, c] = [0, 1, 2]
            .map(|position| operands.get(position).copied().unwrap_or_else(|| e.constant(Scalar::Bool, 0)));
        let cast = |code| e.cast(code, a, e.ty(ty));
        let shift = |code| {
            e.binary(code, a, e.binary(Code::And, b, e.constant(ty, u64::from(ty.scalar.bits()) - 1))?)
        };
        Ok(match expr.op {
            Op::Const(bits) => e.constant(ty, bits),
            Op::Mask(bits) => e.lanes(ty, |lane| bits >> lane & 1),
            Op::Iota => e.lanes(ty, u64::from),
            Op::Word(_) | Op::Id(_) | Op::GroupId(_) | Op::Param(_) | Op::Slot | Op::Ragged => {
                *self.entry.leaves.get(&expr.op).ok_or_else(|| left_over(format!("{:?}", expr.op)))?
            }
            Op::Add => e.binary(Code::Add, a, b)?,
            Op::Sub => e.binary(Code::Sub, a, b)?,
            Op::Mul => e.binary(Code::Mul, a, b)?,
            Op::AddSat => e.intrinsic("sadd.sat", &operands)?,
            Op::FloorDiv => self.floor_divide(a, b, ty)?,
            Op::FloorMod => e.binary(Code::Sub, a, e.binary(Code::Mul, self.floor_divide(a, b, ty)?, b)?)?,
            Op::UDiv => self.divide(a, b, ty)?,
            Op::URem if ty.is_vector() => {
                e.binary(Code::Sub, a, e.binary(Code::Mul, self.divide(a, b, ty)?, b)?)?
            }
            Op::URem => e.binary(Code::URem, a, self.nonzero(b, ty))?,
            Op::And => e.binary(Code::And, a, b)?,
            Op::Or => e.binary(Code::Or, a, b)?,
            Op::Xor => e.binary(Code::Xor, a, b)?,
            Op::Shl => shift(Code::Shl)?,
            Op::LShr => shift(Code::LShr)?,
            Op::AShr => shift(Code::AShr)?,
            Op::SMin => e.intrinsic("smin", &operands)?,
            Op::SMax => e.intrinsic("smax", &operands)?,
            Op::UMin => e.intrinsic("umin", &operands)?,
            Op::UMax => e.intrinsic("umax", &operands)?,
            Op::Wrap => e.select(self.against_zero(LLVMIntSLT, a, ty), e.binary(Code::Add, a, b)?, a),
            Op::Eq => e.compare(LLVMIntEQ, a, b),
            Op::Ne => e.compare(LLVMIntNE, a, b),
            Op::SLt => e.compare(LLVMIntSLT, a, b),
            Op::SLe => e.compare(LLVMIntSLE, a, b),
            Op::ULt => e.compare(LLVMIntULT, a, b),
            Op::ULe => e.compare(LLVMIntULE, a, b),
            Op::FEq => e.compare_floats(LLVMRealOEQ, a, b),
            Op::FNe => e.compare_floats(LLVMRealUNE, a, b),
            Op::FLt => e.compare_floats(LLVMRealOLT, a, b),
            Op::FLe => e.compare_floats(LLVMRealOLE, a, b),
            Op::FAdd => e.binary(Code::FAdd, a, b)?,
            Op::FSub => e.binary(Code::FSub, a, b)?,
            Op::FMul => e.binary(Code::FMul, a, b)?,
            Op::FDiv => e.binary(Code::FDiv, a, b)?,
            Op::FNeg => e.negate_float(a),
            Op::MulAdd => e.intrinsic("fmuladd", &operands)?,
            Op::Scale => self.scale(a, b, ty)?,
            Op::Math(MathFn::Rint) => e.intrinsic("roundeven", &operands)?,
            Op::Math(function) if function.is_instruction() => e.intrinsic(function.name(), &operands)?,
            Op::Math(function) => self.target.math(e, function, &operands)?,
            Op::Trunc => cast(Code::Trunc)?,
            Op::First | Op::Any | Op::Reduce(_) => return Err(left_over(format!("{:?}", expr.op))),
            Op::SExt | Op::Extend => cast(Code::SExt)?,
            Op::ZExt => cast(Code::ZExt)?,
            Op::SToF => cast(Code::SIToFP)?,
            Op::UToF => cast(Code::UIToFP)?,
            Op::FToS => e.freeze(cast(Code::FPToSI)?),
            Op::FToU => e.freeze(cast(Code::FPToUI)?),
            Op::FCast => cast(if ty.scalar == Scalar::F32 { Code::FPTrunc } else { Code::FPExt })?,
            Op::Bitcast => cast(Code::BitCast)?,
            Op::HalfToFloat | Op::FloatToHalf => self.target.convert_half(e, expr.op, a)?,
            Op::Select => e.select(a, b, c),
            Op::Splat => e.splat(a, ty)?,
            Op::Extract => e.builder.build_extract_element(a.into_vector_value(), b.into_int_value(), "")?,
            Op::MaskBits => e.mask_bits(a)?,
            Op::LeadingZeros => e.intrinsic("ctlz", &[a, e.constant(Scalar::Bool, 0)])?,
            Op::CountOnes => e.intrinsic("ctpop", &operands)?,
            Op::TrailingZeros => e.intrinsic("cttz", &[a, e.constant(Scalar::Bool, 0)])?,
            Op::Pick { .. } => {
                let last = 2 * i64::from(self.program.ty(expr.args[0]).lanes) - 1;
                e.shuffle(a, b, ty.lanes, |lane| expr.op.source(lane).unwrap_or(0).clamp(0, last) as u64)?
            }
        })
    }

    fn scale(&self, x: Val<'c>, exponent: Val<'c>, ty: Type) -> Result<Val<'c>> {
        let (e, int) = (&self.e, ty.of(Scalar::I32));
        if self.target.has_avx512() {
            return e.call(
                &format!("llvm.ldexp.{}.{}", mangled(e.ty(ty)), mangled(e.ty(int))),
                e.ty(ty),
                &[x, exponent],
            );
        }
        // In two steps, so that each factor is a normal number although the result may not be.
        let (half, one) = (e.binary(Code::AShr, exponent, e.constant(int, 1))?, ty.scalar.float_bits(1.0));
        let wide = ty.of(Scalar::int(ty.scalar.bytes()));
        [half, e.binary(Code::Sub, exponent, half)?].into_iter().try_fold(x, |x, exponent| {
            let exponent = if wide == int { exponent } else { e.cast(Code::ZExt, exponent, e.ty(wide))? };
            let raised = e.binary(Code::Shl, exponent, e.constant(wide, one.trailing_zeros().into()))?;
            let bits = e.binary(Code::Add, raised, e.constant(wide, one))?;
            Ok(e.builder.build_binop(Code::FMul, x, e.cast(Code::BitCast, bits, e.ty(ty))?, "")?)
        })
    }

    /// With unlike signs the quotient is `~((|a| - 1) / |b|)`, which rounds down. `|a|` itself is never
    /// formed: Intel's driver takes that for an `abs` that need not handle the least integer.
    fn floor_divide(&self, a: Val<'c>, b: Val<'c>, ty: Type) -> Result<Val<'c>> {
        let e = &self.e;
        let ones_if = |cond| e.cast(Code::SExt, cond, e.ty(ty));
        let b_negative = ones_if(self.against_zero(LLVMIntSLT, b, ty))?;
        let flips = ones_if(e.compare(LLVMIntSLT, a, e.binary(Code::Sub, e.constant(ty, 0), b_negative)?))?;
        let dividend = e.binary(Code::Xor, e.binary(Code::Add, a, b_negative)?, flips)?;
        let divisor = e.binary(Code::Xor, e.binary(Code::Add, b, b_negative)?, b_negative)?;
        e.binary(Code::Xor, self.divide(dividend, divisor, ty)?, e.binary(Code::Xor, flips, b_negative)?)
    }

    fn divide(&self, a: Val<'c>, b: Val<'c>, ty: Type) -> Result<Val<'c>> {
        let (e, b) = (&self.e, self.nonzero(b, ty));
        // Processors divide vectors of floats but not of integers.
        let floats = e.ty(ty.of(Scalar::F64));
        let exact = |code, a, b| Ok::<_, Error>(e.builder.build_binop(code, a, b, "")?);
        match ty.scalar {
            Scalar::I32 if ty.is_vector() && !b.into_vector_value().is_const() => e.cast(
                Code::FPToUI,
                exact(Code::FDiv, e.cast(Code::UIToFP, a, floats)?, e.cast(Code::UIToFP, b, floats)?)?,
                e.ty(ty),
            ),
            Scalar::I64 if ty.is_vector() && self.target.has_avx512() => {
                // A reciprocal that is a little too small gives 48 bits of the quotient at a time, and
                // never too much. After two rounds it is short by one at most.
                let almost_one = e.constant(ty.of(Scalar::F64), (1.0 - 2f64.powi(-50)).to_bits());
                let reciprocal = exact(Code::FDiv, almost_one, e.cast(Code::UIToFP, b, floats)?)?;
                let (mut quotient, mut rest) = (e.constant(ty, 0), a);
                for _ in 0..2 {
                    let part = e.cast(
                        Code::FPToUI,
                        exact(Code::FMul, e.cast(Code::UIToFP, rest, floats)?, reciprocal)?,
                        e.ty(ty),
                    )?;
                    (quotient, rest) = (
                        e.binary(Code::Add, quotient, part)?,
                        e.binary(Code::Sub, rest, e.binary(Code::Mul, part, b)?)?,
                    );
                }
                e.binary(Code::Add, quotient, e.cast(Code::ZExt, e.compare(LLVMIntULE, b, rest), e.ty(ty))?)
            }
            _ => e.binary(Code::UDiv, a, b),
        }
    }

    fn nonzero(&self, divisor: Val<'c>, ty: Type) -> Val<'c> {
        self.e.select(self.against_zero(LLVMIntEQ, divisor, ty), self.e.constant(ty, 1), divisor)
    }

    fn against_zero(&self, predicate: LLVMIntPredicate, value: Val<'c>, ty: Type) -> Val<'c> {
        self.e.compare(predicate, value, self.e.constant(ty, 0))
    }
}
