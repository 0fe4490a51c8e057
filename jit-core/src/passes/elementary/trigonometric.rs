//! `sin` and `cos`, which share most of their work. Each also gives whether its argument is too large for it.

use super::floats::Floats;
use crate::ir::{Op, Value};

/// `(sin(r) / r - 1) / r**2` and `(cos(r) - 1) / r**2` in `r**2`, for `|r|` up to a little over `pi / 4`.
const SIN_32: &[f64] = &[-0.00019506023, 0.008332098, -0.16666654];
const COS_32: &[f64] = &[2.4428646e-05, -0.0013887291, 0.041666646, -0.5];
const SIN_64: &[f64] = &[
    1.5896755880326105e-10,
    -2.5050757903502992e-08,
    2.7557313694412626e-06,
    -0.00019841269829829923,
    0.008333333333322469,
    -0.16666666666666632,
];
const COS_64: &[f64] = &[
    -1.135900732710362e-11,
    2.0875710196283615e-09,
    -2.7557314249510287e-07,
    2.4801587289096144e-05,
    -0.001388888888887344,
    0.041666666666666595,
    -0.5,
];
/// What is left of `pi / 2` after its nearest float, in two more.
const HALF_PI_REST_32: [f64; 2] = [-4.371139e-08, -1.7151245e-15];
const HALF_PI_REST_64: [f64; 2] = [6.123233995736766e-17, -1.4973849048591698e-33];

impl Floats<'_> {
    pub fn sin(&mut self, x: Value) -> (Value, Value) {
        let ((bits, special), own) = (self.turned_sine(x, 0), self.as_bits(x));
        let sign = self.b.with_constant(Op::And, own, self.bits_of(-0.0));
        let bits = self.b.binary(Op::Xor, bits, sign);
        (self.as_float(bits), special)
    }

    pub fn cos(&mut self, x: Value) -> (Value, Value) {
        let (bits, special) = self.turned_sine(x, 1);
        (self.as_float(bits), special)
    }

    /// The bits of `sin(|x| + quarters * pi / 2)`.
    fn turned_sine(&mut self, x: Value, quarters: i64) -> (Value, Value) {
        let size = self.abs(x);
        let n = self.nearest(size, std::f64::consts::FRAC_2_PI);
        let [second, third] = self.by_precision(HALF_PI_REST_32, HALF_PI_REST_64);
        let r = self.add_multiples(size, n.float, [-std::f64::consts::FRAC_PI_2, -second, -third]);
        let (square, one) = (self.b.binary(Op::FMul, r, r), self.constant(1.0));
        let cube = self.b.binary(Op::FMul, square, r);
        let [sine, cosine] =
            self.by_precision([SIN_32, COS_32], [SIN_64, COS_64]).map(|fit| self.polynomial(square, fit));
        let (sine, cosine) = (self.fma(sine, cube, r), self.fma(cosine, square, one));
        let (b, width) = (&mut *self.b, i64::from(self.ty.bits()));
        let quadrant = b.with_constant(Op::Add, n.bits, quarters);
        let odd = b.with_constant(Op::And, quadrant, 1);
        let swaps = b.with_constant(Op::Ne, odd, 0);
        let half_turn = b.with_constant(Op::And, quadrant, 2);
        let (sign, chosen) = (b.with_constant(Op::Shl, half_turn, width - 2), b.select(swaps, cosine, sine));
        let bits = self.as_bits(chosen);
        // Below this, three parts of `pi / 2` are enough.
        let near = self.with(Op::FLt, size, 2f64.powi(self.by_precision(17, 30)));
        (self.b.binary(Op::Xor, bits, sign), self.b.not(near))
    }
}
