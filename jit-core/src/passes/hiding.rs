//! Hides from Intel's compiler for CPUs the values that it would reason wrongly about, by mixing in a zero
//! that it cannot see.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::assume::Carrier;
use crate::ItemType;
use crate::analysis::{Claims, LoopScope, Variance};
use crate::ir::{
    Builder, Copier, Effect, Expr, Inst, MathFn, Merge, Mode, Op, Program, Rewrite, Scalar, Type, Value,
    ValueData, copier_field,
};
use crate::signature::{GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD, MAX_EXTENT};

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
    let hides =
        |expr: Expr, position: usize| !is_blind(expr.op) && wraps[expr.args[position].index()] == Some(true);
    hide(program, claims, item, &hides, Loops::default())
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
            || converts_back(program, expr)
            || is_misread_zero(program, expr, position)
    };
    hide(program, &vec![Claims::default(); program.values.len()], item, &hides, Loops::of(program)).0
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

/// What is to be hidden of a program's loops.
#[derive(Default)]
struct Loops {
    /// The parameters that must seem to be updated from themselves in some unknown way. Where it sees how a
    /// result is updated, it may give the wrong last value, or the wrong sign to an integer that is subtracted.
    results: FxHashSet<Value>,
    /// By a parameter, the tests and their outcomes that must seem to change with it. It copies a loop for each answer
    /// to a test that does not change, and then forgets that items differ in which copy they take.
    tests: FxHashMap<Value, Vec<Value>>,
}

impl Loops {
    fn of(program: &Program) -> Self {
        let (variance, own) = (Variance::new(program, 0), computed_from_ids(program));
        let only_chosen = |value: &Value| !variance.is_uniform(*value) && !own[value.index()];
        let mut found = Self::default();
        program.body.walk(&mut |inst| {
            let Inst::Loop(repeat) = inst else { return };
            for (&param, &next) in repeat.params.iter().zip(&repeat.body.yields) {
                let is_plain = match program.expr(next) {
                    Some(Expr { op: Op::Add, args: [a, b, _] }) => a == param && program.is_leaf(b),
                    expr => {
                        program.ty(param).scalar.is_float() && expr.is_some_and(|expr| expr.op != Op::Select)
                    }
                };
                found.results.extend((!is_plain && repeat.head.yields.contains(&param)).then_some(param));
            }
            let stored = stored_again(inst);
            let source = repeat.params.iter().find(|&&param| program.ty(param).scalar != Scalar::Bool);
            if let Some(&source) =
                source.filter(|_| repeat.params.iter().chain(&repeat.results).chain(&stored).any(only_chosen))
            {
                let (scope, mut tests) = (LoopScope::new(repeat), BTreeSet::new());
                let is_fixed = |value: &Value| only_chosen(value) && !scope.holds(*value);
                inst.walk(&mut |inner| {
                    inner.each_use(program, |value| tests.extend(Some(value).filter(is_fixed)))
                });
                found.tests.insert(source, Vec::from_iter(tests));
            }
        });
        found
    }
}

/// Marks the numbers that come from the ids other than by way of a test.
fn computed_from_ids(program: &Program) -> Vec<bool> {
    let (merges, mut users) = (program.merges(), vec![Vec::new(); program.values.len()]);
    for value in (0..).map(Value).take(users.len()) {
        program.each_source(&merges, value, |source| users[source.index()].push(value));
    }
    program.body.walk(&mut |inst| {
        if let Inst::Do(Some(result), effect) = inst {
            effect.access().iter().for_each(|access| users[access.index.index()].push(*result));
        }
    });
    let mut marked = vec![false; users.len()];
    let mut pending: Vec<_> =
        program.leaves().filter(|(_, op)| matches!(op, Op::Id(_))).map(|(id, _)| id).collect();
    while let Some(value) = pending.pop() {
        if program.ty(value).scalar != Scalar::Bool && !std::mem::replace(&mut marked[value.index()], true) {
            pending.append(&mut users[value.index()]);
        }
    }
    marked
}

/// Whether an integer that came from a float becomes one again. It would keep the sign of a zero.
fn converts_back(program: &Program, expr: Expr) -> bool {
    let resizes = |expr: &Expr| matches!(expr.op, Op::Trunc | Op::SExt | Op::Extend | Op::ZExt);
    let mut sources = std::iter::successors(Some(expr), |expr| program.expr(expr.args[0])).skip(1);
    matches!(expr.op, Op::SToF | Op::UToF)
        && sources
            .find(|source| !resizes(source))
            .is_some_and(|source| matches!(source.op, Op::FToS | Op::FToU))
}

/// Whether an operand is the zero of `0 - x` or of `0.0 / x`. It takes the first never to have the sign of `x`,
/// as the least integer's does, and may take the second never to be NaN.
fn is_misread_zero(program: &Program, expr: Expr, position: usize) -> bool {
    matches!((expr.op, position), (Op::Sub | Op::FDiv, 0)) && program.bits(expr.args[0]) == Some(0)
}

/// What a loop without barriers stores again and again to one element.
fn stored_again(inst: &Inst) -> Vec<Value> {
    let mut values = Vec::new();
    if let Inst::Loop(repeat) = inst
        && !inst.has_barrier()
    {
        let scope = LoopScope::new(repeat);
        inst.walk(&mut |inner| {
            if let Inst::Do(_, Effect::Store(access, value)) = *inner
                && !scope.holds(access.index)
            {
                values.push(value);
            }
        });
    }
    values
}

/// The tests that end the loops which store again and again to one element.
///
/// If it can count their trips, it stores only the last value, and may get that wrong.
fn exits(program: &Program) -> FxHashSet<Expr> {
    let mut found = FxHashSet::default();
    program.body.walk(&mut |inst| {
        let Inst::Loop(repeat) = inst else { return };
        if !stored_again(inst).is_empty() {
            found.extend(program.expr(repeat.cond).filter(|test| test.op.compares_integers()));
        }
    });
    found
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
    loops: Loops,
) -> (Program, Vec<Claims>) {
    let mut pass = Hider {
        cx: Copier::new(program, Mode::Faithful),
        hides,
        loops,
        present: FxHashMap::default(),
        item,
        carrier: Carrier::new(claims),
    };
    pass.block(&program.body);
    pass.carrier.finish(pass.cx)
}

struct Hider<'a> {
    cx: Copier<'a>,
    hides: &'a dyn Fn(Expr, usize) -> bool,
    loops: Loops,
    /// What the parameters became, while their loop is open.
    present: FxHashMap<Value, Value>,
    item: ItemType,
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
            Inst::Loop(ref repeat) => {
                let tests: Vec<_> = repeat
                    .params
                    .iter()
                    .filter_map(|param| self.loops.tests.get(param))
                    .flatten()
                    .copied()
                    .collect();
                let outside = self.cx.values(&tests);
                self.copy(inst);
                self.cx.bind_all(&tests, &outside);
            }
            _ => self.copy(inst),
        }
        self.carrier.follow(&mut self.cx, inst);
    }

    fn pack(&mut self, merged: Value, incoming: Value) -> Value {
        let present = self.present.remove(&merged).filter(|_| self.loops.results.contains(&merged));
        present.map_or(incoming, |present| {
            let nothing = self.nothing_of(present);
            on_bits(&mut self.cx.b, Op::Or, incoming, nothing)
        })
    }

    fn unpack(&mut self, merged: Value, packed: Value) -> Value {
        self.present.insert(merged, packed);
        for test in self.loops.tests.get(&merged).cloned().unwrap_or_default() {
            let (nothing, fixed) = (self.nothing_of(packed), self.cx.value(test));
            let b = &mut self.cx.b;
            let bits = b.cast(Op::Bitcast, nothing, Scalar::int(b.ty(nothing).scalar.bytes()));
            let never = b.with_constant(Op::Ne, bits, 0);
            let mask = b.cast(Op::ZExt, never, Scalar::I64);
            let changing = on_bits(b, Op::Xor, fixed, mask);
            self.cx.bind(test, changing);
        }
        packed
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
            let zero = self.zero();
            let mask = self.cx.b.with_constant(Op::Or, zero, flips as i64);
            *operand = on_bits(&mut self.cx.b, Op::Xor, *operand, mask);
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

    /// A zero that seems to depend on `source`.
    fn nothing_of(&mut self, source: Value) -> Value {
        let zero = self.zero();
        on_bits(&mut self.cx.b, Op::And, source, zero)
    }

    /// The top two bits of an extent that no variant is built for. It would branch on a sign alone.
    fn zero(&mut self) -> Value {
        let b = &mut self.cx.b;
        let (word, less) = if self.item.grouped { (GLOBAL_RANGE_WORD, 1) } else { (LOCAL_RANGE_WORD, 0) };
        let extent = b.word(word);
        let below_limit = b.with_constant(Op::Sub, extent, less);
        b.with_constant(Op::AShr, below_limit, MAX_EXTENT.ilog2().into())
    }
}

/// Does a bitwise operation on a value of any type and the low bits of `mask`.
fn on_bits(b: &mut Builder, op: Op, value: Value, mask: Value) -> Value {
    let ty = b.ty(value);
    let [bits, mask] = [value, mask].map(|operand| {
        let ty = b.ty(operand).scalar;
        b.cast(Op::Bitcast, operand, if ty.is_float() { Scalar::int(ty.bytes()) } else { ty })
    });
    let mask = b.cast(Op::Trunc, mask, b.ty(bits));
    let result = b.binary(op, bits, mask);
    b.cast(Op::Bitcast, result, ty)
}

fn is_linear(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc)
}
