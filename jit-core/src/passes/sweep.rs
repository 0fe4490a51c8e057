//! Spreads the passes of an item's loops over the lanes of a vector, where the item walks along a row of its
//! own. Lanes across items would each have a row, and so gather.
//!
//! Everything outside those loops is then the same in all lanes. Inside, a pass is its lane's [`Op::Slot`]
//! after the vector's first, and `widen` does the rest.

use rustc_hash::FxHashSet;

use super::Aliasing;
use crate::Space;
use crate::analysis::{Counter, LoopScope, Sum};
use crate::ir::{
    Access, AtomicOp, Block, Copier, Effect, Inst, Loop, MAX_INTERLEAVE, Mode, Op, Program, Rewrite, Scalar,
    Value, copier_field, deeper,
};

/// The largest loop that is copied for its last, partial vector.
const MAX_SIZE: usize = 400;

#[derive(Clone, Copy)]
pub struct Sweep {
    pub lanes: u8,
    pub aliasing: Aliasing,
    /// Whether floats may be added in any order.
    pub fastmath: bool,
}

/// Gives nothing if no loop suits.
pub fn sweep_loops(program: &Program, options: Sweep) -> Option<Program> {
    let is_apart = |effect: &Effect| {
        effect.is_barrier()
            || effect.access().is_some_and(|access| program.memory(access.mem).space == Space::Private)
    };
    if program.body.any_effect(is_apart) {
        return None;
    }
    let mut pass = Sweeper { cx: Copier::new(program, Mode::Moving), options, inside: false, found: false };
    pass.block(&program.body);
    pass.found.then(|| pass.cx.b.finish(Vec::new()))
}

/// Whether this is the loop over the whole vectors of a sweep.
pub fn is_swept(program: &Program, repeat: &Loop) -> bool {
    let is_slot = |operand: &Value| program.expr(*operand).is_some_and(|expr| expr.op == Op::Slot);
    let is_pass = |value| program.operands_of(value, Op::Add).is_some_and(|sum| sum[..2].iter().any(is_slot));
    repeat.body.insts.iter().any(|inst| matches!(*inst, Inst::Let(value) if is_pass(value)))
}

struct Sweeper<'a> {
    cx: Copier<'a>,
    options: Sweep,
    inside: bool,
    found: bool,
}

/// A loop whose passes are independent, but for some running totals.
struct Plan {
    counter: Counter,
    /// Each total's place among the loop's parameters, and how it is updated.
    totals: Vec<(usize, AtomicOp)>,
}

impl<'a> Rewrite<'a> for Sweeper<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Loop(repeat) if let Some(plan) = self.plan(repeat) => self.repeat(repeat, &plan),
            Inst::Do(result, effect @ Effect::Atomic { .. }) => self.once(*result, effect),
            _ => self.copy(inst),
        }
    }
}

impl<'a> Sweeper<'a> {
    /// Has the first lane do an atomic operation for the item.
    fn once(&mut self, result: Option<Value>, effect: &Effect) {
        let mut effect = self.cx.effect(effect);
        let b = &mut self.cx.b;
        let slot = b.leaf(Op::Slot);
        let first = b.with_constant(Op::Eq, slot, 0);
        effect.access_mut().into_iter().for_each(|access| access.guard = b.and(access.guard, first));
        self.cx.perform(result, effect);
        if let Some(result) = result {
            let own = self.cx.value(result);
            let shared = self.cx.b.unary(Op::First, own);
            self.cx.bind(result, shared);
        }
    }

    fn repeat(&mut self, repeat: &'a Loop, plan: &Plan) {
        (self.inside, self.found) = (true, true);
        let (inits, limit) = (self.cx.values(&repeat.inits), self.cx.value(plan.counter.limit));
        let (b, lanes) = (&mut self.cx.b, i64::from(self.options.lanes));
        let mut starts = vec![inits[plan.counter.number]];
        starts.extend(plan.totals.iter().map(|&(number, op)| b.identity(op, b.ty(inits[number]))));
        // Saturating, so that a limit near the least integer cannot wrap around.
        let early = b.with_constant(Op::AddSat, limit, 1 - lanes);
        let params = b.open_loop(&starts);
        let room = b.binary(Op::SLt, params[0], early);
        b.open_body(room);
        let mut nexts = vec![b.with_constant(Op::Add, params[0], lanes)];
        nexts.extend(self.vector(repeat, plan, &params));
        let b = &mut self.cx.b;
        let body = b.close(nexts);
        let rest = b.close_loop((starts, params.clone()), (room, params), body, repeat.max_trips);

        let more = b.binary(Op::SLt, rest[0], limit);
        let totals = self.update_if(more, &rest[1..], |this| {
            let b = &mut this.cx.b;
            let (slot, left) = (b.leaf(Op::Slot), b.binary(Op::Sub, limit, rest[0]));
            let [slot, left] = [slot, left].map(|value| b.cast(Op::Trunc, value, Scalar::I32));
            let within = b.binary(Op::SLt, slot, left);
            this.update_if(within, &rest[1..], |this| this.vector(repeat, plan, &rest))
        });

        let last = self.cx.b.binary(Op::SMax, inits[plan.counter.number], limit);
        self.cx.bind(repeat.params[plan.counter.number], last);
        for (&(number, op), lanes) in plan.totals.iter().zip(totals) {
            let all = self.cx.b.unary(Op::Reduce(op), lanes);
            let total = self.cx.b.updated(op, inits[number], &[all]);
            self.cx.bind(repeat.params[number], total);
        }
        let results = self.block(&repeat.head);
        self.cx.bind_all(&repeat.results, &results);
        self.inside = false;
    }

    /// Copies the body for a vector of passes. `state` is the first of them, and then the totals so far.
    fn vector(&mut self, repeat: &'a Loop, plan: &Plan, state: &[Value]) -> Vec<Value> {
        let slot = self.cx.b.leaf(Op::Slot);
        let pass = self.cx.b.binary(Op::Add, state[0], slot);
        self.cx.bind(repeat.params[plan.counter.number], pass);
        for (&(number, _), &total) in plan.totals.iter().zip(&state[1..]) {
            self.cx.bind(repeat.params[number], total);
        }
        self.block(&repeat.head);
        let nexts = self.block(&repeat.body);
        plan.totals.iter().map(|&(number, _)| nexts[number]).collect()
    }

    fn update_if(
        &mut self,
        cond: Value,
        totals: &[Value],
        update: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        self.cx.b.open_if(cond, true);
        let updated = update(self);
        let then = self.cx.b.close(updated);
        self.cx.b.branch(cond, then, Block { insts: Vec::new(), yields: totals.to_vec() })
    }

    fn plan(&self, repeat: &Loop) -> Option<Plan> {
        // Without checks, no pass can fault before an earlier one is over.
        let is_plain = |effect: &Effect| matches!(effect, Effect::Load(_) | Effect::Store(..));
        if self.inside
            || repeat.body.size() > MAX_SIZE
            || repeat.head.any_effect(|_| true)
            || repeat.body.any_effect(|effect| !is_plain(effect))
        {
            return None;
        }
        let (old, scope) = (self.cx.old, LoopScope::new(repeat));
        let is_only_test = |counter: &Counter| counter.step == 1 && counter.test == repeat.cond;
        let counter = scope.counters(old).into_iter().find(is_only_test)?;
        let ends = old.int(repeat.inits[counter.number]).zip(old.int(counter.limit));
        if ends.is_some_and(|(start, limit)| limit.saturating_sub(start) < self.options.lanes.into())
            || !self.walks_apart(repeat, &scope, repeat.params[counter.number])
        {
            return None;
        }
        let others = (0..repeat.params.len()).filter(|&number| number != counter.number);
        let totals =
            others.map(|number| Some((number, self.total(repeat, number)?))).collect::<Option<_>>()?;
        Some(Plan { counter, totals })
    }

    /// Whether some access steps with `counter`, none takes long steps, and no pass touches what another writes.
    fn walks_apart(&self, repeat: &Loop, scope: &LoopScope<'_>, counter: Value) -> bool {
        let old = self.cx.old;
        let mut accesses: Vec<(&Access, Sum, bool)> = Vec::new();
        repeat.body.walk(&mut |inst| {
            let Inst::Do(result, effect) = inst else { return };
            accesses
                .extend(effect.access().map(|access| (access, Sum::of(old, access.index), result.is_none())));
        });
        let step = |index: &Sum| index.terms.get(&counter).map_or(0, |factor| factor.unsigned_abs());
        let longest = accesses.iter().map(|(_, index, _)| step(index)).max().unwrap_or(0);
        let is_own = |(store, index, _): &(&Access, Sum, bool)| {
            let mut rivals = accesses
                .iter()
                .filter(|(other, ..)| self.options.aliasing.may_overlap(old, other.mem, store.mem));
            index.terms.keys().all(|&term| term == counter || !scope.holds(term))
                && rivals.all(|(other, place, _)| {
                    other.mem == store.mem
                        && place.terms == index.terms
                        && place.constant.abs_diff(index.constant) < step(index)
                })
        };
        (1..=MAX_INTERLEAVE as u64).contains(&longest)
            && accesses.iter().filter(|(.., stores)| *stores).all(is_own)
    }

    /// The one operation by which a parameter is updated, if nothing else in the loop looks at it.
    fn total(&self, repeat: &Loop, number: usize) -> Option<AtomicOp> {
        let (program, fastmath) = (self.cx.old, self.options.fastmath);
        let mut chain =
            Chain { program, fastmath, links: FxHashSet::from_iter([repeat.params[number]]), op: None };
        chain.block(&repeat.head)?;
        chain.block(&repeat.body)?;
        let mut nexts = repeat.body.yields.iter().enumerate();
        chain.op.filter(|_| nexts.all(|(other, next)| chain.links.contains(next) == (other == number)))
    }
}

/// Follows a running total through a loop's body.
struct Chain<'a> {
    program: &'a Program,
    fastmath: bool,
    /// The total so far, at each point.
    links: FxHashSet<Value>,
    op: Option<AtomicOp>,
}

impl Chain<'_> {
    /// Fails at any use of the total other than to update it or pass it on.
    fn block(&mut self, block: &Block) -> Option<()> {
        deeper(|| block.insts.iter().try_for_each(|inst| self.inst(inst)))
    }

    fn inst(&mut self, inst: &Inst) -> Option<()> {
        match inst {
            Inst::Let(value) => self.pure(*value),
            Inst::If(branch) if !self.links.contains(&branch.cond) => {
                inst.blocks().try_for_each(|arm| self.block(arm))?;
                let sides = branch.then.yields.iter().zip(&branch.otherwise.yields);
                branch.results.iter().zip(sides).try_for_each(|(&result, (then, otherwise))| {
                    let linked = self.links.contains(then);
                    self.links.extend(linked.then_some(result));
                    (linked == self.links.contains(otherwise)).then_some(())
                })
            }
            _ => {
                let mut used = false;
                inst.walk(&mut |inner| {
                    inner.each_use(self.program, |value| used |= self.links.contains(&value))
                });
                (!used).then_some(())
            }
        }
    }

    fn pure(&mut self, value: Value) -> Option<()> {
        let expr = self.program.expr(value)?;
        let linked: Vec<_> = expr.operands().iter().map(|operand| self.links.contains(operand)).collect();
        let op = match (expr.op, &linked[..]) {
            _ if !linked.contains(&true) => return Some(()),
            (Op::Select, [false, true, true]) => None,
            (Op::Sub, [true, false]) => Some(AtomicOp::Add),
            (Op::FSub, [true, false]) | (Op::MulAdd, [false, false, true]) => Some(AtomicOp::FAdd),
            (op, [true, false] | [false, true]) => Some(AtomicOp::doing(op)?),
            _ => return None,
        };
        self.links.insert(value);
        let allowed = |op| *self.op.get_or_insert(op) == op && (op != AtomicOp::FAdd || self.fastmath);
        op.is_none_or(allowed).then_some(())
    }
}
