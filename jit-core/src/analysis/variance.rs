//! How each value differs between the work-items of a group, or of a plain range.
//!
//! A load from an address that is the same for all is the same for all: anything else would be a
//! race. Inside a loop, only the items that are still in it are compared.

use crate::Space;
use crate::ir::{Block, Effect, Expr, Inst, Op, Program, Value, deeper};

const EVERY_AXIS: u8 = 0b111;

pub struct Variance {
    values: Vec<Variation>,
}

#[derive(Clone, Copy, PartialEq)]
struct Variation {
    /// A bit for each axis along which it may change.
    axes: u8,
    /// The constant that it grows by from one item to the next along the chosen axis, if there is one.
    stride: Option<i64>,
}

const SAME: Variation = Variation { axes: 0, stride: Some(0) };
const OWN: Variation = Variation { axes: EVERY_AXIS, stride: None };

impl Variance {
    /// Strides are measured along `axis`.
    pub fn new(program: &Program, axis: u8) -> Self {
        let mut values = vec![SAME; program.values.len()];
        for (value, op) in program.leaves() {
            if let Op::Id(own) = op {
                values[value.index()] = Variation { axes: 1 << own, stride: Some((own == axis).into()) };
            } else if op == Op::Slot {
                values[value.index()] = Variation { axes: EVERY_AXIS, stride: Some(1) };
            }
        }
        let (vars, seen) = (vec![SAME; program.vars.len()], vec![false; values.len()]);
        let mut analysis = Analysis { program, values, vars, seen, changed: true };
        while std::mem::take(&mut analysis.changed) {
            analysis.block(&program.body, SAME);
        }
        Self { values: analysis.values }
    }

    pub fn axes(&self, value: Value) -> u8 {
        self.values[value.index()].axes
    }

    pub fn stride(&self, value: Value) -> Option<i64> {
        self.values[value.index()].stride
    }

    /// Whether every item has the same value.
    pub fn is_uniform(&self, value: Value) -> bool {
        self.axes(value) == 0
    }
}

impl Variation {
    /// That of a value which is one or the other, the same one for every item.
    fn or(self, other: Self) -> Self {
        Self { axes: self.axes | other.axes, stride: self.stride.filter(|_| self.stride == other.stride) }
    }

    /// That of this value once it also depends, in any way, on `other`.
    fn under(self, other: Self) -> Self {
        Self { axes: self.axes | other.axes, stride: self.stride.filter(|_| other.stride == Some(0)) }
    }
}

struct Analysis<'a> {
    program: &'a Program,
    values: Vec<Variation>,
    vars: Vec<Variation>,
    /// Which loop parameters have been met.
    seen: Vec<bool>,
    changed: bool,
}

impl Analysis<'_> {
    /// `control` is the variation of whether the block runs.
    fn block(&mut self, block: &Block, control: Variation) {
        deeper(|| block.insts.iter().for_each(|inst| self.inst(inst, control)));
    }

    fn inst(&mut self, inst: &Inst, control: Variation) {
        match inst {
            Inst::Let(value) => {
                self.values[value.index()] = self.program.expr(*value).map_or(OWN, |expr| self.pure(expr))
            }
            Inst::Do(_, Effect::Set(var, value)) => {
                let variation = self.vars[var.index()].under(self.of(*value)).under(control);
                self.changed |= std::mem::replace(&mut self.vars[var.index()], variation) != variation;
            }
            Inst::Do(Some(result), effect) => {
                self.values[result.index()] = match effect {
                    Effect::Load(access) if self.program.memory(access.mem).space != Space::Private => {
                        SAME.under(self.of(access.index)).under(self.of(access.guard))
                    }
                    Effect::Get(var) => self.vars[var.index()],
                    Effect::Host(_) => SAME,
                    _ => OWN,
                };
            }
            Inst::Do(None, _) => {}
            Inst::If(branch) => {
                let cond = self.of(branch.cond);
                inst.blocks().for_each(|arm| self.block(arm, control.under(cond)));
                for ((result, &a), &b) in
                    branch.results.iter().zip(&branch.then.yields).zip(&branch.otherwise.yields)
                {
                    self.values[result.index()] = self.of(a).or(self.of(b)).under(cond);
                }
            }
            Inst::Loop(repeat) => {
                for (&param, &init) in repeat.params.iter().zip(&repeat.inits) {
                    let seen = std::mem::replace(&mut self.seen[param.index()], true);
                    self.values[param.index()] =
                        if seen { self.of(param).or(self.of(init)) } else { self.of(init) };
                }
                let before = self.of(repeat.cond);
                self.block(&repeat.head, control.under(before));
                let cond = self.of(repeat.cond);
                self.changed |= cond != before;
                self.block(&repeat.body, control.under(cond));
                for (result, &value) in repeat.results.iter().zip(&repeat.head.yields) {
                    self.values[result.index()] = self.of(value).under(cond);
                }
                for (&param, &next) in repeat.params.iter().zip(&repeat.body.yields) {
                    let variation = self.of(param).or(self.of(next));
                    self.changed |=
                        std::mem::replace(&mut self.values[param.index()], variation) != variation;
                }
            }
            Inst::Scope(_, inner) | Inst::Tile(_, inner) => self.block(inner, control),
        }
    }

    fn pure(&self, expr: Expr) -> Variation {
        let general =
            expr.operands().iter().fold(SAME, |variation, &operand| variation.under(self.of(operand)));
        let [a, b, c] = expr.args.map(|operand| self.of(operand));
        let linear = || match expr.op {
            Op::Add => a.stride?.checked_add(b.stride?),
            Op::Sub => a.stride?.checked_sub(b.stride?),
            Op::Mul => a.stride?.checked_mul(self.program.int(expr.args[1])?),
            Op::Shl => a
                .stride?
                .checked_mul(1 << self.program.int(expr.args[1]).filter(|count| (0..8).contains(count))?),
            Op::Trunc => a.stride,
            Op::Select => b.or(c).under(a).stride,
            _ => None,
        };
        Variation { stride: general.stride.or_else(linear), ..general }
    }

    fn of(&self, value: Value) -> Variation {
        self.values[value.index()]
    }
}
