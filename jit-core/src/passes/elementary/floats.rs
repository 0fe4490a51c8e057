//! The steps that the functions share, in either precision.

use crate::ir::{Builder, MathFn, Op, Scalar, Value};

/// A polynomial with more coefficients than this is two chains, so that its result comes sooner.
const ONE_CHAIN: usize = 6;

pub struct Floats<'b> {
    pub b: &'b mut Builder,
    pub ty: Scalar,
}

/// A float that is an integer, and an integer of its width whose low half is the same number.
pub struct Whole {
    pub float: Value,
    pub bits: Value,
}

impl Floats<'_> {
    pub fn by_precision<T>(&self, single: T, double: T) -> T {
        if self.ty == Scalar::F32 { single } else { double }
    }

    pub fn mantissa_bits(&self) -> i64 {
        i64::from(self.by_precision(f32::MANTISSA_DIGITS, f64::MANTISSA_DIGITS)) - 1
    }

    /// `ln(2)` in two parts, the first so short that its product with an exponent is exact.
    pub fn ln_2(&self) -> [f64; 2] {
        self.by_precision([0.693359375, -2.1219444e-4], [0.6931471803691238, 1.9082149292705877e-10])
    }

    pub fn constant(&mut self, value: f64) -> Value {
        self.b.float(self.ty, value)
    }

    pub fn bits_of(&self, value: f64) -> i64 {
        self.ty.float_bits(value) as i64
    }

    pub fn as_bits(&mut self, x: Value) -> Value {
        self.b.cast(Op::Bitcast, x, Scalar::int(self.ty.bytes()))
    }

    pub fn as_float(&mut self, bits: Value) -> Value {
        self.b.cast(Op::Bitcast, bits, self.ty)
    }

    pub fn with(&mut self, op: Op, x: Value, constant: f64) -> Value {
        let constant = self.constant(constant);
        self.b.binary(op, x, constant)
    }

    pub fn abs(&mut self, x: Value) -> Value {
        self.b.unary(Op::Math(MathFn::Fabs), x)
    }

    /// A NaN passes through this and the next.
    pub fn at_least(&mut self, x: Value, bound: f64) -> Value {
        let bound = self.constant(bound);
        let below = self.b.binary(Op::FLt, x, bound);
        self.b.select(below, bound, x)
    }

    pub fn at_most(&mut self, x: Value, bound: f64) -> Value {
        let bound = self.constant(bound);
        let above = self.b.binary(Op::FLt, bound, x);
        self.b.select(above, bound, x)
    }

    pub fn fma(&mut self, x: Value, y: Value, sum: Value) -> Value {
        self.b.emit(Op::Math(MathFn::Fma), &[x, y, sum], self.ty)
    }

    /// `sum` plus `x` times each of the factors in turn.
    pub fn add_multiples(&mut self, sum: Value, x: Value, factors: impl IntoIterator<Item = f64>) -> Value {
        factors.into_iter().fold(sum, |sum, factor| {
            let factor = self.constant(factor);
            self.fma(x, factor, sum)
        })
    }

    /// The integer nearest to `x * factor`, which must be well within the mantissa's range.
    pub fn nearest(&mut self, x: Value, factor: f64) -> Whole {
        // Adding this leaves the nearest integer in the low bits.
        let rounder = self.constant((3i64 << (self.mantissa_bits() - 1)) as f64);
        let rounded = self.add_multiples(rounder, x, [factor]);
        Whole { float: self.b.binary(Op::FSub, rounded, rounder), bits: self.as_bits(rounded) }
    }

    pub fn polynomial(&mut self, x: Value, coefficients: &[f64]) -> Value {
        if coefficients.len() <= ONE_CHAIN {
            return self.horner(x, coefficients.iter());
        }
        let (square, first_odd) = (self.b.binary(Op::FMul, x, x), coefficients.len() % 2);
        // The two lowest terms come last, as their rounding matters most.
        let (rest, &[linear, constant]) = coefficients.split_last_chunk().expect("it is long");
        let [odd, even] =
            [first_odd, 1 - first_odd].map(|first| self.horner(square, rest[first..].iter().step_by(2)));
        let high = self.fma(odd, x, even);
        [linear, constant].into_iter().fold(high, |sum, coefficient| self.horner_step(sum, x, coefficient))
    }

    fn horner<'c>(&mut self, x: Value, mut coefficients: impl Iterator<Item = &'c f64>) -> Value {
        let highest = self.constant(*coefficients.next().expect("a polynomial has a term"));
        coefficients.fold(highest, |sum, &coefficient| self.horner_step(sum, x, coefficient))
    }

    fn horner_step(&mut self, sum: Value, x: Value, coefficient: f64) -> Value {
        let coefficient = self.constant(coefficient);
        self.fma(sum, x, coefficient)
    }

    /// `r + r**2 * polynomial(r)`.
    pub fn series(&mut self, r: Value, coefficients: &[f64]) -> Value {
        let (tail, square) = (self.polynomial(r, coefficients), self.b.binary(Op::FMul, r, r));
        self.fma(tail, square, r)
    }
}
