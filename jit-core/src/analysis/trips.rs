//! A loop's counters, and how often it runs.

use std::ops::Deref;

use rustc_hash::FxHashMap;

use super::Region;
use crate::ir::{Copier, Expr, Loop, Op, Program, Scalar, Value, evaluate};

/// A loop, and the values that it defines.
pub struct LoopScope<'a> {
    repeat: &'a Loop,
    region: Region,
}

pub struct Counter {
    /// Its place among the loop's parameters.
    pub number: usize,
    pub step: i64,
    pub limit: Value,
    /// The comparison of the two.
    pub test: Value,
}

impl Deref for LoopScope<'_> {
    type Target = Region;

    fn deref(&self) -> &Region {
        &self.region
    }
}

impl<'a> LoopScope<'a> {
    pub fn new(repeat: &'a Loop) -> Self {
        Self { repeat, region: Region::new(&repeat.params, [&repeat.head, &repeat.body]) }
    }

    /// Builds the loop's condition as it is on entry, if that takes only pure operations.
    pub fn entry_condition(&self, cx: &mut Copier<'_>) -> Option<Value> {
        let first: Vec<_> = self.repeat.params.iter().copied().zip(cx.values(&self.repeat.inits)).collect();
        self.given(cx, &first, self.repeat.cond)
    }

    /// The int64 parameters that step by one toward a fixed limit, and must be short of it for the body to run.
    pub fn counters(&self, program: &Program) -> Vec<Counter> {
        let (mut conjuncts, mut found) = (vec![self.repeat.cond], Vec::new());
        while let Some(test) = conjuncts.pop() {
            conjuncts.extend(program.operands_of(test, Op::And).iter().flat_map(|operands| &operands[..2]));
            let Some([low, high, _]) = program.operands_of(test, Op::SLt) else { continue };
            for (number, (&param, &next)) in
                self.repeat.params.iter().zip(&self.repeat.body.yields).enumerate()
            {
                let step = program
                    .operands_of(next, Op::Add)
                    .filter(|operands| operands[0] == param)
                    .and_then(|operands| program.int(operands[1]));
                let (step, limit) = match step {
                    Some(1) if low == param => (1, high),
                    Some(-1) if high == param => (-1, low),
                    _ => continue,
                };
                if !self.holds(limit) && program.ty(param).scalar == Scalar::I64 {
                    found.push(Counter { number, step, limit, test });
                }
            }
        }
        found
    }

    /// How much `value` grows when `counter` grows by one, if that is a constant.
    pub fn slope(&self, program: &Program, value: Value, counter: Value) -> Option<i64> {
        self.slope_within(program, value, counter, 8)
    }

    fn slope_within(&self, program: &Program, value: Value, counter: Value, depth: u32) -> Option<i64> {
        if value == counter || !self.holds(value) {
            return Some((value == counter).into());
        }
        let (Expr { op, args: [a, b, _] }, depth) = (program.expr(value)?, depth.checked_sub(1)?);
        let slope = |operand| self.slope_within(program, operand, counter, depth);
        match op {
            Op::Add => slope(a)?.checked_add(slope(b)?),
            Op::Sub => slope(a)?.checked_sub(slope(b)?),
            Op::Mul => slope(a)?.checked_mul(program.int(b)?),
            _ => None,
        }
    }
}

/// The number of times that a loop runs, if constants alone decide it and it is at most `limit`.
pub fn trip_count(cx: &mut Copier<'_>, repeat: &Loop, limit: usize) -> Option<usize> {
    let scope = LoopScope::new(repeat);
    let mut bits = |known: &mut _, value| {
        scope.derive(cx, known, value, &|cx, outer| cx.b.bits(outer), &|cx, value, operands| {
            let (expr, mut bits) = (cx.old.expr(value)?, [0; 3]);
            bits[..operands.len()].copy_from_slice(operands);
            evaluate(expr.op, cx.old.ty(expr.args[0]).scalar, cx.old.ty(value).scalar, bits)
        })
    };
    let (mut known, mut incoming) = (FxHashMap::default(), &repeat.inits);
    for trips in 0..=limit {
        known = repeat
            .params
            .iter()
            .zip(incoming)
            .map(|(&param, &value)| (param, bits(&mut known, value)))
            .collect();
        if bits(&mut known, repeat.cond)? == 0 {
            return Some(trips);
        }
        incoming = &repeat.body.yields;
    }
    None
}
