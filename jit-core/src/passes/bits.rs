//! Replaces a loop that counts the bits of an integer with the instruction that does.
//!
//! Such a loop runs until the integer is zero, and on each pass clears its lowest set bit or shifts it by one.

use crate::ir::{Copier, Expr, Inst, Loop, Mode, Op, Program, Rewrite, Value, copier_field};

pub fn count_bits(program: Program) -> Program {
    let mut found = false;
    program.body.walk(&mut |inst| {
        found |= matches!(inst, Inst::Loop(repeat) if recognise(&program, repeat).is_some())
    });
    if found { Replacer { cx: Copier::new(&program, Mode::Moving) }.run() } else { program }
}

struct Replacer<'a> {
    cx: Copier<'a>,
}

/// What a loop does with the parameter that it tests.
#[derive(Clone, Copy)]
struct Walk {
    number: usize,
    shifts: bool,
    /// The loop does not start if the integer is negative.
    skips_negative: bool,
    /// Or else it never ends then, as the shift keeps the sign.
    keeps_sign: bool,
}

/// What a parameter grows by on each pass.
#[derive(Clone, Copy)]
enum Growth {
    Constant(i64),
    LowestBit,
}

impl<'a> Rewrite<'a> for Replacer<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Loop(repeat) = inst else { return self.copy(inst) };
        let Some((walk, growths)) = recognise(self.cx.old, repeat) else { return self.copy(inst) };
        let mut finals = self.cx.values(&repeat.inits);
        let (b, start) = (&mut self.cx.b, finals[walk.number]);
        let (ty, zero) = (b.ty(start), b.constant(b.ty(start), 0));
        let negative = b.binary(Op::SLt, start, zero);
        let bits = if walk.skips_negative { b.binary(Op::SMax, start, zero) } else { start };
        let (ones, zeros) = (b.unary(Op::CountOnes, bits), b.unary(Op::LeadingZeros, bits));
        let width = b.constant(ty, ty.scalar.bits().into());
        let passes = if walk.shifts { b.binary(Op::Sub, width, zeros) } else { ones };
        finals[walk.number] = b.binary(Op::Sub, start, bits);
        for (number, growth) in growths {
            let (count, factor) =
                if let Growth::Constant(step) = growth { (passes, step) } else { (ones, 1) };
            let own = b.ty(finals[number]);
            let count = b.cast(if own.scalar < ty.scalar { Op::Trunc } else { Op::ZExt }, count, own);
            let grown = b.with_constant(Op::Mul, count, factor);
            finals[number] = b.binary(Op::Add, finals[number], grown);
        }
        if walk.keeps_sign && !walk.skips_negative {
            b.rarely(negative, Vec::new(), |b| {
                let forever = b.bool(true);
                b.open_loop(&[]);
                b.open_body(forever);
                let body = b.close(Vec::new());
                b.close_loop((Vec::new(), Vec::new()), (forever, Vec::new()), body, None)
            });
        }
        self.cx.bind_all(&repeat.params, &finals);
        let results = self.block(&repeat.head);
        self.cx.bind_all(&repeat.results, &results);
    }
}

/// The walk, and the growth of each other parameter by its number.
fn recognise(program: &Program, repeat: &Loop) -> Option<(Walk, Vec<(usize, Growth)>)> {
    if !repeat.head.insts.iter().chain(&repeat.body.insts).all(|inst| matches!(inst, Inst::Let(_))) {
        return None;
    }
    let with = |value: Value, op: Op, constant: i64| {
        program
            .operands_of(value, op)
            .filter(|args| program.int(args[1]) == Some(constant))
            .map(|args| args[0])
    };
    let other = |value: Value, op: Op, one: Value| {
        let [a, b, _] = program.operands_of(value, op)?;
        [(a, b), (b, a)].into_iter().find(|pair| pair.0 == one).map(|pair| pair.1)
    };
    let (x, skips_negative) = match program.expr(repeat.cond)? {
        Expr { op: op @ (Op::SLt | Op::ULt), args: [zero, x, _] } if program.int(zero) == Some(0) => {
            (x, op == Op::SLt)
        }
        _ => (with(repeat.cond, Op::Ne, 0)?, false),
    };
    let number = repeat.params.iter().position(|&param| param == x)?;
    let next = repeat.body.yields[number];
    let keeps_sign = with(next, Op::AShr, 1) == Some(x);
    let shifts = keeps_sign || with(next, Op::LShr, 1) == Some(x);
    if !shifts && with(other(next, Op::And, x)?, Op::Add, -1) != Some(x) {
        return None;
    }
    let growth = |own: usize| {
        let step = other(repeat.body.yields[own], Op::Add, repeat.params[own])?;
        let converts = |expr: &Expr| matches!(expr.op, Op::Trunc | Op::ZExt | Op::SExt | Op::Extend);
        let bare = |value: Value| program.expr(value).filter(converts).map_or(value, |expr| expr.args[0]);
        let lowest =
            (shifts && with(bare(step), Op::And, 1).map(bare) == Some(x)).then_some(Growth::LowestBit);
        Some((own, program.int(step).map(Growth::Constant).or(lowest)?))
    };
    let growths = (0..repeat.params.len()).filter(|&own| own != number).map(growth).collect::<Option<_>>()?;
    Some((Walk { number, shifts, skips_negative, keeps_sign }, growths))
}
