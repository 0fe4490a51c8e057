//! The cost model that chooses how a GPU lays items out: in blocks of threads, several to a thread.

use crate::analysis::{Reduction, Variance, cost};
use crate::facts::{BLOCK_COPY_BYTES, Facts, Flag, TINY_COPY};
use crate::ir::{Effect, Inst, Program, SUB_GROUP_SIZE};
use crate::tiling::extent;
use crate::{ItemType, Space, Specialisation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// The most local memory that a block can have.
    pub local_bytes: u64,
    pub max_threads: u64,
    /// Whether a thread makes progress while another in its warp waits for it.
    pub independent_threads: bool,
    /// Whether a warp is [`SUB_GROUP_SIZE`] consecutive threads, which can read each other's registers.
    pub shuffles: bool,
}

/// How a variant's launches become a GPU's blocks and threads. Arrays are indexed by the kernel's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// The axis of each of the hardware's dimensions. Threads that are adjacent along the first run together.
    pub order: [u8; 3],
    /// The threads of a block. `None` if each launch's groups decide.
    pub threads: Option<[u64; 3]>,
    /// The items of a thread. They lie a block apart, so that adjacent threads still touch adjacent elements.
    pub rows: [u8; 3],
    /// Whether a few blocks take all the tiles in turn, instead of there being a block for each tile.
    pub persistent: bool,
    /// Whether every array starts at a multiple of [`Self::ALIGNMENT`].
    pub aligned: bool,
    /// Whether the kernel itself can tell the host that it is over, which pays when it is brief.
    pub signals: bool,
}

impl Blocks {
    /// That of the widest load.
    pub const ALIGNMENT: u64 = 16;
    /// A range of this many items gives each multiprocessor of a large GPU two of the largest blocks.
    pub const FILL: u64 = 1 << 17;
    /// One of this many fills it even with several items to a thread.
    pub const CROWD: u64 = 1 << 20;

    /// The most blocks of a persistent launch: about as many as a large GPU holds at once.
    pub(crate) fn resident(&self) -> u64 {
        let threads = self.threads.map_or(1, |threads| threads.iter().product::<u64>());
        ((1 << 18) / threads).min(1024)
    }

    /// Whether each row of a warp holds one sub-group of a group's items, in order.
    pub(crate) fn warps_are_sub_groups(&self) -> bool {
        // Linear ids are consecutive only up to the fastest axis that has several rows.
        let split = self.threads.zip(self.rows.iter().rposition(|&rows| rows > 1));
        split.is_none_or(|(threads, axis)| {
            threads[axis..].iter().product::<u64>().is_multiple_of(SUB_GROUP_SIZE as u64)
        })
    }

    /// The global and local ranges of the threads that run a range of items, with the fastest dimension last.
    pub fn launch(&self, global: &[u64], group: Option<[u64; 3]>) -> ([u64; 3], [u64; 3]) {
        let (rank, threads) = (global.len(), self.threads.or(group).unwrap_or([1; 3]));
        let tiles = |axis: usize| global[axis].div_ceil(threads[axis] * u64::from(self.rows[axis]));
        let (mut all, mut block) = ([1; 3], [1; 3]);
        for (dimension, axis) in self.order[..rank].iter().map(|&axis| usize::from(axis)).enumerate() {
            let blocks = match (self.persistent, dimension) {
                (false, _) => tiles(axis),
                (true, 0) => (0..rank).map(tiles).product::<u64>().min(self.resident()),
                (true, _) => 1,
            };
            (all[rank - 1 - dimension], block[rank - 1 - dimension]) =
                (blocks * threads[axis], threads[axis]);
        }
        (all, block)
    }
}

const WARP: u64 = 32;
/// The most threads along a block's third dimension.
const MAX_DEPTH: u64 = 64;
/// A thread of a plain range takes two items, or four if they cost no more than this, in additions.
/// More would gain little, and each takes as long to compile as the first.
const LIGHT: usize = 64;
/// The most items of a thread in a group.
const GROUP_ROWS: u64 = 4;
/// The most instructions in all of a thread's items. More would run out of registers.
const ROWS_BUDGET: usize = 1024;

/// The axis along which the fewest accesses are scattered. `program` is not yet narrowed, which hides strides.
pub(crate) fn choose_axis(program: &Program, item: ItemType) -> u8 {
    let scattered = |&axis: &u8| {
        let (variance, mut count) = (Variance::new(program, axis), 0);
        program.body.walk(&mut |inst| {
            if let Inst::Do(_, effect) = inst
                && let Some(access) = effect.access()
                && program.memory(access.mem).space == Space::Global
            {
                // A scattered load leaves the rest of its line in the cache for other threads. A store does not.
                let weight = if effect.writes().is_some() { 3 } else { 1 };
                count += if variance.stride(access.index).is_none_or(|stride| stride.saturating_abs() > 2) {
                    weight
                } else {
                    0
                };
            }
        });
        count
    };
    // A group's limits differ by dimension, and were checked in the order in which it was given.
    let last = item.rank - 1;
    if item.grouped || last == 0 { last } else { (0..item.rank).rev().min_by_key(scattered).unwrap_or(last) }
}

pub(crate) fn choose_blocks(
    program: &Program,
    kernel: &Specialisation,
    facts: &Facts,
    gpu: Gpu,
    fastest: u8,
) -> Blocks {
    let item = kernel.item;
    let mut order = [fastest; 3];
    order[1..]
        .iter_mut()
        .zip((0..item.rank).rev().filter(|&axis| axis != fastest))
        .for_each(|(slot, axis)| *slot = axis);
    let axes: Vec<_> = order[..item.rank.into()].iter().map(|&axis| usize::from(axis)).collect();
    let extents = [0, 1, 2].map(|axis| if axis < item.rank { extent(facts, item, axis) } else { Some(1) });

    let room = if facts.has(Flag::Crowded) && suits_rows(program, kernel) {
        (ROWS_BUDGET / program.body.size().max(1)).max(1) as u64
    } else {
        1
    };
    let (threads, rows) = match extents {
        _ if !item.grouped && kernel.spins && !gpu.independent_threads => (Some([1; 3]), [1; 3]),
        _ if !item.grouped => {
            let work: usize = program.body.insts.iter().map(|inst| cost(program, inst)).sum();
            // A multiprocessor has room for only one or two large copies, so each needs many threads.
            let size = if has_large_copies(facts, gpu) { 1024 } else { block_size(program, facts) };
            let (threads, rows) = for_range(
                &axes,
                extents,
                size.min(gpu.max_threads),
                room.min(if work <= LIGHT { 4 } else { 2 }),
            );
            (Some(threads), rows)
        }
        [Some(a), Some(b), Some(c)] => {
            let (threads, rows) = for_group(&axes, [a, b, c], room.min(GROUP_ROWS));
            (Some(threads), rows)
        }
        _ => (None, [1; 3]),
    };
    let signals = !(facts.has(Flag::Filled) || kernel.loops);
    Blocks { order, threads, rows, persistent: false, aligned: facts.has(Flag::Aligned), signals }
}

/// The arrays that each block accumulates into a copy of.
pub(crate) fn choose_copies(kernel: &Specialisation, facts: &Facts, gpu: Gpu) -> Vec<Reduction> {
    // A group has too few items to make up for a copy, and may need the local memory itself.
    if kernel.item.grouped {
        return Vec::new();
    }
    if has_large_copies(facts, gpu) {
        return kernel.reductions(facts, Flag::CheapCopy);
    }
    let mut tiny = kernel.reductions(facts, Flag::TinyCopy);
    tiny.truncate((gpu.local_bytes / (8 * TINY_COPY)) as usize);
    tiny
}

fn has_large_copies(facts: &Facts, gpu: Gpu) -> bool {
    let mut sizes = BLOCK_COPY_BYTES.into_iter().enumerate();
    sizes.any(|(entry, bytes)| bytes <= gpu.local_bytes && facts.has(Flag::CopiesFit(entry)))
}

/// Whether a thread gains from running several items in lockstep. It then has more loads in flight, and
/// makes those that they share once. But a loop that they leave at different times keeps them all waiting.
fn suits_rows(program: &Program, kernel: &Specialisation) -> bool {
    let (variance, mut diverges) = (Variance::new(program, 0), false);
    program.body.walk(&mut |inst| {
        diverges |= matches!(inst, Inst::Loop(repeat) if !variance.is_uniform(repeat.cond))
    });
    let is_private = |effect: &Effect| {
        effect.access().is_some_and(|access| program.memory(access.mem).space == Space::Private)
    };
    !(diverges || kernel.spins || kernel.prints || program.body.any_effect(is_private))
}

/// The threads in a block of a plain range. Neighbouring items that loop over memory tend to read the
/// same lines, which a block shares in its cache. But a short range needs small blocks to spread out.
fn block_size(program: &Program, facts: &Facts) -> u64 {
    let mut scans = false;
    let loads = |effect: &Effect| matches!(effect, Effect::Load(_));
    program.body.walk(&mut |inst| scans |= matches!(inst, Inst::Loop(_)) && inst.any_effect(loads));
    match (facts.has(Flag::Filled), scans) {
        (false, _) => 128,
        (true, false) => 256,
        (true, true) => 512,
    }
}

/// A block that is a warp wide, and wider only if the range is too flat to fill it. An extent that is not
/// known is taken to be long.
fn for_range(axes: &[usize], extents: [Option<u64>; 3], size: u64, room: u64) -> ([u64; 3], [u8; 3]) {
    let fit = |axis: usize, most: u64| extents[axis].map_or(most, |extent| extent.clamp(1, most));
    let mut threads = [1; 3];
    for (&axis, most) in axes.iter().zip([WARP, size, MAX_DEPTH]) {
        threads[axis] = fit(axis, most.min(size / threads.iter().product::<u64>()));
    }
    threads[axes[0]] = fit(axes[0], threads[axes[0]] * (size / threads.iter().product::<u64>()));
    let mut rows = [1; 3];
    if let Some(&axis) = axes[1..].iter().chain(&axes[..1]).find(|&&axis| extents[axis].is_none()) {
        rows[axis] = 1 << room.ilog2();
    }
    (threads, rows)
}

/// Halves the group, again and again, while it is still whole warps. The fastest axis is halved last, so
/// that a warp's accesses stay adjacent.
fn for_group(axes: &[usize], mut threads: [u64; 3], room: u64) -> ([u64; 3], [u8; 3]) {
    let mut rows = [1; 3];
    for _ in 0..room.ilog2() {
        let Some(&axis) = axes.iter().rfind(|&&axis| threads[axis].is_multiple_of(2)) else { break };
        if !threads.iter().product::<u64>().is_multiple_of(2 * WARP) {
            break;
        }
        threads[axis] /= 2;
        rows[axis] *= 2;
    }
    (threads, rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_fits_the_shape_of_the_range() {
        let one = Some(1);
        assert_eq!(for_range(&[0], [None, one, one], 256, 4), ([256, 1, 1], [4, 1, 1]));
        assert_eq!(for_range(&[1, 0], [None, None, one], 256, 3), ([8, 32, 1], [2, 1, 1]));
        assert_eq!(for_range(&[1, 0], [None, Some(3), one], 256, 1), ([85, 3, 1], [1; 3]));
        assert_eq!(for_range(&[1, 0], [Some(3), None, one], 256, 4), ([3, 64, 1], [1, 4, 1]));
        assert_eq!(for_range(&[2, 1, 0], [None, one, one], 256, 1), ([64, 1, 1], [1; 3]));
    }

    #[test]
    fn a_group_stays_whole_warps() {
        assert_eq!(for_group(&[0], [256, 1, 1], 8), ([32, 1, 1], [8, 1, 1]));
        assert_eq!(for_group(&[0], [192, 1, 1], 8), ([96, 1, 1], [2, 1, 1]));
        assert_eq!(for_group(&[0], [100, 1, 1], 8), ([100, 1, 1], [1; 3]));
        assert_eq!(for_group(&[1, 0], [16, 16, 1], 8), ([2, 16, 1], [8, 1, 1]));
    }

    #[test]
    fn a_warp_is_a_sub_group_unless_rows_cut_across_it() {
        let check = |threads, rows| {
            Blocks { order: [1, 0, 0], threads, rows, persistent: false, aligned: false, signals: false }
                .warps_are_sub_groups()
        };
        assert!(check(None, [1; 3]));
        assert!(check(Some([3, 23, 1]), [1; 3]));
        assert!(check(Some([4, 16, 1]), [4, 1, 1]));
        assert!(check(Some([3, 32, 1]), [1, 2, 1]));
        assert!(!check(Some([4, 8, 1]), [1, 2, 1]));
    }

    #[test]
    fn a_launch_covers_the_range() {
        let (threads, rows) = (Some([32, 8, 1]), [1, 4, 1]);
        let blocks =
            Blocks { order: [0, 1, 0], threads, rows, persistent: false, aligned: false, signals: false };
        assert_eq!(blocks.launch(&[33, 100], None), ([32, 64, 1], [8, 32, 1]));
        let persistent = Blocks { persistent: true, ..blocks };
        assert_eq!(persistent.launch(&[33, 100], None), ([8, 8 * 32, 1], [8, 32, 1]));
        assert_eq!(persistent.launch(&[1 << 20, 100], None).0, [8, 1024 * 32, 1]);
    }
}
