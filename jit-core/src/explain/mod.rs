//! Finds what stayed slow in a variant, for `explain`.
//!
//! The variant's final program says what is left. The program for one item, before it was mapped to
//! lanes or threads, says why. Positions link the two.

mod accesses;
mod arithmetic;
mod control;
mod report;
mod spacing;

use rustc_hash::{FxHashMap, FxHashSet};

pub use report::{Explanation, Finding, FindingKind, Footprint, Mapping};

use self::spacing::Spacings;
use crate::analysis::Variance;
use crate::codegen::Error;
use crate::facts::Flag;
use crate::ir::{Block, Inst, MathFn, Op, Position, Program, Scalar, Value, deeper};
use crate::{Cpu, Facts, Machine, Specialisation, Variant};

/// Whether the CPU's C library has a vector form of a function of this type.
pub type HasVectorForm<'a> = &'a dyn Fn(MathFn, Scalar) -> bool;

impl Specialisation {
    /// Explains `variant`, which was built for these facts and this machine.
    pub fn explain(
        &self,
        variant: &Variant,
        facts: &Facts,
        machine: Machine,
        has_vector_form: HasVectorForm<'_>,
    ) -> Result<Explanation, Error> {
        let (program, mapping) = (self.for_one_item(facts), Mapping::of(variant));
        let mut review = Review::new(self, &program, variant);
        review.accesses();
        review.atomics();
        review.private_arrays();
        review.loops();
        review.checks();
        review.float64();
        review.divisions();
        review.math_calls(has_vector_form);
        let (mut findings, mut notes) = (review.findings, Vec::new());
        if let (Machine::Cpu(cpu), Mapping::Lanes { lanes: 1, .. }) = (machine, mapping) {
            let (reason, obstacles) = self.why_not_vectors(&program, facts, cpu)?;
            notes.push(format!("not vectorised: {reason}"));
            findings.extend(obstacles);
        }
        if let (Machine::Cpu(cpu), Mapping::Lanes { .. }) = (machine, mapping)
            && findings.iter().any(|finding| finding.kind == FindingKind::Gather)
            && [self.options.fastmath, true]
                .map(|fastmath| self.swept(&program, facts, cpu.lanes, fastmath).is_some())
                == [false, true]
        {
            notes.push("with `fastmath=True`, the lanes could run along a loop that sums floats".into());
        }
        if !facts.has(Flag::Disjoint) {
            notes.push(
                "a written array overlaps another argument, so fewer elements stay in registers".into(),
            );
        }
        if !facts.has(Flag::Large) {
            notes.push("this launch is small, and a large one gets more optimisations".into());
        }
        Ok(Explanation::new(self.body.positions.source(), mapping, notes, findings))
    }

    /// The reason, and what vectors would have suffered from if the cost model decided against them.
    fn why_not_vectors(
        &self,
        program: &Program,
        facts: &Facts,
        cpu: Cpu,
    ) -> Result<(&'static str, Vec<Finding>), Error> {
        let settled = [
            (self.prints, "the kernel prints"),
            (self.spins, "a loop waits on an atomic"),
            (cpu.forced_lanes == Some(1), "SYCLONE_VECTOR_WIDTH is 1"),
        ];
        if let Some((_, reason)) = settled.into_iter().find(|(holds, _)| *holds) {
            return Ok((reason, Vec::new()));
        }
        let forced = self.variant(facts, Machine::Cpu(Cpu { forced_lanes: Some(cpu.lanes), ..cpu }))?;
        let mut review = Review::new(self, program, &forced);
        review.accesses();
        review.loops();
        review.findings.iter_mut().for_each(|finding| finding.reason.insert_str(0, "in a vector, "));
        let reason = match review.findings[..] {
            [] => "vectors would not be faster for this kernel and range",
            _ => "the gathers, scatters or divergent loops below would make vectors slower",
        };
        Ok((reason, review.findings))
    }
}

/// An instruction, and how often it runs.
#[derive(Clone, Copy)]
struct Step<'a> {
    inst: &'a Inst,
    at: Position,
    within: Within,
}

/// What encloses an instruction.
#[derive(Clone, Copy, Default)]
struct Within {
    any_loop: bool,
    /// A branch that is rarely taken.
    rare: bool,
    /// A loop in such a branch, which is the fallback for a faster copy.
    spare_loop: bool,
    /// A test such as `lid == 0`, which one of many neighbouring items passes.
    leader: bool,
}

struct Review<'a> {
    kernel: &'a Specialisation,
    mapping: Mapping,
    /// The program for one item, and how its values differ between neighbouring items.
    item: &'a Program,
    variance: Variance,
    spacings: Spacings,
    item_steps: Vec<Step<'a>>,
    by_position: FxHashMap<usize, Vec<Step<'a>>>,
    last: &'a Program,
    last_steps: Vec<Step<'a>>,
    findings: Vec<Finding>,
    reported: FxHashSet<(usize, FindingKind)>,
}

impl<'a> Review<'a> {
    fn new(kernel: &'a Specialisation, item: &'a Program, variant: &'a Variant) -> Self {
        let mapping = Mapping::of(variant);
        let variance = Variance::hopeful(item, mapping.axis().unwrap_or(variant.item.rank - 1));
        let picks_one = |cond| {
            let moves = |value| variance.stride(value).map(|stride| stride != 0);
            item.operands_of(cond, Op::Eq)
                .is_some_and(|[a, b, _]| moves(a).zip(moves(b)).is_some_and(|(a, b)| a != b))
        };
        let (item_steps, last_steps) = (steps(item, &picks_one), steps(&variant.program, &|_| false));
        let mut by_position: FxHashMap<_, Vec<_>> = FxHashMap::default();
        item_steps.iter().for_each(|step| by_position.entry(step.at.index()).or_default().push(*step));
        let (spacings, last, (findings, reported)) =
            (Spacings::new(item, &variance), &variant.program, Default::default());
        Self {
            kernel,
            mapping,
            item,
            variance,
            spacings,
            item_steps,
            by_position,
            last,
            last_steps,
            findings,
            reported,
        }
    }

    /// The instructions of the final program that commonly run, each with those of one item at its position.
    fn survivors(&self) -> impl Iterator<Item = (Step<'a>, &[Step<'a>])> {
        let common = self.last_steps.iter().filter(|step| !step.within.rare);
        common.filter_map(|step| Some((*step, &self.by_position.get(&step.at.index())?[..])))
    }

    /// Whether neighbouring items run in lockstep, as lanes or as the threads of a warp.
    fn in_lockstep(&self) -> bool {
        !matches!(self.mapping, Mapping::Lanes { lanes: 1, .. } | Mapping::Passes { .. })
    }

    /// The pure operation of one item's step, unless it is computed only once for all items.
    fn repeated_value(&self, step: &Step<'_>) -> Option<Value> {
        let &Inst::Let(value) = step.inst else { return None };
        (step.within.any_loop || !self.variance.is_uniform(value)).then_some(value)
    }

    fn report(&mut self, remarks: Vec<Remark>) {
        for Remark { at, kind, reason, hint } in remarks {
            if self.reported.insert((at.index(), kind)) {
                let trace = self.kernel.body.positions.trace(at);
                self.findings
                    .extend(trace.locations().first().map(|place| Finding::new(kind, place, reason, hint)));
            }
        }
    }
}

/// A finding whose place is still a position.
struct Remark {
    at: Position,
    kind: FindingKind,
    reason: String,
    hint: Option<&'static str>,
}

impl FindingKind {
    fn at(self, at: Position, reason: impl Into<String>, hint: impl Into<Option<&'static str>>) -> Remark {
        Remark { at, kind: self, reason: reason.into(), hint: hint.into() }
    }
}

/// The instructions that come from the user's code, and not from the loops that run it.
fn steps<'a>(program: &'a Program, picks_one: &dyn Fn(Value) -> bool) -> Vec<Step<'a>> {
    fn add<'a>(
        program: &Program,
        block: &'a Block,
        within: Within,
        picks_one: &dyn Fn(Value) -> bool,
        steps: &mut Vec<Step<'a>>,
    ) {
        for inst in &block.insts {
            let at = program.position(inst).filter(|at| at.index() != Position::default().index());
            steps.extend(at.map(|at| Step { inst, at, within }));
            for (number, inner) in inst.blocks().enumerate() {
                let mut within = within;
                if let (Inst::If(branch), 0) = (inst, number) {
                    within.rare |= branch.rare;
                    within.leader |= picks_one(branch.cond);
                } else if let Inst::Loop(_) = inst {
                    (within.any_loop, within.spare_loop) = (true, within.rare);
                }
                deeper(|| add(program, inner, within, picks_one, steps));
            }
        }
    }
    let mut steps = Vec::new();
    add(program, &program.body, Within::default(), picks_one, &mut steps);
    steps
}
