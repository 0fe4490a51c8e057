//! Keeps a GPU from taking square roots and quotients that it will not use.
//!
//! A small branch becomes selects, and a thread's items run both sides of a larger one. What the branch was
//! there to avoid, such as a negative root or a zero divisor, then goes through a subroutine that is many
//! times as slow as the usual case. So each such operation gets back the conditions under which it is used.

use crate::ir::{
    Block, Copier, Effect, Inst, MathFn, Mode, Op, Program, Rewrite, Scalar, Value, copier_field, deeper,
};

/// Conditions, each with the truth that it must have.
type Conditions = Vec<(Value, bool)>;

/// The most conditions, whole or in parts, that are looked at for one use.
const MAX_STEPS: usize = 16;

pub fn guard_slow_operations(program: &Program) -> Program {
    Guarder { cx: Copier::new(program, Mode::Moving), needs: Needs::new(program) }.run()
}

struct Guarder<'a> {
    cx: Copier<'a>,
    needs: Needs<'a>,
}

impl<'a> Rewrite<'a> for Guarder<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let &Inst::Let(value) = inst else { return self.copy(inst) };
        let slow =
            self.cx.old.expr(value).filter(|expr| matches!(expr.op, Op::FDiv | Op::Math(MathFn::Sqrt)));
        let conditions = self.needs.of(value);
        let Some(expr) = slow.filter(|_| !conditions.is_empty()) else { return self.copy(inst) };
        let mut needed = self.cx.b.bool(true);
        for (cond, truth) in conditions {
            let cond = self.cx.value(cond);
            let holds = if truth { cond } else { self.cx.b.not(cond) };
            needed = self.cx.b.and(needed, holds);
        }
        // No other kind of branch is safe from becoming a select again.
        let (operands, ty) = (self.cx.values(expr.operands()), self.cx.old.ty(value));
        let result = self.cx.b.rarely(needed, vec![operands[0]], |b| vec![b.emit(expr.op, &operands, ty)]);
        self.cx.bind(value, result[0]);
    }
}

/// Tables by value.
struct Needs<'a> {
    program: &'a Program,
    /// What holds whenever it matters. `None` until a use has been seen.
    conditions: Vec<Option<Conditions>>,
    /// The place of its definition in the program's text.
    places: Vec<usize>,
    /// Whether it is more than arithmetic on the ids and the arguments' words. A test of those alone holds for
    /// nearly every item, as at the edge of a range.
    is_data: Vec<bool>,
}

impl<'a> Needs<'a> {
    fn new(program: &'a Program) -> Self {
        let (count, mut insts) = (program.values.len(), Vec::new());
        let mut needs = Self {
            program,
            conditions: vec![None; count],
            places: vec![0; count],
            is_data: vec![false; count],
        };
        program.body.walk(&mut |inst| insts.push(inst));
        for (place, inst) in (1..).zip(&insts) {
            let mut is_data = !matches!(inst, Inst::Let(value) if !program.ty(*value).scalar.is_float());
            inst.each_use(program, |used| is_data |= needs.is_data[used.index()]);
            let params = if let Inst::Loop(repeat) = inst { &repeat.params[..] } else { &[] };
            for value in inst.results().iter().chain(params) {
                (needs.places[value.index()], needs.is_data[value.index()]) = (place, is_data);
            }
        }
        needs.block(&program.body);
        needs
    }

    /// Goes backwards, so that all the uses of a value are seen before its definition.
    fn block(&mut self, block: &Block) {
        for inst in block.insts.iter().rev() {
            self.inst(inst);
            let blocks: Vec<_> = inst.blocks().collect();
            blocks.into_iter().rev().for_each(|inner| deeper(|| self.block(inner)));
        }
    }

    fn inst(&mut self, inst: &Inst) {
        let program = self.program;
        match inst {
            &Inst::Let(value) => {
                let own = self.of(value);
                if let Some([cond, then, otherwise]) = program.operands_of(value, Op::Select) {
                    self.need(cond, &own, None);
                    self.need(then, &own, Some((cond, true)));
                    self.need(otherwise, &own, Some((cond, false)));
                } else if let Some([a, b]) = self.conjuncts(value) {
                    self.need(a, &own, Some((b, true)));
                    self.need(b, &own, Some((a, true)));
                } else {
                    inst.each_use(program, |used| self.need(used, &own, None));
                }
            }
            Inst::Do(_, Effect::Store(access, _) | Effect::Atomic { access, .. }) => {
                inst.each_use(program, |used| self.need(used, &[], Some((access.guard, true))));
                self.need(access.guard, &[], None);
            }
            Inst::If(branch) => {
                self.need(branch.cond, &[], None);
                for (&result, &yielded) in
                    inst.blocks().flat_map(|arm| branch.results.iter().zip(&arm.yields))
                {
                    self.need(yielded, &self.of(result), None);
                }
            }
            Inst::Do(..) | Inst::Loop(_) | Inst::Scope(..) | Inst::Tile(..) => {
                inst.each_use(program, |used| self.need(used, &[], None));
            }
        }
    }

    /// Notes a use of `value` that matters only under `outer` and `inner`. A condition counts only if it is
    /// known before `value` is.
    fn need(&mut self, value: Value, outer: &[(Value, bool)], inner: Option<(Value, bool)>) {
        let (mut pending, mut here) =
            (outer.iter().copied().chain(inner).collect::<Conditions>(), Vec::new());
        for _ in 0..MAX_STEPS {
            let Some((cond, truth)) = pending.pop() else { break };
            if truth && let Some(parts) = self.conjuncts(cond) {
                pending.extend(parts.map(|part| (part, true)));
            } else if self.is_data[cond.index()]
                && self.places[cond.index()] < self.places[value.index()]
                && !here.contains(&(cond, truth))
            {
                here.push((cond, truth));
            }
        }
        self.conditions[value.index()].get_or_insert_with(|| here.clone()).retain(|each| here.contains(each));
    }

    fn of(&self, value: Value) -> Conditions {
        self.conditions[value.index()].clone().unwrap_or_default()
    }

    fn conjuncts(&self, value: Value) -> Option<[Value; 2]> {
        let [a, b, _] = self.program.operands_of(value, Op::And)?;
        (self.program.ty(value).scalar == Scalar::Bool).then_some([a, b])
    }
}
