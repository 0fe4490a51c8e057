//! Hides from Intel's compiler for CPUs the formulas in the ids that may wrap around.
//!
//! It takes them not to: it turns `if id + offset < limit` into bounds on its loop over the items, and
//! counts `float(id * factor)` up in floats. It leaves alone a formula that is xor-ed with a zero that it
//! cannot see.

use super::assume::Carrier;
use crate::ItemType;
use crate::analysis::Claims;
use crate::ir::{Copier, Expr, Inst, Mode, Op, Program, Rewrite, Value, copier_field};
use crate::signature::{GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD};

/// Also gives the claims on the new values.
pub fn hide_wrapping(program: &Program, claims: &[Claims], item: ItemType) -> (Program, Vec<Claims>) {
    let mut kinds = vec![Kind::Other; program.values.len()];
    for value in (0..).map(Value).take(kinds.len()) {
        let Some(expr) = program.expr(value) else { continue };
        let checked = if expr.op == Op::Trunc { expr.args[0] } else { value };
        let fits = claims[checked.index()].has(Claims::FITS_I32) && program.ty(value).scalar.bytes() >= 4;
        kinds[value.index()] = match expr.operands().iter().map(|operand| kinds[operand.index()]).max() {
            _ if matches!(expr.op, Op::Id(_)) => Kind::Exact,
            Some(Kind::Exact) if is_linear(expr.op) && !fits => Kind::Wraps,
            Some(kind) if is_linear(expr.op) => kind,
            _ => Kind::Other,
        };
    }
    // No variant is built for this word's value, and it is never negative.
    let word = if item.grouped { GLOBAL_RANGE_WORD } else { LOCAL_RANGE_WORD };
    let mut pass =
        Hider { cx: Copier::new(program, Mode::Faithful), kinds, word, carrier: Carrier::new(claims) };
    pass.block(&program.body);
    pass.carrier.finish(pass.cx)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Other,
    /// A sum or a product of an id that is known to fit its type.
    Exact,
    Wraps,
}

struct Hider<'a> {
    cx: Copier<'a>,
    kinds: Vec<Kind>,
    word: usize,
    carrier: Carrier<'a>,
}

impl<'a> Rewrite<'a> for Hider<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            &Inst::Let(value) if let Some(expr) = self.exposing(value) => {
                let operands: Vec<_> = expr.operands().iter().map(|&operand| self.hidden(operand)).collect();
                let new = self.cx.b.emit(expr.op, &operands, self.cx.old.ty(value));
                self.cx.bind(value, new);
            }
            _ => self.copy(inst),
        }
        self.carrier.follow(&mut self.cx, inst);
    }
}

impl Hider<'_> {
    /// The operation that gives `value`, if it would show that an operand had wrapped.
    fn exposing(&self, value: Value) -> Option<Expr> {
        let is_blind = |op| is_linear(op) || matches!(op, Op::And | Op::Or | Op::Xor);
        let wraps = |operand: &Value| self.kinds[operand.index()] == Kind::Wraps;
        self.cx.old.expr(value).filter(|expr| !is_blind(expr.op) && expr.operands().iter().any(wraps))
    }

    fn hidden(&mut self, old: Value) -> Value {
        let new = self.cx.value(old);
        if self.kinds[old.index()] != Kind::Wraps {
            return new;
        }
        let b = &mut self.cx.b;
        let word = b.word(self.word);
        let sign = b.with_constant(Op::AShr, word, 63);
        let zero = b.cast(Op::Trunc, sign, b.ty(new));
        b.binary(Op::Xor, new, zero)
    }
}

fn is_linear(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc)
}
