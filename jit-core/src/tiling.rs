//! The cost model that chooses how a CPU thread lays out its items.

use crate::analysis::{self, Reduction, Variance};
use crate::facts::{Facts, Flag, TILE_MULTIPLE};
use crate::ir::{
    Access, AtomicOp, Block, Effect, Inst, Loop, MAX_INTERLEAVE, Memory, Origin, Program, Scalar, Type,
    Value, deeper,
};
use crate::passes::{self, Tiling, Unmask};
use crate::pipeline::Cpu;
use crate::signature::{GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD};
use crate::{ItemType, Space, Specialisation};

/// The trips that a loop is guessed to make.
const TRIPS: f64 = 64.0;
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
/// Code with no more instructions than this is slowed by the masks on its accesses.
const LIGHT: usize = 100;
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
        sweeps: false,
    };
    if kernel.spins || kernel.prints {
        return single;
    }
    let copied = &kernel.reductions(facts, Flag::CheapCopy);
    let estimate = |program: &Program, tiling: Tiling| {
        let variance = Variance::hopeful(program, tiling.lane_axis());
        let time =
            Estimate { program, variance, lanes: tiling.lanes.into(), cpu, copied }.block(&program.body);
        let extent = extent(facts, item, tiling.axis).unwrap_or(u64::MAX >> 1).max(1);
        (tiling, time * extent.div_ceil(tiling.extent(tiling.axis)) as f64 / extent as f64)
    };
    let mut most = u64::MAX;
    if let (Some(items), ItemType { rank: 1, grouped: false }) = (extent(facts, item, 0), item) {
        // A few items, in a large launch: each thread should get some.
        most = 1 << items.div_ceil(cpu.threads).max(1).ilog2();
    }
    let across = (0..item.rank).rev().map(|axis| {
        let room = extent(facts, item, axis).unwrap_or(u64::MAX >> 1).next_power_of_two();
        let lanes =
            cpu.forced_lanes.map_or_else(|| u64::from(cpu.lanes_for(program, axis)).min(most), u64::from);
        estimate(program, Tiling { axis, lanes: lanes.min(room) as u8, ..single })
    });
    let alone = cpu.forced_lanes.is_none().then(|| estimate(program, single));
    let sweep = |lanes: u8| {
        Some((
            kernel.swept(program, facts, lanes).filter(|_| lanes > 1)?,
            Tiling { lanes, sweeps: true, ..single },
        ))
    };
    let along = sweep(cpu.forced_lanes.unwrap_or(cpu.lanes_of_work(program))).map(|(swept, tiling)| {
        let lanes = cpu.forced_lanes.unwrap_or_else(|| cpu.lanes_for(&swept, tiling.lane_axis()));
        let (swept, tiling) =
            (lanes != tiling.lanes).then(|| sweep(lanes)).flatten().unwrap_or((swept, tiling));
        estimate(&swept, tiling)
    });
    across.chain(alone).chain(along).min_by(|a, b| a.1.total_cmp(&b.1)).map_or(single, |(tiling, _)| tiling)
}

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
    if tiling.lanes == 1 || survey.idles || (facts.has(Flag::FewItems) && !item.grouped) {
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

/// Whether the program reads integers of 8 or 16 bits.
pub fn reads_small_integers(program: &Program) -> bool {
    let mut found = false;
    program.body.walk(&mut |inst| {
        found |= matches!(*inst, Inst::Do(Some(value), Effect::Load(_)) if program.ty(value).scalar <= Scalar::I16);
    });
    found
}

impl Cpu {
    /// Whether one instruction converts a vector of int64 to floats, or masks an access to bytes.
    pub(crate) fn converts_vectors(self) -> bool {
        self.lanes >= 16
    }

    /// One register of the type that most of the work is in.
    fn lanes_of_work(self, program: &Program) -> u8 {
        if is_mostly_wide(program) { self.lanes / 2 } else { self.lanes }
    }

    /// The same, or more if all that varies is small integers that lie side by side.
    fn lanes_for(self, program: &Program, axis: u8) -> u8 {
        let variance = Variance::new(program, axis);
        let (mut bytes, mut plain) = (0, true);
        program.body.walk(&mut |inst| match *inst {
            Inst::Do(Some(value), Effect::Load(access)) | Inst::Do(_, Effect::Store(access, value)) => {
                match variance
                    .stride(access.index)
                    .filter(|_| program.memory(access.mem).space == Space::Global)
                {
                    Some(0) => {}
                    Some(1) => bytes = bytes.max(program.ty(value).scalar.bytes() as u8),
                    _ => plain = false,
                }
            }
            Inst::Do(_, ref effect) => plain &= effect.is_check(),
            Inst::Let(value) => {
                plain &= variance.stride(value).is_some()
                    || (program.ty(value).scalar < Scalar::F32
                        && program.expr(value).is_some_and(|expr| expr.op.cost() == 1));
            }
            Inst::Loop(ref repeat) => plain &= variance.stride(repeat.cond).is_some(),
            Inst::If(_) | Inst::Scope(..) | Inst::Tile(..) => {}
        });
        match bytes {
            1 if plain && self.converts_vectors() => 4 * self.lanes,
            1 | 2 if plain => 2 * self.lanes,
            _ => self.lanes_of_work(program),
        }
    }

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
    /// Some loop that items leave at different times is slowed by work that the next pass need not wait for.
    /// More rows would hide no latency there, and only keep more lanes idle.
    idles: bool,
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
        let inner = || inst.blocks().map(|block| self.block(block)).sum::<f64>();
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
            Inst::If(branch) if branch.rare => 1.0 + self.block(&branch.otherwise),
            // One item takes one side, and a vector takes both.
            Inst::If(branch) => 1.0 + if self.varies(branch.cond) { inner() } else { inner() / 2.0 },
            Inst::Loop(repeat) if passes::is_swept(self.program, repeat) => {
                (1.0 + inner()) * TRIPS / self.lanes
            }
            // A vector goes round as often as its slowest item.
            Inst::Loop(repeat) => (1.0 + inner()) * TRIPS * if self.varies(repeat.cond) { 2.0 } else { 1.0 },
            Inst::Scope(..) | Inst::Tile(..) => inner(),
        }
    }

    fn access(&self, access: &Access, stores: bool) -> f64 {
        // A private array's items lie side by side.
        let Memory { space, origin } = self.program.memory(access.mem);
        let private = space == Space::Private;
        match self.variance.stride(access.index).map(i64::saturating_abs) {
            Some(0) => 1.0,
            Some(stride @ ..=MAX_INTERLEAVE) if !private => (2 * stride - 1) as f64,
            // Of two ways to transpose, the one that reads widely and writes whole lines is faster.
            _ if !private && self.variance.is_affine(access.index) => {
                STRIDED_LANE * self.lanes + f64::from(u8::from(stores))
            }
            // Processors gather only whole words.
            _ if matches!(origin, Origin::Argument { ty, .. } if ty.dtype.size() < 4) => {
                1.5 * GATHERED_LANE * self.lanes
            }
            _ => GATHERED_LANE * self.lanes,
        }
    }

    fn varies(&self, value: Value) -> bool {
        self.lanes > 1.0 && self.variance.stride(value).is_none()
    }
}
