//! Puts every barrier where the whole group reaches it.
//!
//! Where a condition around a barrier may differ between items, all of them go through both sides,
//! each doing only its own part. At the barrier they vote, and a split vote is a fault. So the whole group
//! also meets wherever one sub-group does, and only the vote is counted by sub-group.
//!
//! Exchanges become a store and a load between barriers, unless the machine can shuffle them.

use crate::analysis::Variance;
use crate::ir::{
    Access, Block, Coordinate, Copier, Effect, If, Inst, Loop, Mem, Memory, Mode, Op, Origin, Party, Program,
    Rewrite, Scalar, SiteId, Value, Var, copier_field, deeper,
};
use crate::{ItemType, Space};

/// `alive` is the variable from `defer_faults`, if faults are deferred. With `shuffles`, the exchanges
/// within a sub-group stay for the back end.
pub fn converge(program: &Program, item: ItemType, alive: Option<Var>, shuffles: bool) -> Program {
    Converger {
        cx: Copier::new(program, Mode::Moving),
        variance: Variance::new(program, 0),
        item,
        alive,
        shuffles,
        ballots: [None; 2],
        mailboxes: None,
    }
    .run()
}

struct Converger<'a> {
    cx: Copier<'a>,
    variance: Variance,
    item: ItemType,
    alive: Option<Var>,
    shuffles: bool,
    /// By kind of party, two bytes of local memory for each: whether any item voted no, and any yes.
    ballots: [Option<Mem>; 2],
    /// The local memory that every exchange goes through.
    mailboxes: Option<Mem>,
}

impl<'a> Rewrite<'a> for Converger<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let everyone = self.cx.b.bool(true);
        match inst {
            Inst::If(branch) if !self.variance.is_uniform(branch.cond) && inst.has_barrier() => {
                self.branch(branch, everyone)
            }
            Inst::Loop(repeat) if !self.variance.is_uniform(repeat.cond) && inst.has_barrier() => {
                self.repeat(repeat, everyone)
            }
            Inst::Do(result, effect) if effect.is_barrier() => self.meet(*result, effect, everyone),
            _ => self.copy(inst),
        }
    }
}

impl<'a> Converger<'a> {
    /// Copies a block that only the `active` items are meant to run.
    fn masked(&mut self, block: &'a Block, active: Value) -> Vec<Value> {
        // The largest party that is known to be all active or all idle.
        let mut agreed = None;
        for run in block.insts.split_inclusive(Inst::has_barrier) {
            let (last, plain) = run.split_last().filter(|(last, _)| last.has_barrier()).unzip();
            self.guarded(plain.unwrap_or(run), active);
            last.iter().for_each(|last| self.cx.follow(last));
            deeper(|| match last {
                Some(Inst::If(branch)) => self.branch(branch, active),
                Some(Inst::Loop(repeat)) => self.repeat(repeat, active),
                Some(Inst::Do(
                    result,
                    effect @ (Effect::Barrier { party, site, .. } | Effect::Exchange { party, site, .. }),
                )) => {
                    if agreed < Some(*party) {
                        self.require_agreement(*party, *site, active);
                        agreed = Some(*party);
                    }
                    self.meet(*result, effect, active);
                }
                _ => {}
            });
        }
        self.cx.values(&block.yields)
    }

    fn guarded(&mut self, insts: &'a [Inst], active: Value) {
        let results: Vec<_> = insts.iter().flat_map(Inst::results).copied().collect();
        self.cx.b.open_if(active, true);
        // What leaves the block must do so through its results.
        self.cx.b.seal();
        insts.iter().for_each(|inst| self.copy(inst));
        let values = self.cx.values(&results);
        let then = self.cx.b.close(values);
        let otherwise = Block { insts: Vec::new(), yields: self.zeros(&results) };
        let values = self.cx.b.branch(active, then, otherwise);
        self.cx.bind_all(&results, &values);
    }

    fn branch(&mut self, branch: &'a If, active: Value) {
        let cond = self.cx.value(branch.cond);
        let opposite = self.cx.b.not(cond);
        let [then, otherwise] = [(cond, &branch.then), (opposite, &branch.otherwise)].map(|(cond, arm)| {
            let active = self.cx.b.and(active, cond);
            self.masked(arm, active)
        });
        let results: Vec<_> =
            then.into_iter().zip(otherwise).map(|(a, b)| self.cx.b.select(cond, a, b)).collect();
        self.cx.bind_all(&branch.results, &results);
    }

    /// The group goes round until no item is left in the loop. Each item keeps the results that it left with.
    fn repeat(&mut self, repeat: &'a Loop, active: Value) {
        let inits = [vec![active], self.zeros(&repeat.results), self.cx.values(&repeat.inits)].concat();
        let params = self.cx.b.open_loop(&inits);
        let (kept, carried) = params[1..].split_at(repeat.results.len());
        self.cx.bind_all(&repeat.params, carried);
        let forwards = self.masked(&repeat.head, params[0]);
        let kept: Vec<_> =
            forwards.into_iter().zip(kept).map(|(new, &old)| self.cx.b.select(params[0], new, old)).collect();
        let cond = self.cx.value(repeat.cond);
        let staying = self.cx.b.and(params[0], cond);
        let [_, some_stay] = self.vote(staying, Party::WorkGroup);
        self.cx.b.open_body(some_stay);
        let nexts = [vec![staying], kept.clone(), self.masked(&repeat.body, staying)].concat();
        let body = self.cx.b.close(nexts);
        let results = self.cx.b.close_loop((inits, params), (some_stay, kept), body, repeat.max_trips);
        self.cx.bind_all(&repeat.results, &results);
    }

    /// Copies a barrier or an exchange to a place that the whole group reaches.
    fn meet(&mut self, result: Option<Value>, effect: &Effect, active: Value) {
        match (self.cx.effect(effect), result) {
            (Effect::Exchange { value, from, guard, party, .. }, Some(result))
                if !(self.shuffles && party == Party::SubGroup) =>
            {
                let (b, origin) = (&mut self.cx.b, Origin::PerItem { bytes: 8 });
                let mem = *self
                    .mailboxes
                    .get_or_insert_with(|| b.add_memory(Memory { space: Space::Local, origin }));
                let id = b.linear_id(self.item, Coordinate::Local);
                let own = b.element(mem, id);
                [Effect::BARRIER, Effect::Store(own, value), Effect::BARRIER]
                    .into_iter()
                    .for_each(|effect| b.run(effect));
                // `guard` may rely on a condition that only the active items have passed.
                let guard = b.and(guard, active);
                let sent = b.ask(Effect::Load(Access { index: from, guard, ..own }), b.ty(value));
                let got = b.select(guard, sent, value);
                self.cx.bind(result, got);
            }
            (effect, _) => self.cx.perform(result, effect),
        }
    }

    fn require_agreement(&mut self, party: Party, site: SiteId, active: Value) {
        let [some_absent, _] = self.vote(active, party);
        let b = &mut self.cx.b;
        let stranded = b.and(active, some_absent);
        let ok = b.not(stranded);
        let position = b.linear_id(self.item, Coordinate::Global);
        b.run(Effect::Check { ok, site, values: vec![position] });
        if let Some(alive) = self.alive {
            let before = b.get(alive);
            let after = b.and(before, ok);
            b.set(alive, after);
        }
    }

    /// Whether any item of the party has `choice` false, and whether any has it true.
    fn vote(&mut self, choice: Value, party: Party) -> [Value; 2] {
        let b = &mut self.cx.b;
        let origin = match party {
            Party::SubGroup => Origin::PerItem { bytes: 2 },
            Party::WorkGroup => Origin::Fixed { bytes: 2 },
        };
        let mem = *self.ballots[party as usize]
            .get_or_insert_with(|| b.add_memory(Memory { space: Space::Local, origin }));
        let start = b.party_start(self.item, party);
        let [no, yes] = [0, 1].map(|index| {
            let index = b.with_constant(Op::Add, start, index);
            b.element(mem, index)
        });
        let ([blank, mark], declined) = ([0, 1].map(|bits| b.constant(Scalar::I8, bits)), b.not(choice));
        let steps = [
            Effect::BARRIER,
            Effect::Store(no, blank),
            Effect::Store(yes, blank),
            Effect::BARRIER,
            Effect::Store(Access { guard: declined, ..no }, mark),
            Effect::Store(Access { guard: choice, ..yes }, mark),
            Effect::BARRIER,
        ];
        steps.into_iter().for_each(|effect| b.run(effect));
        [no, yes].map(|ballot| {
            let marked = b.ask(Effect::Load(ballot), Scalar::I8);
            b.with_constant(Op::Ne, marked, 0)
        })
    }

    fn zeros(&mut self, like: &[Value]) -> Vec<Value> {
        like.iter().map(|&value| self.cx.b.constant(self.cx.old.ty(value), 0)).collect()
    }
}
