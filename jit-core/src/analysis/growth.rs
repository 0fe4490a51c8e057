//! How much one pass through a loop can add to a running total.

use super::Interval;
use crate::ir::{Merge, Op, Program, Value};

/// The most values that are looked through.
const BUDGET: usize = 256;

/// The least and the most that is added.
pub type Growth = (i128, i128);

pub struct Tracer<'a> {
    pub program: &'a Program,
    pub merges: &'a [Option<Merge>],
    pub bounds: &'a [Interval],
    /// For the parameters of inner loops, what all their passes add.
    pub totals: &'a [Option<Growth>],
}

impl Tracer<'_> {
    /// What `value` is more than `param`, if it is that parameter with only sums and choices since.
    pub fn growth(&self, value: Value, param: Value) -> Option<Growth> {
        self.trace(value, param, &mut { BUDGET })
    }

    fn trace(&self, value: Value, param: Value, budget: &mut usize) -> Option<Growth> {
        // What was made before the parameter cannot come from it.
        if value <= param {
            return (value == param).then_some((0, 0));
        }
        *budget = budget.checked_sub(1)?;
        let mut trace = |value| self.trace(value, param, budget);
        let plus = |(a, b): Growth, (c, d): Growth| Some((a.checked_add(c)?, b.checked_add(d)?));
        let bounds = |value: Value| self.bounds[value.index()].signed();
        let either = |a: Growth, b: Growth| (a.0.min(b.0), a.1.max(b.1));
        match (self.program.expr(value).map(|expr| (expr.op, expr.args)), self.merges[value.index()]) {
            (Some((Op::Add, [a, b, _])), _) => {
                [(a, b), (b, a)].into_iter().find_map(|(total, step)| plus(trace(total)?, bounds(step)))
            }
            (Some((Op::Sub, [a, b, _])), _) => plus(trace(a)?, (-bounds(b).1, -bounds(b).0)),
            (_, Some(Merge { cond: None, inputs: [init, _] })) => {
                plus(trace(init)?, self.totals[value.index()]?)
            }
            (_, Some(Merge { inputs: [a, b], .. })) if a == b => trace(a),
            (Some((Op::Select, [_, a, b])), _) | (_, Some(Merge { inputs: [a, b], .. })) => {
                Some(either(trace(a)?, trace(b)?))
            }
            _ => None,
        }
    }
}
