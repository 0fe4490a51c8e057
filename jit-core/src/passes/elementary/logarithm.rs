//! `log`, and float32's `pow`. Each also gives whether its arguments are ones that it gets wrong.

use super::floats::Floats;
use crate::ir::{Op, Scalar, Value};

/// `(log(1 + r) - r) / r**2` for `|r| <= 1 / 3`.
const LOG_32: &[f64] =
    &[-0.124222, 0.13748309, -0.12288722, 0.14055812, -0.16673316, 0.20007233, -0.24999945, 0.33333272, -0.5];
/// `(2 * atanh(s) / s - 2) / s**2` in `s**2`, for `|s| <= 3 - sqrt(8)`.
const ATANH_64: &[f64] = &[
    0.14795678512642335,
    0.153140813318539,
    0.18183562947671927,
    0.2222219860399784,
    0.2857142874203109,
    0.3999999999941665,
    0.6666666666666734,
];

impl Floats<'_> {
    /// `log(x) = n * ln(2) + log(1 + r)`.
    pub fn log(&mut self, x: Value) -> (Value, Value) {
        let (n, r) = self.split_exponent(x, self.by_precision(2.0 / 3.0, std::f64::consts::FRAC_1_SQRT_2));
        let [high, low] = self.ln_2();
        let rest = if self.ty == Scalar::F32 {
            let of_r = self.series(r, LOG_32);
            self.add_multiples(of_r, n, [low])
        } else {
            // With `s = r / (2 + r)`, `log(1 + r)` is `2 * atanh(s)`, and `2 * s` is `r - (1 - s) * r**2 / 2`.
            let sum = self.with(Op::FAdd, r, 2.0);
            let s = self.b.binary(Op::FDiv, r, sum);
            let (z, half) = (self.b.binary(Op::FMul, s, s), self.with(Op::FMul, r, 0.5));
            let (tail, half_square) = (self.polynomial(z, ATANH_64), self.b.binary(Op::FMul, half, r));
            let (factor, least) = (self.fma(tail, z, half_square), self.with(Op::FMul, n, low));
            let small = self.fma(s, factor, least);
            let lost = self.b.binary(Op::FSub, half_square, small);
            self.b.binary(Op::FSub, r, lost)
        };
        (self.add_multiples(rest, n, [high]), self.is_outside_normals(x))
    }

    /// In float64 it needs no more care than this.
    pub fn single_pow(&mut self, x: Value, y: Value) -> (Value, Value) {
        let size = self.abs(y);
        let (finite, odd_base) = (self.with(Op::FLt, size, f64::INFINITY), self.is_outside_normals(x));
        let wide = &mut Floats { b: self.b, ty: Scalar::F64 };
        let [x, y] = [x, y].map(|value| wide.b.cast(Op::FCast, value, Scalar::F64));
        let (logarithm, _) = wide.log(x);
        let product = wide.b.binary(Op::FMul, logarithm, y);
        let (power, odd_exponent) = (wide.exp(product), self.b.not(finite));
        (self.b.cast(Op::FCast, power, Scalar::F32), self.b.or(odd_base, odd_exponent))
    }

    /// `n` and `r` such that `x = 2**n * (1 + r)`, with `1 + r` from `least` to twice that.
    fn split_exponent(&mut self, x: Value, least: f64) -> (Value, Value) {
        let (bits, shift, one) = (self.as_bits(x), self.mantissa_bits(), self.bits_of(1.0));
        let moved = self.b.with_constant(Op::Add, bits, one - self.bits_of(least));
        let fraction = self.b.with_constant(Op::And, moved, (1 << shift) - 1);
        let m = self.b.with_constant(Op::Add, fraction, self.bits_of(least));
        let m = self.as_float(m);
        // As the low bits of a float whose unit is 1, since few processors convert vectors of int64.
        let (biased, unit) = (self.b.with_constant(Op::LShr, moved, shift), (1i64 << shift) as f64);
        let raised = self.b.with_constant(Op::Or, biased, self.bits_of(unit));
        let raised = self.as_float(raised);
        (self.with(Op::FSub, raised, unit + (one >> shift) as f64), self.with(Op::FSub, m, 1.0))
    }

    /// Whether `x` is anything but a positive normal number.
    fn is_outside_normals(&mut self, x: Value) -> Value {
        let (bits, least) = (self.as_bits(x), 1 << self.mantissa_bits());
        let above_least = self.b.with_constant(Op::Sub, bits, least);
        let normal = self.b.with_constant(Op::ULt, above_least, self.bits_of(f64::INFINITY) - least);
        self.b.not(normal)
    }
}
