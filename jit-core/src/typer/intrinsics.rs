//! `kernel_api`'s functions on single numbers, and `unroll`.

use super::calls::Arguments;
use super::value::Val;
use super::{Result, Typer};
use crate::ScalarType;
use crate::ir::{Builder, MathFn, Op, Scalar, Value};

const MAX_UNROLLED: i64 = 4096;

impl Typer<'_> {
    pub(super) fn intrinsic(&mut self, name: &str, args: Arguments) -> Result<Option<Val>> {
        Ok(Some(match name {
            "popcount" => self.count_bits(name, Op::CountOnes, args)?,
            "clz" => self.count_bits(name, Op::LeadingZeros, args)?,
            "ctz" => self.count_bits(name, Op::TrailingZeros, args)?,
            "mul_hi" => self.mul_hi(args)?,
            "fma" => {
                let operands = self.take(name, args, ["a", "b", "c"], 3)?;
                for operand in &operands {
                    if self.number_type(operand, "an argument of `fma`")?.is_complex() {
                        return Err(self.error("`fma` cannot take a complex number"));
                    }
                }
                self.math(MathFn::Fma, &operands)?
            }
            "unroll" => self.unroll(args)?,
            _ => return Ok(None),
        }))
    }

    fn count_bits(&mut self, name: &str, op: Op, args: Arguments) -> Result<Val> {
        let [x] = self.take(name, args, ["x"], 1)?;
        let bits = self.scalar(&x, self.sized_integer(name, &x)?)?;
        let count = self.b.unary(op, bits);
        Ok(Val::int64(self.b.cast(Op::ZExt, count, Scalar::I64)))
    }

    fn mul_hi(&mut self, args: Arguments) -> Result<Val> {
        let [x, y] = self.take("mul_hi", args, ["x", "y"], 2)?;
        let ty = match [self.sized_integer("mul_hi", &x)?, self.sized_integer("mul_hi", &y)?] {
            [ScalarType::Int, ScalarType::Int] => ScalarType::INT64,
            [ScalarType::Int, ty] | [ty, ScalarType::Int] => ty,
            [first, second] if first == second => first,
            [first, second] => {
                let message = format!("`mul_hi` needs one integer type, but these are {first} and {second}");
                return Err(self.error(message).help("cast one of them"));
            }
        };
        let [x, y] = [self.scalar(&x, ty)?, self.scalar(&y, ty)?];
        Ok(Val::number(ty, high_product(&mut self.b, [x, y], ty.is_signed())))
    }

    /// The items as a tuple, a loop over which is typed once for each.
    fn unroll(&mut self, args: Arguments) -> Result<Val> {
        let [sequence] = self.take("unroll", args, ["iterable"], 1)?;
        let length = self.length(&sequence).map(|length| self.count(length))?;
        let count = self.fixed_integer(&Val::int64(length), "the length of an unrolled loop")?;
        if !(0..=MAX_UNROLLED).contains(&count) {
            let count = count as u64;
            return Err(
                self.error(format!("`unroll` takes up to {MAX_UNROLLED} items, but is given {count}"))
            );
        }
        self.items(&sequence, Some(count as usize)).map(Val::tuple)
    }

    fn sized_integer(&self, function: &str, x: &Val) -> Result<ScalarType> {
        let ty = x.ty.scalar().filter(|&ty| ty.is_integer() && ty != ScalarType::BOOL);
        ty.ok_or_else(|| self.error(format!("`{function}` takes integers, but this is {}", x.ty)))
    }
}

/// The upper half of the full product.
fn high_product(b: &mut Builder, operands: [Value; 2], signed: bool) -> Value {
    let ty = b.ty(operands[0]).scalar;
    let (extend, shift) = if signed { (Op::SExt, Op::AShr) } else { (Op::ZExt, Op::LShr) };
    if ty < Scalar::I64 {
        let [x, y] = operands.map(|operand| b.cast(extend, operand, Scalar::I64));
        let product = b.binary(Op::Mul, x, y);
        let high = b.with_constant(shift, product, ty.bits().into());
        return b.cast(Op::Trunc, high, ty);
    }
    // SPIR-V and vector units have no 128-bit product, so this is long multiplication by halves.
    let halves =
        |b: &mut Builder, x| [b.with_constant(shift, x, 32), b.with_constant(Op::And, x, 0xFFFF_FFFF)];
    let [[x_high, x_low], [y_high, y_low]] = operands.map(|operand| halves(b, operand));
    let lowest = b.binary(Op::Mul, x_low, y_low);
    let carry = b.with_constant(Op::LShr, lowest, 32);
    let first = b.mul_add(x_high, y_low, carry);
    let [first_high, first_low] = halves(b, first);
    let second = b.mul_add(x_low, y_high, first_low);
    let second_high = b.with_constant(shift, second, 32);
    let carries = b.binary(Op::Add, first_high, second_high);
    b.mul_add(x_high, y_high, carries)
}
