//! An index as a sum, which shows when two accesses are a constant apart.

use std::collections::BTreeMap;

use crate::ir::{Op, Program, Value};

/// How deep an expression is taken apart.
const DEPTH: u32 = 8;

/// `constant` plus each term times its factor, wrapping.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    pub terms: BTreeMap<Value, i64>,
    pub constant: i64,
}

impl Sum {
    pub fn of(program: &Program, value: Value) -> Self {
        let mut sum = Self::default();
        sum.add(program, value, 1, DEPTH);
        sum.terms.retain(|_, factor| *factor != 0);
        sum
    }

    fn add(&mut self, program: &Program, value: Value, factor: i64, depth: u32) {
        if let Some(constant) = program.int(value) {
            return self.constant = self.constant.wrapping_add(constant.wrapping_mul(factor));
        }
        let expr = program.expr(value).filter(|_| depth > 0);
        match expr.map(|expr| (expr.op, expr.args, program.int(expr.args[1]))) {
            Some((op @ (Op::Add | Op::Sub), [a, b, _], _)) => {
                self.add(program, a, factor, depth - 1);
                self.add(program, b, if op == Op::Add { factor } else { factor.wrapping_neg() }, depth - 1);
            }
            Some((Op::Mul, [a, ..], Some(scale))) => {
                self.add(program, a, factor.wrapping_mul(scale), depth - 1)
            }
            _ => {
                let total = self.terms.entry(value).or_default();
                *total = total.wrapping_add(factor);
            }
        }
    }
}
