//! Turns a kernel for one item into a program for one thread of a GPU.
//!
//! Afterwards [`Op::Id`] is the thread's place in its block, and [`Op::GroupId`] the block's in the grid.

use super::{Copies, Tiling, prune, widen};
use crate::ItemType;
use crate::analysis::Reduction;
use crate::gpu::Blocks;
use crate::ir::{
    Access, Block, Builder, Coordinate, Copier, Effect, Inst, Mode, Op, Program, Rewrite, Scope, Sync, Value,
    Var, copier_field,
};

pub fn to_threads(program: Program, blocks: &Blocks, item: ItemType) -> Program {
    let Some(threads) = blocks.threads.filter(|_| !item.grouped || blocks.rows != [1; 3]) else {
        return program;
    };
    let tiling = Tiling {
        axis: blocks.order[0],
        lanes: 1,
        rows: blocks.rows,
        spacing: threads.map(|threads| threads as u16),
        divides: 0,
        owns_group: false,
        splits: false,
        sweeps: false,
    };
    let mut cx = Copier::new(&program, Mode::Moving);
    if item.grouped {
        let origin =
            [0, 1, 2].map(|axis| if axis < item.rank { cx.b.leaf(Op::Id(axis)) } else { cx.b.i64(0) });
        tile(&mut cx, origin);
    } else if blocks.persistent {
        each_tile(&mut cx, blocks, &tiling, item);
    } else {
        let place = [0, 1, 2].map(|axis| cx.b.leaf(Op::GroupId(axis)));
        tile_of_range(&mut cx, place, &tiling, item);
    }
    let mut program = cx.b.finish(Vec::new());
    prune(&mut program);
    widen(&program, &tiling, item)
}

/// Has each block clear its copies before it starts and merge them when it is done. Until then, each
/// thread keeps in a register what it adds to any one fixed element.
pub fn share_copies(program: &Program, copies: &Copies, blocks: &Blocks, item: ItemType) -> Program {
    let mut pass = Accumulator { cx: Copier::new(program, Mode::Moving), cells: Vec::new() };
    let (b, threads) = (&mut pass.cx.b, blocks.threads.unwrap_or([1; 3]));
    let position = (0..item.rank).fold(b.i64(0), |position, axis| {
        let (id, count) = (b.leaf(Op::Id(axis)), b.i64(threads[usize::from(axis)] as i64));
        b.mul_add(position, count, id)
    });
    let (step, barrier) = (threads.iter().product::<u64>() as i64, Effect::BARRIER);
    copies.clear(b, position, step);
    b.run(barrier.clone());
    pass.find_cells(copies);
    pass.block(&program.body);
    let b = &mut pass.cx.b;
    for Cell { reduction: Reduction { mem, op, .. }, index, var } in pass.cells {
        let (index, operands) = (b.i64(index), vec![b.get(var)]);
        let (access, sync) = (b.element(mem, index), Sync { scope: Scope::WorkGroup, ..Sync::RELAXED });
        b.run(Effect::Atomic { op, access, operands, sync });
    }
    b.run(barrier);
    copies.merge(b, position, step);
    pass.cx.b.finish(Vec::new())
}

/// Each block takes every [`Blocks::resident`]th tile.
fn each_tile(cx: &mut Copier<'_>, blocks: &Blocks, tiling: &Tiling, item: ItemType) {
    let (b, axes) = (&mut cx.b, &blocks.order[..item.rank.into()]);
    let counts: Vec<_> = axes.iter().map(|&axis| tiling.count(b, axis)).collect();
    let total = counts.iter().fold(b.i64(1), |total, &count| b.binary(Op::Mul, total, count));
    let first = b.leaf(Op::GroupId(axes[0]));
    let counting = b.open_count(first..total);
    let (mut place, mut rest) = ([b.i64(0); 3], counting.index);
    for (&axis, &count) in axes.iter().zip(&counts).take(axes.len() - 1) {
        (place[usize::from(axis)], rest) = (b.binary(Op::URem, rest, count), b.binary(Op::UDiv, rest, count));
    }
    place[usize::from(axes[axes.len() - 1])] = rest;
    tile_of_range(cx, place, tiling, item);
    cx.b.close_count(counting, blocks.resident() as i64, Some(u32::MAX));
}

/// Runs this thread's part of the tile at `place`, unless it is past the end of the range.
fn tile_of_range(cx: &mut Copier<'_>, place: [Value; 3], tiling: &Tiling, item: ItemType) {
    let b = &mut cx.b;
    let (mut origin, mut inside) = ([b.i64(0); 3], b.bool(true));
    for axis in 0..item.rank {
        let (size, id) = (b.i64(tiling.extent(axis) as i64), b.leaf(Op::Id(axis)));
        let (first, extent) =
            (b.mul_add(place[usize::from(axis)], size, id), b.range(Coordinate::Global, axis));
        let below = b.binary(Op::SLt, first, extent);
        (origin[usize::from(axis)], inside) = (first, b.and(inside, below));
    }
    b.open_if(inside, true);
    tile(cx, origin);
    let then = cx.b.close(Vec::new());
    cx.b.branch(inside, then, Block::default());
}

fn tile(cx: &mut Copier<'_>, origin: [Value; 3]) {
    cx.b.open();
    cx.b.seal();
    cx.block(&cx.old.body);
    let block = cx.b.close(Vec::new());
    cx.b.push(Inst::Tile(origin, block));
}

/// The most elements that a thread accumulates in registers.
const MAX_CELLS: usize = 32;

/// An element of a copy, and the variable that stands in for it.
#[derive(Clone, Copy)]
struct Cell {
    reduction: Reduction,
    index: i64,
    var: Var,
}

struct Accumulator<'a> {
    cx: Copier<'a>,
    cells: Vec<Cell>,
}

impl<'a> Rewrite<'a> for Accumulator<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Do(None, Effect::Atomic { access, operands, .. }) = inst else { return self.copy(inst) };
        let Some(Cell { reduction, var, .. }) = self.cell(access) else { return self.copy(inst) };
        let (guard, operands) = (self.cx.value(access.guard), self.cx.values(operands));
        let b: &mut Builder = &mut self.cx.b;
        let before = b.get(var);
        let updated = b.updated(reduction.op, before, &operands);
        let after = b.select(guard, updated, before);
        b.set(var, after);
    }
}

impl Accumulator<'_> {
    fn find_cells(&mut self, copies: &Copies) {
        let program = self.cx.old;
        program.body.walk(&mut |inst| {
            if let Inst::Do(_, Effect::Atomic { access, .. }) = inst
                && let Some(reduction) = copies.reduction_in(access.mem)
                && let Some(index) = program.int(access.index)
                && self.cell(access).is_none()
                && self.cells.len() < MAX_CELLS
            {
                let b = &mut self.cx.b;
                let (var, identity) = (b.var(reduction.ty), b.identity(reduction.op, reduction.ty));
                b.set(var, identity);
                self.cells.push(Cell { reduction, index, var });
            }
        });
    }

    fn cell(&self, access: &Access) -> Option<Cell> {
        let index = self.cx.old.int(access.index)?;
        self.cells.iter().copied().find(|cell| (cell.reduction.mem, cell.index) == (access.mem, index))
    }
}
