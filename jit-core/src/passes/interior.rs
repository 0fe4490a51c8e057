//! Gives the tiles in the interior of a range their own copy of the code.
//!
//! An index such as `min(j + 1, n - 1)`, `(j + dx) % n` or `a[j - 1]` is linear in the id except
//! at the edges. A tile tests once whether all its lanes behave alike. If so it runs a copy in
//! which the index is linear and its accesses are plain vector ones, and otherwise it gathers.
//! That copy can also drop the masks of a test such as `0 < j < n - 1` and of the range's end:
//! processors do not prefetch well for masked loads.

use rustc_hash::FxHashMap;

use super::Aliasing;
use crate::Space;
use crate::analysis::{self, Variance};
use crate::ir::{
    Block, Copier, Effect, Expr, If, Inst, MAX_INTERLEAVE, Mode, Op, Program, ROOMY, Rewrite, Scalar, Value,
    copier_field, deeper,
};

/// The edges' copies may come to this many times the program. Nested tests each copy all that follows.
const MOST_COPIES: usize = 4;

/// Every guess is worked out ahead and held, which LLVM's time grows with faster than in proportion.
const MOST_GUESSES: usize = 256;

/// What to do about masks, as opposed to indices.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unmask {
    Nothing,
    /// Those of tests on the ids.
    Tests,
    /// Also those of the range's end.
    TestsAndEnds,
}

pub fn separate_interior(program: &Program, axis: u8, aliasing: Aliasing, unmask: Unmask) -> Option<Program> {
    let (actual, hoped) = (Variance::new(program, axis), Variance::hopeful(program, axis));
    let gains = |value: Value| actual.stride(value).is_none() && hoped.stride(value).is_some();
    let (mut indices, mut written) = (Vec::new(), vec![false; program.memories.len()]);
    program.body.walk(&mut |inst| {
        let Inst::Do(_, effect) = inst else { return };
        indices.extend(effect.access().map(|access| access.index).filter(|&index| {
            hoped.stride(index).is_some_and(|stride| stride.saturating_abs() <= MAX_INTERLEAVE)
        }));
        effect.writes().iter().for_each(|mem| written[mem.index()] = true);
    });
    let mut guessed = analysis::slice(program, indices, gains);
    for (value, guessed) in (0..).map(Value).zip(&mut guessed) {
        let is_guess = |expr: Expr| {
            hoped.guesses(program, expr)
                && expr.operands().iter().any(|&operand| hoped.stride(operand) != Some(0))
        };
        *guessed &= program.expr(value).is_some_and(is_guess);
    }
    if guessed.iter().filter(|&&guessed| guessed).count() > MOST_GUESSES {
        return None;
    }
    let mut loads = FxHashMap::default();
    program.body.walk(&mut |inst| {
        if let Inst::Do(Some(result), effect @ Effect::Load(access)) = inst
            && program.memory(access.mem).space == Space::Global
            && !written[access.mem.index()]
            && aliasing.disjoint
            && !aliasing.unchecked
        {
            loads.insert(*result, effect);
        }
    });
    let mut sides = FxHashMap::default();
    program.body.walk(&mut |inst| {
        let Inst::If(branch) = inst else { return };
        let accesses = |arm: &Block| {
            arm.insts.iter().filter(|inst| inst.any_effect(|effect| effect.access().is_some())).count()
        };
        let [then, otherwise] = [&branch.then, &branch.otherwise].map(accesses);
        if unmask > Unmask::Nothing
            && then != otherwise
            && hoped.stride(branch.cond).is_none()
            && tests_ids(program, &hoped, branch.cond)
        {
            sides.entry(branch.cond).or_insert(then > otherwise);
        }
    });
    let ends = unmask == Unmask::TestsAndEnds;
    (ends || guessed.contains(&true) || !sides.is_empty()).then(|| {
        let (cx, settled) = (Copier::new(program, Mode::Moving), FxHashMap::default());
        let budget = MOST_COPIES * program.body.size();
        Separator { cx, actual, hoped, guessed, sides, ends, loads, settled, at_edge: false, budget }.run()
    })
}

/// Whether a condition only sets bounds on linear values, so that it changes at few places along a row.
fn tests_ids(program: &Program, hoped: &Variance, cond: Value) -> bool {
    let (mut pending, mut budget) = (vec![cond], 32);
    while let Some(value) = pending.pop().filter(|_| budget > 0) {
        budget -= 1;
        match program.expr(value) {
            _ if hoped.stride(value) == Some(0) => {}
            Some(expr) if matches!(expr.op, Op::And | Op::Or | Op::Xor) => pending.extend(expr.operands()),
            Some(expr)
                if expr.op.compares_integers()
                    && expr.operands().iter().all(|&operand| hoped.stride(operand).is_some()) => {}
            _ => return false,
        }
    }
    budget > 0
}

struct Separator<'a> {
    cx: Copier<'a>,
    actual: Variance,
    hoped: Variance,
    /// The operations that stand between an id and a linear index.
    guessed: Vec<bool>,
    /// The conditions that are guessed to have one value in the interior.
    sides: FxHashMap<Value, bool>,
    /// Whether the outermost block is still to be separated from the range's end.
    ends: bool,
    /// The loads that give the same value wherever in their block they are made.
    loads: FxHashMap<Value, &'a Effect>,
    /// What the guessed operations are in the interior copy that is being made.
    settled: FxHashMap<Value, Value>,
    at_edge: bool,
    /// The instructions that may still be copied.
    budget: usize,
}

/// Values worked out ahead of their place, on the assumption that every guess is right.
struct Forecast {
    /// The values that are still to come, each with what it will be, once that has been asked.
    ahead: FxHashMap<Value, Option<Option<Value>>>,
    /// What must hold in every lane.
    conditions: Vec<Value>,
}

impl<'a> Rewrite<'a> for Separator<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Let(value) if self.settled.contains_key(value) => self.cx.bind(*value, self.settled[value]),
            Inst::If(branch) if self.settled.contains_key(&branch.cond) => {
                let results =
                    self.block(if self.sides[&branch.cond] { &branch.then } else { &branch.otherwise });
                self.cx.bind_all(&branch.results, &results);
            }
            _ => self.copy(inst),
        }
    }

    fn block(&mut self, block: &'a Block) -> Vec<Value> {
        // Tiles of one group may differ, so a barrier stays outside both copies.
        for run in block.insts.split_inclusive(Inst::has_barrier) {
            let plain = run.len() - usize::from(run.last().is_some_and(Inst::has_barrier));
            let first = run[..plain]
                .iter()
                .position(|inst| !self.at_edge && (self.ends || self.guess_in(inst).is_some()))
                .unwrap_or(plain);
            deeper(|| {
                run[..first].iter().for_each(|inst| self.inst(inst));
                self.both_ways(&run[first..plain]);
                run[plain..].iter().for_each(|inst| self.inst(inst));
            });
        }
        self.cx.values(&block.yields)
    }
}

impl<'a> Separator<'a> {
    /// The value that this instruction makes a guess about, unless the guess is already in force.
    fn guess_in(&self, inst: &Inst) -> Option<Value> {
        let guessed = match inst {
            Inst::Let(value) => self.guessed[value.index()].then_some(*value),
            Inst::If(branch) => self.sides.contains_key(&branch.cond).then_some(branch.cond),
            Inst::Do(..) | Inst::Loop(_) | Inst::Scope(..) | Inst::Tile(..) => None,
        };
        guessed.filter(|value| !self.settled.contains_key(value))
    }

    fn both_ways(&mut self, insts: &'a [Inst]) {
        if self.budget == 0 {
            return insts.iter().for_each(|inst| self.inst(inst));
        }
        let results: Vec<_> = insts.iter().flat_map(Inst::results).copied().collect();
        let mut forecast =
            Forecast { ahead: results.iter().map(|&value| (value, None)).collect(), conditions: Vec::new() };
        let mut guesses = Vec::new();
        for value in insts.iter().filter_map(|inst| self.guess_in(inst)).collect::<Vec<_>>() {
            let Some(mut new) = self.foresee(&mut forecast, value) else { continue };
            if let Some(&truth) = self.sides.get(&value) {
                forecast.conditions.push(if truth { new } else { self.cx.b.not(new) });
                new = self.cx.b.bool(truth);
            }
            guesses.push((value, new));
        }
        let ends = std::mem::take(&mut self.ends);
        forecast.conditions.extend(ends.then(|| self.cx.b.bool(true)));
        let Some(all) = forecast.conditions.iter().copied().reduce(|a, b| self.cx.b.and(a, b)) else {
            return insts.iter().for_each(|inst| self.inst(inst));
        };
        let nested: usize = insts.iter().flat_map(Inst::blocks).map(Block::size).sum();
        self.budget = self.budget.saturating_sub(insts.len() + nested);
        // What is linear anyway is made once, so that it is still known to be after the two copies meet.
        for &value in results.iter().filter(|&&value| self.actual.stride(value).is_some()).collect::<Vec<_>>()
        {
            if self.cx.old.expr(value).is_some() {
                self.foresee(&mut forecast, value);
            }
        }
        let at_edge = self.cx.b.not(all);
        let mut cond = self.cx.b.unary(Op::Any, at_edge);
        if ends {
            let ragged = self.cx.b.emit(Op::Ragged, &[], Scalar::Bool);
            cond = self.cx.b.or(cond, ragged);
        }
        let [then, otherwise] = [true, false].map(|at_edge| {
            self.cx.b.open();
            if at_edge {
                self.cx.b.seal()
            } else {
                self.settled.extend(guesses.iter().copied())
            }
            self.at_edge = at_edge;
            insts.iter().for_each(|inst| self.inst(inst));
            let yields = self.cx.values(&results);
            self.cx.b.close(yields)
        });
        guesses.iter().for_each(|(value, _)| _ = self.settled.remove(value));
        let values = self.cx.b.place_branch(If { cond, then, otherwise, results: Vec::new(), rare: true });
        self.cx.bind_all(&results, &values);
    }

    fn foresee(&mut self, forecast: &mut Forecast, value: Value) -> Option<Value> {
        let Some(&state) = forecast.ahead.get(&value) else { return Some(self.cx.value(value)) };
        state.unwrap_or_else(|| {
            let found = deeper(|| self.compute(forecast, value));
            forecast.ahead.insert(value, Some(found));
            found
        })
    }

    fn compute(&mut self, forecast: &mut Forecast, value: Value) -> Option<Value> {
        let ty = self.cx.old.ty(value);
        if let Some(&load) = self.loads.get(&value) {
            let mut known = true;
            let load = load.mapped(|operand| {
                self.foresee(forecast, operand).unwrap_or_else(|| {
                    known = false;
                    operand
                })
            });
            return known.then(|| self.cx.b.ask(load, ty));
        }
        let expr = self.cx.old.expr(value)?;
        let operands: Vec<_> =
            expr.operands().iter().map(|&operand| self.foresee(forecast, operand)).collect::<Option<_>>()?;
        if !self.guessed[value.index()] {
            return Some(self.cx.b.emit(expr.op, &operands, ty));
        }
        let (linear, holds) = self.guess(expr, &operands)?;
        forecast.conditions.push(holds);
        Some(linear)
    }

    /// A linear form of an operation, and the condition under which a lane has that value.
    fn guess(&mut self, old: Expr, operands: &[Value]) -> Option<(Value, Value)> {
        let (b, x) = (&mut self.cx.b, operands[0]);
        let (chooses_first, arms) = match (old.op, operands) {
            (Op::SMin, &[_, y]) => (b.binary(Op::SLe, x, y), 0),
            (Op::SMax, &[_, y]) => (b.binary(Op::SLe, y, x), 0),
            (Op::UMin, &[_, y]) => (b.binary(Op::ULe, x, y), 0),
            (Op::UMax, &[_, y]) => (b.binary(Op::ULe, y, x), 0),
            (Op::Select, _) => (x, 1),
            (Op::Wrap, &[_, extent]) => {
                let negative = b.with_constant(Op::SLt, x, 0);
                let (alike, holds) = agreed(b, negative);
                let wrapped = b.binary(Op::Add, x, extent);
                return Some((b.select(alike, wrapped, x), holds));
            }
            (Op::SExt | Op::ZExt, _) => {
                let offset = if old.op == Op::SExt { ROOMY } else { 0 };
                let shifted = b.with_constant(Op::Add, x, offset);
                return Some((
                    b.cast(Op::Extend, x, Scalar::I64),
                    b.with_constant(Op::ULe, shifted, ROOMY + offset),
                ));
            }
            (op, &[_, y]) => {
                // All lanes have the first one's quotient if each is less than the divisor above its multiple.
                let (divides, divisor) = match op {
                    Op::FloorDiv | Op::FloorMod => (Op::FloorDiv, y),
                    Op::UDiv | Op::URem => (Op::UDiv, y),
                    Op::And => (Op::UDiv, b.with_constant(Op::Add, y, 1)),
                    _ => (
                        if op == Op::AShr { Op::FloorDiv } else { Op::UDiv },
                        b.constant(b.ty(x), 1 << b.bits(y)?),
                    ),
                };
                let first = b.unary(Op::First, x);
                let quotient = b.binary(divides, first, divisor);
                let multiple = b.binary(Op::Mul, quotient, divisor);
                let rest = b.binary(Op::Sub, x, multiple);
                let zero = b.constant(b.ty(x), 0);
                let after = b.binary(if divides == Op::FloorDiv { Op::SLe } else { Op::ULe }, multiple, x);
                let [near, positive] = [b.binary(Op::ULt, rest, divisor), b.binary(Op::SLt, zero, divisor)];
                let holds = [near, positive].into_iter().fold(after, |all, cond| b.and(all, cond));
                let sane = b.binary(if divides == Op::FloorDiv { Op::SLe } else { Op::ULe }, multiple, first);
                return Some((
                    if matches!(op, Op::FloorMod | Op::URem | Op::And) { rest } else { quotient },
                    b.and(holds, sane),
                ));
            }
            _ => return None,
        };
        let [first, second] = [arms, arms + 1].map(|arm| (operands[arm], self.hoped.stride(old.args[arm])));
        if first.1 == second.1 {
            let (alike, holds) = agreed(b, chooses_first);
            return Some((b.select(alike, first.0, second.0), holds));
        }
        Some(if Variance::prefers(first.1?, second.1?) {
            (first.0, chooses_first)
        } else {
            (second.0, b.not(chooses_first))
        })
    }
}

/// The first lane's answer to a condition, and whether a lane has that answer too.
fn agreed(b: &mut crate::ir::Builder, cond: Value) -> (Value, Value) {
    let first = b.unary(Op::First, cond);
    let differs = b.binary(Op::Xor, cond, first);
    (first, b.not(differs))
}
