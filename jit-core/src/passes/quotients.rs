//! Divides vectors of int64 as floats while their values allow, which takes half the time.

use crate::analysis::Variance;
use crate::ir::{Copier, Expr, Inst, MathFn, Mode, Op, Program, Rewrite, Scalar, Value, copier_field};

/// For operands of this many bits, a quotient is never rounded to the next integer.
const BITS: i64 = 52;

/// A divisor that all lanes and passes share is left alone, as most of its work is done once.
pub fn divide_as_floats(program: &Program, axis: u8) -> Program {
    Divider {
        cx: Copier::new(program, Mode::Moving),
        variance: Variance::new(program, axis),
        loop_level: None,
    }
    .run()
}

struct Divider<'a> {
    cx: Copier<'a>,
    variance: Variance,
    /// The level of the block that holds the innermost loop.
    loop_level: Option<usize>,
}

impl<'a> Rewrite<'a> for Divider<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        match *inst {
            Inst::Let(value) if let Some(expr) = self.division(value) => {
                let operands = [0, 1].map(|side| self.cx.value(expr.args[side]));
                let result = self.divide(expr.op, operands);
                self.cx.bind(value, result);
            }
            Inst::Loop(_) => {
                let outer = self.loop_level.replace(self.cx.b.level());
                self.copy(inst);
                self.loop_level = outer;
            }
            _ => self.copy(inst),
        }
    }
}

impl Divider<'_> {
    fn division(&mut self, value: Value) -> Option<Expr> {
        let old = self.cx.old;
        let expr = old.expr(value).filter(|expr| {
            matches!(expr.op, Op::FloorDiv | Op::FloorMod | Op::UDiv | Op::URem)
                && old.ty(value).scalar == Scalar::I64
                && self.variance.stride(value) != Some(0)
        })?;
        let divisor = self.cx.value(expr.args[1]);
        let changes = self.loop_level.is_some_and(|level| self.cx.b.depth(divisor) > level);
        (changes || self.variance.stride(expr.args[1]) != Some(0)).then_some(expr)
    }

    fn divide(&mut self, op: Op, operands: [Value; 2]) -> Value {
        let b = &mut self.cx.b;
        let [x, y] = operands.map(|operand| b.cast(Op::SToF, operand, Scalar::F64));
        let ratio = b.binary(Op::FDiv, x, y);
        let mut result = b.unary(Op::Math(MathFn::Floor), ratio);
        if matches!(op, Op::FloorMod | Op::URem) {
            let negated = b.unary(Op::FNeg, result);
            result = b.emit(Op::Math(MathFn::Fma), &[negated, y, x], Scalar::F64);
        }
        let result = b.cast(Op::FToS, result, Scalar::I64);
        let offset = if matches!(op, Op::FloorDiv | Op::FloorMod) { 1 << (BITS - 1) } else { 0 };
        let [x, y] = operands.map(|operand| b.with_constant(Op::Add, operand, offset));
        let (either, limit) = (b.or(x, y), b.i64(1 << BITS));
        let long = b.binary(Op::ULe, limit, either);
        b.rarely(long, vec![result], |b| vec![b.binary(op, operands[0], operands[1])])[0]
    }
}
