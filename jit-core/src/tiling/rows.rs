//! Chooses how many vectors a tile has, and which of their masks are worth a second copy of the code.

use super::extent;
use crate::analysis::{self, Sum, Variance};
use crate::facts::{Facts, Flag, TILE_MULTIPLE};
use crate::ir::{
    Access, Block, Effect, Inst, Loop, MAX_INTERLEAVE, Mem, Program, Scalar, Type, Value, deeper,
};
use crate::passes::{Tiling, Unmask};
use crate::pipeline::Cpu;
use crate::{ItemType, Space, Specialisation};

/// The most vectors in a tile that is a whole group, and the most instructions in all of them.
const GROUP_ROWS: u64 = 32;
const GROUP_BUDGET: usize = 4096;
/// The most instructions in all the rows of any other tile, and the most registers that their loops may carry.
const ROWS_BUDGET: usize = 600;
const CARRIED_BUDGET: usize = 16;
/// Code with no more instructions than this is slowed by the masks on its accesses.
const LIGHT: usize = 100;
/// Scalar code with no more than this is slowed by the loop around it.
const TINY: usize = 16;
/// Float arithmetic outside loops that costs more than this is too long for the processor to overlap two vectors by itself.
const LONG_CHAIN: usize = 60;

/// Chooses how many vectors run side by side, and whether the group is split at its barriers.
pub fn choose_rows(
    program: &Program,
    kernel: &Specialisation,
    facts: &Facts,
    cpu: Cpu,
    mut tiling: Tiling,
) -> Tiling {
    if tiling.sweeps {
        return tiling;
    }
    let (item, survey) = (kernel.item, Survey::of(program, tiling.axis));
    let carried = survey
        .carried
        .iter()
        .map(|types| types.iter().map(|ty| cpu.registers(ty.scalar.times(tiling.lanes))).sum())
        .max()
        .unwrap_or(0);
    let room = [0, 1, 2].map(|axis| {
        let lanes = if axis == tiling.axis { tiling.lanes.into() } else { 1 };
        if axis < item.rank {
            extent(facts, item, axis).map_or(u64::MAX, |extent| extent.div_ceil(lanes))
        } else {
            1
        }
    });
    if program.body.any_effect(Effect::is_barrier) {
        // With the whole group in one tile, values stay in registers across its barriers.
        let rows = room.into_iter().fold(1, u64::saturating_mul);
        if rows == 1
            || (rows <= GROUP_ROWS
                && rows as usize * carried <= CARRIED_BUDGET
                && rows as usize * survey.size <= GROUP_BUDGET
                && tiling.lanes > 1)
        {
            return Tiling { rows: room.map(|rows| rows as u8), ..tiling };
        }
        tiling.splits = true;
    }
    if survey.idles || (facts.has(Flag::FewItems) && !item.grouped) {
        return tiling;
    }
    let grow = |tiling: &mut Tiling, axis: u8, most: u8| {
        let others: usize = tiling.rows.iter().map(|&rows| usize::from(rows)).product();
        let suits = |&rows: &u8| {
            let all = others * usize::from(rows);
            rows <= most
                && TILE_MULTIPLE.is_multiple_of(u64::from(rows) * tiling.step(axis))
                && u64::from(rows) <= room[usize::from(axis)]
                && all * survey.size <= ROWS_BUDGET
                && all * carried <= CARRIED_BUDGET
        };
        tiling.rows[usize::from(axis)] = [16, 8, 4, 2].into_iter().find(suits).unwrap_or(1);
    };
    let lane_axis = tiling.axis;
    if tiling.lanes == 1 {
        let is_access =
            |inst: &Inst| matches!(inst, Inst::Let(_) | Inst::Do(_, Effect::Load(_) | Effect::Store(..)));
        if survey.size <= TINY && facts.has(Flag::Large) && program.body.insts.iter().all(is_access) {
            grow(&mut tiling, lane_axis, 4);
        }
        return tiling;
    }
    for axis in (0..item.rank).rev().filter(|&axis| axis != lane_axis && facts.has(Flag::Large)) {
        let across = Variance::new(program, axis);
        if survey.strided.iter().any(|(access, _)| across.stride(access.index) == Some(1)) {
            // A transposition: neighbouring rows fill the cache lines that each lane touches.
            grow(&mut tiling, axis, 16);
            return tiling;
        } else if survey.costly_loads().any(|access| across.stride(access.index) == Some(0)) {
            // The rows share what they load, as in a matrix product.
            grow(&mut tiling, axis, 4);
            break;
        }
    }
    // Independent vectors hide latency, unless each lane is a stream that the processor must follow.
    let overlaps =
        (carried > 0 || !survey.looped_loads.is_empty()) && !survey.strided.iter().any(|(_, looped)| *looped);
    if overlaps || survey.rereads() {
        grow(&mut tiling, lane_axis, 4);
    } else if carried == 0 && survey.float_cost > LONG_CHAIN && facts.has(Flag::Large) {
        grow(&mut tiling, lane_axis, if cpu.has_masks() { 4 } else { 2 });
    }
    tiling
}

/// Chooses which masks the interior's copy of the code should be rid of. It doubles the code.
pub fn choose_unmasking(program: &Program, item: ItemType, facts: &Facts, tiling: &Tiling) -> Unmask {
    let survey = Survey::of(program, tiling.axis);
    let is_whole = |axis: u8| {
        let size = tiling.extent(axis);
        size == 1
            || facts.has(Flag::WholeTiles(axis))
            || extent(facts, item, axis).is_some_and(|extent| extent % size == 0)
    };
    let is_short = extent(facts, item, tiling.axis).is_some_and(|extent| extent < tiling.extent(tiling.axis));
    let gains = facts.has(Flag::Streaming)
        || (survey.size <= LIGHT && survey.carried.is_empty())
        || !survey.strided.is_empty()
        || tiling.items() > tiling.extent(tiling.axis);
    if survey.size > ROWS_BUDGET || is_short {
        Unmask::Nothing
    } else if gains && !(0..item.rank).all(is_whole) {
        Unmask::TestsAndEnds
    } else {
        Unmask::Tests
    }
}

/// What the choice of rows needs to know about one row.
#[derive(Default)]
struct Survey {
    size: usize,
    float_cost: usize,
    /// Some loop that items leave at different times is slowed by work that the next pass need not wait for.
    /// More rows would hide no latency there, and only keep more lanes idle.
    idles: bool,
    /// For each loop, the types of the vectors that it carries.
    carried: Vec<Vec<Type>>,
    /// The accesses whose lanes are evenly but widely spaced, and whether each is in a loop.
    strided: Vec<(Access, bool)>,
    /// The vector loads from global memory that are in loops.
    looped_loads: Vec<Access>,
    /// The other loads and stores of whole vectors.
    loads: Vec<(Mem, Sum)>,
    stores: Vec<(Mem, Sum)>,
}

impl Survey {
    fn of(program: &Program, axis: u8) -> Self {
        let mut survey = Self { size: 1, ..Self::default() };
        survey.block(program, &Variance::hopeful(program, axis), &program.body, false);
        survey
    }

    fn costly_loads(&self) -> impl Iterator<Item = &Access> {
        self.looped_loads.iter().chain(self.strided.iter().map(|(access, _)| access))
    }

    /// Whether a vector loads part of what the one before it stored, which must first reach the cache.
    fn rereads(&self) -> bool {
        self.loads.iter().any(|(mem, read)| {
            let is_ahead = |(other, written): &(Mem, Sum)| {
                mem == other && read.terms == written.terms && read.constant < written.constant
            };
            self.stores.iter().any(is_ahead)
        })
    }

    fn block(&mut self, program: &Program, variance: &Variance, block: &Block, looped: bool) {
        for inst in &block.insts {
            // An atomic may become a loop over the lanes.
            self.size += if matches!(inst, Inst::Do(_, Effect::Atomic { .. })) { 16 } else { 1 };
            if let &Inst::Let(value) = inst {
                self.float_cost += program
                    .expr(value)
                    .filter(|_| program.ty(value).scalar.is_float())
                    .map_or(0, |expr| expr.op.cost());
            } else if let Inst::Loop(repeat) = inst {
                let vectors = repeat.params.iter().filter(|&&param| variance.stride(param).is_none());
                self.idles |= variance.stride(repeat.cond).is_none() && has_loose_work(program, repeat);
                self.carried.push(vectors.map(|&param| program.ty(param)).collect());
            } else if let Inst::Do(result, Effect::Load(access) | Effect::Store(access, _)) = inst
                && program.memory(access.mem).space == Space::Global
            {
                let stride = variance.stride(access.index);
                if stride.is_none_or(|stride| stride.saturating_abs() > MAX_INTERLEAVE)
                    && variance.is_affine(access.index)
                {
                    self.strided.push((*access, looped));
                }
                if stride == Some(1) && !looped && self.size <= ROWS_BUDGET {
                    let list = if result.is_some() { &mut self.loads } else { &mut self.stores };
                    list.push((access.mem, Sum::of(program, access.index)));
                }
                self.looped_loads
                    .extend((looped && result.is_some() && stride != Some(0)).then_some(*access));
            }
            let looped = looped || matches!(inst, Inst::Loop(_));
            inst.blocks().for_each(|inner| deeper(|| self.block(program, variance, inner, looped)));
        }
    }
}

/// Whether a loop has a costly operation that none of the values that it carries are computed from.
fn has_loose_work(program: &Program, repeat: &Loop) -> bool {
    let mut costly: Vec<Value> = Vec::new();
    for block in [&repeat.head, &repeat.body] {
        block.walk(&mut |inst| {
            let is_costly = |value: &&Value| program.expr(**value).is_some_and(|expr| expr.op.cost() > 1);
            costly.extend(inst.results().iter().filter(is_costly));
        });
    }
    if costly.is_empty() {
        return false;
    }
    let is_number =
        |value: Value| program.ty(value).scalar != Scalar::Bool && !repeat.params.contains(&value);
    let carried = analysis::slice(program, repeat.body.yields.iter().copied(), is_number);
    costly.iter().any(|value: &Value| !carried[value.index()])
}
