//! Takes fused multiply-adds apart again in loops that items leave at different times.
//!
//! Intel's vectoriser for CPUs treats `fma` as a call and masks its result, which puts the loop's
//! test on the path of every value that the loop carries.

use crate::analysis::Variance;
use crate::ir::{Copier, Inst, Mode, Op, Program, Rewrite, copier_field};

pub fn unfuse_in_divergent_loops(program: &Program) -> Program {
    Unfuser { cx: Copier::new(program, Mode::Moving), variance: Variance::new(program, 0), divergent: false }
        .run()
}

struct Unfuser<'a> {
    cx: Copier<'a>,
    variance: Variance,
    divergent: bool,
}

impl<'a> Rewrite<'a> for Unfuser<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let outer = self.divergent;
        if let (&Inst::Let(value), true) = (inst, outer)
            && let Some(operands) = self.cx.old.operands_of(value, Op::MulAdd)
        {
            let [x, y, addend] = operands.map(|operand| self.cx.value(operand));
            let product = self.cx.b.binary(Op::FMul, x, y);
            let sum = self.cx.b.binary(Op::FAdd, product, addend);
            return self.cx.bind(value, sum);
        }
        self.divergent |= matches!(inst, Inst::Loop(repeat) if !self.variance.is_uniform(repeat.cond));
        self.copy(inst);
        self.divergent = outer;
    }
}
