//! Makes long loops stoppable, by a fault elsewhere or by Ctrl-C.

use crate::analysis::Claims;
use crate::ir::{
    AtomicOp, Block, Builder, Copier, Effect, HostCall, Inst, Mem, Mode, Op, Program, Rewrite, Scalar,
    SiteId, Sync, Value, Var, copier_field, deeper,
};
use crate::status;

/// The work, in instructions, between two looks. It takes about a millisecond.
pub(super) const FUEL: i64 = 1 << 21;
/// A short loop that does no more work than this in all needs no look of its own.
const BRIEF: u64 = 1 << 16;

/// Puts an [`Effect::Burn`] in each loop that needs one. If `finite_too` is false, that is only
/// those that might never end.
pub fn mark_long_loops(program: &mut Program, finite_too: bool) {
    mark(&mut program.body, finite_too);
}

/// On the CPU, a look is a call to the thread that runs the kernel, which also checks for signals.
pub fn poll_host(program: &Program) -> Program {
    Poller::new(program, |b| {
        let stop = b.ask(Effect::Host(HostCall::Poll), Scalar::Bool);
        b.rarely(stop, Vec::new(), |b| {
            b.run(Effect::Halt);
            Vec::new()
        });
    })
    .run()
}

/// On a device, a look reads the stop word. Finding it set is a fault that never gets to be the first.
pub fn poll_status(program: &Program) -> Program {
    Poller::new(program, |b| {
        let stop = read_stop_word(b);
        let ok = b.with_constant(Op::Eq, stop, 0);
        b.run(Effect::Check { ok, site: SiteId::STOPPED, values: Vec::new() });
    })
    .run()
}

fn read_stop_word(b: &mut Builder) -> Value {
    let index = b.i64(2 * status::STOP as i64);
    let access = b.element(Mem::STATUS, index);
    let sync = Sync { scope: crate::ir::Scope::System, ..Sync::RELAXED };
    b.ask(Effect::Atomic { op: AtomicOp::Load, access, operands: Vec::new(), sync }, Scalar::I32)
}

/// Gives the work of one pass through the block, less that of the loops in it that burn for themselves.
fn mark(block: &mut Block, finite_too: bool) -> u64 {
    let mut total = 0;
    for inst in &mut block.insts {
        let work = 1 + inst.blocks_mut().map(|inner| deeper(|| mark(inner, finite_too))).sum::<u64>();
        let Inst::Loop(repeat) = inst else {
            total += work;
            continue;
        };
        match repeat.max_trips {
            Some(trips @ ..=Claims::SHORT_TRIPS) if work * u64::from(trips) <= BRIEF => {
                total += work * u64::from(trips)
            }
            Some(_) if !finite_too => total += BRIEF,
            _ => repeat.body.insts.push(Inst::Do(None, Effect::Burn(work.min(FUEL as u64) as u32))),
        }
    }
    total
}

struct Poller<'a> {
    cx: Copier<'a>,
    fuel: Var,
    look: fn(&mut Builder),
}

impl<'a> Poller<'a> {
    fn new(program: &'a Program, look: fn(&mut Builder)) -> Self {
        let mut cx = Copier::new(program, Mode::Moving);
        let (fuel, full) = (cx.b.var(Scalar::I32), cx.b.constant(Scalar::I32, FUEL as u64));
        cx.b.set(fuel, full);
        Self { cx, fuel, look }
    }
}

impl<'a> Rewrite<'a> for Poller<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let &Inst::Do(_, Effect::Burn(work)) = inst else { return self.copy(inst) };
        let b = &mut self.cx.b;
        let before = b.get(self.fuel);
        let left = b.with_constant(Op::Sub, before, work.into());
        let spent = b.with_constant(Op::SLt, left, 0);
        let fuel = b.rarely(spent, vec![left], |b| {
            (self.look)(b);
            vec![b.constant(Scalar::I32, FUEL as u64)]
        });
        b.set(self.fuel, fuel[0]);
    }
}
