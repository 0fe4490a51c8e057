//! Estimates how far apart the integers of neighbouring items are, where [`Variance`] knows no stride.

use crate::analysis::Variance;
use crate::ir::{Expr, MAX_INTERLEAVE, Merge, Op, Program, Value};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Spacing {
    /// At most about this much, away from the edges.
    Within(u64),
    /// A multiple of something that is only known at run time, such as the length of a row.
    Scaled,
    /// It depends on what each item loads or computes.
    Unknown,
}

impl Spacing {
    pub fn is_close(self) -> bool {
        self <= Self::Within(MAX_INTERLEAVE as u64)
    }
}

pub(super) struct Spacings {
    spacings: Vec<Spacing>,
    steady: Vec<bool>,
}

impl Spacings {
    pub fn new(program: &Program, variance: &Variance) -> Self {
        let (merges, mut table) = (program.merges(), Self { spacings: Vec::new(), steady: Vec::new() });
        for value in (0..program.values.len() as u32).map(Value) {
            let (spacing, steady) = if let Some(stride) = variance.stride(value) {
                (Spacing::Within(stride.unsigned_abs()), true)
            } else if let Some(expr) = program.expr(value) {
                let clamps = matches!(expr.op, Op::SMin | Op::SMax | Op::Add | Op::Sub)
                    && expr.operands().iter().all(|&operand| table.is_steady(operand));
                (table.of_operation(program, expr), clamps || variance.is_affine(value))
            } else if let Some(start) = counter_start(program, variance, value, merges[value.index()]) {
                (table.of(start), table.is_steady(start))
            } else {
                (Spacing::Unknown, false)
            };
            table.spacings.push(spacing);
            table.steady.push(steady);
        }
        table
    }

    pub fn of(&self, value: Value) -> Spacing {
        self.spacings[value.index()]
    }

    /// Whether it is linear in the id, but for being clamped.
    pub fn is_steady(&self, value: Value) -> bool {
        self.steady[value.index()]
    }

    fn of_operation(&self, program: &Program, Expr { op, args }: Expr) -> Spacing {
        use Op::*;
        let [a, b, c] = args.map(|operand| self.of(operand));
        let same = Spacing::Within(0);
        if matches!(op, Mul | Shl) && a.min(b) == same {
            let factor =
                program.int(args[1]).map(|n| if op == Shl { 1 << (n & 63) } else { n.unsigned_abs() });
            match (a.max(b), factor) {
                (Spacing::Within(step), Some(factor)) => Spacing::Within(step.saturating_mul(factor)),
                (other, _) => other.max(Spacing::Scaled),
            }
        } else if matches!(op, Add | Sub | SMin | SMax | UMin | UMax | Wrap) {
            a.max(b)
        } else if matches!(op, Trunc | SExt | ZExt)
            || (matches!(op, FloorDiv | FloorMod | UDiv | URem | AShr | LShr | And | Or | Xor) && b == same)
        {
            a
        } else if op == Select {
            b.max(c).max(Spacing::Within(1))
        } else {
            Spacing::Unknown
        }
    }
}

/// The first value of a loop's parameter, if every item adds the same to it on each pass.
fn counter_start(
    program: &Program,
    variance: &Variance,
    param: Value,
    merge: Option<Merge>,
) -> Option<Value> {
    let [start, next] = merge.filter(|merge| merge.cond.is_none())?.inputs;
    let step = program.expr(next).filter(|step| matches!(step.op, Op::Add | Op::AddSat))?;
    let [a, b, _] = step.args;
    [(a, b), (b, a)]
        .iter()
        .any(|&(own, added)| own == param && variance.stride(added) == Some(0))
        .then_some(start)
}
