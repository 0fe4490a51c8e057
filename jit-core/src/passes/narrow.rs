//! Computes integers in half their bits where the result is the same: when a value is known to fit,
//! or when nothing looks at its upper half.

use crate::analysis::{self, Claims, Interval};
use crate::ir::{Copier, Expr, Inst, Mode, Op, Program, Rewrite, Scalar, Value, copier_field};

/// From 64 bits to 32. `stays` names the operations that are better left wide, such as those that step an address.
pub fn narrow(program: &Program, claims: &[Claims], stays: &dyn Fn(Value) -> bool) -> Program {
    let size = |value: Value| {
        let constant = program.int(value).map(|int| Claims::fitting(Interval::exactly(int)));
        let claims = constant.unwrap_or(claims[value.index()]);
        let [signed, natural, roomy] =
            [Claims::FITS_I32, Claims::FITS_U32, Claims::ROOMY].map(|claim| claims.has(claim));
        Fit { signed, natural, roomy }
    };
    halve(program, Scalar::I32, &size, stays)
}

/// From 32 bits to 16, by what holds in every launch.
pub fn narrow_further(program: &Program, stays: &dyn Fn(Value) -> bool) -> Program {
    let bounds = analysis::bounds(program);
    let size = |value: Value| Fit {
        signed: bounds[value.index()].within(i16::MIN.into(), i16::MAX.into()),
        natural: bounds[value.index()].within(0, u16::MAX.into()),
        roomy: false,
    };
    halve(program, Scalar::I16, &size, stays)
}

fn halve(
    program: &Program,
    half: Scalar,
    fit: &dyn Fn(Value) -> Fit,
    stays: &dyn Fn(Value) -> bool,
) -> Program {
    let cx = Copier::new(program, Mode::Moving);
    let mut pass = Narrower { cx, half, fit, stays, needed: vec![0; program.values.len()] };
    pass.find_needs();
    pass.run()
}

/// How a value fits half of its type.
#[derive(Clone, Copy)]
struct Fit {
    signed: bool,
    natural: bool,
    roomy: bool,
}

struct Narrower<'a> {
    cx: Copier<'a>,
    half: Scalar,
    fit: &'a dyn Fn(Value) -> Fit,
    stays: &'a dyn Fn(Value) -> bool,
    /// How many of each value's low bits something needs. The others may be wrong.
    needed: Vec<u32>,
}

impl<'a> Rewrite<'a> for Narrower<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let &Inst::Let(value) = inst else { return self.copy(inst) };
        let Some(expr) = self.cx.old.expr(value) else { return };
        let Some(op) = self.narrowed(value, expr) else { return self.copy(inst) };
        let half = |pass: &mut Self, operand| {
            let new = pass.cx.value(operand);
            if pass.is_wide(operand) { pass.cx.b.cast(Op::Trunc, new, pass.half) } else { new }
        };
        let operands: Vec<_> = expr.operands().iter().map(|&operand| half(self, operand)).collect();
        let ty = if self.is_wide(value) { self.half.into() } else { self.cx.old.ty(value) };
        let mut new = self.cx.b.emit(op, &operands, ty);
        if self.is_wide(value) {
            new = self.extend(value, new);
        }
        self.cx.bind(value, new);
    }

    fn pack(&mut self, merged: Value, incoming: Value) -> Value {
        if self.is_narrow(merged) { self.cx.b.cast(Op::Trunc, incoming, self.half) } else { incoming }
    }

    fn unpack(&mut self, merged: Value, packed: Value) -> Value {
        if self.is_narrow(merged) { self.extend(merged, packed) } else { packed }
    }
}

impl Narrower<'_> {
    const ALL: u32 = 64;

    fn find_needs(&mut self) {
        let (program, merges) = (self.cx.old, self.cx.old.merges());
        let mut pending = Vec::new();
        program.body.walk(&mut |inst| match inst {
            Inst::Do(_, effect) => effect.each_operand(|operand| pending.push((operand, Self::ALL))),
            Inst::If(branch) => pending.push((branch.cond, Self::ALL)),
            Inst::Loop(repeat) => pending.push((repeat.cond, Self::ALL)),
            Inst::Let(_) | Inst::Scope(..) | Inst::Tile(..) => {}
        });
        while let Some((value, bits)) = pending.pop() {
            // In whole bytes, so that a loop that shifts comes to rest soon.
            let bits = bits.next_multiple_of(8).min(program.ty(value).scalar.bits());
            if bits > self.needed[value.index()] {
                self.needed[value.index()] = bits;
                let bits = self.needed_of_sources(value);
                program.each_source(&merges, value, |source| pending.push((source, bits)));
            }
        }
    }

    fn needed_of_sources(&self, value: Value) -> u32 {
        let (expr, needed) = (self.cx.old.expr(value), self.needed[value.index()]);
        let is_narrowed = expr.map_or(self.is_narrow(value), |expr| self.narrowed(value, expr).is_some());
        let own = match expr {
            _ if self.cx.old.ty(value).scalar.is_float() => Self::ALL,
            Some(expr) if matches!(expr.op, Op::AShr | Op::LShr) => {
                self.shift(expr).map_or(Self::ALL, |count| needed + count)
            }
            Some(expr) if expr.op != Op::Trunc && !self.keeps_low_bits(expr) => Self::ALL,
            _ => needed,
        };
        if is_narrowed { own.min(self.half.bits()) } else { own }
    }

    /// The operation that gives a value from halves of its operands, if there is one.
    fn narrowed(&self, value: Value, expr: Expr) -> Option<Op> {
        if self.keeps_low_bits(expr) {
            return self.is_narrow(value).then_some(expr.op);
        }
        let stays_low = |count| self.needed[value.index()] + count <= self.half.bits();
        let drops_high_bits =
            matches!(expr.op, Op::AShr | Op::LShr) && self.shift(expr).is_some_and(stays_low);
        (drops_high_bits && self.is_narrow(value)).then_some(Op::LShr).or_else(|| self.on_halves(value, expr))
    }

    /// Whether the low bits of the result depend only on as many low bits of the operands.
    fn keeps_low_bits(&self, expr: Expr) -> bool {
        matches!(expr.op, Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Select)
            || (expr.op == Op::Shl && self.shift(expr).is_some())
    }

    /// A shift's count, if it is a constant within a half.
    fn shift(&self, expr: Expr) -> Option<u32> {
        u32::try_from(self.cx.old.int(expr.args[1])?).ok().filter(|&count| count < self.half.bits())
    }

    /// For a merge, or an operation that keeps low bits: whether it is done in a half.
    fn is_narrow(&self, value: Value) -> bool {
        let Fit { signed, natural, .. } = (self.fit)(value);
        self.is_wide(value)
            && !(self.stays)(value)
            && (self.needed[value.index()] <= self.half.bits() || signed || natural)
    }

    /// For any other operation: the one that gives its result from halves, if they all fit.
    fn on_halves(&self, value: Value, expr: Expr) -> Option<Op> {
        let involved = || expr.operands().iter().chain(self.is_wide(value).then_some(&value));
        let signed = involved().all(|&value| (self.fit)(value).signed);
        let natural = involved().all(|&value| (self.fit)(value).natural);
        let (if_signed, if_natural) = match expr.op {
            _ if (self.stays)(value) || !self.is_wide(expr.args[0]) => return None,
            Op::Eq | Op::Ne | Op::ULt | Op::ULe | Op::UMin | Op::UMax => (Some(expr.op), expr.op),
            Op::SLt => (Some(Op::SLt), Op::ULt),
            Op::SLe => (Some(Op::SLe), Op::ULe),
            Op::SMin => (Some(Op::SMin), Op::UMin),
            Op::SMax => (Some(Op::SMax), Op::UMax),
            Op::AShr if self.shift(expr).is_some() => (Some(Op::AShr), Op::LShr),
            Op::LShr if self.shift(expr).is_some() => (None, Op::LShr),
            Op::UDiv | Op::URem if self.cx.old.int(expr.args[1]).is_some() => (None, expr.op),
            // Processors do the rest no faster in 16 bits.
            _ if self.half < Scalar::I32 => return None,
            Op::SToF => (Some(Op::SToF), Op::UToF),
            Op::UDiv | Op::URem | Op::UToF => (None, expr.op),
            Op::FloorDiv | Op::FloorMod | Op::Wrap => return signed.then_some(expr.op),
            _ => return None,
        };
        if_signed.filter(|_| signed).or(natural.then_some(if_natural))
    }

    fn extend(&mut self, old: Value, low: Value) -> Value {
        let op = match (self.fit)(old) {
            Fit { signed: false, natural: true, .. } => Op::ZExt,
            Fit { roomy: true, .. } => Op::Extend,
            Fit { .. } => Op::SExt,
        };
        self.cx.b.cast(op, low, self.cx.old.ty(old))
    }

    fn is_wide(&self, value: Value) -> bool {
        self.cx.old.ty(value).scalar == Scalar::int(2 * self.half.bytes())
    }
}
