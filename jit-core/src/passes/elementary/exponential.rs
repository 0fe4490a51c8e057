//! `exp`, and the functions that are built on it.

use super::floats::{Floats, Whole};
use crate::ir::{MathFn, Op, Scalar, Value};

/// `(exp(r) - 1 - r) / r**2` for `|r| <= ln(2) / 2`.
const EXP_32: &[f64] = &[0.001392625, 0.008363233, 0.041666552, 0.16666576, 0.5];
const EXP_64: &[f64] = &[
    2.5061035929331085e-08,
    2.7626365212063885e-07,
    2.7557385357492407e-06,
    2.4801504375257107e-05,
    0.00019841269742885192,
    0.0013888888932414045,
    0.008333333333379047,
    0.041666666666573586,
    0.16666666666666605,
    0.5000000000000006,
];
/// `-log(erfc(x)) / x - 1`, from 0 to where `erf` rounds to 1.
const ERF_32: &[f64] = &[
    -9.318605e-06,
    0.00011822631,
    -0.00063504453,
    0.0016713435,
    -0.00016509033,
    -0.01915023,
    0.10277694,
    0.6366195,
    0.12837917,
];

impl Floats<'_> {
    pub fn exp(&mut self, x: Value) -> Value {
        // Past these the result is 0 or infinite.
        let [low, high] = self.by_precision([-105.0, 89.0], [-746.0, 710.0]);
        let x = self.at_least(x, low);
        let x = self.at_most(x, high);
        let (n, grown) = self.split_power(x);
        let near_one = self.with(Op::FAdd, grown, 1.0);
        // Only in float32 does the low word hold the bit that `nearest` added.
        let (low_word, added) =
            (self.b.cast(Op::Trunc, n.bits, Scalar::I32), self.bits_of(f64::from(3 << 22)));
        let n = self.b.with_constant(Op::Sub, low_word, self.by_precision(added, 0));
        self.b.binary(Op::Scale, near_one, n)
    }

    /// `tanh(x) = -t / (t + 2)`, where `t = expm1(-2 * x)`.
    pub fn tanh(&mut self, x: Value) -> Value {
        let size = self.abs(x);
        let size = self.at_most(size, 20.0);
        let twice = self.with(Op::FMul, size, -2.0);
        let t = self.negative_expm1(twice);
        let sum = self.with(Op::FAdd, t, 2.0);
        let ratio = self.b.binary(Op::FDiv, t, sum);
        self.b.binary(Op::Math(MathFn::Copysign), ratio, x)
    }

    /// `erf(x) = -expm1(log(erfc(x)))`, and that logarithm is close to a polynomial.
    pub fn single_erf(&mut self, x: Value) -> Value {
        let size = self.abs(x);
        let size = self.at_most(size, 4.0);
        let excess = self.polynomial(size, ERF_32);
        let decay = self.fma(excess, size, size);
        let logarithm = self.b.unary(Op::FNeg, decay);
        let t = self.negative_expm1(logarithm);
        self.b.binary(Op::Math(MathFn::Copysign), t, x)
    }

    /// `expm1` between -80 and 0.
    fn negative_expm1(&mut self, x: Value) -> Value {
        let (n, grown) = self.split_power(x);
        let exponent = self.b.with_constant(Op::Shl, n.bits, self.mantissa_bits());
        let bits = self.b.with_constant(Op::Add, exponent, self.bits_of(1.0));
        let power = self.as_float(bits);
        let less_one = self.with(Op::FSub, power, 1.0);
        self.fma(power, grown, less_one)
    }

    /// `n` and `g` such that `exp(x) = 2**n * (1 + g)`.
    fn split_power(&mut self, x: Value) -> (Whole, Value) {
        let n = self.nearest(x, std::f64::consts::LOG2_E);
        let [high, low] = self.ln_2();
        let exact = self.add_multiples(x, n.float, [-high]);
        let r = self.add_multiples(exact, n.float, [-low]);
        if self.ty == Scalar::F32 {
            return (n, self.series(r, EXP_32));
        }
        // This keeps the rounding of `r` out of the largest term.
        let (tail, square) = (self.polynomial(r, EXP_64), self.b.binary(Op::FMul, r, r));
        let correction = self.with(Op::FMul, n.float, -low);
        let small = self.fma(tail, square, correction);
        (n, self.b.binary(Op::FAdd, exact, small))
    }
}
