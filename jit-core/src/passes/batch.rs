//! Lets a GPU thread have the loads of several passes of a loop in flight at once.
//!
//! A check, or an exit that depends on the item, puts a branch between one pass's loads and the next's.
//! So a loop that only reads gets a twin ahead of it, which does several passes without a branch. If a
//! check fails there, the twin forgets that batch, and the loop itself goes on from there to report it.

use rustc_hash::FxHashMap;

use crate::Space;
use crate::analysis::Variance;
use crate::ir::{Block, Copier, Effect, Inst, Loop, Mode, Program, Rewrite, Value, copier_field};

const PASSES: usize = 4;
/// The most instructions in a loop that is batched. A longer one has enough work to hide its loads.
const MAX_SIZE: usize = 64;

/// Each load in `program` must be safe under its own guard, whatever checks have failed.
pub fn batch_loads(program: &Program) -> Program {
    Batcher { cx: Copier::new(program, Mode::Moving), variance: Variance::new(program, 0) }.run()
}

/// Puts each load ahead of everything that waits for as many loads, one after another, as its result does.
/// A thread stalls at the first use of a load, and NVIDIA's assembler moves little when registers are short.
fn loads_first(program: &Program, block: &mut Block) {
    let mut waits = FxHashMap::default();
    let rank = |inst: Inst| {
        let (is_load, mut most) = (matches!(inst, Inst::Do(..)), 0);
        inst.each_use(program, |used| most = most.max(waits.get(&used).copied().unwrap_or(0)));
        most += usize::from(is_load);
        waits.extend(inst.results().iter().map(|&result| (result, most)));
        ((most, !is_load), inst)
    };
    let mut ranked: Vec<_> = block.insts.drain(..).map(rank).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    block.insts.extend(ranked.into_iter().map(|(_, inst)| inst));
}

struct Batcher<'a> {
    cx: Copier<'a>,
    variance: Variance,
}

impl<'a> Rewrite<'a> for Batcher<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Loop(repeat) = inst else { return self.copy(inst) };
        if !self.gains(repeat) {
            return self.copy(inst);
        }
        let inits = self.twin(repeat);
        let params = self.cx.b.open_loop(&inits);
        let (cond, forwards) = self.head(repeat, &params);
        self.cx.b.open_body(cond);
        let nexts = self.block(&repeat.body);
        let body = self.cx.b.close(nexts);
        let results = self.cx.b.close_loop((inits, params), (cond, forwards), body, repeat.max_trips);
        self.cx.bind_all(&repeat.results, &results);
    }
}

impl<'a> Batcher<'a> {
    fn gains(&self, repeat: &Loop) -> bool {
        let (head, body) = (&repeat.head, &repeat.body);
        let only_reads =
            |inst: &Inst| matches!(inst, Inst::Let(_) | Inst::Do(_, Effect::Load(_) | Effect::Check { .. }));
        let is_slow = |effect: &Effect| {
            effect.access().is_some_and(|access| {
                self.cx.old.memory(access.mem).space == Space::Global
                    && !self.variance.is_uniform(access.index)
            })
        };
        head.insts.iter().all(|inst| matches!(inst, Inst::Let(_)))
            && body.insts.iter().all(only_reads)
            && head.size() + body.size() <= MAX_SIZE
            && body.any_effect(is_slow)
            && (body.any_effect(Effect::is_check) || !self.variance.is_uniform(repeat.cond))
    }

    /// Builds the twin, and gives the parameters that it leaves for the loop itself.
    fn twin(&mut self, repeat: &'a Loop) -> Vec<Value> {
        let inits = [vec![self.cx.b.bool(true)], self.cx.values(&repeat.inits)].concat();
        let params = self.cx.b.open_loop(&inits);
        let before = params[1..].to_vec();
        let (more, _) = self.head(repeat, &before);
        let cond = self.cx.b.and(params[0], more);
        self.cx.b.open_body(cond);
        let (mut sound, mut carried) = (self.cx.b.bool(true), before.clone());
        for _ in 0..PASSES {
            let (runs, _) = self.head(repeat, &carried);
            sound = repeat.body.insts.iter().fold(sound, |sound, inst| self.predicated(inst, runs, sound));
            let nexts = self.cx.values(&repeat.body.yields);
            carried = self.choose(runs, &nexts, &carried);
        }
        let nexts = [vec![sound], self.choose(sound, &carried, &before)].concat();
        let mut body = self.cx.b.close(nexts);
        loads_first(&self.cx.b, &mut body);
        self.cx.b.close_loop((inits, params), (cond, before), body, repeat.max_trips)
    }

    /// Copies the head for these parameters. Gives the condition, and what the head yields.
    fn head(&mut self, repeat: &'a Loop, params: &[Value]) -> (Value, Vec<Value>) {
        self.cx.bind_all(&repeat.params, params);
        let forwards = self.block(&repeat.head);
        (self.cx.value(repeat.cond), forwards)
    }

    /// Copies an instruction that counts only if `runs`. Gives whether all is still `sound` after it.
    fn predicated(&mut self, inst: &'a Inst, runs: Value, sound: Value) -> Value {
        let Inst::Do(result, effect) = inst else {
            self.copy(inst);
            return sound;
        };
        let (mut effect, b) = (self.cx.effect(effect), &mut self.cx.b);
        if let Effect::Check { ok, .. } = effect {
            let skipped = b.not(runs);
            let ok = b.or(skipped, ok);
            return b.and(sound, ok);
        }
        if let Some(access) = effect.access_mut() {
            access.guard = b.and(access.guard, runs);
        }
        self.cx.perform(*result, effect);
        sound
    }

    fn choose(&mut self, cond: Value, then: &[Value], otherwise: &[Value]) -> Vec<Value> {
        then.iter().zip(otherwise).map(|(&a, &b)| self.cx.b.select(cond, a, b)).collect()
    }
}
