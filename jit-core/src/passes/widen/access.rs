//! Loads, stores and atomics for a whole tile.

use super::{Rows, Widener};
use crate::ir::{Access, Effect, Expr, Op, Scalar, Type, Value};

impl Widener<'_> {
    pub(super) fn access(&mut self, result: Option<Value>, effect: &Effect) {
        let mut operands = Vec::new();
        effect.each_operand(|operand| operands.push(operand));
        let held: Vec<Rows> = (0..self.places.len())
            .map(|row| operands.iter().map(|&old| self.held(old, row)).collect())
            .collect();
        let mut results: Vec<Option<Value>> = Vec::new();
        for row in 0..held.len() {
            // Rows that would do the very same load or store share one.
            let shares = |other: &usize| {
                *other == row || (held[*other] == held[row] && !matches!(effect, Effect::Atomic { .. }))
            };
            let sharing: Vec<_> = (0..held.len()).filter(shares).collect();
            let value = if sharing[0] < row {
                results[sharing[0]]
            } else {
                self.access_rows(result, effect, &sharing)
            };
            results.push(value);
        }
        if let Some(result) = result {
            self.rows[result.index()] = results.into_iter().collect();
        }
    }

    fn access_rows(&mut self, result: Option<Value>, effect: &Effect, rows: &[usize]) -> Option<Value> {
        let (access, row) = (*effect.access()?, rows[0]);
        let masks: Rows = rows.iter().map(|&row| self.mask.rows[row]).collect();
        let occupied = self.mask.occupied && self.mask.rows.iter().all(|mask| masks.contains(mask));
        let (running, own) = (self.union(masks), self.held(access.guard, row));
        let mask = self.both(running, own);
        let fixed = self.stride(access.index) == Some(0);
        // For one access on behalf of all the lanes.
        let once = |this: &mut Self| {
            let guard = if occupied && this.stride(access.guard).is_some() { own } else { this.any([mask]) };
            Access { index: this.held(access.index, row), guard, ..access }
        };
        match (effect, result) {
            (Effect::Load(_), Some(result)) => {
                let ty = self.cx.old.ty(result).scalar;
                if !fixed {
                    return Some(self.load(access, row, mask, ty.times(self.tiling.lanes)));
                }
                let access = once(self);
                let value = self.cx.b.ask(Effect::Load(access), ty);
                Some(if self.stride(result).is_some() { value } else { self.spread(value) })
            }
            (&Effect::Store(_, value), _) if fixed => {
                let (access, lane) = (once(self), self.first_lane(mask));
                let value = self.lane(value, row, lane);
                self.cx.b.effect(Effect::Store(access, value), None)
            }
            (&Effect::Store(_, value), _) => {
                let (mut value, (access, reversed)) =
                    (self.vector(value, row), self.locate(access, row, mask));
                if reversed {
                    value = self.reverse(value);
                }
                self.cx.b.effect(Effect::Store(access, value), None)
            }
            _ => self.atomic(result, effect, row, mask),
        }
    }

    fn load(&mut self, old: Access, row: usize, mask: Value, ty: Type) -> Value {
        let (access, reversed) = self.locate(old, row, mask);
        let value = self.cx.b.ask(Effect::Load(access), ty);
        if reversed { self.reverse(value) } else { value }
    }

    /// The access for a row's lanes, and whether it has them in reverse order.
    fn locate(&mut self, old: Access, row: usize, guard: Value) -> (Access, bool) {
        let lanes = self.tiling.lanes;
        let access = Access { index: self.held(old.index, row), guard, ..old };
        match self.stride(old.index) {
            Some(1) => (access, false),
            Some(-1) => {
                let index = self.cx.b.with_constant(Op::Sub, access.index, i64::from(lanes) - 1);
                (Access { index, guard: self.reverse(guard), ..access }, true)
            }
            Some(stride) => {
                let small =
                    stride.checked_mul(lanes.into()).is_some_and(|reach| i32::try_from(reach).is_ok());
                let iota =
                    self.cx.b.emit(Op::Iota, &[], if small { Scalar::I32 } else { Scalar::I64 }.times(lanes));
                (Access { offsets: Some(self.cx.b.with_constant(Op::Mul, iota, stride)), ..access }, false)
            }
            None => {
                let narrow = self.cx.b.expr(access.index).filter(|Expr { op, args }| {
                    *op == Op::SExt && self.cx.b.ty(args[0]).scalar == Scalar::I32
                });
                let offsets = narrow.map_or(access.index, |expr| expr.args[0]);
                (Access { index: self.cx.b.i64(0), offsets: Some(offsets), ..access }, false)
            }
        }
    }

    fn reverse(&mut self, value: Value) -> Value {
        let ty = self.cx.b.ty(value);
        if !ty.is_vector() {
            return value;
        }
        self.cx.b.emit(Op::Pick { start: i16::from(ty.lanes) - 1, step: -1 }, &[value, value], ty)
    }
}
