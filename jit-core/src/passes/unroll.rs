//! Unrolls loops whose trip count is a small constant.

use crate::Space;
use crate::analysis::trip_count;
use crate::ir::{Copier, Effect, Expr, Inst, Loop, Mode, Op, Program, Rewrite, copier_field};

/// The most instructions that one loop may become.
const BUDGET: usize = 256;
/// The same for a loop over a private array, which unrolling may move into registers.
const PRIVATE_BUDGET: usize = 2048;
const MAX_TRIPS: usize = 64;
/// Each round unrolls one level of nesting.
const ROUNDS: usize = 3;
/// The most instructions that unrolling may add to a kernel, so that compile time stays in proportion.
const TOTAL_BUDGET: usize = 8192;

pub fn unroll(mut program: Program) -> Program {
    let mut spare = TOTAL_BUDGET;
    for _ in 0..ROUNDS {
        let mut pass = Unroller { cx: Copier::new(&program, Mode::Moving), spare, changed: false };
        pass.block(&program.body);
        let changed = pass.changed;
        spare = pass.spare;
        program = pass.cx.b.finish(Vec::new());
        super::prune(&mut program);
        if !changed {
            break;
        }
    }
    program
}

struct Unroller<'a> {
    cx: Copier<'a>,
    spare: usize,
    changed: bool,
}

impl<'a> Rewrite<'a> for Unroller<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Loop(repeat) = inst else { return self.copy(inst) };
        let Some(trips) = self.trips(inst, repeat) else { return self.copy(inst) };
        self.changed = true;
        let mut carried = self.cx.values(&repeat.inits);
        for _ in 0..trips {
            self.cx.bind_all(&repeat.params, &carried);
            self.block(&repeat.head);
            carried = self.block(&repeat.body);
        }
        self.cx.bind_all(&repeat.params, &carried);
        let results = self.block(&repeat.head);
        self.cx.bind_all(&repeat.results, &results);
    }
}

impl Unroller<'_> {
    /// The loop's trip count, if it is worth unrolling.
    fn trips(&mut self, inst: &Inst, repeat: &Loop) -> Option<usize> {
        let old = self.cx.old;
        let is_private = |effect: &Effect| {
            effect.access().is_some_and(|access| old.memory(access.mem).space == Space::Private)
        };
        let (private, mut size) = (inst.any_effect(is_private), repeat.head.size() + repeat.body.size() + 1);
        // A math function may yet be written out.
        repeat.body.walk(&mut |inner| {
            if let Inst::Let(value) = *inner
                && let Some(Expr { op: op @ Op::Math(function), .. }) = old.expr(value)
                && !function.is_instruction()
            {
                size += op.cost();
            }
        });
        let nested = repeat.body.has_loop();
        // Around another loop, unrolling only pays by making that one's bounds or indices constant.
        let budget = match (private, nested) {
            (true, false) => PRIVATE_BUDGET,
            (true, true) | (false, false) => BUDGET,
            (false, true) => 0,
        };
        let trips = trip_count(&mut self.cx, repeat, (budget.min(self.spare) / size).clamp(1, MAX_TRIPS))?;
        self.spare = self.spare.saturating_sub(trips.saturating_sub(1) * size);
        Some(trips)
    }
}
