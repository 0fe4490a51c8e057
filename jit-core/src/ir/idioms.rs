//! Short sequences that the typer and several passes build: ids, ranges and counted loops.

use std::ops::Range;

use super::{AtomicOp, Builder, Effect, Op, Order, Scalar, Scope, Sync, Type, Value};
use crate::ItemType;
use crate::signature::{GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD};

/// What an id counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coordinate {
    /// Items in the whole range.
    Global,
    /// Items in a group.
    Local,
    /// Groups in the range.
    Group,
}

impl Builder {
    pub fn id(&mut self, item: ItemType, coordinate: Coordinate, axis: u8) -> Value {
        let (own, group) = (self.leaf(Op::Id(axis)), self.leaf(Op::GroupId(axis)));
        match coordinate {
            Coordinate::Global if item.grouped => {
                let size = self.range(Coordinate::Local, axis);
                self.mul_add(group, size, own)
            }
            Coordinate::Global | Coordinate::Local => own,
            Coordinate::Group => group,
        }
    }

    pub fn range(&mut self, coordinate: Coordinate, axis: u8) -> Value {
        let [global, local] =
            [GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD].map(|first| self.word(first + usize::from(axis)));
        match coordinate {
            Coordinate::Global => global,
            Coordinate::Local => local,
            Coordinate::Group => self.binary(Op::UDiv, global, local),
        }
    }

    /// The position among all ids, with the last dimension fastest.
    pub fn linear_id(&mut self, item: ItemType, coordinate: Coordinate) -> Value {
        (0..item.rank).fold(self.i64(0), |position, axis| {
            let (id, extent) = (self.id(item, coordinate, axis), self.range(coordinate, axis));
            self.mul_add(position, extent, id)
        })
    }

    pub fn linear_range(&mut self, item: ItemType, coordinate: Coordinate) -> Value {
        (0..item.rank).fold(self.i64(1), |count, axis| {
            let extent = self.range(coordinate, axis);
            self.binary(Op::Mul, count, extent)
        })
    }

    /// The vectors end to end, padded to a power of two of them.
    pub fn concatenate(&mut self, vectors: &[Value]) -> Value {
        let mut parts = vectors.to_vec();
        while parts.len() > 1 {
            let lanes = 2 * self.ty(parts[0]).lanes;
            parts =
                parts.chunks(2).map(|pair| self.pick([pair[0], pair[pair.len() - 1]], 0, 1, lanes)).collect();
        }
        parts[0]
    }

    /// What an atomic operation leaves in memory that held `old`.
    pub fn updated(&mut self, op: AtomicOp, old: Value, operands: &[Value]) -> Value {
        let (ty, Some(&operand)) = (self.ty(old), operands.first()) else { return old };
        if let Some(pure) = op.pure() {
            self.binary(pure, old, operand)
        } else if op == AtomicOp::CompareExchange {
            let [seen, expected] =
                [old, operand].map(|value| self.cast(Op::Bitcast, value, Scalar::int(ty.scalar.bytes())));
            let same = self.binary(Op::Eq, seen, expected);
            self.select(same, operands[1], old)
        } else if matches!(op, AtomicOp::FMin | AtomicOp::FMax) {
            let [low, high] = if op == AtomicOp::FMin { [operand, old] } else { [old, operand] };
            let (better, missing) = (self.binary(Op::FLt, low, high), self.binary(Op::FNe, old, old));
            let replaces = self.or(better, missing);
            self.select(replaces, operand, old)
        } else {
            operand
        }
    }

    /// The operand with which a commutative atomic operation changes nothing.
    pub fn identity(&mut self, op: AtomicOp, ty: impl Into<Type>) -> Value {
        let ty = ty.into();
        let ones = ty.scalar.ones();
        let bits = match op {
            AtomicOp::And | AtomicOp::UMin => ones,
            AtomicOp::SMin => ones >> 1,
            AtomicOp::SMax => !(ones >> 1),
            AtomicOp::FAdd => ty.scalar.float_bits(-0.0),
            AtomicOp::FMin | AtomicOp::FMax => ty.scalar.float_bits(f64::NAN),
            AtomicOp::Add | AtomicOp::Or | AtomicOp::Xor | AtomicOp::UMax => 0,
            AtomicOp::Load | AtomicOp::Store | AtomicOp::Exchange | AtomicOp::CompareExchange => 0,
        };
        self.constant(ty, bits)
    }

    /// What is left of a barrier when one thread runs the whole group.
    pub fn fence_for_barrier(&mut self, scope: Scope) {
        if scope > Scope::WorkGroup {
            self.run(Effect::Fence(Sync { order: Order::AcqRel, scope }));
        }
    }

    /// `for index in range(start, end, step): body(index)`.
    pub fn count(
        &mut self,
        range: Range<Value>,
        step: i64,
        max_trips: Option<u32>,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let counting = self.open_count(range);
        body(self, counting.index);
        self.close_count(counting, step, max_trips);
    }

    /// Opens the body of a counted loop, for callers that cannot lend the builder to a closure.
    pub fn open_count(&mut self, range: Range<Value>) -> Counting {
        let index = self.open_loop(&[range.start])[0];
        let cond = self.binary(Op::SLt, index, range.end);
        self.open_body(cond);
        Counting { start: range.start, index, cond }
    }

    pub fn close_count(
        &mut self,
        Counting { start, index, cond }: Counting,
        step: i64,
        max_trips: Option<u32>,
    ) {
        let next = self.with_constant(Op::Add, index, step);
        let body = self.close(vec![next]);
        self.close_loop((vec![start], vec![index]), (cond, Vec::new()), body, max_trips);
    }
}

/// A counted loop whose body is open.
pub struct Counting {
    start: Value,
    pub index: Value,
    cond: Value,
}
