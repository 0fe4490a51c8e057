//! Writes out the functions for which a call costs a CPU as much as the function itself: float32
//! `exp` and `log`, and `fmod`.
//!
//! The first two are within 2 ulp. The polynomials are Chebyshev fits over the reduced arguments' ranges.

use crate::ir::{
    Builder, Copier, Expr, Inst, MathFn, Mode, Op, Program, Rewrite, Scalar, Value, copier_field,
};

/// `(exp(r) - 1 - r) / r**2` for `|r| <= ln(2) / 2`, highest power first.
const EXP: [f64; 5] = [0.001392625, 0.008363233, 0.041666552, 0.16666576, 0.5];
/// `(log(1 + r) - r) / r**2` for `|r| <= 1 / 3`.
const LOG: [f64; 9] =
    [-0.124222, 0.13748309, -0.12288722, 0.14055812, -0.16673316, 0.20007233, -0.24999945, 0.33333272, -0.5];
/// `ln(2)` in two parts, the first so short that its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.693359375;
const LN_2_LOW: f64 = std::f64::consts::LN_2 - LN_2_HIGH;
const MANTISSA_BITS: i64 = 23;
/// Further calls stay calls, as that much code would no longer fit the processor's caches.
const MOST_COPIES: usize = 128;

pub fn inline_elementary(program: &Program) -> Program {
    Inliner { cx: Copier::new(program, Mode::Moving), left: MOST_COPIES }.run()
}

struct Inliner<'a> {
    cx: Copier<'a>,
    left: usize,
}

impl<'a> Rewrite<'a> for Inliner<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let (&Inst::Let(value), 1..) = (inst, self.left) else { return self.copy(inst) };
        let Some(Expr { op: Op::Math(function), args: [x, y, _] }) = self.cx.old.expr(value) else {
            return self.copy(inst);
        };
        let (x, single) = (self.cx.value(x), self.cx.old.ty(value).scalar == Scalar::F32);
        let result = match function {
            MathFn::Exp if single => exp(&mut self.cx.b, x),
            MathFn::Log if single => log(&mut self.cx.b, x),
            MathFn::Fmod => {
                let y = self.cx.value(y);
                fmod(&mut self.cx.b, x, y)
            }
            _ => return self.copy(inst),
        };
        self.left -= 1;
        self.cx.bind(value, result);
    }
}

/// `exp(x) = 2**n * exp(r)`, where `n` is the integer nearest to `x / ln(2)`.
fn exp(b: &mut Builder, x: Value) -> Value {
    // Past these the result is 0 or infinite. A NaN fails both tests, and so passes through.
    let [low, high] = [-105.0, 89.0].map(|bound| float(b, bound));
    let below = b.binary(Op::FLt, x, low);
    let x = b.select(below, low, x);
    let above = b.binary(Op::FLt, high, x);
    let x = b.select(above, high, x);
    // Adding this leaves the nearest integer in the low bits.
    let rounder = float(b, f64::from(3 << (MANTISSA_BITS - 1)));
    let rounded = scaled(b, x, std::f64::consts::LOG2_E, rounder);
    let n = b.binary(Op::FSub, rounded, rounder);
    let r = [-LN_2_HIGH, -LN_2_LOW].into_iter().fold(x, |r, part| scaled(b, n, part, r));
    let (grown, one) = (series(b, r, &EXP), float(b, 1.0));
    let near_one = b.binary(Op::FAdd, grown, one);
    let [whole, zero] = [rounded, rounder].map(|value| b.cast(Op::Bitcast, value, Scalar::I32));
    let n = b.binary(Op::Sub, whole, zero);
    b.binary(Op::Scale, near_one, n)
}

/// `log(x) = n * ln(2) + log(m)`, where `m` lies between 2/3 and 4/3.
fn log(b: &mut Builder, x: Value) -> Value {
    let bits = b.cast(Op::Bitcast, x, Scalar::I32);
    let from_two_thirds = b.with_constant(Op::Sub, bits, (2f32 / 3.0).to_bits().into());
    let exponent = b.with_constant(Op::And, from_two_thirds, -1 << MANTISSA_BITS);
    let m = b.binary(Op::Sub, bits, exponent);
    let (m, one) = (b.cast(Op::Bitcast, m, Scalar::F32), float(b, 1.0));
    let n = b.with_constant(Op::AShr, from_two_thirds, MANTISSA_BITS);
    let (n, r) = (b.cast(Op::SToF, n, Scalar::F32), b.binary(Op::FSub, m, one));
    let of_m = series(b, r, &LOG);
    let result = [LN_2_LOW, LN_2_HIGH].into_iter().fold(of_m, |sum, part| scaled(b, n, part, sum));
    // The C library has whatever is not a positive normal number.
    let [least, most] = [f32::MIN_POSITIVE, f32::MAX].map(|bound| i64::from(bound.to_bits()));
    let above_least = b.with_constant(Op::Sub, bits, least);
    let normal = b.with_constant(Op::ULe, above_least, most - least);
    let special = b.not(normal);
    b.rarely(special, vec![result], |b| vec![b.unary(Op::Math(MathFn::Log), x)])[0]
}

/// Exact. While the quotient is an exact integer it is at most one too large, and a fused
/// multiply-add gives the remainder without rounding.
fn fmod(b: &mut Builder, x: Value, y: Value) -> Value {
    let ty = b.ty(x);
    let [size, divisor] = [x, y].map(|value| b.unary(Op::Math(MathFn::Fabs), value));
    let ratio = b.binary(Op::FDiv, size, divisor);
    let quotient = b.unary(Op::Math(MathFn::Trunc), ratio);
    let negated = b.unary(Op::FNeg, quotient);
    let (rest, zero) = (b.emit(Op::Math(MathFn::Fma), &[negated, divisor, size], ty), b.float(ty, 0.0));
    let (overshot, back) = (b.binary(Op::FLt, rest, zero), b.binary(Op::FAdd, rest, divisor));
    let rest = b.select(overshot, back, rest);
    let result = b.binary(Op::Math(MathFn::Copysign), rest, x);
    let digits = if ty.scalar == Scalar::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
    let limit = b.float(ty, 2f64.powi(digits as i32 - 1));
    let (exact, finite) = (b.binary(Op::FLt, ratio, limit), b.binary(Op::FEq, rest, rest));
    let usual = b.and(exact, finite);
    let special = b.not(usual);
    b.rarely(special, vec![result], |b| vec![b.binary(Op::Math(MathFn::Fmod), x, y)])[0]
}

/// `r + r**2 * polynomial(r)`.
fn series(b: &mut Builder, r: Value, coefficients: &[f64]) -> Value {
    let tail = coefficients[1..].iter().fold(float(b, coefficients[0]), |sum, &coefficient| {
        let coefficient = float(b, coefficient);
        b.emit(Op::MulAdd, &[sum, r, coefficient], Scalar::F32)
    });
    let square = b.binary(Op::FMul, r, r);
    b.emit(Op::MulAdd, &[tail, square, r], Scalar::F32)
}

/// `x * factor + sum`.
fn scaled(b: &mut Builder, x: Value, factor: f64, sum: Value) -> Value {
    let factor = float(b, factor);
    b.emit(Op::MulAdd, &[x, factor, sum], Scalar::F32)
}

fn float(b: &mut Builder, value: f64) -> Value {
    b.float(Scalar::F32, value)
}
