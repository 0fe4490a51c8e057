//! Maps the items of a tile to one thread: lanes of a vector along one axis, and several such
//! vectors, called rows, side by side.
//!
//! A value with a constant stride, such as an address or anything uniform, stays a scalar that
//! holds lane 0. Control flow that the whole tile agrees on stays as it is. The rest runs under a mask.

mod access;
mod atomics;
mod control;

use smallvec::SmallVec;

use super::Tiling;
use crate::ItemType;
use crate::analysis::Variance;
use crate::ir::{
    Block, Builder, Coordinate, Copier, Effect, Expr, Inst, Mode, Op, Program, Rewrite, Scalar, Value,
    copier_field, deeper, evaluate,
};

pub fn widen(program: &Program, tiling: &Tiling, item: ItemType) -> Program {
    let [a, b, c] = tiling.rows;
    let places = (0..a).flat_map(|x| (0..b).flat_map(move |y| (0..c).map(move |z| [x, y, z]))).collect();
    Widener {
        cx: Copier::new(program, Mode::Moving),
        tiling: *tiling,
        item,
        variance: Variance::new(program, tiling.lane_axis()),
        places,
        rows: vec![None; program.values.len()],
        mask: Mask::default(),
        in_range: (Rows::new(), Value(0)),
        spare_lanes: 64,
    }
    .run()
}

/// One new value for each row. Rows that agree hold the same value.
type Rows = SmallVec<[Value; 4]>;

/// The items that are running.
#[derive(Clone, Default)]
struct Mask {
    /// Each is a scalar or a vector.
    rows: Rows,
    /// Whether at least one item is known to be.
    occupied: bool,
}

struct Widener<'a> {
    cx: Copier<'a>,
    tiling: Tiling,
    item: ItemType,
    variance: Variance,
    /// Each row's place in the tile.
    places: Vec<[u8; 3]>,
    /// What each value that is defined in a tile became.
    rows: Vec<Option<Rows>>,
    mask: Mask,
    /// The items of the tile that lie within the range, and whether any does not.
    in_range: (Rows, Value),
    /// How many more lanes of atomic operations may be written out one by one.
    spare_lanes: u8,
}

impl<'a> Rewrite<'a> for Widener<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Tile(origin, block) = inst else { return self.copy(inst) };
        let origin = origin.map(|value| self.cx.value(value));
        for (value, op) in self.cx.old.leaves() {
            if let Op::Id(axis) = op {
                self.rows[value.index()] = Some(self.each_row(|this, row| this.first_id(origin, axis, row)));
            } else if op == Op::Slot {
                self.rows[value.index()] =
                    Some(self.each_row(|this, row| this.cx.b.i64(row as i64 * i64::from(this.tiling.lanes))));
            }
        }
        let (mut rows, mut ragged) = (self.each_row(|this, _| this.cx.b.bool(true)), self.cx.b.bool(false));
        for axis in 0..self.item.rank {
            let inside = self.each_row(|this, row| this.inside(origin, axis, row));
            rows = self.each_row(|this, row| this.both(rows[row], inside[row]));
            if inside.iter().any(|&mask| self.cx.b.truth(mask) != Some(true)) {
                let (extent, b) = (self.extent(axis), &mut self.cx.b);
                let end =
                    b.with_constant(Op::Add, origin[usize::from(axis)], self.tiling.extent(axis) as i64);
                let past = b.binary(Op::SLt, extent, end);
                ragged = b.or(ragged, past);
            }
        }
        for (value, _) in self.cx.old.leaves().filter(|(_, op)| *op == Op::Ragged) {
            self.rows[value.index()] = Some(self.each_row(|_, _| ragged));
        }
        self.in_range = (rows.clone(), ragged);
        self.mask = Mask { rows, occupied: true };
        self.lockstep(block);
    }
}

impl<'a> Widener<'a> {
    /// The id of a row's first lane.
    fn first_id(&mut self, origin: [Value; 3], axis: u8, row: usize) -> Value {
        self.cx.b.with_constant(
            Op::Add,
            origin[usize::from(axis)],
            i64::from(self.places[row][usize::from(axis)]) * self.tiling.step(axis) as i64,
        )
    }

    /// The number of ids along an axis.
    fn extent(&mut self, axis: u8) -> Value {
        self.cx.b.range(if self.item.grouped { Coordinate::Local } else { Coordinate::Global }, axis)
    }

    /// Which of a row's items lie within the range along one axis.
    fn inside(&mut self, origin: [Value; 3], axis: u8, row: usize) -> Value {
        let (first, lanes, size) =
            (self.first_id(origin, axis, row), self.tiling.lanes, self.tiling.extent(axis));
        let (extent, b) = (self.extent(axis), &mut self.cx.b);
        if size == 1
            || b.bits(extent).is_some_and(|extent| extent % size == 0)
            || self.tiling.divides & (1 << axis) != 0
        {
            return b.bool(true);
        }
        if axis != self.tiling.axis || lanes == 1 {
            return if self.places[row][usize::from(axis)] == 0 {
                b.bool(true)
            } else {
                b.binary(Op::SLt, first, extent)
            };
        }
        let left = b.binary(Op::Sub, extent, first);
        let left = b.with_constant(Op::SMin, left, lanes.into());
        if let Some(left) = b.int(left) {
            return b.mask(lanes, (1u128 << left.max(0)).wrapping_sub(1) as u64);
        }
        let left = b.cast(Op::Trunc, left, Scalar::I32);
        let (iota, left) = (b.emit(Op::Iota, &[], Scalar::I32.times(lanes)), self.spread(left));
        self.cx.b.binary(Op::SLt, iota, left)
    }

    /// Copies a block for all the tile's items at once.
    fn lockstep(&mut self, block: &'a Block) {
        for inst in &block.insts {
            self.cx.follow(inst);
            match inst {
                &Inst::Let(value) => {
                    let expr = self.cx.old.expr(value).expect("a `Let` has an operation");
                    self.rows[value.index()] = Some(self.each_row(|this, row| this.pure(value, expr, row)));
                }
                Inst::Do(result, effect) => self.effect(*result, effect),
                Inst::If(branch) => deeper(|| self.branch(branch)),
                Inst::Loop(repeat) => deeper(|| self.repeat(repeat)),
                Inst::Scope(_, inner) | Inst::Tile(_, inner) => self.lockstep(inner),
            }
        }
    }

    fn pure(&mut self, value: Value, expr: Expr, row: usize) -> Value {
        let ty = self.cx.old.ty(value).scalar;
        if expr.op == Op::First {
            let lane = self.cx.b.i64(0);
            return self.lane(expr.args[0], row, lane);
        }
        if let Op::Reduce(op) = expr.op {
            let all = self.cx.b.bool(true);
            return self.reduce(op, expr.args[0], row, all);
        }
        if expr.op == Op::Any {
            let rows = self.each_row(|this, row| this.held(expr.args[0], row));
            return self.any(rows);
        }
        if self.stride(value).is_some() {
            let operands: Rows = expr.operands().iter().map(|&operand| self.held(operand, row)).collect();
            return self.cx.b.emit(expr.op, &operands, ty);
        }
        if let Some(mask) = self.constant_comparison(expr, row) {
            return mask;
        }
        let operand = |(position, &operand): (usize, &Value)| {
            let chooses_all = expr.op == Op::Select && position == 0 && self.stride(operand).is_some();
            if chooses_all { self.held(operand, row) } else { self.vector(operand, row) }
        };
        let operands: Rows = expr.operands().iter().enumerate().map(operand).collect();
        self.cx.b.emit(expr.op, &operands, ty.times(self.tiling.lanes))
    }

    /// A comparison such as `lid < 8`, which is a constant once the tile's place in its group is.
    fn constant_comparison(&mut self, expr: Expr, row: usize) -> Option<Value> {
        let [a, b, _] = Some(expr.args).filter(|_| expr.op.compares_integers())?;
        let [first, second] = [a, b].map(|operand| {
            let base = self.held(operand, row);
            self.cx.b.int(base).zip(self.stride(operand))
        });
        let (operands, ty) = ([first?, second?], self.cx.old.ty(a).scalar);
        let holds = |lane: u8| {
            let [a, b] = operands
                .map(|(base, stride)| base.wrapping_add(stride.wrapping_mul(lane.into())) as u64 & ty.ones());
            Some(evaluate(expr.op, ty, Scalar::Bool, [a, b, 0])? << lane)
        };
        let bits = (0..self.tiling.lanes).map(holds).sum::<Option<u64>>()?;
        Some(self.cx.b.mask(self.tiling.lanes, bits))
    }

    fn effect(&mut self, result: Option<Value>, effect: &Effect) {
        match effect {
            Effect::Load(_) | Effect::Store(..) | Effect::Atomic { .. } => self.access(result, effect),
            Effect::Check { ok, site, values } => self.check(*ok, *site, values),
            // The tile is the whole group, and runs in lockstep.
            Effect::Barrier { scope, .. } if self.tiling.owns_group => self.cx.b.fence_for_barrier(*scope),
            Effect::Burn(work) => self.cx.b.run(Effect::Burn(work * self.places.len() as u32)),
            Effect::Barrier { .. } | Effect::Fence(_) | Effect::Set(..) => {
                let effect = effect.mapped(|value| self.held(value, 0));
                self.cx.b.run(effect);
            }
            // Only a GPU's threads still have these, and each row of a warp is a sub-group.
            Effect::Exchange { .. } => {
                let Some(result) = result else { return };
                self.rows[result.index()] = Some(self.each_row(|this, row| {
                    let effect = effect.mapped(|value| this.held(value, row));
                    this.cx.b.ask(effect, this.cx.old.ty(result))
                }));
            }
            Effect::Print { .. }
            | Effect::Get(_)
            | Effect::Exit(_)
            | Effect::Edge(_)
            | Effect::Halt
            | Effect::Host(_) => {
                unreachable!("{effect:?} cannot stand in a tile")
            }
        }
    }

    // Values.

    /// The constant step between a value's lanes, if it has one. It is then held as its first lane.
    fn stride(&self, old: Value) -> Option<i64> {
        if self.tiling.lanes == 1 { Some(0) } else { self.variance.stride(old) }
    }

    /// An old value in one row, in the form that its stride calls for.
    fn held(&mut self, old: Value, row: usize) -> Value {
        match &self.rows[old.index()] {
            Some(rows) => self.cx.b.resolve(rows[row]),
            None => self.cx.value(old),
        }
    }

    /// An old value in one row, with all its lanes.
    fn vector(&mut self, old: Value, row: usize) -> Value {
        let held = self.held(old, row);
        let base = self.spread(held);
        let Some(stride) = self.stride(old).filter(|&stride| stride != 0) else { return base };
        let iota = self.cx.b.emit(Op::Iota, &[], self.cx.b.ty(base));
        let steps = self.cx.b.with_constant(Op::Mul, iota, stride);
        self.cx.b.binary(Op::Add, base, steps)
    }

    /// An old value in one row, in the form in which `merged` is held.
    fn like(&mut self, merged: Value, old: Value, row: usize) -> Value {
        if self.stride(merged).is_some() { self.held(old, row) } else { self.vector(old, row) }
    }

    /// One lane of an old value. `lane` is an i64.
    fn lane(&mut self, old: Value, row: usize, lane: Value) -> Value {
        let (held, ty) = (self.held(old, row), self.cx.old.ty(old));
        if let Some(stride) = self.stride(old) {
            if stride == 0 {
                return held;
            }
            let offset = self.cx.b.with_constant(Op::Mul, lane, stride);
            let offset = self.cx.b.cast(Op::Trunc, offset, ty);
            return self.cx.b.binary(Op::Add, held, offset);
        }
        // Converting one lane is cheaper than converting them all.
        if let Some(Expr { op: op @ (Op::SExt | Op::Extend | Op::ZExt), args: [inner, ..] }) =
            self.cx.old.expr(old)
        {
            let inner = self.lane(inner, row, lane);
            return self.cx.b.cast(op, inner, ty);
        }
        let lane = self.cx.b.cast(Op::Trunc, lane, Scalar::I32);
        self.cx.b.emit(Op::Extract, &[held, lane], ty)
    }

    fn each_row(&mut self, mut build: impl FnMut(&mut Self, usize) -> Value) -> Rows {
        (0..self.places.len()).map(|row| build(self, row)).collect()
    }

    /// A new value in every lane, if it is not a vector already.
    fn spread(&mut self, new: Value) -> Value {
        let ty = self.cx.b.ty(new).scalar.times(self.tiling.lanes);
        self.cx.b.emit(Op::Splat, &[new], ty)
    }

    // Masks, each of which is a scalar or a vector.

    fn both(&mut self, a: Value, b: Value) -> Value {
        self.combine(Op::And, a, b)
    }

    fn combine(&mut self, op: Op, a: Value, b: Value) -> Value {
        let [a, b] =
            if self.cx.b.ty(a) == self.cx.b.ty(b) { [a, b] } else { [a, b].map(|mask| self.spread(mask)) };
        let combined = self.cx.b.binary(op, a, b);
        self.cx.b.truth(combined).map_or(combined, |truth| self.cx.b.bool(truth))
    }

    fn union(&mut self, masks: impl IntoIterator<Item = Value>) -> Value {
        let none = self.cx.b.bool(false);
        masks.into_iter().fold(none, |all, mask| self.combine(Op::Or, all, mask))
    }

    fn any(&mut self, masks: impl IntoIterator<Item = Value>) -> Value {
        let union = self.union(masks);
        let b: &mut Builder = &mut self.cx.b;
        if !b.ty(union).is_vector() {
            return union;
        }
        let bits = b.emit(Op::MaskBits, &[union], Scalar::I64);
        b.with_constant(Op::Ne, bits, 0)
    }

    /// The first lane that is on, or else lane 0, as an i64.
    fn first_lane(&mut self, mask: Value) -> Value {
        let b = &mut self.cx.b;
        if !b.ty(mask).is_vector() {
            return b.i64(0);
        }
        let bits = b.emit(Op::MaskBits, &[mask], Scalar::I64);
        let lane = b.unary(Op::TrailingZeros, bits);
        b.with_constant(Op::And, lane, i64::from(self.tiling.lanes) - 1)
    }
}
