//! Computes int64 values in 32 bits where the result is the same: when a value is known to fit,
//! or when nothing looks at its upper half.

use crate::analysis::{Claims, Interval};
use crate::ir::{Copier, Expr, Inst, Mode, Op, Program, Rewrite, Scalar, Value, copier_field};

/// `stays` names the operations that are better left wide, such as those that step an address.
pub fn narrow(program: &Program, claims: &[Claims], stays: &dyn Fn(Value) -> bool) -> Program {
    let mut pass = Narrower {
        cx: Copier::new(program, Mode::Moving),
        claims,
        stays,
        watched: vec![false; claims.len()],
    };
    pass.find_watched();
    pass.run()
}

struct Narrower<'a> {
    cx: Copier<'a>,
    claims: &'a [Claims],
    stays: &'a dyn Fn(Value) -> bool,
    /// Whether something needs the value's upper half.
    watched: Vec<bool>,
}

impl<'a> Rewrite<'a> for Narrower<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let &Inst::Let(value) = inst else { return self.copy(inst) };
        let Some(expr) = self.cx.old.expr(value) else { return };
        let op = if self.keeps_low_bits(expr) {
            self.is_narrow(value).then_some(expr.op)
        } else {
            self.on_halves(value, expr)
        };
        let Some(op) = op else { return self.copy(inst) };
        let half = |pass: &mut Self, operand| {
            let new = pass.cx.value(operand);
            if pass.is_wide(operand) { pass.cx.b.cast(Op::Trunc, new, Scalar::I32) } else { new }
        };
        let operands: Vec<_> = expr.operands().iter().map(|&operand| half(self, operand)).collect();
        let ty = if self.is_wide(value) { Scalar::I32.into() } else { self.cx.old.ty(value) };
        let mut new = self.cx.b.emit(op, &operands, ty);
        if self.is_wide(value) {
            new = self.extend(value, new);
        }
        self.cx.bind(value, new);
    }

    fn pack(&mut self, merged: Value, incoming: Value) -> Value {
        if self.is_narrow(merged) { self.cx.b.cast(Op::Trunc, incoming, Scalar::I32) } else { incoming }
    }

    fn unpack(&mut self, merged: Value, packed: Value) -> Value {
        if self.is_narrow(merged) { self.extend(merged, packed) } else { packed }
    }
}

impl Narrower<'_> {
    fn find_watched(&mut self) {
        let (program, merges) = (self.cx.old, self.cx.old.merges());
        let mut pending = Vec::new();
        program.body.walk(&mut |inst| match inst {
            &Inst::Let(value) => {
                let reads_all = |expr: &Expr| {
                    expr.op != Op::Trunc
                        && !self.keeps_low_bits(*expr)
                        && self.on_halves(value, *expr).is_none()
                };
                pending.extend(program.expr(value).filter(reads_all).iter().flat_map(Expr::operands));
            }
            Inst::Do(_, effect) => effect.each_operand(|operand| pending.push(operand)),
            Inst::If(_) | Inst::Loop(_) | Inst::Scope(..) | Inst::Tile(..) => {}
        });
        while let Some(value) = pending.pop() {
            let passes_on = program.expr(value).is_none_or(|expr| self.keeps_low_bits(expr));
            if !std::mem::replace(&mut self.watched[value.index()], true)
                && passes_on
                && !self.is_narrow(value)
            {
                program.each_source(&merges, value, |source| pending.push(source));
            }
        }
    }

    /// Whether the low half of the result depends only on the low halves of the operands.
    fn keeps_low_bits(&self, expr: Expr) -> bool {
        matches!(expr.op, Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Select)
            || (expr.op == Op::Shl && self.is_short_shift(expr))
    }

    fn is_short_shift(&self, expr: Expr) -> bool {
        self.cx.old.int(expr.args[1]).is_some_and(|count| (0..32).contains(&count))
    }

    /// For a merge, or an operation that keeps low bits: whether it is done in 32 bits.
    fn is_narrow(&self, value: Value) -> bool {
        self.is_wide(value)
            && !(self.stays)(value)
            && (!self.watched[value.index()] || self.fits(value) != Claims::default())
    }

    /// For any other operation: the one that gives its result from 32-bit operands, if they all fit.
    fn on_halves(&self, value: Value, expr: Expr) -> Option<Op> {
        let involved = expr.operands().iter().chain(self.is_wide(value).then_some(&value));
        let all = involved.fold(Claims::FITS_I32 | Claims::FITS_U32, |all, &value| all & self.fits(value));
        let (signed, natural) = (all.has(Claims::FITS_I32), all.has(Claims::FITS_U32));
        let (if_signed, if_natural) = match expr.op {
            _ if (self.stays)(value) || !self.is_wide(expr.args[0]) => return None,
            Op::Eq | Op::Ne | Op::ULt | Op::ULe | Op::UMin | Op::UMax => (Some(expr.op), expr.op),
            Op::SLt => (Some(Op::SLt), Op::ULt),
            Op::SLe => (Some(Op::SLe), Op::ULe),
            Op::SMin => (Some(Op::SMin), Op::UMin),
            Op::SMax => (Some(Op::SMax), Op::UMax),
            Op::SToF => (Some(Op::SToF), Op::UToF),
            Op::AShr if self.is_short_shift(expr) => (Some(Op::AShr), Op::LShr),
            Op::LShr if self.is_short_shift(expr) => (None, Op::LShr),
            Op::UDiv | Op::URem | Op::UToF => (None, expr.op),
            Op::FloorDiv | Op::FloorMod | Op::Wrap => return signed.then_some(expr.op),
            _ => return None,
        };
        if_signed.filter(|_| signed).or(natural.then_some(if_natural))
    }

    fn extend(&mut self, old: Value, low: Value) -> Value {
        let signed = if self.claims[old.index()].has(Claims::ROOMY) { Op::Extend } else { Op::SExt };
        let op = if self.fits(old) == Claims::FITS_U32 { Op::ZExt } else { signed };
        self.cx.b.cast(op, low, Scalar::I64)
    }

    fn fits(&self, value: Value) -> Claims {
        let constant = self.cx.old.int(value).map(|int| Claims::fitting(Interval::exactly(int)));
        constant.unwrap_or(self.claims[value.index()]) & (Claims::FITS_I32 | Claims::FITS_U32)
    }

    fn is_wide(&self, value: Value) -> bool {
        self.cx.old.ty(value).scalar == Scalar::I64
    }
}
