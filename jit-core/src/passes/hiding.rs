//! Hides from Intel's compiler for CPUs the values that it would reason wrongly about, by an xor with a zero
//! that it cannot see.

use rustc_hash::FxHashSet;

use super::assume::Carrier;
use crate::ItemType;
use crate::analysis::{self, Claims};
use crate::ir::{
    Builder, Copier, Effect, Expr, Inst, MathFn, Merge, Mode, Op, Program, Rewrite, Scalar, Type, Value,
    ValueData, copier_field,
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

/// Hides all else that it gets wrong, once the program has its final loops and choices.
pub fn hide_hazards(program: &Program, item: ItemType) -> Program {
    let (extremes, exits) = (extremes(program), exits(program));
    let meets = program.body.any_effect(Effect::is_barrier);
    let hides = |expr: Expr, position: usize| {
        let is_constant = |position: usize| program.bits(expr.args[position]).is_some();
        (extremes.contains(&expr) && position == usize::from(is_constant(0)))
            || (exits.contains(&expr) && !is_constant(position))
            || (meets && negates(program, expr, position))
    };
    hide(program, &vec![Claims::default(); program.values.len()], item, &hides).0
}

/// The minimums and maximums, and the tests that would become one, if the program may have a `~`.
///
/// Around those it moves scalar code into vector registers, and there gets `~` wrong, which it also finds in
/// differences such as `n - 1 - x`.
fn extremes(program: &Program) -> FxHashSet<Expr> {
    let inverts = |data: &ValueData| match data.expr {
        _ if data.ty.scalar == Scalar::Bool => false,
        Some(Expr { op: Op::Mul, args }) => program.int(args[1]).is_some_and(|factor| factor < 0),
        expr => expr.is_some_and(|expr| matches!(expr.op, Op::Xor | Op::Sub | Op::FloorDiv | Op::FloorMod)),
    };
    let mut found = FxHashSet::default();
    if !program.values.iter().any(inverts) {
        return found;
    }
    for (value, merge) in (0..).map(Value).zip(program.merges()) {
        found.extend(program.expr(value).filter(|expr| test_of(expr.op).is_some()));
        let select = program
            .operands_of(value, Op::Select)
            .map(|[cond, a, b]| Merge { cond: Some(cond), inputs: [a, b] });
        let Some(Merge { cond: Some(cond), inputs }) = select.or(merge) else { continue };
        let is_chosen = |operand: &Value| inputs.contains(operand) && program.int(*operand).is_none();
        let chooses_operand =
            |test: &Expr| test.op.compares_integers() && test.operands().iter().any(is_chosen);
        found.extend(program.expr(program.negated(cond).unwrap_or(cond)).filter(chooses_operand));
    }
    found
}

/// The tests that end the loops that have results.
///
/// Where it can count a loop's trips, it may give the wrong last value of a variable, or the wrong sign to what
/// is subtracted under a condition.
fn exits(program: &Program) -> FxHashSet<Expr> {
    let mut conds = Vec::new();
    program.body.walk(&mut |inst| {
        if let Inst::Loop(repeat) = inst
            && !repeat.results.is_empty()
        {
            conds.push(repeat.cond);
        }
    });
    let is_part = |value: Value| program.ty(value).scalar == Scalar::Bool && program.expr(value).is_some();
    let parts =
        (0..).map(Value).zip(analysis::slice(program, conds, is_part)).filter(|(_, is_part)| *is_part);
    parts.filter_map(|(value, _)| program.expr(value)).filter(|expr| expr.op.compares_integers()).collect()
}

/// Whether an operand is negated, or is a constant that makes its operation a negation.
///
/// Across a barrier it takes a negated float to be the same for all items.
fn negates(program: &Program, expr: Expr, position: usize) -> bool {
    let operand = expr.args[position];
    let constant = || program.bits(operand).map(|bits| program.ty(operand).scalar.float(bits));
    match (expr.op, position) {
        (Op::FMul | Op::FDiv | Op::MulAdd | Op::Math(MathFn::Fma), 0 | 1) => constant() == Some(-1.0),
        (Op::FSub, 0) => constant() == Some(0.0),
        (op, _) => op == Op::FNeg,
    }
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
                let new = self.operation(expr, self.cx.old.ty(value));
                self.cx.bind(value, new);
            }
            _ => self.copy(inst),
        }
        self.carrier.follow(&mut self.cx, inst);
    }
}

impl Hider<'_> {
    fn operation(&mut self, expr: Expr, ty: Type) -> Value {
        let plain = self.cx.values(expr.operands());
        let flips = if expr.op == Op::FNeg { ty.scalar.float_bits(-0.0) } else { 0 };
        let mut operands = plain.clone();
        for (_, operand) in
            operands.iter_mut().enumerate().filter(|&(position, _)| (self.hides)(expr, position))
        {
            *operand = flipped(&mut self.cx.b, *operand, flips, self.word);
        }
        let b = &mut self.cx.b;
        match test_of(expr.op) {
            _ if operands == plain => b.emit(expr.op, &plain, ty),
            _ if expr.op == Op::FNeg => operands[0],
            Some((test, swapped)) => {
                let first = b.binary(test, operands[usize::from(swapped)], operands[usize::from(!swapped)]);
                b.select(first, plain[0], plain[1])
            }
            None => b.emit(expr.op, &operands, ty),
        }
    }
}

/// A value with some bits flipped, by a mask that seems to depend on the sign of a word.
fn flipped(b: &mut Builder, value: Value, flips: u64, word: usize) -> Value {
    let (ty, word) = (b.ty(value), b.word(word));
    let int = Scalar::int(ty.scalar.bytes());
    let sign = b.with_constant(Op::AShr, word, 63);
    let (zero, bits) = (b.cast(Op::Trunc, sign, int), b.cast(Op::Bitcast, value, int));
    let mask = b.with_constant(Op::Or, zero, flips as i64);
    let hidden = b.binary(Op::Xor, bits, mask);
    b.cast(Op::Bitcast, hidden, ty)
}

fn is_linear(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc)
}
