//! The cost model that chooses how a CPU thread lays out its items.

use crate::analysis::{Reduction, Variance};
use crate::facts::{Facts, Flag};
use crate::ir::{Access, AtomicOp, Block, Effect, Inst, MAX_INTERLEAVE, Program, Type, Value, deeper};
use crate::passes::{Tiling, Unmask};
use crate::pipeline::Cpu;
use crate::signature::{GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD};
use crate::{ItemType, Space, Specialisation};

/// The trips that a loop is guessed to make.
const TRIPS: f64 = 16.0;
/// The cost of each lane of a gather or a scatter, in additions.
const GATHERED_LANE: f64 = 3.0;
/// The same where the lanes are evenly spaced, and so can often be read in chunks.
const STRIDED_LANE: f64 = 1.0;
/// The most vectors in a tile that is a whole group, and the most instructions in all of them.
const GROUP_ROWS: u64 = 32;
const GROUP_BUDGET: usize = 4096;
/// The most instructions in all the rows of any other tile, and the most registers that their loops may carry.
const ROWS_BUDGET: usize = 600;
const CARRIED_BUDGET: usize = 16;
/// Float arithmetic outside loops that costs more than this is too long for the processor to overlap two vectors by itself.
const LONG_CHAIN: usize = 60;

/// Chooses the lanes' axis and their number.
pub fn choose_lanes(program: &Program, kernel: &Specialisation, facts: &Facts, cpu: Cpu) -> Tiling {
    let item = kernel.item;
    let divides =
        (0..item.rank).filter(|&axis| facts.has(Flag::WholeTiles(axis))).map(|axis| 1 << axis).sum();
    let single = Tiling {
        axis: item.rank - 1,
        lanes: 1,
        rows: [1; 3],
        spacing: [1; 3],
        divides,
        owns_group: true,
        splits: false,
    };
    if kernel.spins || kernel.prints {
        return single;
    }
    let copied = &kernel.reductions(facts, Flag::CheapCopy);
    let estimate = |axis, lanes: u64| {
        Estimate { program, variance: Variance::hopeful(program, axis), lanes: lanes as f64, cpu, copied }
            .block(&program.body)
    };
    // A vector is one register of the type that most of the work is in.
    let mut widest = u64::from(if is_mostly_wide(program) { cpu.lanes / 2 } else { cpu.lanes });
    if let (Some(items), ItemType { rank: 1, grouped: false }) = (extent(facts, item, 0), item) {
        // A few items, in a large launch: each thread should get some.
        widest = widest.min(1 << items.div_ceil(cpu.threads).max(1).ilog2());
    }
    let candidates = (0..item.rank).rev().map(|axis| {
        let extent = extent(facts, item, axis).unwrap_or(u64::MAX >> 1).max(1);
        let lanes = cpu.forced_lanes.map_or(widest, u64::from).min(extent.next_power_of_two());
        let filled = extent as f64 / extent.next_multiple_of(lanes) as f64;
        (Tiling { axis, lanes: lanes as u8, ..single }, estimate(axis, lanes) / (lanes as f64 * filled))
    });
    let candidates = candidates.chain(cpu.forced_lanes.is_none().then(|| (single, estimate(single.axis, 1))));
    candidates.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(single, |(tiling, _)| tiling)
}

/// Chooses how many vectors run side by side, and whether the group is split at its barriers.
pub fn choose_rows(
    program: &Program,
    kernel: &Specialisation,
    facts: &Facts,
    cpu: Cpu,
    mut tiling: Tiling,
) -> Tiling {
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
    if tiling.lanes == 1 || (facts.has(Flag::FewItems) && !item.grouped) {
        return tiling;
    }
    let grow = |tiling: &mut Tiling, axis: u8, most: u8| {
        let others: usize = tiling.rows.iter().map(|&rows| usize::from(rows)).product();
        let suits = |&rows: &u8| {
            let all = others * usize::from(rows);
            rows <= most
                && u64::from(rows) <= room[usize::from(axis)]
                && all * survey.size <= ROWS_BUDGET
                && all * carried <= CARRIED_BUDGET
        };
        tiling.rows[usize::from(axis)] = [16, 8, 4, 2].into_iter().find(suits).unwrap_or(1);
    };
    let lane_axis = tiling.axis;
    for axis in (0..item.rank).rev().filter(|&axis| axis != lane_axis && facts.has(Flag::Large)) {
        let across = Variance::new(program, axis);
        if survey.strided.iter().any(|(access, _)| across.stride(access.index) == Some(1)) {
            // A transposition: neighbouring rows fill the cache lines that each lane touches.
            grow(&mut tiling, axis, 16);
            return tiling;
        } else if survey.looped_loads.iter().any(|access| across.stride(access.index) == Some(0)) {
            // The rows share what they load, as in a matrix product.
            grow(&mut tiling, axis, 4);
            break;
        }
    }
    // Independent vectors hide latency, unless each lane is a stream that the processor must follow.
    if (carried > 0 || !survey.looped_loads.is_empty()) && !survey.strided.iter().any(|(_, looped)| *looped) {
        grow(&mut tiling, lane_axis, 4);
    } else if carried == 0 && survey.float_cost > LONG_CHAIN && facts.has(Flag::Large) {
        grow(&mut tiling, lane_axis, 2);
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

/// Whether two thirds of the floats and the loaded values are 64 bits wide.
fn is_mostly_wide(program: &Program) -> bool {
    let mut balance = 0;
    program.body.walk(&mut |inst| {
        let counts = |value: &&Value| program.ty(**value).scalar.is_float() || matches!(inst, Inst::Do(..));
        balance += inst
            .results()
            .iter()
            .filter(counts)
            .map(|&value| if program.ty(value).scalar.bytes() == 8 { 1 } else { -2 })
            .sum::<i64>();
    });
    balance > 0
}

impl Cpu {
    fn registers(self, ty: Type) -> usize {
        (ty.scalar.bytes() * usize::from(ty.lanes)).div_ceil(4 * usize::from(self.lanes))
    }
}

/// The number of items along an axis, if the variant is built for it.
pub fn extent(facts: &Facts, item: ItemType, axis: u8) -> Option<u64> {
    facts.word(if item.grouped { LOCAL_RANGE_WORD } else { GLOBAL_RANGE_WORD } + usize::from(axis))
}

/// What the choice of rows needs to know about one row.
#[derive(Default)]
struct Survey {
    size: usize,
    float_cost: usize,
    /// For each loop, the types of the vectors that it carries.
    carried: Vec<Vec<Type>>,
    /// The accesses whose lanes are evenly but widely spaced, and whether each is in a loop.
    strided: Vec<(Access, bool)>,
    /// The vector loads from global memory that are in loops.
    looped_loads: Vec<Access>,
}

impl Survey {
    fn of(program: &Program, axis: u8) -> Self {
        let mut survey = Self { size: 1, ..Self::default() };
        survey.block(program, &Variance::hopeful(program, axis), &program.body, false);
        survey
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
                self.looped_loads
                    .extend((looped && result.is_some() && stride != Some(0)).then_some(*access));
            }
            let looped = looped || matches!(inst, Inst::Loop(_));
            inst.blocks().for_each(|inner| deeper(|| self.block(program, variance, inner, looped)));
        }
    }
}

/// The time that one vector of items takes, in additions.
struct Estimate<'a> {
    program: &'a Program,
    variance: Variance,
    lanes: f64,
    cpu: Cpu,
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
                let lanes = if self.varies(*value) { self.lanes as u8 } else { 1 };
                let registers = self.cpu.registers(self.program.ty(*value).scalar.times(lanes)) as f64;
                self.program.expr(*value).map_or(0.0, |expr| expr.op.cost() as f64 * registers)
            }
            Inst::Do(result, Effect::Atomic { op, access, .. }) => {
                let own = self.program.memory(access.mem).space == Space::Local
                    || self.copied.iter().any(|copy| copy.mem == access.mem);
                let one = if own { 3.0 } else { 40.0 };
                match self.variance.stride(access.index) {
                    _ if self.lanes == 1.0 => one,
                    Some(0) if *op == AtomicOp::Add || (result.is_none() && op.commutes()) => {
                        one + 2.0 * self.lanes.log2()
                    }
                    Some(1) if own => one,
                    _ => self.lanes * (one + 6.0),
                }
            }
            Inst::Do(_, effect) => effect
                .access()
                .filter(|_| self.lanes > 1.0)
                .map_or(1.0, |access| self.access(access, effect.writes().is_some())),
            // One item takes one side, and a vector takes both.
            Inst::If(branch) => 1.0 + if self.varies(branch.cond) { inner } else { inner / 2.0 },
            // A vector goes round as often as its slowest item.
            Inst::Loop(repeat) => (1.0 + inner) * TRIPS * if self.varies(repeat.cond) { 2.0 } else { 1.0 },
            Inst::Scope(..) | Inst::Tile(..) => inner,
        }
    }

    fn access(&self, access: &Access, stores: bool) -> f64 {
        // A private array's items lie side by side.
        let private = self.program.memory(access.mem).space == Space::Private;
        match self.variance.stride(access.index).map(i64::saturating_abs) {
            Some(0) => 1.0,
            Some(stride @ ..=MAX_INTERLEAVE) if !private => (2 * stride - 1) as f64,
            // Of two ways to transpose, the one that reads widely and writes whole lines is faster.
            _ if !private && self.variance.is_affine(access.index) => {
                STRIDED_LANE * self.lanes + f64::from(u8::from(stores))
            }
            _ => GATHERED_LANE * self.lanes,
        }
    }

    fn varies(&self, value: Value) -> bool {
        self.lanes > 1.0 && self.variance.stride(value).is_none()
    }
}
