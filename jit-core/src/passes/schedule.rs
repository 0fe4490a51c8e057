//! Wraps a kernel in the loops that run it on a CPU thread.
//!
//! The thread takes runs of units from the runtime. A unit is one tile of a plain range, or one group.

use super::Copies;
use super::split::split;
use crate::ItemType;
use crate::ir::{
    Block, Builder, Coordinate, Copier, Counting, Effect, HostCall, Inst, Mode, Op, Program, Rewrite, Scalar,
    Value,
};

/// The block of items that one thread runs in lockstep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    /// The axis along which items become the lanes of a vector.
    pub axis: u8,
    pub lanes: u8,
    /// The number of vectors along each axis.
    pub rows: [u8; 3],
    /// How far apart those are, in vectors. Other threads run the items in between.
    pub spacing: [u16; 3],
    /// A bit for each axis whose range is known to be a whole number of tiles.
    pub divides: u8,
    /// One thread runs the whole group, so nothing else touches its local memory.
    pub owns_group: bool,
    /// The group has barriers and is larger than a tile, so it runs one stretch between barriers at a time.
    pub splits: bool,
    /// A tile is one item, and the lanes are passes of its loops.
    pub sweeps: bool,
}

impl Tiling {
    /// The axis along which one lane differs from the next. No id lies along that of a sweep.
    pub fn lane_axis(&self) -> u8 {
        if self.sweeps { 3 } else { self.axis }
    }

    /// The number of items along an axis.
    pub fn extent(&self, axis: u8) -> u64 {
        u64::from(self.rows[usize::from(axis)]) * self.step(axis)
    }

    /// The number of items from one row to the next along an axis.
    pub fn step(&self, axis: u8) -> u64 {
        u64::from(self.spacing[usize::from(axis)])
            * if axis == self.lane_axis() { self.lanes.into() } else { 1 }
    }

    /// The number of tiles that cover a plain range along an axis.
    pub(super) fn count(&self, b: &mut Builder, axis: u8) -> Value {
        let extent = b.range(Coordinate::Global, axis);
        let padded = b.with_constant(Op::Add, extent, self.extent(axis) as i64 - 1);
        b.with_constant(Op::UDiv, padded, self.extent(axis) as i64)
    }

    pub fn items(&self) -> u64 {
        (0..3).map(|axis| self.extent(axis)).product()
    }

    /// The item's place in its group, counted with the lanes' axis fastest.
    pub(super) fn position(&self, b: &mut Builder, item: ItemType) -> Value {
        self.order(item).fold(b.i64(0), |position, axis| {
            let (id, extent) = (b.id(item, Coordinate::Local, axis), b.range(Coordinate::Local, axis));
            b.mul_add(position, extent, id)
        })
    }

    /// Opens the loops over a group's tiles, and the tile in them. Tiles from `limit` on along the lanes are left out.
    pub(super) fn open_group(&self, b: &mut Builder, item: ItemType, limit: Option<Value>) -> OpenTile {
        let zero = b.i64(0);
        let mut tile = OpenTile { origin: [zero; 3], loops: Vec::new() };
        for axis in self.order(item) {
            let extent = b.range(Coordinate::Local, axis);
            if b.bits(extent).is_none_or(|extent| extent > self.extent(axis)) {
                let end = limit
                    .filter(|_| axis == self.axis)
                    .map_or(extent, |limit| b.binary(Op::SMin, extent, limit));
                let counting = b.open_count(zero..end);
                tile.origin[usize::from(axis)] = counting.index;
                tile.loops.push((counting, self.extent(axis) as i64));
            }
        }
        tile.open(b)
    }

    /// The axes from the slowest to the fastest.
    fn order(&self, item: ItemType) -> impl DoubleEndedIterator<Item = u8> + use<> {
        let fastest = self.axis;
        (0..item.rank).filter(move |&axis| axis != fastest).chain([fastest])
    }
}

/// A tile whose block is being built.
pub(super) struct OpenTile {
    origin: [Value; 3],
    loops: Vec<(Counting, i64)>,
}

impl OpenTile {
    fn open(self, b: &mut Builder) -> Self {
        b.open();
        b.seal();
        self
    }

    pub(super) fn close(self, b: &mut Builder) {
        let block = b.close(Vec::new());
        b.push(Inst::Tile(self.origin, block));
        self.loops
            .into_iter()
            .rev()
            .for_each(|(counting, step)| b.close_count(counting, step, Some(u32::MAX)));
    }
}

pub fn schedule(program: &Program, tiling: &Tiling, item: ItemType, copies: &Copies) -> Program {
    let mut cx = Copier::new(program, Mode::Moving);
    let b = &mut cx.b;
    // Groups are taken in their own order; tiles with the lanes' axis fastest.
    let order: Vec<_> = if item.grouped { (0..item.rank).collect() } else { tiling.order(item).collect() };
    let count =
        |&axis: &u8| if item.grouped { b.range(Coordinate::Group, axis) } else { tiling.count(b, axis) };
    let counts: Vec<_> = order.iter().map(count).collect();

    let zero = b.i64(0);
    copies.clear(b, zero, 1);
    b.open_loop(&[]);
    let more = b.ask(Effect::Host(HostCall::Next), Scalar::Bool);
    b.open_body(more);
    let [begin, end] = [HostCall::Begin, HostCall::End].map(|call| b.ask(Effect::Host(call), Scalar::I64));
    each_unit(&mut cx, begin..end, &counts, |cx, place| {
        let mut origin = [cx.b.i64(0); 3];
        order.iter().zip(place).for_each(|(&axis, &index)| origin[usize::from(axis)] = index);
        if item.grouped {
            return group(cx, origin, tiling, item);
        }
        let origin = [0, 1, 2]
            .map(|axis| cx.b.with_constant(Op::Mul, origin[usize::from(axis)], tiling.extent(axis) as i64));
        let tile = OpenTile { origin, loops: Vec::new() }.open(&mut cx.b);
        cx.block(&program.body);
        tile.close(&mut cx.b);
    });
    let body: Block = cx.b.close(Vec::new());
    cx.b.close_loop((Vec::new(), Vec::new()), (more, Vec::new()), body, None);
    copies.merge(&mut cx.b, zero, 1);
    cx.b.finish(Vec::new())
}

/// Builds `body` for each of `units`, given its place in a grid of `counts`. Division is only
/// needed at the start of each row.
fn each_unit<'a>(
    cx: &mut Copier<'a>,
    units: std::ops::Range<Value>,
    counts: &[Value],
    body: impl FnOnce(&mut Copier<'a>, &[Value]),
) {
    let b = &mut cx.b;
    let first = b.open_loop(&[units.start])[0];
    let more = b.binary(Op::SLt, first, units.end);
    b.open_body(more);
    let (mut place, mut rest) = (counts.to_vec(), first);
    for (index, &count) in place.iter_mut().zip(counts).skip(1).rev() {
        (*index, rest) = (b.binary(Op::URem, rest, count), b.binary(Op::UDiv, rest, count));
    }
    place[0] = rest;
    let last = counts.len() - 1;
    let (left, room) = (b.binary(Op::Sub, units.end, first), b.binary(Op::Sub, counts[last], place[last]));
    let length = b.binary(Op::SMin, left, room);
    let stop = b.binary(Op::Add, place[last], length);
    let row = b.open_count(place[last]..stop);
    place[last] = row.index;
    body(cx, &place);
    let b = &mut cx.b;
    b.close_count(row, 1, Some(u32::MAX));
    let next = b.binary(Op::Add, first, length);
    let body = b.close(vec![next]);
    b.close_loop((vec![units.start], vec![first]), (more, Vec::new()), body, Some(u32::MAX));
}

fn group(cx: &mut Copier<'_>, ids: [Value; 3], tiling: &Tiling, item: ItemType) {
    let program = cx.old;
    for (value, op) in program.leaves() {
        if let Op::GroupId(axis) = op {
            cx.bind(value, ids[usize::from(axis)]);
        }
    }
    if tiling.splits {
        return split(cx, tiling, item);
    }
    let tile = tiling.open_group(&mut cx.b, item, None);
    cx.block(&program.body);
    tile.close(&mut cx.b);
}
