//! What can be iterated: ranges, tuples, arrays, and `enumerate`, `zip` and `reversed` of those.

use super::value::{Shape, Ty, Val};
use super::{Result, Typer, counted};
use crate::ScalarType;
use crate::ir::{Op, Value};
use crate::syntax::BinaryOp;

#[derive(Clone, Copy)]
pub enum Length {
    /// That of a tuple.
    Fixed(usize),
    Dynamic(Value),
}

impl Typer<'_> {
    pub(super) fn range(&mut self, bounds: &[Val]) -> Result<Val> {
        let bounds: Vec<_> =
            bounds.iter().map(|bound| self.integer(bound, "a bound of `range`")).collect::<Result<_>>()?;
        let (start, stop, step) = match bounds[..] {
            [stop] => (self.b.i64(0), stop, None),
            [start, stop] => (start, stop, None),
            [start, stop, step] => (start, stop, Some(step)),
            _ => {
                return Err(
                    self.error(format!("`range` takes 1 to 3 arguments, but is given {}", bounds.len()))
                );
            }
        };
        Ok(Val::compound(Shape::Range, [start, stop, self.step(step, "a range")].map(Val::int64)))
    }

    /// A step that is checked not to be zero, and is 1 if none is given.
    pub(super) fn step(&mut self, step: Option<Value>, of: &str) -> Value {
        let one = self.b.i64(1);
        let step = step.unwrap_or(one);
        let nonzero = self.b.with_constant(Op::Ne, step, 0);
        self.check(nonzero, "ValueError", &format!("the step of {of} must not be zero"), &[]);
        self.b.select(nonzero, step, one)
    }

    /// Whether `position` has yet to reach `stop`, going the way that `step` goes.
    pub(super) fn before(&mut self, position: Value, stop: Value, step: Value) -> Value {
        let backwards = self.b.with_constant(Op::SLt, step, 0);
        let (above, below) = (self.b.binary(Op::SLt, stop, position), self.b.binary(Op::SLt, position, stop));
        self.b.select(backwards, above, below)
    }

    pub(super) fn range_length(&mut self, start: Value, stop: Value, step: Value) -> Value {
        let nonempty = self.before(start, stop, step);
        let b = &mut self.b;
        if b.int(step) == Some(1) {
            let (distance, zero) = (b.binary(Op::Sub, stop, start), b.i64(0));
            return b.select(nonempty, distance, zero);
        }
        let backwards = b.with_constant(Op::SLt, step, 0);
        let distance = b.binary(Op::Sub, stop, start);
        let [distance, stride] = [distance, step].map(|value| {
            let negated = b.negate(value);
            b.select(backwards, negated, value)
        });
        let last = b.with_constant(Op::Sub, distance, 1);
        let steps = b.binary(Op::UDiv, last, stride);
        let (count, zero) = (b.with_constant(Op::Add, steps, 1), b.i64(0));
        b.select(nonempty, count, zero)
    }

    pub(super) fn length(&mut self, sequence: &Val) -> Result<Length> {
        let members = sequence.members();
        Ok(match &sequence.ty {
            Ty::Array(ty, _) if ty.rank > 0 => Length::Dynamic(self.array(sequence)?.shape[0]),
            Ty::Compound(Shape::Tuple(_), _) => Length::Fixed(members.len()),
            Ty::Compound(Shape::Range, _) => {
                Length::Dynamic(self.range_length(sequence.parts[0], sequence.parts[1], sequence.parts[2]))
            }
            Ty::Compound(Shape::Enumerate | Shape::Reversed, _) => self.length(&members[0])?,
            Ty::Compound(Shape::Zip, _) => {
                let lengths: Vec<_> =
                    members.iter().map(|member| self.length(member)).collect::<Result<_>>()?;
                let shorter = |a, b| match (a, b) {
                    (Length::Fixed(a), Length::Fixed(b)) => Length::Fixed(usize::min(a, b)),
                    _ => {
                        let [a, b] = [a, b].map(|length| self.count(length));
                        Length::Dynamic(self.b.binary(Op::SMin, a, b))
                    }
                };
                lengths.into_iter().reduce(shorter).unwrap_or(Length::Fixed(0))
            }
            other => {
                let error = self.error(format!("{other} is not a sequence"));
                let counts = other.scalar().is_some_and(ScalarType::is_integer);
                return Err(if counts { error.help("to count up to it, write `range(...)`") } else { error });
            }
        })
    }

    /// `zip`, which faults if it is `strict` and the lengths differ.
    pub(super) fn zip(&mut self, sequences: Vec<Val>, strict: &Val) -> Result<Val> {
        let strict = self.truth(strict)?;
        let lengths = sequences.iter().map(|sequence| self.length(sequence).map(|length| self.count(length)));
        for pair in lengths.collect::<Result<Vec<_>>>()?.windows(2) {
            let (equal, lenient) = (self.b.binary(Op::Eq, pair[0], pair[1]), self.b.not(strict));
            let ok = self.b.or(equal, lenient);
            let lengths = [Val::int64(pair[0]), Val::int64(pair[1])];
            self.check(ok, "ValueError", "the arguments of `zip` have lengths {} and {}", &lengths);
        }
        Ok(Val::compound(Shape::Zip, sequences))
    }

    /// The item at a position that is known to be within the sequence.
    pub(super) fn item(&mut self, sequence: &Val, position: &Val) -> Result<Val> {
        let (members, index) = (sequence.members(), self.integer(position, "a position")?);
        match sequence.shape() {
            Some(Shape::Tuple(_)) => self.member(&members, position),
            Some(Shape::Range) => Ok(Val::int64(self.b.mul_add(index, sequence.parts[2], sequence.parts[0]))),
            Some(Shape::Enumerate) => {
                let number = self.binary(BinaryOp::Add, &Val::int64(index), &members[1])?;
                Ok(Val::tuple([number, self.item(&members[0], position)?]))
            }
            Some(Shape::Zip) => Ok(Val::tuple(
                members.iter().map(|member| self.item(member, position)).collect::<Result<Vec<_>>>()?,
            )),
            Some(Shape::Reversed) => {
                let length = self.length(&members[0]).map(|length| self.count(length))?;
                let last = self.b.with_constant(Op::Sub, length, 1);
                let mirrored = Val::int64(self.b.binary(Op::Sub, last, index));
                self.item(&members[0], &mirrored)
            }
            _ => {
                let mut array = self.array(sequence)?;
                // A faulted item may run on past a failed check on the length.
                let within = self.b.binary(Op::ULt, index, array.shape[0]);
                array.valid = self.b.and(array.valid, within);
                array.step_into(&mut self.b, 0, index);
                self.element_or_view(&array)
            }
        }
    }

    /// All the items. A sequence whose length is not known until run time must have `expected` of them.
    pub(super) fn items(&mut self, sequence: &Val, expected: Option<usize>) -> Result<Vec<Val>> {
        if let Some(members) = sequence.as_tuple() {
            return Ok(members);
        }
        let count = match (self.length(sequence)?, expected) {
            (Length::Fixed(count), _) => count,
            (Length::Dynamic(length), Some(count)) => {
                let right = self.b.with_constant(Op::Eq, length, count as i64);
                self.check(
                    right,
                    "ValueError",
                    &format!("cannot unpack a sequence of length {{}} into {}", counted(count, "target")),
                    &[Val::int64(length)],
                );
                count
            }
            (Length::Dynamic(length), None) if self.b.int(length).is_some() => {
                let error = self.error(format!("a tuple is needed here, but this is {}", sequence.ty));
                return Err(error.help("`kernel_api.unroll(...)` makes one of it"));
            }
            (Length::Dynamic(_), None) => {
                let error = self.error(format!("the length of {} is not known at compile time", sequence.ty));
                return Err(error.help("go through it with a `for` loop"));
            }
        };
        (0..count).map(|position| self.item(sequence, &Val::int(position))).collect()
    }

    pub(super) fn count(&mut self, length: Length) -> Value {
        match length {
            Length::Fixed(count) => self.b.i64(count as i64),
            Length::Dynamic(count) => count,
        }
    }
}
