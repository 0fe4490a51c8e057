//! Decides whether two iterations can meet at an array element.
//!
//! A meeting that is proved is an error. One that the indices suggest keeps the loop in Python. Where
//! they say nothing, as in `out[order[i]] = x`, `prange` is the user's promise that there is none.

use jit_core::syntax::{Source, Span};

use crate::Refusal;
use crate::accesses::{Access, Guard, Inputs, Kind};
use crate::linear::{Linear, Term};
use crate::reductions::Combiner;

/// The values of a `range`.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    pub start: i64,
    pub step: i64,
    pub count: i64,
}

/// What one run of a loop knows about its inputs, which are numbered.
pub trait Values {
    fn integer(&self, input: usize) -> Option<i64>;
    fn extent(&self, input: usize, dimension: usize) -> Option<i64>;
}

#[derive(Debug)]
pub struct Hazards {
    accesses: Vec<Access>,
    rank: usize,
    /// A write and another access to its array, which only the values of a run can keep apart.
    pairs: Vec<(usize, usize)>,
    /// The updates that iterations may share, and that are therefore atomic.
    pub atomic: Vec<Span>,
}

impl Hazards {
    pub fn find(
        accesses: Vec<Access>,
        rank: usize,
        inputs: &Inputs,
        source: &Source,
    ) -> Result<Self, Refusal> {
        let (mut pairs, mut atomic) = (Vec::new(), Vec::new());
        for (number, write) in accesses.iter().enumerate().filter(|(_, access)| access.kind != Kind::Read) {
            let others = || accesses.iter().enumerate().filter(|(_, other)| other.array == write.array);
            if write.guard != Guard::One
                && !(0..rank).all(|axis| write.index.iter().any(|i| i.separates(axis)))
            {
                let others: Vec<_> = others().map(|(_, other)| other).collect();
                atomic.extend(shared_write(write, &others, rank, &inputs.0[write.array].0, source)?);
            }
            let differ =
                others().filter(|(_, other)| other.index != write.index && !are_apart(write, other, rank));
            pairs.extend(differ.map(|(other, _)| (number, other)));
        }
        Ok(Self { accesses, rank, pairs, atomic })
    }

    /// Each array that is indexed, and whether it is written.
    pub fn arrays(&self) -> impl Iterator<Item = (usize, bool)> {
        self.accesses.iter().map(|access| (access.array, access.kind != Kind::Read))
    }

    /// Whether the iterations stay apart if the inputs `a` and `b` are one array.
    pub fn may_alias(&self, a: usize, b: usize) -> bool {
        let of = |array| self.accesses.iter().filter(move |access| access.array == array);
        of(a).all(|x| {
            of(b).all(|y| (x.kind, y.kind) == (Kind::Read, Kind::Read) || are_apart(x, y, self.rank))
        })
    }

    pub fn check(
        &self,
        ranges: &[Steps],
        values: &dyn Values,
        inputs: &Inputs,
        source: &Source,
    ) -> Result<(), Refusal> {
        let mut doubt = Ok(());
        for &(write, other) in &self.pairs {
            let (write, other) = (&self.accesses[write], &self.accesses[other]);
            let Some(is_proved) = meeting(write, other, ranges, values) else { continue };
            let message = |may| {
                let (name, line, other_line) = (&inputs.0[write.array].0, write.span.line, other.span.line);
                let verb = if other.kind == Kind::Read { "reads" } else { "writes" };
                format!(
                    "line {other_line} {verb} an element of `{name}` that another iteration {may}, at line {line}"
                )
            };
            if is_proved {
                let help = "write the results to a second array, or use `range`";
                return Err(Refusal::dependence(source, &message("writes"), [write.span, other.span], help));
            }
            doubt = Err(Refusal::Python(message("may write")));
        }
        doubt
    }
}

/// Judges a write whose index does not tell the iterations apart. Gives its span if it must be atomic.
fn shared_write(
    write: &Access,
    others: &[&Access],
    rank: usize,
    name: &str,
    source: &Source,
) -> Result<Option<Span>, Refusal> {
    let line = write.span.line;
    let reread = others.iter().find(|other| other.kind == Kind::Read && other.index == write.index);
    let is_fixed = write.index.iter().all(Linear::is_fixed);
    if is_fixed && write.guard == Guard::All && (write.kind != Kind::Mark || reread.is_some()) {
        let message = format!(
            "every iteration of this `prange` loop updates the same element of `{name}`, at line {line}"
        );
        let help = "accumulate in a variable, as in `total += x`, and store that after the loop";
        return Err(Refusal::dependence(source, &message, [write.span, reread.unwrap_or(&write).span], help));
    }
    let commutes = |access: &Access| match access.kind {
        Kind::Update(op) => Combiner::of_operator(op).filter(|&combiner| combiner != Combiner::Multiply),
        Kind::Read | Kind::Mark | Kind::Store => None,
    };
    let is_accepted = match write.kind {
        Kind::Update(_) => {
            commutes(write).is_some() && others.iter().all(|other| commutes(other) == commutes(write))
        }
        Kind::Mark => reread.is_none(),
        Kind::Read | Kind::Store => reread.is_none() && !is_fixed,
    };
    // With fewer loops in the range, the write may belong to one iteration.
    match is_accepted && rank == 1 {
        true => Ok(commutes(write).map(|_| write.span)),
        false => Err(Refusal::Python(format!(
            "several iterations may write the same element of `{name}`, at line {line}"
        ))),
    }
}

/// Whether two accesses can have the same index only within one iteration.
fn are_apart(a: &Access, b: &Access, rank: usize) -> bool {
    (0..rank).all(|axis| a.index.iter().zip(&b.index).any(|(x, y)| x == y && x.separates(axis)))
}

/// `None` unless the indices suggest that two iterations meet. Otherwise, whether that is proved.
fn meeting(a: &Access, b: &Access, ranges: &[Steps], values: &dyn Values) -> Option<bool> {
    let (mut differing, mut is_unknown) = (Vec::new(), false);
    let mut is_same_along = [false; 3];
    for (dimension, (x, y)) in a.index.iter().zip(&b.index).enumerate() {
        let extent = values.extent(a.array, dimension);
        match (Sweep::of(x, ranges, values, extent), Sweep::of(y, ranges, values, extent)) {
            (Some(x), Some(y)) if x == y => x.axis.into_iter().for_each(|axis| is_same_along[axis] = true),
            (Some(x), Some(y)) if x.avoids(&y) => return None,
            (Some(x), Some(y)) => differing.push((x, y)),
            _ => is_unknown |= x != y,
        }
    }
    let is_one_iteration =
        ranges.iter().zip(is_same_along).all(|(range, is_same)| is_same || range.count == 1);
    if is_one_iteration || differing.is_empty() {
        return None;
    }
    let is_certain =
        !is_unknown && a.index.len() == b.index.len() && (a.guard, b.guard) == (Guard::All, Guard::All);
    Some(match &differing[..] {
        [(x, y)] if is_certain && x.axis.or(y.axis).is_some_and(|axis| !is_same_along[axis]) => {
            x.reaches(y) || y.reaches(x)
        }
        _ => false,
    })
}

/// The values that an index takes along one axis. A fixed index has no axis, and a step of 0.
#[derive(PartialEq)]
struct Sweep {
    axis: Option<usize>,
    first: i128,
    step: i128,
    count: i128,
}

impl Sweep {
    fn of(index: &Linear, ranges: &[Steps], values: &dyn Values, extent: Option<i64>) -> Option<Self> {
        let (mut axis, mut first, mut step, mut count) = (None, 0i64, 0, 1);
        for (term, coefficient) in index.terms() {
            let value = match *term {
                Term::One => 1,
                Term::Input(input) => values.integer(input)?,
                Term::Axis(own) if axis.is_none() => {
                    (axis, step, count) =
                        (Some(own), ranges[own].step.checked_mul(coefficient)?, ranges[own].count);
                    ranges[own].start
                }
                Term::Axis(_) | Term::Scaled(..) | Term::Varying(_) => return None,
            };
            first = first.checked_add(value.checked_mul(coefficient)?)?;
        }
        let mut sweep = Self { axis, first: first.into(), step: step.into(), count: count.into() };
        if sweep.bounds().1 < 0 {
            sweep.first += i128::from(extent?);
        }
        Some(sweep)
    }

    fn bounds(&self) -> (i128, i128) {
        let last = self.first + self.step * (self.count - 1);
        (self.first.min(last), self.first.max(last))
    }

    fn avoids(&self, other: &Self) -> bool {
        let ((low, high), (other_low, other_high)) = (self.bounds(), other.bounds());
        let (mut a, mut b) = (self.step.abs(), other.step.abs());
        while b != 0 {
            (a, b) = (b, a % b);
        }
        // An index that changes sign wraps part of the way.
        low >= 0
            && other_low >= 0
            && (high < other_low || other_high < low || (a != 0 && (self.first - other.first) % a != 0))
    }

    /// Whether an iteration at either end has an index that `other` has in a different iteration.
    fn reaches(&self, other: &Self) -> bool {
        let ends =
            [0, 1, self.count - 2, self.count - 1].into_iter().filter(|own| (0..self.count).contains(own));
        other.step != 0
            && self.axis.is_none_or(|_| self.axis == other.axis)
            && ends.map(|own| (own, self.first + self.step * own - other.first)).any(|(own, distance)| {
                let theirs = distance / other.step;
                distance % other.step == 0
                    && (0..other.count).contains(&theirs)
                    && (theirs != own || self.axis.is_none())
            })
    }
}
