//! Arithmetic on Python constants, which is exact where run-time arithmetic would wrap.

use super::Typer;
use super::value::Val;
use crate::ir::MathFn;
use crate::syntax::{BinaryOp, UnaryOp};
use crate::{Constant, ScalarType};

/// `a op b` for two integers. `Ok(None)` leaves it to run time, where it faults or makes a float.
pub fn integers(op: BinaryOp, a: i128, b: i128) -> Result<Option<Constant>, TooLarge> {
    let floor_div = || Some(a.checked_div(b)? - i128::from(a % b != 0 && (a < 0) != (b < 0)));
    let power = |base: i128| base.checked_pow(u32::try_from(b).ok()?);
    let value = match op {
        BinaryOp::Div => return Ok(None),
        BinaryOp::FloorDiv | BinaryOp::Mod if b == 0 => return Ok(None),
        BinaryOp::Shl | BinaryOp::Shr if b < 0 => return Ok(None),
        BinaryOp::Pow if b < 0 => return Ok(Some(Constant::Float((a as f64).powf(b as f64).to_bits()))),
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Sub => a.checked_sub(b),
        BinaryOp::Mul => a.checked_mul(b),
        BinaryOp::FloorDiv => floor_div(),
        BinaryOp::Mod => floor_div().map(|quotient| a.wrapping_sub(quotient.wrapping_mul(b))),
        BinaryOp::Pow => power(a),
        BinaryOp::Shl if a == 0 => Some(0),
        BinaryOp::Shl => power(2).and_then(|scale| a.checked_mul(scale)),
        BinaryOp::Shr => Some(a >> b.min(127)),
        BinaryOp::And => Some(a & b),
        BinaryOp::Or => Some(a | b),
        BinaryOp::Xor => Some(a ^ b),
    };
    value.map(|value| Some(Constant::Int(value))).ok_or(TooLarge)
}

/// The result needs more than 128 bits.
pub struct TooLarge;

pub fn unary(op: UnaryOp, value: i128) -> Constant {
    match op {
        UnaryOp::Plus => Constant::Int(value),
        UnaryOp::Minus => Constant::Int(value.wrapping_neg()),
        UnaryOp::Invert => Constant::Int(!value),
        UnaryOp::Not => Constant::Bool(value == 0),
    }
}

/// The functions that constants are commonly built from, computed as Python would.
pub fn math(function: MathFn, operands: &[Val]) -> Option<Val> {
    let operands: Vec<_> =
        operands.iter().map(|value| value.as_constant()?.as_float()).collect::<Option<_>>()?;
    let value = match (function, &operands[..]) {
        (MathFn::Pow, &[x, y]) => x.powf(y),
        (MathFn::Exp, &[x]) => x.exp(),
        (MathFn::Log, &[x]) => x.ln(),
        (MathFn::Log2, &[x]) => x.log2(),
        (MathFn::Log10, &[x]) => x.log10(),
        (MathFn::Sin, &[x]) => x.sin(),
        (MathFn::Cos, &[x]) => x.cos(),
        (MathFn::Tan, &[x]) => x.tan(),
        (MathFn::Atan, &[x]) => x.atan(),
        _ => return None,
    };
    Some(Val::of(Constant::Float(value.to_bits())))
}

impl Typer<'_> {
    /// Makes `result` a Python constant again if it was computed from constants alone.
    pub(super) fn folded<'v>(&self, result: Val, operands: impl IntoIterator<Item = &'v Val>) -> Val {
        let bits: Option<Vec<_>> = result.parts.iter().map(|&part| self.b.bits(part)).collect();
        let (Some(bits), true) = (bits, operands.into_iter().all(|operand| operand.as_constant().is_some()))
        else {
            return result;
        };
        let float = |bits: u64| self.rules().float().stored().float(bits).to_bits();
        Val::of(match (result.ty.scalar(), &bits[..]) {
            (Some(ScalarType::Int), &[int]) => Constant::Int((int as i64).into()),
            (Some(ScalarType::Float), &[x]) => Constant::Float(float(x)),
            (Some(ScalarType::Complex), &[re, im]) => Constant::Complex(float(re), float(im)),
            (Some(ScalarType::BOOL), &[truth]) => Constant::Bool(truth != 0),
            _ => return result,
        })
    }
}
