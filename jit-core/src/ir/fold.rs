//! Algebraic simplification, applied to each operation as it is built.

use super::{Builder, Expr, Op, Scalar, Type, Value, evaluate};

impl Builder {
    /// A simpler value that equals `expr`, if there is one.
    pub(super) fn fold(&mut self, expr: Expr, ty: Type) -> Option<Value> {
        let constants = expr.operands().iter().map_while(|&operand| self.bits(operand));
        let mut bits = [0; 3];
        if bits.iter_mut().zip(constants).map(|(slot, value)| *slot = value).count() == expr.op.arity()
            && let Some(bits) = evaluate(expr.op, self.ty(expr.args[0]).scalar, ty.scalar, bits)
        {
            return Some(self.constant(ty, bits));
        }
        let [a, b, c] = expr.args;
        if let Some(mask) = self.fold_masks(expr, ty) {
            Some(mask)
        } else if expr.op == Op::Select {
            self.fold_select(a, b, c)
        } else if expr.op.arity() == 1 {
            self.fold_unary(expr.op, a, ty)
        } else if let Op::Pick { start, step, period } = expr.op {
            let whole = step == 1 && period >= ty.lanes && self.ty(a) == ty;
            [(0, a), (ty.lanes.into(), b)]
                .into_iter()
                .find(|&(first, _)| whole && start == first)
                .map(|(_, operand)| operand)
        } else if expr.op.arity() != 2 || expr.op == Op::Extract {
            None
        } else if let Some(bits) = self.bits(b) {
            self.fold_constant(expr.op, a, bits, ty)
        } else {
            self.fold_binary(expr.op, a, b, ty)
        }
    }

    /// The lanes of a constant vector of bools, one bit each.
    pub fn mask_of(&self, value: Value) -> Option<u64> {
        let ty = self.ty(value);
        match self.expr(value)?.op {
            Op::Mask(bits) => Some(bits),
            Op::Const(bits) if ty.scalar == Scalar::Bool => Some(bits * (u64::MAX >> (64 - ty.lanes))),
            _ => None,
        }
    }

    fn fold_masks(&mut self, expr: Expr, ty: Type) -> Option<Value> {
        let a = self.mask_of(expr.args[0])?;
        if expr.op == Op::MaskBits {
            return Some(self.constant(ty, a));
        }
        if let Op::Pick { .. } = expr.op {
            let both = u128::from(a) | u128::from(self.mask_of(expr.args[1])?) << self.ty(expr.args[0]).lanes;
            let lane = |lane: u8| {
                Some((both.checked_shr(expr.op.source(lane)? as u32).unwrap_or(0) as u64 & 1) << lane)
            };
            return Some(self.mask(ty.lanes, (0..ty.lanes).map(lane).sum::<Option<_>>()?));
        }
        if !matches!(expr.op, Op::And | Op::Or | Op::Xor) {
            return None;
        }
        let bits = evaluate(expr.op, Scalar::I64, Scalar::I64, [a, self.mask_of(expr.args[1])?, 0])?;
        Some(self.mask(ty.lanes, bits))
    }

    fn fold_select(&mut self, cond: Value, then: Value, otherwise: Value) -> Option<Value> {
        if let Some(truth) = self.truth(cond) {
            return Some(if truth { then } else { otherwise });
        }
        if then == otherwise {
            return Some(then);
        }
        if let Some(opposite) = self.negated(cond) {
            return Some(self.select(opposite, otherwise, then));
        }
        if self.ty(then) != self.ty(cond) {
            return self.fold_clamps(cond, [then, otherwise]);
        }
        let (op, flip, other) = match (self.truth(then), self.truth(otherwise)) {
            (_, Some(false)) => (Op::And, false, then),
            (Some(true), _) => (Op::Or, false, otherwise),
            (Some(false), _) => (Op::And, true, otherwise),
            (_, Some(true)) => (Op::Or, true, then),
            (None, None) => return None,
        };
        let cond = if flip { self.not(cond) } else { cond };
        Some(self.binary(op, cond, other))
    }

    /// Turns a float's second clamp to one bound, as in `max(0, max(x, 0))`, into a clamp of `x` itself.
    /// LLVM would drop it, although it may be the one that replaces a NaN.
    fn fold_clamps(&mut self, cond: Value, arms: [Value; 2]) -> Option<Value> {
        let comparison = |b: &Self, cond, [x, y]: [Value; 2]| {
            b.expr(cond).filter(|test| {
                matches!(test.op, Op::FLt | Op::FLe) && (test.args[..2] == [x, y] || test.args[..2] == [y, x])
            })
        };
        let outer = comparison(self, cond, arms)?;
        [arms, [arms[1], arms[0]]].into_iter().find_map(|[clamped, bound]| {
            let [test, first, second] = self.expr(clamped).filter(|inner| inner.op == Op::Select)?.args;
            comparison(self, test, [first, second]).filter(|_| first == bound || second == bound)?;
            let [first, second] = [first, second].map(|x| {
                let with_x = |value| if value == clamped { x } else { value };
                let cond = self.binary(outer.op, with_x(outer.args[0]), with_x(outer.args[1]));
                self.select(cond, with_x(arms[0]), with_x(arms[1]))
            });
            Some(self.select(test, first, second))
        })
    }

    fn fold_unary(&mut self, op: Op, a: Value, ty: Type) -> Option<Value> {
        let resizes = matches!(op, Op::Trunc | Op::SExt | Op::ZExt | Op::FCast | Op::Bitcast | Op::Splat);
        if resizes && self.ty(a) == ty {
            return Some(a);
        }
        let Expr { op: inner, args: [x, ..] } = self.expr(a)?;
        let from = self.ty(x).scalar;
        let op = match (op, inner) {
            (Op::Trunc, Op::SExt | Op::ZExt) if from < ty.scalar => inner,
            (Op::Trunc, Op::SExt | Op::Extend | Op::ZExt | Op::Trunc) => Op::Trunc,
            (Op::SExt, Op::SExt) | (Op::SExt | Op::ZExt, Op::ZExt) => inner,
            (Op::Bitcast, Op::Bitcast) => Op::Bitcast,
            (Op::FCast, Op::FCast) if from == Scalar::F32 => Op::FCast,
            (Op::SToF, Op::SExt | Op::Extend) if from >= Scalar::I32 => Op::SToF,
            (Op::SToF | Op::UToF, Op::ZExt) if from >= Scalar::I32 => Op::UToF,
            (Op::FNeg, Op::FNeg) => return Some(x),
            _ => return None,
        };
        Some(self.cast(op, x, ty))
    }

    /// Folds `a op b` where `b` is the constant `bits`.
    fn fold_constant(&mut self, op: Op, a: Value, bits: u64, ty: Type) -> Option<Value> {
        let from = self.ty(a);
        let (zero, ones) = (bits == 0, bits == from.scalar.ones());
        let power =
            bits.is_power_of_two() && (from.scalar.signed(bits) > 0 || matches!(op, Op::UDiv | Op::URem));
        let (op, bits) = match op {
            Op::Add | Op::Sub | Op::AddSat | Op::Or | Op::Xor | Op::Shl | Op::LShr | Op::AShr if zero => {
                return Some(a);
            }
            Op::Mul if bits == 1 => return Some(a),
            Op::And if ones => return Some(a),
            Op::Mul | Op::And if zero => return Some(self.constant(ty, 0)),
            Op::Or if ones => return Some(self.constant(ty, bits)),
            Op::FMul | Op::FDiv if from.scalar.float(bits) == 1.0 => return Some(a),
            Op::Ne if zero => {
                let [flag, ..] = self.operands_of(a, Op::ZExt)?;
                return (self.ty(flag) == ty).then_some(flag);
            }
            Op::Sub => (Op::Add, bits.wrapping_neg()),
            Op::FloorDiv if power => (Op::AShr, bits.trailing_zeros().into()),
            Op::UDiv if power => (Op::LShr, bits.trailing_zeros().into()),
            Op::FloorMod | Op::URem if power => (Op::And, bits - 1),
            Op::Add | Op::Mul | Op::And | Op::Xor => {
                let [x, inner, _] = self.operands_of(a, op)?;
                let both = evaluate(op, ty.scalar, ty.scalar, [self.bits(inner)?, bits, 0])?;
                return Some(self.with_constant(op, x, both as i64));
            }
            _ => return None,
        };
        Some(self.with_constant(op, a, bits as i64))
    }

    fn fold_binary(&mut self, op: Op, a: Value, b: Value, ty: Type) -> Option<Value> {
        match op {
            Op::Wrap => Some(if self.int(a)? < 0 { self.binary(Op::Add, a, b) } else { a }),
            Op::And | Op::Or | Op::SMin | Op::SMax | Op::UMin | Op::UMax if a == b => Some(a),
            Op::Sub | Op::Xor | Op::Ne | Op::SLt | Op::ULt if a == b => Some(self.constant(ty, 0)),
            Op::Eq | Op::SLe | Op::ULe if a == b => Some(self.constant(ty, 1)),
            _ => None,
        }
    }
}
