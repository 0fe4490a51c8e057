//! The passes that turn a typed kernel and some facts into a variant, in order.

use std::sync::Arc;

use crate::analysis::{self, Counter, LoopScope, Variance};
use crate::codegen::Error;
use crate::facts::{Facts, Flag};
use crate::gpu::{self, Blocks, Gpu};
use crate::interface::Interface;
use crate::ir::{Effect, Inst, Mode, Order, Program, Scope, Sync, Value, verify};
use crate::passes::{self, Aliasing, Copies, Reporting, Sweep, Tiling, Unmask};
use crate::positions::Positions;
use crate::{ItemType, Specialisation, tiling};

/// The kind of processor that a variant is for.
#[derive(Clone, Copy, Debug)]
pub enum Machine {
    Cpu(Cpu),
    /// A CPU behind a driver, which does its own vectorising.
    Device,
    Gpu(Gpu),
}

#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    /// The number of float32 values in a vector register.
    pub lanes: u8,
    pub threads: u64,
    /// A width to use whatever the cost model says.
    pub forced_lanes: Option<u8>,
}

/// A kernel that is ready to be lowered to LLVM.
pub struct Variant {
    pub program: Program,
    pub interface: Interface,
    pub item: ItemType,
    /// How many items along each axis make one unit of a CPU's work. A group is always one unit.
    pub tile: [u64; 3],
    /// On the CPU, what `tile` and the program were made from.
    pub tiling: Option<Tiling>,
    /// On a GPU. The program's ids are then those of threads and blocks.
    pub blocks: Option<Blocks>,
    pub fastmath: bool,
    /// Whether no memory that the kernel writes can be reached in another way, or by another item's fence.
    pub exclusive: bool,
    /// With `debug=True`, what the program's positions stand for.
    pub lines: Option<Arc<Positions>>,
}

impl Specialisation {
    pub fn variant(&self, facts: &Facts, machine: Machine) -> Result<Variant, Error> {
        let (program, claims) = passes::assume(&self.body.program, facts, self.item);
        let aliasing = self.aliasing(facts);
        let exclusive = facts.has(Flag::Disjoint) && !program.body.any_effect(Effect::synchronises);
        let mut blocks = None;
        let (mut program, tiling) = match machine {
            Machine::Cpu(cpu) => {
                // The choice of lanes needs the loops as they will be, and narrowing needs that choice.
                let tiling = tiling::choose_lanes(&optimise(program.clone(), aliasing), self, facts, cpu);
                let program = passes::narrow(&program, &claims, &better_wide(&program, &tiling));
                let (program, tiling) = self.for_cpu(optimise(program, aliasing), facts, cpu, tiling);
                (program, Some(tiling))
            }
            Machine::Device => {
                let (program, claims) = passes::hide_wrapping(&program, &claims, self.item);
                // Intel's vectoriser only makes plain vector loads from 64-bit ids.
                let variance = Variance::new(&program, self.item.rank - 1);
                let addresses = analysis::addresses(&program, |value| variance.is_affine(value));
                let program = passes::narrow(&program, &claims, &|value| addresses[value.index()]);
                let program = passes::hide_hazards(&optimise(program, aliasing), self.item);
                let mut program = passes::unfuse_in_divergent_loops(&program);
                passes::mark_long_loops(&mut program, false);
                let reporting = Reporting::for_device(&program);
                (passes::report_faults(&self.for_device(program, reporting, false), reporting), None)
            }
            Machine::Gpu(machine) => {
                let axis = gpu::choose_axis(&program, self.item);
                let program = optimise(passes::narrow(&program, &claims, &|_| false), aliasing);
                let chosen = blocks.insert(gpu::choose_blocks(&program, self, facts, machine, axis));
                (self.for_gpu(program, facts, chosen, machine), None)
            }
        };
        passes::prune(&mut program);
        verify(&program).map_err(|fault| Error(format!("the compiler made a malformed program: {fault}")))?;
        let interface = Interface::new(&program, facts, self.word_count);
        Ok(Variant {
            program,
            interface,
            item: self.item,
            tile: [0, 1, 2].map(|axis| tiling.map_or(1, |tiling| tiling.extent(axis))),
            tiling,
            blocks,
            fastmath: self.options.fastmath,
            exclusive,
            lines: self.options.debug.then(|| self.body.positions.clone()),
        })
    }

    /// What one item does, before any machine has a say.
    pub(crate) fn for_one_item(&self, facts: &Facts) -> Program {
        optimise(passes::assume(&self.body.program, facts, self.item).0, self.aliasing(facts))
    }

    pub(crate) fn aliasing(&self, facts: &Facts) -> Aliasing {
        Aliasing { disjoint: facts.has(Flag::Disjoint), unchecked: self.body.unchecked }
    }

    pub(crate) fn swept(
        &self,
        program: &Program,
        facts: &Facts,
        lanes: u8,
        fastmath: bool,
    ) -> Option<Program> {
        let mut program = passes::cheapen_checks(program.body.has_loop().then_some(program)?, None);
        passes::prune(&mut program);
        passes::sweep_loops(&program, Sweep { lanes, aliasing: self.aliasing(facts), fastmath })
    }

    fn for_cpu(&self, mut program: Program, facts: &Facts, cpu: Cpu, tiling: Tiling) -> (Program, Tiling) {
        let (barriers, vectors) = (program.body.any_effect(Effect::is_barrier), tiling.lanes > 1);
        let (aliasing, axis, across) = (self.aliasing(facts), tiling.lane_axis(), vectors && !tiling.sweeps);
        let thorough = facts.has(Flag::Large) && across && !barriers;
        if vectors {
            program = passes::join_stores(program);
        }
        if vectors && tiling::reads_small_integers(&program) {
            program = passes::narrow_further(&program, &better_wide(&program, &tiling));
            passes::prune(&mut program);
        }
        if tiling.sweeps {
            let Some(swept) = self.swept(&program, facts, tiling.lanes, self.options.fastmath) else {
                return self.for_cpu(program, facts, cpu, Tiling { lanes: 1, sweeps: false, ..tiling });
            };
            program = swept;
        }
        program = passes::inline_elementary(&program, cpu, vectors.then_some(axis));
        if program.body.has_loop() && !tiling.sweeps {
            program = passes::fold_breaks(&program, across.then_some(axis));
        }
        passes::prune(&mut program);
        let tiling = tiling::choose_rows(&program, self, facts, cpu, tiling);
        if vectors || tiling.items() > 1 {
            let unmask = if thorough || !vectors {
                tiling::choose_unmasking(&program, self.item, facts, &tiling)
            } else {
                Unmask::Nothing
            };
            program = passes::separate_interior(&program, axis, aliasing, unmask).unwrap_or(program);
            passes::prune(&mut program);
        }
        if vectors && cpu.has_masks() {
            program = passes::divide_as_floats(&program, axis);
        }
        if barriers {
            program = passes::converge(&program, self.item, None, false);
        }
        if !tiling.sweeps {
            program = passes::cheapen_checks(&program, vectors.then(|| Variance::new(&program, axis)));
            passes::prune(&mut program);
        }
        if thorough {
            program = passes::stretch_row_loops(&program, tiling.axis);
        }
        passes::mark_long_loops(&mut program, true);
        let bypass = !tiling.sweeps
            && facts.has(Flag::LongRows(tiling.axis))
            && aliasing.disjoint
            && (!self.item.grouped || self.item.rank == 1);
        // A long tile also keeps the processor from reaching the next one's loads in time.
        if (facts.has(Flag::Streaming) && across) || (thorough && tiling.rows[usize::from(tiling.axis)] > 1) {
            passes::mark_streams(
                &mut program,
                tiling.axis,
                bypass && tiling.items() == tiling.extent(tiling.axis),
            );
        }
        if self.prints {
            program = passes::expand_prints(&program);
        }
        if self.private_bytes > 0 {
            program = passes::interleave_private(&program, &tiling, self.item);
        }
        let (reductions, mut copies) = (self.reductions(facts, Flag::CheapCopy), Copies::default());
        if !reductions.is_empty() {
            (program, copies) = passes::privatise(&program, &reductions);
        }
        program = passes::schedule(&program, &tiling, self.item, &copies);
        passes::prune(&mut program);
        program = passes::widen(&program, &tiling, self.item);
        if vectors && !barriers {
            passes::prune(&mut program);
            program = passes::coalesce(&program, aliasing);
        }
        if bypass {
            program
                .body
                .insts
                .push(Inst::Do(None, Effect::Fence(Sync { order: Order::SeqCst, scope: Scope::System })));
        }
        if self.item.grouped && !tiling.splits && across {
            program = passes::local_to_registers(&program, tiling.lanes);
        }
        program = passes::promote(&passes::poll_host(&program), Mode::Moving);
        passes::prune(&mut program);
        program = passes::report_faults(&program, Reporting::Halt);
        passes::prune(&mut program);
        passes::sink_into_rare_branches(&mut program);
        (program, tiling)
    }

    fn for_gpu(&self, mut program: Program, facts: &Facts, blocks: &mut Blocks, gpu: Gpu) -> Program {
        passes::mark_long_loops(&mut program, false);
        if blocks.rows == [1; 3] && !(self.body.unchecked && program.body.any_effect(Effect::is_check)) {
            program = passes::batch_loads(&program);
        }
        let reductions = gpu::choose_copies(self, facts, gpu);
        blocks.persistent = !reductions.is_empty();
        let reporting = if blocks.persistent { Reporting::Continue } else { Reporting::for_device(&program) };
        let mut program = self.for_device(program, reporting, gpu.shuffles && blocks.warps_are_sub_groups());
        if blocks.persistent {
            let (redirected, copies) = passes::privatise(&program, &reductions);
            program = passes::to_threads(redirected, blocks, self.item);
            program =
                passes::promote(&passes::share_copies(&program, &copies, blocks, self.item), Mode::Moving);
        } else {
            program = passes::to_threads(program, blocks, self.item);
        }
        passes::prune(&mut program);
        if !self.options.fastmath {
            program = passes::guard_slow_operations(&program);
        }
        passes::spare_status(&passes::report_faults(&program, reporting))
    }

    /// Everything that an item needs on a device, but for the reports of its faults.
    fn for_device(&self, program: Program, reporting: Reporting, shuffles: bool) -> Program {
        let program = passes::poll_status(&passes::expand_prints(&program));
        if reporting == Reporting::Halt {
            return passes::promote(&program, Mode::Trusting);
        }
        let (program, alive) = passes::defer_faults(&program);
        let mut program =
            passes::promote(&passes::converge(&program, self.item, Some(alive), shuffles), Mode::Moving);
        passes::prune(&mut program);
        program
    }
}

impl Variant {
    /// Each of a device's dimensions, the fastest first, with the axis that lies along it.
    pub fn dimensions(&self) -> impl Iterator<Item = (usize, u8)> {
        let last = self.item.rank - 1;
        (0..=last)
            .map(move |n| (n.into(), self.blocks.map_or(last - n, |blocks| blocks.order[usize::from(n)])))
    }
}

/// The values that a CPU gains nothing from narrowing: those that stay scalar, and the steps of an address.
fn better_wide(program: &Program, tiling: &Tiling) -> impl Fn(Value) -> bool + use<> {
    let (variance, Tiling { lanes, sweeps, .. }) = (Variance::new(program, tiling.axis), *tiling);
    let mut wide = analysis::addresses(program, |value| sweeps || variance.is_affine(value));
    program.body.walk(&mut |inst| {
        // A sweep finds its counter by its type and its test.
        if let (true, Inst::Loop(repeat)) = (sweeps, inst) {
            for Counter { number, test, .. } in LoopScope::new(repeat).counters(program) {
                [repeat.params[number], repeat.body.yields[number], test]
                    .iter()
                    .for_each(|value| wide[value.index()] = true);
            }
        }
    });
    move |value| lanes == 1 || wide[value.index()] || (!sweeps && variance.stride(value).is_some())
}

/// The passes that every machine gains from.
fn optimise(mut program: Program, aliasing: Aliasing) -> Program {
    passes::prune(&mut program);
    let program = passes::private_to_registers(passes::unroll(passes::count_bits(program)));
    let mut program = passes::reuse_loads(&passes::accumulate_in_registers(program, aliasing), aliasing);
    passes::prune(&mut program);
    program
}
