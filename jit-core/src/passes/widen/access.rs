//! Loads, stores and atomics for a whole tile.

use rustc_hash::FxHashMap;

use super::{Rows, Widener};
use crate::analysis::Sum;
use crate::ir::{Access, Caching, Effect, Expr, Lanes, MAX_INTERLEAVE, Op, Scalar, Value, deeper};

impl Widener<'_> {
    pub(super) fn access(&mut self, result: Option<Value>, effect: &Effect) {
        if let Effect::Store(access, value) = *effect
            && self.stream(access, value)
        {
            return;
        }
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

    /// Makes one store of all the rows, if it bypasses the caches and they are full and adjacent.
    /// Such a store branches on its alignment, and LLVM would move each row's work down to its own
    /// branch, which undoes their interleaving.
    fn stream(&mut self, access: Access, value: Value) -> bool {
        let guards = self.each_row(|this, row| this.held(access.guard, row));
        let full = guards.iter().chain(&self.mask.rows).all(|&mask| self.cx.b.truth(mask) == Some(true));
        if access.caching != Caching::Bypass || !full || self.stride(access.index) != Some(1) {
            return false;
        }
        let starts = self.each_row(|this, row| this.held(access.index, row));
        let first = Sum::of(&self.cx.b, starts[0]);
        let follows = |(row, &start): (i64, &Value)| {
            Sum::of(&self.cx.b, start)
                == Sum { constant: first.constant + row * i64::from(self.tiling.lanes), ..first.clone() }
        };
        if !matches!(starts.len(), 2 | 4) || !(0..).zip(&starts).all(follows) {
            return false;
        }
        let rows = self.each_row(|this, row| this.vector(value, row));
        let all = self.cx.b.concatenate(&rows);
        self.cx.b.run(Effect::Store(Access { index: starts[0], guard: guards[0], ..access }, all));
        true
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
        let held = self.held(old.index, row);
        let (index, lanes) = match self.stride(old.index) {
            Some(1) => (held, Lanes::Adjacent),
            Some(stride) if stride.saturating_abs() <= MAX_INTERLEAVE => (held, Lanes::Spaced(stride as i8)),
            _ if self.variance.is_affine(old.index) => {
                let [first, stride] = self.affine(old.index, row, &mut FxHashMap::default());
                (first, Lanes::Strided(stride))
            }
            _ => {
                let b = &mut self.cx.b;
                let extends = |Expr { op, args }: &Expr| {
                    matches!(op, Op::SExt | Op::Extend) && b.ty(args[0]).scalar == Scalar::I32
                };
                let offsets = b.expr(held).filter(extends).map_or(held, |expr| expr.args[0]);
                let caching =
                    if self.variance.follows_ids(old.index) { Caching::Clustered } else { Caching::Normal };
                return Access { index: b.i64(0), lanes: Lanes::Scattered(offsets), caching, guard, ..old };
            }
        };
        Access { index, lanes, guard, ..old }
    }

    /// The first lane of an affine value, and the step to the next.
    fn affine(&mut self, old: Value, row: usize, known: &mut FxHashMap<Value, [Value; 2]>) -> [Value; 2] {
        if let Some(stride) = self.stride(old) {
            return [self.held(old, row), self.cx.b.i64(stride)];
        }
        if let Some(&found) = known.get(&old) {
            return found;
        }
        let Expr { op, args } = self.cx.old.expr(old).expect("an affine value is a sum or a product");
        let [[a, step_a], [c, step_c]] = [0, 1].map(|side| deeper(|| self.affine(args[side], row, known)));
        let b = &mut self.cx.b;
        // In a product, one of the two steps is zero.
        let [step_a, step_c] =
            if op == Op::Mul { [b.binary(op, step_a, c), b.binary(op, a, step_c)] } else { [step_a, step_c] };
        let found = [b.binary(op, a, c), b.binary(if op == Op::Sub { op } else { Op::Add }, step_a, step_c)];
        *known.entry(old).or_insert(found)
    }
}
