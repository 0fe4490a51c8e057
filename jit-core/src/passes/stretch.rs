//! Takes several passes at once through a loop in which each item walks along a row of its own.
//! Its accesses are then neighbours, which `coalesce` reads and writes in chunks.

use super::coalesce::CHUNK;
use crate::analysis::{LoopScope, Variance};
use crate::ir::{Copier, Inst, Loop, MAX_INTERLEAVE, Mode, Op, Program, Rewrite, Value, copier_field};

/// The largest body that is repeated.
const MAX_SIZE: usize = 100;

pub fn stretch_row_loops(program: &Program, axis: u8) -> Program {
    Stretcher { cx: Copier::new(program, Mode::Moving), variance: Variance::new(program, axis) }.run()
}

struct Stretcher<'a> {
    cx: Copier<'a>,
    variance: Variance,
}

impl<'a> Rewrite<'a> for Stretcher<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Loop(repeat) = inst else { return self.copy(inst) };
        let Some((counter, limit)) = self.walker(repeat) else { return self.copy(inst) };
        let (inits, limit) = (self.cx.values(&repeat.inits), self.cx.value(limit));
        let b = &mut self.cx.b;
        // Saturating, so that a limit near the least integer cannot wrap around.
        let early = b.with_constant(Op::AddSat, limit, 1 - CHUNK as i64);
        let params = b.open_loop(&inits);
        let room = b.binary(Op::SLt, params[counter], early);
        b.open_body(room);
        let nexts = (0..CHUNK).fold(params.clone(), |carried, _| {
            self.cx.bind_all(&repeat.params, &carried);
            self.block(&repeat.head);
            self.block(&repeat.body)
        });
        let body = self.cx.b.close(nexts);
        let left = self.cx.b.close_loop((inits, params.clone()), (room, params), body, repeat.max_trips);
        self.copy_loop_from(repeat, left, Some(CHUNK as u32), |_, cond| cond);
    }
}

impl Stretcher<'_> {
    /// The number of a loop's counter and its limit, if the loop is worth stretching.
    fn walker(&self, repeat: &Loop) -> Option<(usize, Value)> {
        let (old, scope) = (self.cx.old, LoopScope::new(repeat));
        let counter = scope
            .counters(old)
            .into_iter()
            .find(|counter| counter.step == 1 && counter.test == repeat.cond)?;
        let walks = |inst: &Inst| {
            let Inst::Do(_, effect) = inst else { return false };
            effect.access().is_some_and(|access| {
                let far = self
                    .variance
                    .stride(access.index)
                    .is_none_or(|stride| stride.saturating_abs() > MAX_INTERLEAVE);
                far && self.variance.is_affine(access.index)
                    && scope.slope(old, access.index, repeat.params[counter.number]) == Some(1)
            })
        };
        let simple = self.variance.stride(repeat.cond) == Some(0)
            && repeat.body.size() <= MAX_SIZE
            && !repeat.head.any_effect(|_| true);
        (simple && repeat.body.insts.iter().any(walks)).then_some((counter.number, counter.limit))
    }
}
