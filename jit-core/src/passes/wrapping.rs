//! Keeps Intel's compiler for CPUs from misreading a test on an id that has wrapped around.
//!
//! It turns a kernel's opening `if id + offset < limit` into bounds on its loop over the items, as
//! if the sum could not overflow. It leaves alone a kernel that opens with a side effect.

use super::polls::read_stop_word;
use crate::analysis::{self, Claims, Variance};
use crate::ir::{Copier, Expr, Inst, Mode, Op, Program, Rewrite, Value};

/// Whether a signed comparison looks at a formula in the ids that may wrap around.
pub fn compares_wrapped_ids(program: &Program, claims: &[Claims]) -> bool {
    let (variance, mut compared) = (Variance::hopeful(program, 0), Vec::new());
    program.body.walk(&mut |inst| {
        let &Inst::Let(value) = inst else { return };
        let signed = program.expr(value).filter(|expr| matches!(expr.op, Op::SLt | Op::SLe));
        compared.extend(signed.iter().flat_map(Expr::operands));
    });
    let formulas = analysis::slice(program, compared, |value| {
        variance.follows_ids(value) && !variance.is_uniform(value)
    });
    let is_huge = |value: &Value| program.int(*value).is_some_and(|int| int.unsigned_abs() > 1 << 62);
    let wraps = |expr: Expr| match expr.op {
        Op::Trunc => !claims[expr.args[0].index()].has(Claims::FITS_I32),
        _ => expr.operands().iter().any(is_huge),
    };
    (0..)
        .map(Value)
        .zip(formulas)
        .any(|(value, is_formula)| is_formula && program.expr(value).is_some_and(wraps))
}

pub fn open_with_effect(program: &Program) -> Program {
    let mut cx = Copier::new(program, Mode::Trusting);
    read_stop_word(&mut cx.b);
    cx.run()
}
