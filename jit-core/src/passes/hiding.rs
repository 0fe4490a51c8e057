//! Hides from Intel's compiler for CPUs the values that it would reason wrongly about, by an xor with a zero
//! that it cannot see.

use rustc_hash::FxHashSet;

use super::assume::Carrier;
use crate::ItemType;
use crate::analysis::Claims;
use crate::ir::{
    Copier, Expr, Inst, Merge, Mode, Op, Program, Rewrite, Scalar, Value, ValueData, copier_field,
};
use crate::signature::{GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD};

/// It takes a formula in the ids not to wrap around: it turns `if id + offset < limit` into bounds on its loop
/// over the items, and counts `float(id * factor)` up in floats. Also gives the claims on the new values.
pub fn hide_wrapping(program: &Program, claims: &[Claims], item: ItemType) -> (Program, Vec<Claims>) {
    // `None` for what is no such formula, and else whether it may wrap.
    let mut wraps: Vec<Option<bool>> = vec![None; program.values.len()];
    for value in (0..).map(Value).take(wraps.len()) {
        let Some(expr) = program.expr(value) else { continue };
        let checked = if expr.op == Op::Trunc { expr.args[0] } else { value };
        let fits = claims[checked.index()].has(Claims::FITS_I32) && program.ty(value).scalar >= Scalar::I32;
        let before = expr.operands().iter().filter_map(|operand| wraps[operand.index()]).max();
        wraps[value.index()] = match expr.op {
            Op::Id(_) => Some(false),
            op => before.filter(|_| is_linear(op)).map(|wrapped| wrapped || !fits),
        };
    }
    let is_blind = |op| is_linear(op) || matches!(op, Op::And | Op::Or | Op::Xor);
    hide(program, claims, item, &|expr, position| {
        !is_blind(expr.op) && wraps[expr.args[position].index()] == Some(true)
    })
}

/// Around a minimum or a maximum it moves scalar code into vector registers, and there gets `~` wrong, which it
/// also finds in differences such as `n - 1 - x`. It sees neither in a choice by a test of a hidden value.
pub fn hide_extremes(program: Program, item: ItemType) -> Program {
    let inverts = |data: &ValueData| match data.expr {
        _ if data.ty.scalar == Scalar::Bool => false,
        Some(Expr { op: Op::Mul, args }) => program.int(args[1]).is_some_and(|factor| factor < 0),
        expr => expr.is_some_and(|expr| matches!(expr.op, Op::Xor | Op::Sub | Op::FloorDiv | Op::FloorMod)),
    };
    if !program.values.iter().any(inverts) {
        return program;
    }
    let program = &program;
    let (merges, mut tests) = (program.merges(), FxHashSet::default());
    for value in (0..).map(Value).take(merges.len()) {
        let select = program
            .operands_of(value, Op::Select)
            .map(|[cond, a, b]| Merge { cond: Some(cond), inputs: [a, b] });
        let Some(Merge { cond: Some(cond), inputs }) = select.or(merges[value.index()]) else { continue };
        let chooses_operand = |test: &Expr| {
            test.op.compares_integers()
                && test
                    .operands()
                    .iter()
                    .any(|operand| inputs.contains(operand) && program.int(*operand).is_none())
        };
        tests.extend(program.expr(program.negated(cond).unwrap_or(cond)).filter(chooses_operand));
    }
    let is_test = |expr: Expr| test_of(expr.op).is_some() || tests.contains(&expr);
    let hides =
        |expr: Expr, position| is_test(expr) && position == usize::from(program.int(expr.args[0]).is_some());
    hide(program, &vec![Claims::default(); merges.len()], item, &hides).0
}

/// The comparison that is true when a minimum or a maximum is its first operand, and whether its sides are swapped.
fn test_of(op: Op) -> Option<(Op, bool)> {
    [
        (Op::SMin, Op::SLt, false),
        (Op::SMax, Op::SLt, true),
        (Op::UMin, Op::ULt, false),
        (Op::UMax, Op::ULt, true),
    ]
    .into_iter()
    .find_map(|(extreme, test, swapped)| (extreme == op).then_some((test, swapped)))
}

/// `hides` says whether the operand at a position is to be hidden from an operation.
fn hide(
    program: &Program,
    claims: &[Claims],
    item: ItemType,
    hides: &dyn Fn(Expr, usize) -> bool,
) -> (Program, Vec<Claims>) {
    // No variant is built for this word's value, and it is never negative.
    let word = if item.grouped { GLOBAL_RANGE_WORD } else { LOCAL_RANGE_WORD };
    let mut pass =
        Hider { cx: Copier::new(program, Mode::Faithful), hides, word, carrier: Carrier::new(claims) };
    pass.block(&program.body);
    pass.carrier.finish(pass.cx)
}

struct Hider<'a> {
    cx: Copier<'a>,
    hides: &'a dyn Fn(Expr, usize) -> bool,
    word: usize,
    carrier: Carrier<'a>,
}

impl<'a> Rewrite<'a> for Hider<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        match *inst {
            Inst::Let(value) if let Some(expr) = self.cx.old.expr(value) => {
                let operands: Vec<_> =
                    (0..expr.op.arity()).map(|position| self.operand(expr, position)).collect();
                let plain = self.cx.values(expr.operands());
                let b = &mut self.cx.b;
                let new = match test_of(expr.op).filter(|_| operands != plain) {
                    Some((test, swapped)) => {
                        let first =
                            b.binary(test, operands[usize::from(swapped)], operands[usize::from(!swapped)]);
                        b.select(first, plain[0], plain[1])
                    }
                    None => b.emit(expr.op, &operands, self.cx.old.ty(value)),
                };
                self.cx.bind(value, new);
            }
            _ => self.copy(inst),
        }
        self.carrier.follow(&mut self.cx, inst);
    }
}

impl Hider<'_> {
    fn operand(&mut self, expr: Expr, position: usize) -> Value {
        let new = self.cx.value(expr.args[position]);
        if !(self.hides)(expr, position) {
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
