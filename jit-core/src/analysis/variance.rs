//! How each value differs between the work-items of a group, or of a plain range.
//!
//! A load from an address that is the same for all is the same for all: anything else would be a
//! race. Inside a loop, only the items that are still in it are compared.

use crate::Space;
use crate::ir::{Block, Effect, Expr, Inst, Op, Program, Scalar, Value, deeper};

const EVERY_AXIS: u8 = 0b111;
/// The largest stride for which the room that [`Op::Extend`] promises covers a whole vector.
const MAX_EXTENDED: i64 = 1 << 16;
/// Below this, a vector would often span two multiples of a divisor.
const MIN_PERIOD: i64 = 64;

pub struct Variance {
    values: Vec<Variation>,
    affine: Vec<bool>,
    from_ids: Vec<bool>,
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
        Self::analyse(program, axis, false)
    }

    /// The strides away from the edges, where every [guess](Self::guesses) is right.
    pub fn hopeful(program: &Program, axis: u8) -> Self {
        Self::analyse(program, axis, true)
    }

    /// Whether the result is linear only where all lanes take the same side, or have the same quotient.
    pub fn guesses(&self, program: &Program, expr: Expr) -> bool {
        guess(program, expr, expr.args.map(|operand| self.stride(operand))).is_some()
    }

    /// Of two values that a lane may choose between, whether the one with the first stride is the interior's.
    pub fn prefers(first: i64, second: i64) -> bool {
        (first.signum().abs(), first) > (second.signum().abs(), second)
    }

    fn analyse(program: &Program, axis: u8, hopeful: bool) -> Self {
        let mut values = vec![SAME; program.values.len()];
        for (value, op) in program.leaves() {
            if let Op::Id(own) = op {
                values[value.index()] = Variation { axes: 1 << own, stride: Some((own == axis).into()) };
            } else if op == Op::Slot {
                values[value.index()] = Variation { axes: EVERY_AXIS, stride: Some(1) };
            } else if op == Op::Ragged {
                values[value.index()] = Variation { axes: EVERY_AXIS, stride: Some(0) };
            }
        }
        let (vars, seen) = (vec![SAME; program.vars.len()], vec![false; values.len()]);
        let mut analysis = Analysis { program, values, vars, seen, hopeful, changed: true };
        while std::mem::take(&mut analysis.changed) {
            analysis.block(&program.body, SAME);
        }
        let values = analysis.values;
        let mut affine: Vec<_> = values.iter().map(|variation| variation.stride.is_some()).collect();
        for (index, data) in
            program.values.iter().enumerate().filter(|(_, data)| data.ty.scalar == Scalar::I64)
        {
            let Some(Expr { op, args: [a, b, _] }) = data.expr else { continue };
            let scales =
                op == Op::Mul && [a, b].iter().any(|operand| values[operand.index()].stride == Some(0));
            affine[index] |=
                (scales || matches!(op, Op::Add | Op::Sub)) && affine[a.index()] && affine[b.index()];
        }
        let mut from_ids = affine.clone();
        for (index, data) in program.values.iter().enumerate() {
            from_ids[index] |=
                data.expr.is_some_and(|expr| expr.operands().iter().all(|operand| from_ids[operand.index()]));
        }
        Self { values, affine, from_ids }
    }

    pub fn axes(&self, value: Value) -> u8 {
        self.values[value.index()].axes
    }

    pub fn stride(&self, value: Value) -> Option<i64> {
        self.values[value.index()].stride
    }

    /// Whether it has a stride, which may only be known at run time.
    pub fn is_affine(&self, value: Value) -> bool {
        self.affine[value.index()]
    }

    /// Whether it is a formula in the ids, as opposed to something that each item looks up.
    pub fn follows_ids(&self, value: Value) -> bool {
        self.from_ids[value.index()]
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
    hopeful: bool,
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
                    // Without a guard the value is that of one item, whichever item asks.
                    &Effect::Exchange { from, guard, .. } if self.program.truth(guard) == Some(true) => {
                        SAME.under(self.of(from))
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
            Op::Extend => a.stride.filter(|stride| stride.saturating_abs() <= MAX_EXTENDED),
            Op::First | Op::Any | Op::Reduce(_) => Some(0),
            Op::Select => b.or(c).under(a).stride,
            _ => None,
        };
        let guessed =
            || guess(self.program, expr, [a, b, c].map(|operand| operand.stride)).filter(|_| self.hopeful);
        // `Any` looks at every row of its tile.
        let axes = if expr.op == Op::Any { EVERY_AXIS } else { general.axes };
        Variation { axes, stride: general.stride.or_else(linear).or_else(guessed) }
    }

    fn of(&self, value: Value) -> Variation {
        self.values[value.index()]
    }
}

/// The stride that an operation has away from the edges, given its operands', if that is only a guess.
fn guess(program: &Program, expr: Expr, [a, b, c]: [Option<i64>; 3]) -> Option<i64> {
    let either = |first: i64, second: i64| if Variance::prefers(first, second) { first } else { second };
    let constant = program.int(expr.args[1]);
    let long = |period: Option<i64>| b == Some(0) && period.is_none_or(|period| period >= MIN_PERIOD);
    match expr.op {
        Op::SMin | Op::SMax | Op::UMin | Op::UMax => Some(either(a?, b?)),
        Op::Select if a != Some(0) && program.ty(expr.args[1]).scalar >= Scalar::I32 => {
            Some(either(b?, c?)).filter(|&stride| stride != 0)
        }
        Op::Wrap if b == Some(0) => a,
        Op::SExt | Op::ZExt if program.ty(expr.args[0]).scalar == Scalar::I32 => {
            a.filter(|stride| stride.saturating_abs() <= MAX_EXTENDED)
        }
        Op::FloorMod | Op::URem if long(constant) => a,
        Op::FloorDiv | Op::UDiv if long(constant) => a.map(|_| 0),
        Op::And
            if constant
                .is_some_and(|mask| (MIN_PERIOD - 1..1 << 30).contains(&mask) && mask & (mask + 1) == 0) =>
        {
            a
        }
        Op::AShr | Op::LShr
            if constant.is_some_and(|count| (MIN_PERIOD.ilog2().into()..30).contains(&count)) =>
        {
            a.map(|_| 0)
        }
        _ => None,
    }
}
