//! The cost model that chooses how a CPU thread lays out its items.

mod estimate;
mod rows;

pub use rows::{choose_rows, choose_unmasking};

use crate::analysis::Variance;
use crate::facts::{Facts, Flag};
use crate::ir::{Effect, Inst, Program, Scalar, Type, Value};
use crate::passes::Tiling;
use crate::pipeline::Cpu;
use crate::signature::{GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD};
use crate::{ItemType, Space, Specialisation};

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
        let time = estimate::time(program, &tiling, cpu, copied);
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
            kernel.swept(program, facts, lanes, kernel.options.fastmath).filter(|_| lanes > 1)?,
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
    /// Whether it is as able as AVX-512: masks cost nothing, and one instruction converts a vector of int64.
    pub(crate) fn has_masks(self) -> bool {
        self.lanes >= 16
    }

    /// Whether it is as able as AVX2, which comes with a fused multiply-add.
    pub(crate) fn fuses(self) -> bool {
        self.lanes >= 8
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
            1 if plain && self.has_masks() => 4 * self.lanes,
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
