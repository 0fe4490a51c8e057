//! Facts about a program, kept in tables beside it.

mod growth;
mod interval;
mod ranges;
mod reductions;
mod region;
mod sums;
mod trips;
mod variance;

pub use interval::Interval;
pub use ranges::{Claims, bounds, claims};
pub use reductions::{Reduction, reductions};
pub use region::Region;
pub use sums::Sum;
pub use trips::{Counter, LoopScope, trip_count};
pub use variance::Variance;

use crate::ir::{Inst, Program, Value};

/// Marks `roots` and everything that they are computed from, stopping where `follows` says so.
pub fn slice(
    program: &Program,
    roots: impl IntoIterator<Item = Value>,
    follows: impl Fn(Value) -> bool,
) -> Vec<bool> {
    let merges = program.merges();
    let mut marked = vec![false; program.values.len()];
    let mut pending: Vec<_> = roots.into_iter().collect();
    while let Some(value) = pending.pop() {
        if follows(value) && !std::mem::replace(&mut marked[value.index()], true) {
            program.each_source(&merges, value, |source| pending.push(source));
        }
    }
    marked
}

/// Marks the indices of accesses and what they are computed from, as far as `follows` goes.
pub fn addresses(program: &Program, follows: impl Fn(Value) -> bool) -> Vec<bool> {
    let mut indices = Vec::new();
    program.body.walk(&mut |inst| {
        if let Inst::Do(_, effect) = inst {
            indices.extend(effect.access().map(|access| access.index));
        }
    });
    slice(program, indices, follows)
}

/// Roughly the time that one pass through an instruction takes, in additions.
pub fn cost(program: &Program, inst: &Inst) -> usize {
    let mut total = 0;
    inst.walk(&mut |inst| {
        total +=
            inst.results().first().and_then(|&value| program.expr(value)).map_or(1, |expr| expr.op.cost());
    });
    total
}
