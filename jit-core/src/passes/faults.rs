//! Turns checks and prints into writes to the status block.

use crate::ir::{
    Access, AtomicOp, Builder, Copier, Effect, Inst, Mem, Mode, Op, Program, Rewrite, Scalar, Scope, SiteId,
    Sync, Value, Var, copier_field,
};
use crate::status;

/// What an item does after it has reported a fault.
#[derive(Clone, Copy, PartialEq)]
pub enum Reporting {
    Halt,
    /// It runs on, as [`defer_faults`] has arranged.
    Continue,
}

impl Reporting {
    pub fn for_device(program: &Program) -> Self {
        if program.body.any_effect(Effect::is_barrier) { Self::Continue } else { Self::Halt }
    }
}

/// Lets a faulted item keep running with its stores masked: returning would leave the rest of its
/// group waiting at the next barrier. Gives the variable that is true until the item faults.
pub fn defer_faults(program: &Program) -> (Program, Var) {
    let mut cx = Copier::new(program, Mode::Moving);
    let (alive, yes) = (cx.b.var(Scalar::Bool), cx.b.bool(true));
    cx.b.set(alive, yes);
    (Deferrer { cx, alive }.run(), alive)
}

pub fn report_faults(program: &Program, reporting: Reporting) -> Program {
    Reporter { cx: Copier::new(program, Mode::Moving), reporting }.run()
}

/// The site whose fault this effect claims the status block for, if it is one of [`report_faults`]' claims.
pub fn reported_site(program: &Program, effect: &Effect) -> Option<SiteId> {
    let Effect::Atomic { op: AtomicOp::CompareExchange, access, operands, .. } = effect else { return None };
    let code = program.bits(operands[1]).filter(|_| access.mem == Mem::STATUS)?;
    Some(SiteId((code as u32).checked_sub(1)?))
}

/// Has a faulting item look at the stop word, through its group's cache, before it tries to claim it.
/// The word is in the host's memory, where each of a GPU's millions of claims would take a microsecond.
pub fn spare_status(program: &Program) -> Program {
    Sparer { cx: Copier::new(program, Mode::Moving) }.run()
}

pub fn expand_prints(program: &Program) -> Program {
    Printer { cx: Copier::new(program, Mode::Moving) }.run()
}

struct Deferrer<'a> {
    cx: Copier<'a>,
    alive: Var,
}

impl<'a> Rewrite<'a> for Deferrer<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Do(result, effect) => {
                let mut effect = self.cx.effect(effect);
                if let Effect::Check { ok, .. } = effect {
                    let alive = self.and_alive(ok);
                    self.cx.b.set(self.alive, alive);
                } else if effect.writes().is_some()
                    && let Some(access) = effect.access_mut()
                {
                    access.guard = self.and_alive(access.guard);
                }
                self.cx.perform(*result, effect);
            }
            // Bad data could keep a faulted item in a loop for ever. It stays in a finite loop
            // with a barrier, so that the group need not vote on each pass.
            Inst::Loop(repeat)
                if repeat.max_trips.is_none()
                    || (inst.any_effect(Effect::is_check) && !inst.has_barrier()) =>
            {
                self.copy_loop(repeat, repeat.max_trips, Self::and_alive);
            }
            Inst::Let(_) | Inst::If(_) | Inst::Loop(_) | Inst::Scope(..) | Inst::Tile(..) => self.copy(inst),
        }
    }
}

impl Deferrer<'_> {
    fn and_alive(&mut self, cond: Value) -> Value {
        let alive = self.cx.b.get(self.alive);
        self.cx.b.and(cond, alive)
    }
}

struct Reporter<'a> {
    cx: Copier<'a>,
    reporting: Reporting,
}

impl<'a> Rewrite<'a> for Reporter<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Do(_, Effect::Check { ok, site, values }) = inst else { return self.copy(inst) };
        let (ok, values) = (self.cx.value(*ok), self.cx.values(values));
        let failed = self.cx.b.not(ok);
        self.cx.b.rarely(failed, Vec::new(), |b| {
            if *site != SiteId::STOPPED {
                let operands = [0, site.0 + 1].map(|code| b.constant(Scalar::I32, code.into()));
                let earlier = update(b, status::STOP, AtomicOp::CompareExchange, &operands);
                let (first, start) = (b.with_constant(Op::Eq, earlier, 0), b.i64(status::FAULT as i64));
                write(b, first, start, &values);
            }
            if self.reporting == Reporting::Halt {
                b.run(Effect::Halt);
            }
            Vec::new()
        });
    }
}

struct Sparer<'a> {
    cx: Copier<'a>,
}

impl<'a> Rewrite<'a> for Sparer<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let (result, claim, access) = match inst {
            Inst::Do(Some(result), claim @ Effect::Atomic { op: AtomicOp::CompareExchange, access, .. })
                if access.mem == Mem::STATUS =>
            {
                (*result, self.cx.effect(claim), access)
            }
            _ => return self.copy(inst),
        };
        let index = self.cx.value(access.index);
        let (b, sync) = (&mut self.cx.b, Sync { scope: Scope::WorkGroup, ..Sync::RELAXED });
        let access = b.element(Mem::STATUS, index);
        let seen =
            b.ask(Effect::Atomic { op: AtomicOp::Load, access, operands: Vec::new(), sync }, Scalar::I32);
        let unclaimed = b.with_constant(Op::Eq, seen, 0);
        let earlier = b.rarely(unclaimed, vec![seen], |b| vec![b.ask(claim, Scalar::I32)]);
        self.cx.bind(result, earlier[0]);
    }
}

struct Printer<'a> {
    cx: Copier<'a>,
}

impl<'a> Rewrite<'a> for Printer<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Do(_, Effect::Print { site, values }) = inst else { return self.copy(inst) };
        let record = [vec![self.cx.b.i64(i64::from(site.0) + 1)], self.cx.values(values)].concat();
        let (b, room) = (&mut self.cx.b, status::PRINT_WORDS as i64);
        // The cursor stops moving once it is past the end, so that it cannot wrap around.
        let cursor = update(b, status::CURSOR, AtomicOp::Load, &[]);
        let open = b.with_constant(Op::ULe, cursor, room);
        b.rarely(open, Vec::new(), |b| {
            let size = b.constant(Scalar::I32, record.len() as u64);
            let position = update(b, status::CURSOR, AtomicOp::Add, &[size]);
            let position = b.cast(Op::ZExt, position, Scalar::I64);
            let fits = b.with_constant(Op::SLe, position, room - record.len() as i64);
            let start = b.with_constant(Op::Add, position, status::HEAD as i64);
            write(b, fits, start, &record);
            Vec::new()
        });
    }
}

/// An atomic operation on the low half of a word of the status block.
fn update(b: &mut Builder, word: usize, op: AtomicOp, operands: &[Value]) -> Value {
    let index = b.i64(2 * word as i64);
    let access = b.element(Mem::STATUS, index);
    b.ask(Effect::Atomic { op, access, operands: operands.into(), sync: Sync::RELAXED }, Scalar::I32)
}

/// If `cond`, writes `words` to the status block from `start` on.
fn write(b: &mut Builder, cond: Value, start: Value, words: &[Value]) {
    b.rarely(cond, Vec::new(), |b| {
        for (offset, &word) in (0..).zip(words) {
            let index = b.with_constant(Op::Add, start, offset);
            let access: Access = b.element(Mem::STATUS, index);
            b.run(Effect::Store(access, word));
        }
        Vec::new()
    });
}
