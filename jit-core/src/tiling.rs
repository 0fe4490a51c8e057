//! The cost model that chooses how a CPU thread lays out its items.

use crate::analysis::{Reduction, Variance};
use crate::facts::{Facts, Flag};
use crate::ir::{Block, Effect, Inst, MAX_INTERLEAVE, Program, Scalar, Value, deeper};
use crate::passes::Tiling;
use crate::pipeline::Cpu;
use crate::signature::{GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD};
use crate::{ItemType, Space, Specialisation};

/// The trips that a loop is guessed to make.
const TRIPS: f64 = 16.0;
/// The cost of each lane of a gather or a scatter, in additions.
const GATHERED_LANE: f64 = 3.0;
/// The most vectors in a tile that is a whole group, and the most instructions in all of them.
const GROUP_ROWS: u64 = 16;
const GROUP_BUDGET: usize = 4096;
/// The most instructions in all the rows of any other tile.
const ROWS_BUDGET: usize = 600;

/// Chooses the lanes' axis and their number.
pub fn choose_lanes(program: &Program, kernel: &Specialisation, facts: &Facts, cpu: Cpu) -> Tiling {
    let item = kernel.item;
    let divides =
        (0..item.rank).filter(|&axis| facts.has(Flag::WholeTiles(axis))).map(|axis| 1 << axis).sum();
    let single =
        Tiling { axis: item.rank - 1, lanes: 1, rows: [1; 3], divides, owns_group: true, splits: false };
    if kernel.spins || kernel.prints {
        return single;
    }
    let copied = &kernel.reductions(facts, Flag::CheapCopy);
    let estimate = |axis, lanes: u64| {
        Estimate { program, variance: Variance::hopeful(program, axis), lanes: lanes as f64, copied }
            .block(&program.body)
    };
    let candidates = (0..item.rank).rev().map(|axis| {
        let extent = extent(facts, item, axis).unwrap_or(u64::MAX >> 1).max(1);
        let lanes = u64::from(cpu.forced_lanes.unwrap_or(cpu.lanes)).min(extent.next_power_of_two());
        let filled = extent as f64 / extent.next_multiple_of(lanes) as f64;
        let cost = estimate(axis, lanes);
        (Tiling { axis, lanes: lanes as u8, ..single }, cost / (lanes as f64 * filled))
    });
    let scalar = (single, estimate(single.axis, 1));
    let candidates = candidates.chain(cpu.forced_lanes.is_none().then_some(scalar));
    candidates.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(single, |(tiling, _)| tiling)
}

/// Chooses how many vectors run side by side, and whether the group is split at its barriers.
pub fn choose_rows(program: &Program, kernel: &Specialisation, facts: &Facts, mut tiling: Tiling) -> Tiling {
    let (item, mut size) = (kernel.item, 1);
    // An atomic may become a loop over the lanes.
    program
        .body
        .walk(&mut |inst| size += if matches!(inst, Inst::Do(_, Effect::Atomic { .. })) { 16 } else { 1 });

    let rows_along = |axis| {
        let lanes = if axis == tiling.axis { tiling.lanes.into() } else { 1 };
        if axis < item.rank {
            extent(facts, item, axis).map(|extent| extent.div_ceil(lanes))
        } else {
            Some(1)
        }
    };
    if program.body.any_effect(Effect::is_barrier) {
        // With the whole group in one tile, values stay in registers across its barriers.
        let whole = [0, 1, 2].map(|axis| rows_along(axis).unwrap_or(u64::MAX));
        let rows = whole.into_iter().fold(1, u64::saturating_mul);
        let fits = rows <= GROUP_ROWS && rows as usize * size <= GROUP_BUDGET && tiling.lanes > 1;
        if rows == 1 || fits {
            return Tiling { rows: whole.map(|rows| rows as u8), ..tiling };
        }
        tiling.splits = true;
    }
    // Independent vectors hide the latency of whatever a loop carries from one pass to the next.
    let carried = carried_registers(program, &Variance::new(program, tiling.axis));
    if carried > 0 && tiling.lanes > 1 {
        let room = rows_along(tiling.axis).unwrap_or(u64::MAX);
        let suits = |rows: &u8| {
            usize::from(*rows) * size <= ROWS_BUDGET
                && usize::from(*rows) * carried <= 16
                && u64::from(*rows) <= room
        };
        tiling.rows[usize::from(tiling.axis)] = [4, 2].into_iter().find(suits).unwrap_or(1);
    }
    tiling
}

/// The number of items along an axis, if the variant is built for it.
fn extent(facts: &Facts, item: ItemType, axis: u8) -> Option<u64> {
    facts.word(if item.grouped { LOCAL_RANGE_WORD } else { GLOBAL_RANGE_WORD } + usize::from(axis))
}

/// The most vector registers that any loop carries, for one row.
fn carried_registers(program: &Program, variance: &Variance) -> usize {
    let mut most = 0;
    program.body.walk(&mut |inst| {
        if let Inst::Loop(repeat) = inst {
            let vectors = repeat.params.iter().filter(|&&param| variance.stride(param).is_none());
            most = most.max(vectors.map(|&param| program.ty(param).scalar.bytes().div_ceil(4)).sum());
        }
    });
    most
}

/// The time that one vector of items takes, in additions.
struct Estimate<'a> {
    program: &'a Program,
    variance: Variance,
    lanes: f64,
    /// The arrays whose atomics go to the thread's own copy.
    copied: &'a [Reduction],
}

impl Estimate<'_> {
    fn block(&self, block: &Block) -> f64 {
        deeper(|| block.insts.iter().map(|inst| self.inst(inst)).sum())
    }

    fn inst(&self, inst: &Inst) -> f64 {
        let inner: f64 = inst.blocks().map(|block| self.block(block)).sum();
        match inst {
            Inst::Let(value) => {
                let registers = if self.varies(*value) && self.program.ty(*value).scalar.bytes() == 8 {
                    2.0
                } else {
                    1.0
                };
                let Some(expr) = self.program.expr(*value) else { return 0.0 };
                // No processor divides vectors of 64-bit integers.
                let by_lane = self.varies(*value)
                    && expr.op.cost() > 1
                    && self.program.ty(*value).scalar == Scalar::I64
                    && self.program.bits(expr.args[1]).is_none();
                expr.op.cost() as f64 * if by_lane { self.lanes / 2.0 } else { registers }
            }
            Inst::Do(result, Effect::Atomic { op, access, .. }) => {
                let own = self.program.memory(access.mem).space == Space::Local
                    || self.copied.iter().any(|copy| copy.mem == access.mem);
                let one = if own { 3.0 } else { 40.0 };
                match self.variance.stride(access.index) {
                    _ if self.lanes == 1.0 => one,
                    Some(0) if result.is_none() && op.commutes() => one + 2.0 * self.lanes.log2(),
                    Some(1) if own => one,
                    _ => self.lanes * (one + 6.0),
                }
            }
            Inst::Do(_, effect) => {
                let Some(access) = effect.access().filter(|_| self.lanes > 1.0) else { return 1.0 };
                // A private array's items lie side by side.
                let reach =
                    if self.program.memory(access.mem).space == Space::Private { 0 } else { MAX_INTERLEAVE };
                let stride = self.variance.stride(access.index).filter(|stride| stride.abs() <= reach);
                stride.map_or(GATHERED_LANE * self.lanes, |stride| (2 * stride.abs() - 1).max(1) as f64)
            }
            // One item takes one side, and a vector takes both.
            Inst::If(branch) => 1.0 + if self.varies(branch.cond) { inner } else { inner / 2.0 },
            // A vector goes round as often as its slowest item.
            Inst::Loop(repeat) => (1.0 + inner) * TRIPS * if self.varies(repeat.cond) { 2.0 } else { 1.0 },
            Inst::Scope(..) | Inst::Tile(..) => inner,
        }
    }

    fn varies(&self, value: Value) -> bool {
        self.lanes > 1.0 && self.variance.stride(value).is_none()
    }
}
