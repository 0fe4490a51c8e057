//! The value of an operation on constants.

use super::{MathFn, Op, Scalar};

/// The bits of `op` applied to `operands`, the first of which has type `from`; the result has type `to`.
///
/// `None` where the result is unspecified, or is not the same on every device.
pub fn evaluate(op: Op, from: Scalar, to: Scalar, operands: [u64; 3]) -> Option<u64> {
    let [a, b, c] = operands;
    let (sa, sb) = (from.signed(a), from.signed(b));
    // Computing in float64 and rounding again is exact for float32 `+ - * /` and `sqrt`.
    let (fa, fb) = (from.float(a), from.float(b));
    let float = |value: f64| to.float_bits(value);
    let count = b % u64::from(from.bits());
    let floor_div = || {
        let (sa, sb) = (i128::from(sa), i128::from(sb));
        Some(sa.checked_div(sb)? - i128::from(sa % sb != 0 && (sa < 0) != (sb < 0)))
    };
    let bits = match op {
        Op::Const(bits) => bits,
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::AddSat => {
            let max = (to.ones() >> 1) as i64;
            sa.saturating_add(sb).clamp(!max, max) as u64
        }
        Op::FloorDiv => floor_div()? as u64,
        Op::FloorMod => a.wrapping_sub((floor_div()? as u64).wrapping_mul(b)),
        Op::UDiv => a.checked_div(b)?,
        Op::URem => a.checked_rem(b)?,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl => a << count,
        Op::LShr => a >> count,
        Op::AShr => (sa >> count) as u64,
        Op::SMin => sa.min(sb) as u64,
        Op::SMax => sa.max(sb) as u64,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::Wrap => a.wrapping_add(if sa < 0 { b } else { 0 }),
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        Op::SLt => (sa < sb).into(),
        Op::SLe => (sa <= sb).into(),
        Op::ULt => (a < b).into(),
        Op::ULe => (a <= b).into(),
        Op::FEq => (fa == fb).into(),
        Op::FNe => (fa != fb).into(),
        Op::FLt => (fa < fb).into(),
        Op::FLe => (fa <= fb).into(),
        Op::FAdd => float(fa + fb),
        Op::FSub => float(fa - fb),
        Op::FMul => float(fa * fb),
        Op::FDiv => float(fa / fb),
        Op::FNeg => a ^ (1 << (from.bits() - 1)),
        Op::Math(function) => {
            let exact = [
                (MathFn::Sqrt, fa.sqrt()),
                (MathFn::Fabs, fa.abs()),
                (MathFn::Floor, fa.floor()),
                (MathFn::Ceil, fa.ceil()),
                (MathFn::Trunc, fa.trunc()),
                (MathFn::Rint, fa.round_ties_even()),
            ];
            float(exact.iter().find(|(known, _)| *known == function)?.1)
        }
        Op::Trunc | Op::ZExt | Op::Bitcast | Op::Splat | Op::Extract | Op::First | Op::Any => a,
        Op::SExt | Op::Extend => sa as u64,
        Op::SToF if to == Scalar::F32 => (sa as f32).to_bits().into(),
        Op::UToF if to == Scalar::F32 => (a as f32).to_bits().into(),
        Op::SToF => float(sa as f64),
        Op::UToF => float(a as f64),
        Op::FToS => fa as i64 as u64,
        Op::FToU => fa as u64,
        Op::FCast => float(fa),
        Op::HalfToFloat => float(half::f16::from_bits(a as u16).to_f64()),
        Op::FloatToHalf => half::f16::from_f32(fa as f32).to_bits().into(),
        Op::Select => [c, b][a as usize],
        Op::LeadingZeros => (a.leading_zeros() - (64 - from.bits())).into(),
        Op::CountOnes => a.count_ones().into(),
        Op::TrailingZeros => a.trailing_zeros().min(from.bits()).into(),
        Op::Mask(_)
        | Op::Iota
        | Op::Word(_)
        | Op::Param(_)
        | Op::Id(_)
        | Op::GroupId(_)
        | Op::Slot
        | Op::Ragged
        | Op::Reduce(_)
        | Op::MulAdd
        | Op::Scale
        | Op::MaskBits
        | Op::Pick { .. } => return None,
    };
    Some(bits & to.ones())
}
