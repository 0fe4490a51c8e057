//! Makes the index checks that range analysis could not remove cheaper.
//!
//! - An index that moves steadily with a loop's counter is tested at the loop's two ends, which
//!   selects a copy of the loop without its check.
//! - Any other index is first tested as it is. Only if that fails is it wrapped and tested again,
//!   as negative indices are rare.

use crate::analysis::{LoopScope, Variance};
use crate::ir::{
    Block, Copier, Effect, If, Inst, Loop, Mode, Op, Program, Rewrite, Value, copier_field, deeper,
};

/// The largest loop that is worth copying.
const MAX_SIZE: usize = 200;
/// With these limits, an index cannot wrap around between the two ends.
const MAX_SLOPE: i64 = 1 << 16;
const MAX_SPAN: i64 = 1 << 40;

/// `variance` is given if items will become lanes, for which wrapping an index costs no more than testing it.
pub fn cheapen_checks(program: &Program, variance: Option<Variance>) -> Program {
    Cheapener { cx: Copier::new(program, Mode::Trusting), variance, proven: Vec::new(), in_slow_copy: false }
        .run()
}

struct Cheapener<'a> {
    cx: Copier<'a>,
    variance: Option<Variance>,
    /// The tests that hold throughout the loop that is being copied.
    proven: Vec<Test>,
    in_slow_copy: bool,
}

/// `ok` says that `position`, which is `index` once wrapped, is below `extent`.
#[derive(Clone, Copy)]
struct Test {
    ok: Value,
    position: Value,
    index: Value,
    extent: Value,
}

impl<'a> Rewrite<'a> for Cheapener<'a> {
    copier_field!('a);

    fn block(&mut self, block: &'a Block) -> Vec<Value> {
        let mut rebound = Vec::new();
        for inst in &block.insts {
            self.cx.follow(inst);
            let test = self.test(inst).filter(|test| test.position != test.index && !self.in_slow_copy);
            let is_scalar = |test: &Test| {
                self.variance.as_ref().is_none_or(|variance| variance.stride(test.index) == Some(0))
            };
            match test.filter(is_scalar) {
                Some(test) => rebound.extend(self.test_unwrapped(inst, test)),
                None => deeper(|| self.inst(inst)),
            }
        }
        let yields = self.cx.values(&block.yields);
        rebound.into_iter().rev().for_each(|(old, new)| self.cx.bind(old, new));
        yields
    }

    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Let(value) => match self
                .proven
                .iter()
                .find(|test| [test.ok, test.position].contains(value) && *value != test.index)
            {
                Some(test) => {
                    let new =
                        if *value == test.ok { self.cx.b.bool(true) } else { self.cx.value(test.index) };
                    self.cx.bind(*value, new);
                }
                None => self.copy(inst),
            },
            Inst::Loop(repeat) if !self.in_slow_copy && self.is_worth_copying(inst, repeat) => {
                self.repeat(inst, repeat)
            }
            _ => self.copy(inst),
        }
    }
}

impl<'a> Cheapener<'a> {
    fn test(&self, inst: &Inst) -> Option<Test> {
        let &Inst::Do(_, Effect::Check { ok, .. }) = inst else { return None };
        let [position, extent, _] = self.cx.old.operands_of(ok, Op::ULt)?;
        let wrap = self.cx.old.operands_of(position, Op::Wrap).filter(|operands| operands[1] == extent);
        Some(Test { ok, position, index: wrap.map_or(position, |operands| operands[0]), extent })
    }

    /// Gives what the values that it changes were before, as they only change to the end of the block.
    fn test_unwrapped(&mut self, check: &'a Inst, test: Test) -> Vec<(Value, Value)> {
        let [ok, position, index, extent] =
            [test.ok, test.position, test.index, test.extent].map(|value| self.cx.value(value));
        if self.cx.b.truth(ok).is_some() {
            self.copy(check);
            return Vec::new();
        }
        let outside = self.cx.b.binary(Op::ULe, extent, index);
        self.cx.b.open_if(outside, true);
        self.cx.b.seal();
        self.copy(check);
        let (then, otherwise) =
            (self.cx.b.close(vec![position]), Block { insts: Vec::new(), yields: vec![index] });
        let settled =
            self.cx.b.place_branch(If { cond: outside, then, otherwise, results: Vec::new(), rare: true });
        self.cx.b.assume(ok, true);
        self.cx.bind(test.position, settled[0]);
        vec![(test.position, position)]
    }

    fn is_worth_copying(&self, inst: &Inst, repeat: &Loop) -> bool {
        !repeat.body.has_loop() && repeat.body.size() <= MAX_SIZE && !inst.has_barrier()
    }

    fn repeat(&mut self, inst: &'a Inst, repeat: &'a Loop) {
        let scope = LoopScope::new(repeat);
        let mut safe = self.cx.b.bool(true);
        // Tests that do not change in the loop are only worth a copy to a scalar one, which may then be swept.
        let (mut proven, mut settled) = (Vec::new(), Vec::new());
        if let Some((counter, ends)) = self.ends(repeat, &scope) {
            // Checks under a branch are left alone: the branch may be what keeps their index in range.
            for test in repeat.body.insts.iter().filter_map(|inst| self.test(inst)).collect::<Vec<_>>() {
                let steady = scope
                    .slope(self.cx.old, test.index, counter)
                    .is_some_and(|slope| slope.saturating_abs() <= MAX_SLOPE);
                // The head also runs once past the last end.
                let in_head = |value| repeat.head.insts.iter().any(|inst| inst.results().contains(&value));
                let own = scope.holds(test.ok)
                    && !in_head(test.ok)
                    && (test.position == test.index || !in_head(test.position));
                if !scope.holds(test.ok) && self.variance.is_none() {
                    settled.push(self.cx.value(test.ok));
                } else if steady && own && !scope.holds(test.extent) {
                    for index in ends.map(|end| scope.given(&mut self.cx, &[(counter, end)], test.index)) {
                        let extent = self.cx.value(test.extent);
                        let within = index
                            .map(|index| self.cx.b.binary(Op::ULt, index, extent))
                            .unwrap_or_else(|| self.cx.b.bool(false));
                        safe = self.cx.b.and(safe, within);
                    }
                    proven.push(test);
                }
            }
            let span = self.cx.b.binary(Op::Sub, ends[1], ends[0]);
            let short = self.cx.b.with_constant(Op::ULt, span, MAX_SPAN);
            safe = self.cx.b.and(safe, short);
        }
        settled.retain(|&ok| self.cx.b.truth(ok).is_none());
        if proven.is_empty() && settled.is_empty() {
            return self.copy(inst);
        }
        let safe = settled.iter().fold(safe, |safe, &ok| self.cx.b.and(safe, ok));
        let cond = self.cx.b.not(safe);
        let [then, otherwise] = [true, false].map(|slow| {
            self.cx.b.open();
            if slow {
                self.cx.b.seal()
            } else {
                settled.iter().for_each(|&ok| self.cx.b.assume(ok, true));
                self.proven.clone_from(&proven)
            }
            self.in_slow_copy = slow;
            self.copy(inst);
            let yields = self.cx.values(&repeat.results);
            self.cx.b.close(yields)
        });
        self.proven.clear();
        let results = self.cx.b.place_branch(If { cond, then, otherwise, results: Vec::new(), rare: true });
        self.cx.bind_all(&repeat.results, &results);
    }

    /// A loop's counter, and the least and the greatest value that it can have in the body.
    fn ends(&mut self, repeat: &Loop, scope: &LoopScope<'_>) -> Option<(Value, [Value; 2])> {
        let counter = scope.counters(self.cx.old).pop()?;
        let (first, limit) = (self.cx.value(repeat.inits[counter.number]), self.cx.value(counter.limit));
        let last = self.cx.b.with_constant(Op::Sub, limit, counter.step);
        Some((repeat.params[counter.number], if counter.step == 1 { [first, last] } else { [last, first] }))
    }
}
