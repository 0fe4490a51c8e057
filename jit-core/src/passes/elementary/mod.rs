//! Writes out the functions for which a call costs a CPU as much as the function itself.
//!
//! Arguments that are rare and awkward still go to the C library. Each polynomial is a minimax fit for the
//! relative error of its function, over the range of the reduced argument, with the highest power first.

mod exponential;
mod floats;
mod logarithm;
mod trigonometric;

use floats::Floats;

use crate::analysis::Variance;
use crate::ir::{Copier, Expr, Inst, MathFn, Mode, Op, Program, Rewrite, Scalar, Value, copier_field};
use crate::pipeline::Cpu;

/// Further calls stay calls, as that much code would no longer fit the processor's caches.
const MOST_COPIES: usize = 128;

/// `axis` is that of the lanes, if items will become lanes.
pub fn inline_elementary(program: &Program, cpu: Cpu, axis: Option<u8>) -> Program {
    let wide = axis.filter(|_| cpu.has_masks()).map(|axis| Variance::new(program, axis));
    Inliner { cx: Copier::new(program, Mode::Moving), fuses: cpu.fuses(), wide, left: MOST_COPIES }.run()
}

struct Inliner<'a> {
    cx: Copier<'a>,
    fuses: bool,
    /// Given with AVX-512's vectors. For fewer lanes, the library keeps up on most functions.
    wide: Option<Variance>,
    left: usize,
}

impl<'a> Rewrite<'a> for Inliner<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let (&Inst::Let(value), 1..) = (inst, self.left) else { return self.copy(inst) };
        let Some(expr @ Expr { op: Op::Math(function), .. }) = self.cx.old.expr(value) else {
            return self.copy(inst);
        };
        let (operands, ty) = (self.cx.values(expr.operands()), self.cx.old.ty(value).scalar);
        let (f, single) = (&mut Floats { b: &mut self.cx.b, ty }, ty == Scalar::F32);
        let is_wide = self.wide.as_ref().is_some_and(|variance| variance.stride(value) != Some(0));
        let (result, special) = match (function, &operands[..]) {
            (MathFn::Fmod, &[x, y]) => fmod(f, x, y),
            _ if !self.fuses => return self.copy(inst),
            (MathFn::Exp, &[x]) if single || is_wide => (f.exp(x), f.b.bool(false)),
            (MathFn::Log, &[x]) if single || is_wide => f.log(x),
            (MathFn::Tanh, &[x]) if single || is_wide => (f.tanh(x), f.b.bool(false)),
            (MathFn::Sin, &[x]) if is_wide => f.sin(x),
            (MathFn::Cos, &[x]) if is_wide => f.cos(x),
            (MathFn::Erf, &[x]) if single && is_wide => (f.single_erf(x), f.b.bool(false)),
            (MathFn::Pow, &[x, y]) if single && is_wide => f.single_pow(x, y),
            _ => return self.copy(inst),
        };
        let result = f.b.rarely(special, vec![result], |b| vec![b.emit(expr.op, &operands, ty)]);
        self.left -= 1;
        self.cx.bind(value, result[0]);
    }
}

/// Exact, unless the second result is true. While the quotient is an exact integer it is at most one too
/// large, and a fused multiply-add gives the remainder without rounding.
fn fmod(f: &mut Floats<'_>, x: Value, y: Value) -> (Value, Value) {
    let [size, divisor] = [x, y].map(|value| f.abs(value));
    let (limit, zero) = (f.constant(2f64.powi(f.mantissa_bits() as i32)), f.constant(0.0));
    let b = &mut *f.b;
    let ratio = b.binary(Op::FDiv, size, divisor);
    let quotient = b.unary(Op::Math(MathFn::Trunc), ratio);
    let negated = b.unary(Op::FNeg, quotient);
    let rest = b.emit(Op::Math(MathFn::Fma), &[negated, divisor, size], f.ty);
    let (overshot, back) = (b.binary(Op::FLt, rest, zero), b.binary(Op::FAdd, rest, divisor));
    let rest = b.select(overshot, back, rest);
    let (exact, finite) = (b.binary(Op::FLt, ratio, limit), b.binary(Op::FEq, rest, rest));
    let usual = b.and(exact, finite);
    (b.binary(Op::Math(MathFn::Copysign), rest, x), b.not(usual))
}
