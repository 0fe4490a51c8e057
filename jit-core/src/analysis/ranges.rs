//! Range analysis: bounds on every integer, and the claims that follow from them.
//!
//! It runs once with nothing known, and again on the sizes and scalars of an actual launch. With
//! those in hand plain intervals prove most indices, without any symbolic reasoning. It never
//! assumes that a check passed, so its claims also hold for an item that runs on after a fault.

use super::Interval;
use super::growth::{Growth, Tracer};
use crate::ir::{Block, Expr, Inst, Loop, Merge, Op, Program, ROOMY, Scalar, Value, deeper};

/// Rounds in which a loop's parameter may grow before it is taken to be unbounded.
const PATIENT_ROUNDS: usize = 3;
/// Rounds after which every parameter that still changes is given up on.
const MAX_ROUNDS: usize = 8;
/// How many `and`s, `or`s and casts of one condition are looked through.
const CONDITION_BUDGET: usize = 64;

/// What holds of one value wherever it is computed. A launch that has more bits can use code built for fewer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Claims(pub u8);

impl Claims {
    /// A comparison is true; a minimum or a maximum is its first operand.
    pub const FIRST: Self = Self(1);
    /// A comparison is false; a minimum or a maximum is its second operand.
    pub const SECOND: Self = Self(2);
    pub const FITS_I32: Self = Self(4);
    pub const FITS_U32: Self = Self(8);
    /// No operand of a `Wrap` or a division is negative; an `AddSat` does not saturate.
    pub const PLAIN: Self = Self(16);
    /// A loop's parameter shows that the loop runs at most `u32::MAX` times.
    pub const FINITE: Self = Self(32);
    /// It shows that the loop runs at most [`Self::SHORT_TRIPS`] times.
    pub const SHORT: Self = Self(64);
    /// It is within [`ROOMY`] of zero.
    pub const ROOMY: Self = Self(128);
    pub const SHORT_TRIPS: u32 = 256;

    pub fn has(self, all: Self) -> bool {
        self.0 & all.0 == all.0
    }

    /// The sizes that every value in `interval` fits.
    pub fn fitting(interval: Interval) -> Self {
        let signed = Self::FITS_I32.when(interval.within(i32::MIN.into(), i32::MAX.into()));
        signed
            | Self::FITS_U32.when(interval.within(0, u32::MAX.into()))
            | Self::ROOMY.when(interval.within(-ROOMY, ROOMY))
    }

    fn when(self, holds: bool) -> Self {
        if holds { self } else { Self(0) }
    }
}

impl std::ops::BitOr for Claims {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl std::ops::BitAnd for Claims {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// The claims on each value, given bounds on the words and the ids.
pub fn claims(program: &Program, input: impl Fn(Op) -> Interval) -> Vec<Claims> {
    analyse(program, input).claims
}

/// The bounds on each value where it is computed, with nothing known of the launch.
pub fn bounds(program: &Program) -> Vec<Interval> {
    analyse(program, |_| Interval::any(Scalar::I64)).now
}

fn analyse(program: &Program, input: impl Fn(Op) -> Interval) -> Analysis<'_> {
    let count = program.values.len();
    let mut analysis = Analysis {
        program,
        now: vec![Interval::any(Scalar::I64); count],
        claims: vec![Claims::default(); count],
        returning: vec![None; count],
        implies: vec![None; count],
        merges: Vec::new(),
        totals: vec![None; count],
        undo: Vec::new(),
        orders: Vec::new(),
        round: Some(0),
        changed: true,
    };
    for (value, op) in program.leaves() {
        let truth = program.truth(value).filter(|_| program.ty(value).scalar == Scalar::Bool);
        let constant = truth.map(i64::from).or(program.int(value));
        analysis.define(value, constant.map_or_else(|| input(op), Interval::exactly), Claims::default());
    }
    let mut rounds = 0;
    while std::mem::take(&mut analysis.changed) {
        analysis.round = Some(rounds);
        analysis.block(&program.body);
        rounds += 1;
    }
    // Bounds that were given up on come back once the loops' own conditions are applied to them.
    analysis.round = None;
    if rounds > 1 {
        analysis.merges = program.merges();
        (0..2).for_each(|_| analysis.block(&program.body));
    }
    analysis
}

struct Analysis<'a> {
    program: &'a Program,
    /// Each value's bounds at the present point.
    now: Vec<Interval>,
    claims: Vec<Claims>,
    /// For each loop parameter, what its loop passes back to it.
    returning: Vec<Option<Interval>>,
    /// For a bool that an `if` yields: when it has this truth, that condition had that one.
    implies: Vec<Option<(bool, Value, bool)>>,
    merges: Vec<Option<Merge>>,
    /// For each loop parameter that is a running total, what the whole loop can add to it.
    totals: Vec<Option<Growth>>,
    undo: Vec<(Value, Interval)>,
    /// Pairs `(a, b, gap)` for which `a + gap <= b` here.
    orders: Vec<(Value, Value, i64)>,
    /// `None` once the bounds are known to hold, and are being tightened.
    round: Option<usize>,
    changed: bool,
}

impl Analysis<'_> {
    fn block(&mut self, block: &Block) {
        for inst in &block.insts {
            match inst {
                Inst::Let(value) => self.pure(*value),
                Inst::Do(result, _) => {
                    result.iter().for_each(|&value| self.define(value, self.any(value), Claims::default()));
                }
                Inst::If(branch) => {
                    let arms = [(true, &branch.then), (false, &branch.otherwise)];
                    let [then, otherwise] =
                        arms.map(|(truth, arm)| self.given(branch.cond, truth, |this| this.yields(arm)));
                    for (index, &result) in branch.results.iter().enumerate() {
                        self.define(result, then[index].union(otherwise[index]), Claims::default());
                        let fixed = |(truth, arm): &(bool, &Block)| {
                            Some((!self.program.truth(arm.yields[index])?, branch.cond, !truth))
                        };
                        self.implies[result.index()] = arms.iter().find_map(fixed);
                    }
                }
                Inst::Loop(repeat) => self.repeat(repeat),
                Inst::Scope(_, inner) | Inst::Tile(_, inner) => self.block(inner),
            }
        }
    }

    fn yields(&mut self, block: &Block) -> Vec<Interval> {
        deeper(|| self.block(block));
        block.yields.iter().map(|&value| self.at(value)).collect()
    }

    fn repeat(&mut self, repeat: &Loop) {
        for (&param, &init) in repeat.params.iter().zip(&repeat.inits) {
            let (start, ty) = (self.at(init), self.program.ty(param).scalar);
            let mut bounds = self.returning[param.index()].map_or(start, |back| back.union(start));
            if let Some((least, most)) = self.totals[param.index()] {
                let reach = Interval::wrapping(
                    ty,
                    least.saturating_add(start.lo.into()),
                    most.saturating_add(start.hi.into()),
                );
                bounds = bounds.clipped(reach.lo, reach.hi);
            }
            self.define(param, bounds, Claims::default());
        }
        let results = self.yields(&repeat.head);
        let pairs = || repeat.params.iter().copied().zip(repeat.body.yields.iter().copied());
        let (nexts, trips) = self.given(repeat.cond, true, |this| {
            let nexts = this.yields(&repeat.body);
            (nexts, pairs().filter_map(|(param, next)| Some((this.trips(param, next)?, param))).min())
        });
        if let Some((trips, counter)) = trips {
            let bounded = Claims::FINITE.when(trips <= u32::MAX.into())
                | Claims::SHORT.when(trips <= Claims::SHORT_TRIPS.into());
            self.claims[counter.index()] = self.claims[counter.index()] | bounded;
        }
        for ((param, next), back) in pairs().zip(nexts) {
            if let Some((trips, _)) = trips.filter(|_| self.round.is_none()) {
                self.totals[param.index()] = self.total(param, next, trips as i128);
            }
            self.pass_back(param, next, back);
        }
        for (&result, interval) in repeat.results.iter().zip(results) {
            self.define(result, interval, Claims::default());
        }
    }

    /// What up to `trips` passes can add to a parameter that is a running total.
    fn total(&self, param: Value, next: Value, trips: i128) -> Option<Growth> {
        let tracer =
            Tracer { program: self.program, merges: &self.merges, bounds: &self.now, totals: &self.totals };
        let (least, most) =
            tracer.growth(next, param).filter(|_| self.program.ty(param).scalar == Scalar::I64)?;
        Some((least.min(0).checked_mul(trips)?, most.max(0).checked_mul(trips)?))
    }

    fn pass_back(&mut self, param: Value, next: Value, mut back: Interval) {
        let (assumed, any) = (self.at(param), self.any(param));
        if let Some(round) = self.round {
            if back.within(assumed.lo, assumed.hi) || self.program.ty(param).scalar.is_float() {
                return;
            }
            self.changed = true;
            let steps = self
                .program
                .expr(next)
                .is_some_and(|expr| expr.op != Op::Select && expr.operands().contains(&param));
            if round >= MAX_ROUNDS {
                back = any;
            } else if steps || round >= PATIENT_ROUNDS {
                back.lo = if back.lo >= assumed.lo {
                    assumed.lo
                } else if back.lo >= 0 {
                    0
                } else {
                    any.lo
                };
                back.hi = if back.hi <= assumed.hi { assumed.hi } else { any.hi };
            }
            back = back.union(assumed);
        }
        self.returning[param.index()] = Some(back);
    }

    /// A bound on a loop's trips, from a parameter that moves steadily. The loop's condition is in force.
    fn trips(&self, param: Value, next: Value) -> Option<u128> {
        let Expr { op, args: [a, b, _] } = self.program.expr(next).filter(|expr| expr.op.arity() == 2)?;
        let other = if a == param { b } else { (op.commutes() && b == param).then_some(a)? };
        let (range, step, after) = (self.at(param), self.at(other), self.at(next));
        let wraps = after == self.any(next);
        let geometric = match op {
            Op::Mul => step.lo >= 2 && !wraps,
            Op::Shl => step.lo >= 1 && !wraps,
            Op::FloorDiv | Op::UDiv => step.lo >= 2,
            Op::AShr | Op::LShr => step.within(1, 31),
            Op::Add | Op::Sub | Op::AddSat if !wraps && (step.lo > 0 || step.hi < 0) => {
                return Some(
                    u128::from(
                        range.hi.abs_diff(range.lo) / step.lo.unsigned_abs().min(step.hi.unsigned_abs()),
                    ) + 1,
                );
            }
            _ => false,
        };
        (geometric && range.lo > 0).then_some(64)
    }

    fn pure(&mut self, value: Value) {
        let to = self.program.ty(value).scalar;
        let Some(Expr { op, args: [a, b, c] }) = self.program.expr(value).filter(|_| !to.is_float()) else {
            return;
        };
        let (x, y) = (self.at(a), self.at(b));
        let mut result = Interval::apply(op, self.program.ty(a).scalar, to, x, y);
        let natural = x.lo >= 0 && y.lo >= 0;
        let mut claims = Claims::default();
        match op {
            Op::Select => {
                let [then, otherwise] =
                    [(true, b), (false, c)].map(|(truth, arm)| self.given(a, truth, |this| this.at(arm)));
                result = if x == Interval::TRUE {
                    then
                } else if x == Interval::FALSE {
                    otherwise
                } else {
                    then.union(otherwise)
                };
            }
            Op::Sub if natural => {
                let known = self
                    .orders
                    .iter()
                    .rev()
                    .take(CONDITION_BUDGET)
                    .find(|order| (order.0, order.1) == (b, a));
                result = known.map_or(result, |order| result.clipped(order.2, i64::MAX));
            }
            // `max(x, -x)` is how `abs` is built.
            Op::SMax
                if x.lo > i64::MIN
                    && self
                        .program
                        .operands_of(b, Op::Sub)
                        .is_some_and(|[zero, x, _]| x == a && self.program.int(zero) == Some(0)) =>
            {
                result = result.clipped(0, i64::MAX);
            }
            Op::SMin => claims = Claims::FIRST.when(x.hi <= y.lo) | Claims::SECOND.when(y.hi <= x.lo),
            Op::SMax => claims = Claims::FIRST.when(x.lo >= y.hi) | Claims::SECOND.when(y.lo >= x.hi),
            Op::Wrap => claims = Claims::PLAIN.when(x.lo >= 0),
            Op::FloorDiv | Op::FloorMod => claims = Claims::PLAIN.when(natural),
            Op::AddSat => claims = Claims::PLAIN.when(result.within(i64::MIN + 1, i64::MAX - 1)),
            _ if op.compares_integers() => {
                claims = Claims::FIRST.when(result == Interval::TRUE)
                    | Claims::SECOND.when(result == Interval::FALSE);
            }
            _ => {}
        }
        self.define(value, result, claims);
    }

    /// Does `work` knowing that `cond` equals `truth`.
    fn given<T>(&mut self, cond: Value, truth: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let marks = (self.undo.len(), self.orders.len());
        self.learn(cond, truth, &mut { CONDITION_BUDGET });
        let done = work(self);
        self.undo.drain(marks.0..).rev().for_each(|(value, interval)| self.now[value.index()] = interval);
        self.orders.truncate(marks.1);
        done
    }

    fn learn(&mut self, cond: Value, truth: bool, budget: &mut usize) {
        let Some(left) = budget.checked_sub(1) else { return };
        *budget = left;
        let Some(Expr { op, args: [a, b, c] }) = self.program.expr(cond) else {
            if let Some((_, inner, truth)) = self.implies[cond.index()].filter(|implied| implied.0 == truth) {
                self.learn(inner, truth, budget);
            }
            return;
        };
        let (x, y) = (self.at(a), self.at(b));
        match (op, truth) {
            (Op::And, true) | (Op::Or, false) => {
                [a, b].into_iter().for_each(|side| self.learn(side, truth, budget))
            }
            // One side is settled, so the other decides.
            (Op::And, false) | (Op::Or, true) if x == Interval::exactly((!truth).into()) => {
                self.learn(b, truth, budget)
            }
            (Op::And, false) | (Op::Or, true) if y == Interval::exactly((!truth).into()) => {
                self.learn(a, truth, budget)
            }
            (Op::Xor, _) if y == Interval::TRUE => self.learn(a, !truth, budget),
            (Op::Select, _) if x.lo == x.hi => {
                self.learn(if x == Interval::TRUE { b } else { c }, truth, budget)
            }
            (Op::SLt, true) => self.order(a, b, 1),
            (Op::SLe, true) => self.order(a, b, 0),
            (Op::SLt, false) => self.order(b, a, 0),
            (Op::SLe, false) => self.order(b, a, 1),
            (Op::ULt | Op::ULe, true) if y.lo >= 0 => {
                self.narrow(a, 0, i64::MAX);
                self.order(a, b, (op == Op::ULt).into());
            }
            (Op::Eq, true) | (Op::Ne, false) => {
                self.order(a, b, 0);
                self.order(b, a, 0);
            }
            (Op::Eq, false) | (Op::Ne, true) => {
                for (value, own, other) in [(a, x, y), (b, y, x)] {
                    if other.lo == other.hi && own.lo < own.hi {
                        self.narrow(
                            value,
                            own.lo + i64::from(own.lo == other.lo),
                            own.hi - i64::from(own.hi == other.lo),
                        );
                    }
                }
            }
            _ => {}
        }
    }

    /// Learns that `a + gap <= b`.
    fn order(&mut self, a: Value, b: Value, gap: i64) {
        self.narrow(a, i64::MIN, self.at(b).hi.saturating_sub(gap));
        self.narrow(b, self.at(a).lo.saturating_add(gap), i64::MAX);
        self.orders.push((a, b, gap));
    }

    fn narrow(&mut self, value: Value, lo: i64, hi: i64) {
        let before = self.at(value);
        self.undo.push((value, before));
        self.now[value.index()] = before.clipped(lo, hi);
        // `i + 1 < n` bounds `i` too, unless the sum can wrap.
        if let Some([base, offset, _]) = self.program.operands_of(value, Op::Add)
            && let Some(offset) = self.program.int(offset)
            && self.program.ty(value).scalar == Scalar::I64
            && [self.at(base).lo, self.at(base).hi].iter().all(|bound| bound.checked_add(offset).is_some())
        {
            self.undo.push((base, self.at(base)));
            let Interval { lo, hi } = self.at(value);
            self.now[base.index()] =
                self.at(base).clipped(lo.saturating_sub(offset), hi.saturating_sub(offset));
        }
    }

    fn define(&mut self, value: Value, interval: Interval, claims: Claims) {
        self.now[value.index()] = interval;
        self.claims[value.index()] =
            claims | Claims::fitting(interval).when(self.program.ty(value).scalar == Scalar::I64);
    }

    fn at(&self, value: Value) -> Interval {
        self.now[value.index()]
    }

    fn any(&self, value: Value) -> Interval {
        Interval::any(self.program.ty(value).scalar)
    }
}
