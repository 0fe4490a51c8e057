//! Loads, stores and atomics for a whole tile.

use super::{Rows, Widener};
use crate::ir::{Access, Effect, Expr, Lanes, MAX_INTERLEAVE, Op, Scalar, Value};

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
                    let access = self.locate(access, row, mask);
                    return Some(self.cx.b.ask(Effect::Load(access), ty.times(self.tiling.lanes)));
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
                let (value, access) = (self.vector(value, row), self.locate(access, row, mask));
                self.cx.b.effect(Effect::Store(access, value), None)
            }
            _ => self.atomic(result, effect, row, mask),
        }
    }

    /// The access for a row's lanes.
    fn locate(&mut self, old: Access, row: usize, guard: Value) -> Access {
        let (held, stride, count) = (self.held(old.index, row), self.stride(old.index), self.tiling.lanes);
        let b = &mut self.cx.b;
        let (index, lanes) = match stride {
            Some(1) => (held, Lanes::Adjacent),
            Some(stride) if stride.abs() <= MAX_INTERLEAVE => (held, Lanes::Spaced(stride as i8)),
            Some(stride) => {
                let small =
                    stride.checked_mul(count.into()).is_some_and(|reach| i32::try_from(reach).is_ok());
                let iota = b.emit(Op::Iota, &[], if small { Scalar::I32 } else { Scalar::I64 }.times(count));
                (held, Lanes::Scattered(b.with_constant(Op::Mul, iota, stride)))
            }
            None => {
                let extends = |Expr { op, args }: &Expr| {
                    matches!(op, Op::SExt | Op::Extend) && b.ty(args[0]).scalar == Scalar::I32
                };
                let offsets = b.expr(held).filter(extends).map_or(held, |expr| expr.args[0]);
                (b.i64(0), Lanes::Scattered(offsets))
            }
        };
        Access { mem: old.mem, index, lanes, guard }
    }
}
