//! Loops: the search for types that hold on every iteration, and the kinds of `for`.

use super::merge::{Carrier, Conflict, Edge, Env, MergeKind, Slot, same};
use super::promotion::run_time;
use super::sequences::Length;
use super::value::{Shape, Ty, Val};
use super::variables::{Head, Updates};
use super::{Result, Typer};
use crate::ir::{Mem, Op, Scalar, Value};
use crate::syntax::{Expr, ExprKind, Stmt};

/// Passes in which a loop's types are worked out afresh. After these they may only widen.
const FREE_PASSES: usize = 8;
/// Passes beyond one for each variable, along which a type may travel. A tuple that nests once more on
/// every pass would never settle.
const MAX_PASSES: usize = 64;

/// How a run-time loop decides to go on, and what it does before each pass through its body.
struct Driver<'d, 'a> {
    test: &'d mut dyn FnMut(&mut Typer<'a>) -> Result<Value>,
    advance: &'d mut dyn FnMut(&mut Typer<'a>) -> Result<()>,
    /// Whether the first test is sure to hold.
    enters: bool,
}

/// One pass over a loop, with guessed types for the variables that it assigns.
struct Pass {
    carriers: Vec<(usize, Carrier)>,
    /// The variables at the top of the loop.
    top: Env,
    entry: Option<Edge>,
    back: Option<Edge>,
    /// The end of the test, unless the test cannot fail.
    exit: Option<Edge>,
}

impl<'a> Typer<'a> {
    pub(super) fn while_loop(&mut self, test: &Expr, body: &[Stmt], orelse: &[Stmt]) -> Result<()> {
        let updates = self.locals.updates(Head::Test(test), body);
        self.repeat(
            &updates,
            Driver { test: &mut |typer| typer.test(test), advance: &mut |_| Ok(()), enters: false },
            body,
            orelse,
        )
    }

    pub(super) fn for_loop(
        &mut self,
        target: &Expr,
        iter: &Expr,
        body: &[Stmt],
        orelse: &[Stmt],
    ) -> Result<()> {
        let sequence = self.expression(iter)?;
        // A range counts through its own values, which keeps them in view of range analysis.
        let (start, stop, step) = if sequence.shape() == Some(&Shape::Range) {
            (sequence.parts[0], sequence.parts[1], sequence.parts[2])
        } else {
            match self.at(iter.span, |typer| typer.length(&sequence))? {
                Length::Fixed(count) => return self.unrolled(target, &sequence, count, body, orelse),
                Length::Dynamic(count) => (self.b.i64(0), count, self.b.i64(1)),
            }
        };
        let counter = self.b.var(Scalar::I64);
        self.b.set(counter, start);
        let entered = self.before(start, stop, step);
        if let (ExprKind::Name(name), Some(Shape::Range)) = (&target.kind, sequence.shape()) {
            // Saying now what the first pass will say lets a range that is never empty leave no doubt
            // that its variable is assigned.
            self.bind_if_unbound(name, Val::int64(start), entered);
        }
        let current = std::cell::Cell::new(start);
        let test = &mut |typer: &mut Self| {
            current.set(typer.b.get(counter));
            Ok(typer.before(current.get(), stop, step))
        };
        // The counter steps before the body, so that a `break` cannot make it differ between items.
        let advance = &mut |typer: &mut Self| {
            let unit = typer.b.int(step).is_some_and(|step| step.unsigned_abs() == 1);
            let next = typer.b.binary(if unit { Op::Add } else { Op::AddSat }, current.get(), step);
            typer.b.set(counter, next);
            let mut item = Val::int64(current.get());
            if sequence.shape() != Some(&Shape::Range) {
                item = typer.at(iter.span, |typer| typer.item(&sequence, &item))?;
                // A tuple that is zipped with an array has its members merged.
                let outer = std::mem::replace(&mut typer.span, target.span);
                typer.record_result(MergeKind::Value, &item.ty);
                typer.span = outer;
            }
            typer.assign(target, item)
        };
        let updates = self.locals.updates(Head::Target(target), body);
        self.repeat(
            &updates,
            Driver { test, advance, enters: self.b.truth(entered) == Some(true) },
            body,
            orelse,
        )
    }

    /// A loop over a tuple is typed once for each member, as they may differ in type.
    fn unrolled(
        &mut self,
        target: &Expr,
        sequence: &Val,
        count: usize,
        body: &[Stmt],
        orelse: &[Stmt],
    ) -> Result<()> {
        let entry = self.env.clone();
        let updates = self.locals.updates(Head::Target(target), body);
        let carriers = self.starting_slots(&updates).into_iter().zip(&updates.assigned);
        let carriers =
            carriers.filter(|(slot, number)| updates.recurrent.contains(number) && *slot != Slot::Unassigned);
        let carriers: Vec<_> = carriers.map(|(slot, &number)| (number, self.carrier(slot))).collect();
        self.open_target();
        if let Some(edge) = self.edge(None) {
            self.fill(&edge, &carriers, None)?;
        }
        self.receive(&carriers);
        self.record(MergeKind::Head, &carriers);
        for index in 0..count {
            if self.reachable {
                self.unrolled_passes += 1;
                self.path.push(index as u32);
                let item = self.item(sequence, &Val::int(index))?;
                self.surviving(|typer| typer.assign(target, item))?;
                self.loop_body(body)?;
                self.path.pop();
            }
        }
        self.finish_loop(&entry, orelse)
    }

    fn repeat(
        &mut self,
        updates: &Updates,
        mut driver: Driver<'_, 'a>,
        body: &[Stmt],
        orelse: &[Stmt],
    ) -> Result<()> {
        let entry = self.env.clone();
        let start = self.starting_slots(updates);
        let mut slots = self.loop_types.get(&self.place()).cloned().unwrap_or_else(|| start.clone());
        let marks: Vec<_> = self.targets.iter().map(|target| target.edges.len()).collect();
        let calls = self.calls.len();
        for round in 0..MAX_PASSES + slots.len() {
            self.open_target();
            let pass = self.pass(updates, &slots, &mut driver, body)?;
            let mut found = self.slots_after(updates, &start, &pass, &entry);
            if round >= FREE_PASSES {
                found = found
                    .into_iter()
                    .zip(&slots)
                    .map(|(new, old)| self.join_slots(old.clone(), new))
                    .collect();
            }
            if found == slots {
                self.loop_types.insert(self.place(), slots);
                self.settle(pass)?;
                return self.finish_loop(&entry, orelse);
            }
            slots = found;
            self.b.close(Vec::new());
            self.targets.pop();
            self.targets.iter_mut().zip(&marks).for_each(|(target, &mark)| target.edges.truncate(mark));
            self.calls.truncate(calls);
            (self.env, self.reachable) = (entry.clone(), true);
        }
        Err(self.error("the types of this loop's variables change on every iteration"))
    }

    fn starting_slots(&self, updates: &Updates) -> Vec<Slot> {
        let start = |number: &usize| match Slot::of(self.env[*number].as_ref()) {
            Slot::Typed { ty, certain } if updates.recurrent.contains(number) => {
                Slot::Typed { ty: run_time(&self.rules().accumulator(&ty)), certain }
            }
            Slot::Typed { ty, certain } => Slot::Typed { ty: run_time(&ty), certain },
            other => other,
        };
        updates.assigned.iter().map(start).collect()
    }

    fn pass(
        &mut self,
        updates: &Updates,
        slots: &[Slot],
        driver: &mut Driver<'_, 'a>,
        body: &[Stmt],
    ) -> Result<Pass> {
        let carriers =
            updates.assigned.iter().zip(slots).map(|(&number, slot)| (number, self.carrier(slot.clone())));
        let carriers: Vec<_> = carriers.collect();
        let entry = self.edge(None);
        self.b.open_loop(&[]);
        self.receive(&carriers);
        let top = self.env.clone();
        let cond = self.surviving(&mut driver.test)?.unwrap_or_else(|| self.b.bool(false));
        let exit = self.edge(None).filter(|_| self.b.truth(cond) != Some(true));
        self.b.open_body(cond);
        self.reachable &= self.b.truth(cond) != Some(false);
        if self.reachable {
            self.surviving(&mut driver.advance)?;
            self.loop_body(body)?;
        }
        let back = self.edge(None);
        let body = self.b.close(Vec::new());
        self.b.close_loop((Vec::new(), Vec::new()), (cond, Vec::new()), body, None);
        // A loop that is entered and never goes round is only left from its body.
        let exit = exit.filter(|_| back.is_some() || !driver.enters);
        Ok(Pass { carriers, top, entry, back, exit })
    }

    /// The types at the top of the loop, given those that `pass` sends back to it.
    fn slots_after(&self, updates: &Updates, start: &[Slot], pass: &Pass, entry: &Env) -> Vec<Slot> {
        let Some(back) = &pass.back else { return start.to_vec() };
        let mut older: Vec<Mem> = Vec::new();
        let mut note = |ty: &Ty| {
            ty.moved(|mem| {
                older.push(mem);
                mem
            })
        };
        for binding in entry.iter() {
            if let Slot::Typed { ty, .. } = Slot::of(binding.as_ref()) {
                note(&ty);
            }
        }
        let is_new = |mem: Mem| !older.contains(&mem) && self.allocations.values().any(|&made| made == mem);
        let join = |(&number, start): (&usize, &Slot)| {
            let mut slot = Slot::of(back.env[number].as_ref());
            let mut stale = false;
            if let Slot::Typed { ty, .. } = &mut slot {
                *ty = run_time(ty).moved(|mem| {
                    stale |= is_new(mem);
                    mem
                });
            }
            if stale { Slot::Conflict(Conflict::Stale) } else { self.join_slots(start.clone(), slot) }
        };
        updates.assigned.iter().zip(start).map(join).collect()
    }

    /// Completes the pass whose types held, and continues from where its test fails.
    fn settle(&mut self, pass: Pass) -> Result<()> {
        for edge in pass.entry.iter().chain(&pass.back) {
            self.fill(edge, &pass.carriers, None)?;
        }
        self.merge(&pass.top, pass.exit.into_iter().collect(), MergeKind::Head)?;
        let untouched =
            pass.carriers.iter().filter(|(number, _)| same(&self.env[*number], &pass.top[*number]));
        self.receive(untouched.collect::<Vec<_>>());
        self.record(MergeKind::Head, &pass.carriers);
        Ok(())
    }

    fn loop_body(&mut self, body: &[Stmt]) -> Result<()> {
        let entry = self.env.clone();
        self.open_target();
        self.statements(body)?;
        let edges = self.close_target(None);
        self.merge(&entry, edges, MergeKind::Next).map(drop)
    }

    /// Types the `else` block, in which `break` means the enclosing loop, and meets this loop's breaks.
    fn finish_loop(&mut self, entry: &Env, orelse: &[Stmt]) -> Result<()> {
        let target = self.targets.pop().expect("the loop's end is a target");
        self.statements(orelse)?;
        self.targets.push(target);
        let edges = self.close_target(None);
        self.merge(entry, edges, MergeKind::After).map(drop)
    }
}
