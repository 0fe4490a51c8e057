//! Atomic operations for a row of lanes.

use super::Widener;
use crate::Space;
use crate::ir::{Access, AtomicOp, Effect, Op, Scalar, Type, Value};

impl Widener<'_> {
    pub(super) fn atomic(
        &mut self,
        result: Option<Value>,
        effect: &Effect,
        row: usize,
        mask: Value,
    ) -> Option<Value> {
        let Effect::Atomic { op, access, ref operands, sync } = *effect else { return None };
        let (lanes, ty) = (self.tiling.lanes, result.map(|result| self.cx.old.ty(result)));
        let stride = self.stride(access.index);
        let held = Access { index: self.held(access.index, row), guard: mask, ..access };
        if lanes > 1 && stride == Some(0) && result.is_none() && op.commutes() {
            let operands = vec![self.reduce(op, operands[0], row, mask)];
            let access = Access { guard: self.any([mask]), ..held };
            return self.update(Effect::Atomic { op, access, operands, sync }, None);
        }
        if let (true, Some(0), AtomicOp::Add, Some(ty)) = (lanes > 1, stride, op, ty) {
            // One addition for the row. Each lane's result is as if those before it had gone first.
            let (own, through) = self.running_sums(operands[0], row, mask);
            let last = self.cx.b.constant(Scalar::I32, u64::from(lanes) - 1);
            let operands = vec![self.cx.b.emit(Op::Extract, &[through, last], ty)];
            let access = Access { guard: self.any([mask]), ..held };
            let first = self.update(Effect::Atomic { op, access, operands, sync }, Some(ty))?;
            let (first, before) = (self.spread(first), self.cx.b.binary(Op::Sub, through, own));
            return Some(self.cx.b.binary(Op::Add, first, before));
        }
        if lanes == 1 || (stride == Some(1) && self.is_own(access)) {
            let operands = operands.iter().map(|&operand| self.vector(operand, row)).collect();
            return self.update(
                Effect::Atomic { op, access: held, operands, sync },
                ty.map(|ty| ty.scalar.times(lanes)),
            );
        }
        if ty.is_none() && self.is_own(access) && self.spare_lanes >= lanes {
            self.spare_lanes -= lanes;
            self.written_out(effect, access.guard, row, mask);
            return None;
        }
        self.lane_by_lane(effect, access.guard, ty, row, mask)
    }

    /// [`Self::lane_by_lane`] without its loop when every lane is on, as a lane with a constant number is cheaper to reach.
    fn written_out(&mut self, effect: &Effect, guard: Value, row: usize, mask: Value) {
        let (lanes, mask) = (self.tiling.lanes, self.spread(mask));
        let on = self.cx.b.emit(Op::MaskBits, &[mask], Scalar::I64);
        let full = self.cx.b.with_constant(Op::Eq, on, (u64::MAX >> (64 - lanes)) as i64);
        let [then, otherwise] = [true, false].map(|full| {
            self.cx.b.open();
            self.cx.b.seal();
            if full {
                for lane in 0..lanes {
                    let lane = self.cx.b.i64(lane.into());
                    self.for_lane(effect, guard, None, row, lane);
                }
            } else {
                self.lane_by_lane(effect, guard, None, row, mask);
            }
            self.cx.b.close(Vec::new())
        });
        self.cx.b.branch(full, then, otherwise);
    }

    fn for_lane(
        &mut self,
        effect: &Effect,
        guard: Value,
        ty: Option<Type>,
        row: usize,
        lane: Value,
    ) -> Option<Value> {
        let yes = self.cx.b.bool(true);
        let effect = effect.mapped(|old| if old == guard { yes } else { self.lane(old, row, lane) });
        self.update(effect, ty)
    }

    /// An integer operand in the running lanes, and its sum up to and including each lane.
    fn running_sums(&mut self, operand: Value, row: usize, mask: Value) -> (Value, Value) {
        let (values, lanes) = (self.vector(operand, row), self.tiling.lanes);
        let b = &mut self.cx.b;
        let zero = b.constant(b.ty(values), 0);
        let own = b.select(mask, values, zero);
        let sums = (0..lanes.ilog2()).fold(own, |sums, round| {
            let shifted = b.pick([zero, sums], i16::from(lanes) - (1 << round), 1, lanes);
            b.binary(Op::Add, sums, shifted)
        });
        (own, sums)
    }

    /// Combines the running lanes of an operand.
    pub(super) fn reduce(&mut self, op: AtomicOp, operand: Value, row: usize, mask: Value) -> Value {
        let values = self.vector(operand, row);
        let (ty, b) = (self.cx.b.ty(values), &mut self.cx.b);
        let identity = b.identity(op, ty);
        let mut rest = b.select(mask, values, identity);
        while b.ty(rest).lanes > 2 {
            let half = b.ty(rest).lanes / 2;
            let [low, high] = [0, half].map(|start| b.pick([rest, rest], start.into(), 1, half));
            rest = b.updated(op, low, &[high]);
        }
        let [first, second] = [0, 1].map(|lane| {
            let lane = b.constant(Scalar::I32, lane);
            b.emit(Op::Extract, &[rest, lane], ty.scalar)
        });
        b.updated(op, first, &[second])
    }

    /// Does the operation for each running lane in turn. `guard` is its own, which `mask` includes.
    fn lane_by_lane(
        &mut self,
        effect: &Effect,
        guard: Value,
        ty: Option<Type>,
        row: usize,
        mask: Value,
    ) -> Option<Value> {
        let (lanes, mask) = (self.tiling.lanes, self.spread(mask));
        let b = &mut self.cx.b;
        let mut inits = vec![b.emit(Op::MaskBits, &[mask], Scalar::I64)];
        inits.extend(ty.map(|ty| b.constant(ty.scalar.times(lanes), 0)));
        let params = b.open_loop(&inits);
        let more = b.with_constant(Op::Ne, params[0], 0);
        b.open_body(more);
        let (lane, below) = (b.unary(Op::TrailingZeros, params[0]), b.with_constant(Op::Sub, params[0], 1));
        let mut nexts = vec![b.and(params[0], below)];
        if let Some(old) = self.for_lane(effect, guard, ty, row, lane) {
            let lane = self.cx.b.cast(Op::Trunc, lane, Scalar::I32);
            let (lane, old) = (self.spread(lane), self.spread(old));
            let iota = self.cx.b.emit(Op::Iota, &[], Scalar::I32.times(lanes));
            let here = self.cx.b.binary(Op::Eq, iota, lane);
            nexts.push(self.cx.b.select(here, old, params[1]));
        }
        let (body, forwards) = (self.cx.b.close(nexts), params[1..].to_vec());
        self.cx.b.close_loop((inits, params), (more, forwards), body, Some(lanes.into())).pop()
    }

    /// Does an atomic operation, as a plain load and store if no other thread can reach its memory.
    fn update(&mut self, effect: Effect, result: Option<Type>) -> Option<Value> {
        let Effect::Atomic { op, access, ref operands, .. } = effect else { return None };
        if !self.is_own(access) {
            return self.cx.b.effect(effect, result);
        }
        let b = &mut self.cx.b;
        let old = b.ask(Effect::Load(access), result.or(operands.first().map(|&operand| b.ty(operand)))?);
        if op != AtomicOp::Load {
            let new = b.updated(op, old, operands);
            b.run(Effect::Store(access, new));
        }
        result.map(|_| old)
    }

    fn is_own(&self, access: Access) -> bool {
        self.tiling.owns_group && self.cx.old.memory(access.mem).space == Space::Local
    }
}
