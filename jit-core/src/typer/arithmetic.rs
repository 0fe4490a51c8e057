//! The unary and binary operators.

use super::hints;
use super::promotion::promote;
use super::value::{Ty, Val};
use super::{Result, Typer, folding};
use crate::ir::{MathFn, Op, Value};
use crate::syntax::{BinaryOp, UnaryOp};
use crate::{Constant, Diagnostic, ScalarType};

/// The most members that `tuple * n` may give.
const MAX_REPEATED: usize = 4096;

impl Typer<'_> {
    pub(super) fn unary(&mut self, op: UnaryOp, operand: &Val) -> Result<Val> {
        if op == UnaryOp::Not {
            let truth = self.truth(operand)?;
            let opposite = self.b.not(truth);
            return Ok(self.boolean(opposite));
        }
        let from = self.number_type(operand, &format!("the operand of `{op}`"))?;
        let inverts = op == UnaryOp::Invert;
        if let Some(int) = operand.python_int() {
            return Ok(Val::of(folding::unary(op, int)));
        }
        if inverts && !from.is_integer() {
            return Err(self.error(format!("`~` needs an integer, but this is {from}")));
        }
        let mut value =
            self.convert(operand, if inverts && !from.is_signed() { from } else { from.arithmetic() })?;
        for part in &mut value.parts {
            *part = match op {
                UnaryOp::Plus => *part,
                UnaryOp::Invert | UnaryOp::Not => self.b.not(*part),
                UnaryOp::Minus if from.is_integer() => self.b.negate(*part),
                UnaryOp::Minus => self.b.unary(Op::FNeg, *part),
            };
        }
        Ok(self.folded(value, [operand]))
    }

    pub(super) fn binary(&mut self, op: BinaryOp, lhs: &Val, rhs: &Val) -> Result<Val> {
        let (Some(left), Some(right)) = (lhs.ty.scalar(), rhs.ty.scalar()) else {
            return self.on_tuples(op, lhs, rhs).ok_or_else(|| self.no_operator(op, lhs, rhs));
        };
        let bitwise = matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor);
        let shift = matches!(op, BinaryOp::Shl | BinaryOp::Shr);
        let mut ty = promote(left, right);
        if bitwise && (left, right) == (ScalarType::BOOL, ScalarType::BOOL) {
            ty = ScalarType::BOOL;
        } else if let [Some(a), Some(b)] = [lhs, rhs].map(Val::python_int) {
            let folded = folding::integers(op, a, b)
                .map_err(|_| self.error("this constant needs more than 128 bits"))?;
            if let Some(constant) = folded {
                return Ok(Val::of(constant));
            }
        }
        let mut result = if !ty.is_integer() || op == BinaryOp::Div {
            let result = if ty.is_complex() {
                self.complex(op, ty, lhs, rhs)
            } else {
                self.floats(op, ty.floating(), lhs, rhs)
            };
            result?.ok_or_else(|| self.no_operator(op, lhs, rhs))?
        } else {
            self.integers(op, if shift { left.arithmetic() } else { ty }, lhs, rhs)?
        };
        if result.ty == Ty::Number(ScalarType::INT64) && (lhs.ty == Ty::Counter || rhs.ty == Ty::Counter) {
            result.ty = Ty::Counter;
        }
        Ok(self.folded(result, [lhs, rhs]))
    }

    /// `a + b` or `a - b`, fused with a multiplication that feeds it where that is allowed.
    fn add_floats(&mut self, op: Op, a: Value, b: Value) -> Value {
        // Fusing one side of `x * y - x * y` would leave a rounding error where users expect zero.
        let products = [a, b].map(|side| {
            self.b.operands_of(side, Op::FMul).filter(|_| self.context.options.contract && a != b)
        });
        let mut signed = |value| if op == Op::FSub { self.b.unary(Op::FNeg, value) } else { value };
        let operands = match products {
            [_, Some([x, y, _])] => [signed(x), y, a],
            [Some([x, y, _]), None] => [x, y, signed(b)],
            [None, None] => return self.b.binary(op, a, b),
        };
        self.b.emit(Op::MulAdd, &operands, self.b.ty(a))
    }

    fn integers(&mut self, op: BinaryOp, ty: ScalarType, lhs: &Val, rhs: &Val) -> Result<Val> {
        let a = self.integer_operand(lhs, ty)?;
        let by_sign = |signed, unsigned| if ty.is_signed() { signed } else { unsigned };
        let machine = match op {
            BinaryOp::Shl => return self.shift(Op::Shl, a, rhs).map(|value| Val::number(ty, value)),
            BinaryOp::Shr => {
                return self.shift(by_sign(Op::AShr, Op::LShr), a, rhs).map(|value| Val::number(ty, value));
            }
            BinaryOp::Pow => return self.integer_power(Val::number(ty, a), rhs),
            BinaryOp::Add => Op::Add,
            BinaryOp::Sub => Op::Sub,
            BinaryOp::Mul => Op::Mul,
            BinaryOp::Div | BinaryOp::FloorDiv => by_sign(Op::FloorDiv, Op::UDiv),
            BinaryOp::Mod => by_sign(Op::FloorMod, Op::URem),
            BinaryOp::And => Op::And,
            BinaryOp::Or => Op::Or,
            BinaryOp::Xor => Op::Xor,
        };
        let b = self.integer_operand(rhs, ty)?;
        if matches!(op, BinaryOp::FloorDiv | BinaryOp::Mod) {
            let nonzero = self.b.with_constant(Op::Ne, b, 0);
            self.check(nonzero, "ZeroDivisionError", "integer division or modulo by zero", &[]);
        }
        Ok(Val::number(ty, self.b.binary(machine, a, b)))
    }

    fn integer_operand(&mut self, value: &Val, ty: ScalarType) -> Result<Value> {
        if ty == ScalarType::UINT32 && value.ty.scalar() == Some(ScalarType::Int) {
            let wide = self.scalar(value, ScalarType::Int)?;
            let fits = self.b.with_constant(Op::ULe, wide, u32::MAX.into());
            self.check(
                fits,
                "OverflowError",
                "Python integer {} is out of bounds for uint32",
                &[Val::int64(wide)],
            );
        }
        self.scalar(value, ty)
    }

    /// An integer that must not be negative, as an i64.
    fn natural(&mut self, value: &Val, message: &str) -> Result<Value> {
        let (count, zero) = (self.integer(value, "this")?, self.b.i64(0));
        let natural = self.b.binary(Op::SLe, zero, count);
        self.check(natural, "ValueError", message, &[Val::int64(count)]);
        Ok(count)
    }

    fn shift(&mut self, op: Op, value: Value, count: &Val) -> Result<Value> {
        let count = self.natural(count, "negative shift count {}")?;
        let (ty, b) = (self.b.ty(value), &mut self.b);
        let width = i64::from(ty.scalar.bits());
        let within = b.with_constant(Op::ULt, count, width);
        let short = b.cast(Op::Trunc, count, ty);
        let shifted = b.binary(op, value, short);
        let emptied = if op == Op::AShr { b.with_constant(op, value, width - 1) } else { b.constant(ty, 0) };
        Ok(b.select(within, shifted, emptied))
    }

    fn integer_power(&mut self, base: Val, exponent: &Val) -> Result<Val> {
        self.natural(exponent, "an integer cannot be raised to the negative power {}")?;
        if let Some(power) = self.small_power(&base, exponent)? {
            return Ok(power);
        }
        let ty = self.number_type(&base, "this")?;
        let exponent = Val::number(ty, self.integer_operand(exponent, ty)?);
        self.routine("int_pow", ty, &[&base, &exponent])
    }

    /// A square, cube or fourth power, by multiplying.
    fn small_power(&mut self, base: &Val, exponent: &Val) -> Result<Option<Val>> {
        let Some(&Constant::Int(power @ 2..=4)) = exponent.as_constant() else { return Ok(None) };
        let square = self.binary(BinaryOp::Mul, base, base)?;
        match power {
            2 => Ok(Some(square)),
            3 => self.binary(BinaryOp::Mul, &square, base).map(Some),
            _ => self.binary(BinaryOp::Mul, &square, &square).map(Some),
        }
    }

    fn floats(&mut self, op: BinaryOp, ty: ScalarType, lhs: &Val, rhs: &Val) -> Result<Option<Val>> {
        let (a, b) = (self.scalar(lhs, ty)?, self.scalar(rhs, ty)?);
        let value = match op {
            BinaryOp::Add => self.add_floats(Op::FAdd, a, b),
            BinaryOp::Sub => self.add_floats(Op::FSub, a, b),
            BinaryOp::Mul => self.b.binary(Op::FMul, a, b),
            BinaryOp::Div => self.b.binary(Op::FDiv, a, b),
            BinaryOp::FloorDiv => return self.routine("float_floordiv", ty, &[lhs, rhs]).map(Some),
            BinaryOp::Mod => return self.routine("float_mod", ty, &[lhs, rhs]).map(Some),
            BinaryOp::Pow => {
                let small = self.small_power(&Val::number(ty, a), rhs)?;
                return small
                    .map_or_else(|| self.math(MathFn::Pow, &[lhs.clone(), rhs.clone()]), Ok)
                    .map(Some);
            }
            BinaryOp::Shl | BinaryOp::Shr | BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => return Ok(None),
        };
        Ok(Some(Val::number(ty, value)))
    }

    fn complex(&mut self, op: BinaryOp, ty: ScalarType, lhs: &Val, rhs: &Val) -> Result<Option<Val>> {
        let (left, right) = (self.convert(lhs, ty)?, self.convert(rhs, ty)?);
        let ([a, b], [c, d]) = ([left.parts[0], left.parts[1]], [right.parts[0], right.parts[1]]);
        let parts = match op {
            BinaryOp::Add => [self.add_floats(Op::FAdd, a, c), self.add_floats(Op::FAdd, b, d)],
            BinaryOp::Sub => [self.add_floats(Op::FSub, a, c), self.add_floats(Op::FSub, b, d)],
            BinaryOp::Mul => {
                let [ac, bd, ad, bc] =
                    [(a, c), (b, d), (a, d), (b, c)].map(|(x, y)| self.b.binary(Op::FMul, x, y));
                // Unfused, the imaginary part of `z * z.conjugate()` is exactly zero.
                [self.add_floats(Op::FSub, ac, bd), self.b.binary(Op::FAdd, ad, bc)]
            }
            BinaryOp::Div => return self.routine("complex_div", ty, &[lhs, rhs]).map(Some),
            BinaryOp::Pow if rhs.ty.scalar().is_some_and(ScalarType::is_integer) => {
                if let Some(power) = self.small_power(&left, rhs)? {
                    return Ok(Some(power));
                }
                let operands = vec![self.typed(lhs, ty)?, Val::int64(self.integer(rhs, "this")?)];
                let power = self.call_routine("complex_powi", operands)?;
                return self.convert(&power, ty).map(Some);
            }
            BinaryOp::Pow => return self.routine("complex_pow", ty, &[lhs, rhs]).map(Some),
            BinaryOp::FloorDiv
            | BinaryOp::Mod
            | BinaryOp::Shl
            | BinaryOp::Shr
            | BinaryOp::And
            | BinaryOp::Or
            | BinaryOp::Xor => {
                return Ok(None);
            }
        };
        Ok(Some(Val::new(Ty::Number(ty), &parts)))
    }

    /// Calls a library routine whose operands and result all have type `ty`.
    pub(super) fn routine(&mut self, name: &str, ty: ScalarType, operands: &[&Val]) -> Result<Val> {
        let operands = operands.iter().map(|operand| self.typed(operand, ty)).collect::<Result<_>>()?;
        let result = self.call_routine(name, operands)?;
        self.convert(&result, ty)
    }

    /// Converts to the dtype in which `ty` is held.
    fn typed(&mut self, value: &Val, ty: ScalarType) -> Result<Val> {
        self.convert(value, ScalarType::Typed(self.rules().dtype(ty)))
    }

    fn on_tuples(&self, op: BinaryOp, lhs: &Val, rhs: &Val) -> Option<Val> {
        let repeated = |members: Vec<Val>, times: &Val| {
            let count =
                usize::try_from(times.as_constant()?.as_int()?.max(0)).ok()?.checked_mul(members.len())?;
            (count <= MAX_REPEATED).then(|| Val::tuple(members.into_iter().cycle().take(count)))
        };
        match (op, lhs.as_tuple(), rhs.as_tuple()) {
            (BinaryOp::Add, Some(first), Some(second)) if first.len() + second.len() <= MAX_REPEATED => {
                Some(Val::tuple(first.into_iter().chain(second)))
            }
            (BinaryOp::Mul, Some(members), None) => repeated(members, rhs),
            (BinaryOp::Mul, None, Some(members)) => repeated(members, lhs),
            _ => None,
        }
    }

    pub(super) fn no_operator(&self, op: impl std::fmt::Display, lhs: &Val, rhs: &Val) -> Diagnostic {
        let error = self.error(format!("`{op}` is not defined for {} and {}", lhs.ty, rhs.ty));
        error.help_if(hints::operator(&op.to_string(), [&lhs.ty, &rhs.ty]))
    }
}
