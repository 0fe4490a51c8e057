//! Short sequences that the typer and several passes build: ids, ranges and counted loops.

use std::ops::Range;

use super::{Builder, Effect, Op, Order, Scope, Sync, Value};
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
