//! Keeps an element that a loop updates, as in `c[i, j] += ...`, in a register while the loop runs.

use super::Aliasing;
use crate::analysis::LoopScope;
use crate::ir::{Access, Copier, Effect, Inst, Loop, Mode, Program, Rewrite, Type, Var, copier_field};

pub fn accumulate_in_registers(program: Program, aliasing: Aliasing) -> Program {
    let mut any = false;
    program.body.walk(&mut |inst| {
        any |= matches!(inst, Inst::Loop(repeat) if !elements(&program, inst, repeat, aliasing).is_empty())
    });
    if !any {
        return program;
    }
    super::promote(
        &Accumulator { cx: Copier::new(&program, Mode::Moving), aliasing, held: Vec::new() }.run(),
        Mode::Moving,
    )
}

/// The elements that each pass of the loop loads and stores, and that nothing else in it can touch.
fn elements(program: &Program, inst: &Inst, repeat: &Loop, aliasing: Aliasing) -> Vec<(Access, Type)> {
    let direct = |stores: bool| {
        repeat.body.insts.iter().filter_map(move |inst| match *inst {
            Inst::Do(Some(value), Effect::Load(access)) if !stores => Some((access, program.ty(value))),
            Inst::Do(_, Effect::Store(access, value)) if stores => Some((access, program.ty(value))),
            _ => None,
        })
    };
    let mut found: Vec<_> =
        direct(true).take(MAX_ELEMENTS).filter(|store| direct(false).any(|load| load == *store)).collect();
    if found.is_empty()
        || inst.any_effect(|effect| effect.synchronises() || (aliasing.unchecked && effect.is_check()))
    {
        return Vec::new();
    }
    let scope = LoopScope::new(repeat);
    found.retain(|(access, _)| {
        let mut rivals = 0;
        inst.walk(&mut |inner| {
            let Inst::Do(_, effect) = inner else { return };
            rivals += usize::from(
                effect.access().is_some_and(|other| aliasing.may_overlap(program, other.mem, access.mem)),
            );
        });
        rivals == 2 && !scope.holds(access.index) && !scope.holds(access.guard)
    });
    found
}

/// The most stores of one loop that are looked at.
const MAX_ELEMENTS: usize = 16;

struct Accumulator<'a> {
    cx: Copier<'a>,
    aliasing: Aliasing,
    /// Each element that is in a variable, and whether its stores must still happen on every pass.
    held: Vec<(Access, Var, bool)>,
}

impl<'a> Rewrite<'a> for Accumulator<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Loop(repeat) => self.repeat(inst, repeat),
            Inst::Do(result, effect) => {
                let Some(&(_, var, stores)) =
                    self.held.iter().find(|(access, ..)| Some(access) == effect.access())
                else {
                    return self.copy(inst);
                };
                if let Effect::Store(_, value) = self.cx.effect(effect) {
                    self.cx.b.set(var, value);
                    if stores {
                        self.copy(inst);
                    }
                    return;
                }
                let value = self.cx.b.get(var);
                self.cx.bind_all(result.as_slice(), &[value]);
            }
            Inst::Let(_) | Inst::If(_) | Inst::Scope(..) | Inst::Tile(..) => self.copy(inst),
        }
    }
}

impl<'a> Accumulator<'a> {
    fn repeat(&mut self, inst: &'a Inst, repeat: &'a Loop) {
        let elements = elements(self.cx.old, inst, repeat, self.aliasing);
        let Some(entered) =
            elements.first().and_then(|_| LoopScope::new(repeat).entry_condition(&mut self.cx))
        else {
            return self.copy(inst);
        };
        // An item that faults keeps what it had stored.
        let (stores, outer) = (inst.any_effect(Effect::is_check), self.held.len());
        let mut afterwards = Vec::new();
        for (old, ty) in elements {
            let guard = self.cx.value(old.guard);
            let access =
                Access { index: self.cx.value(old.index), guard: self.cx.b.and(guard, entered), ..old };
            let (var, first) = (self.cx.b.var(ty), self.cx.b.ask(Effect::Load(access), ty));
            self.cx.b.set(var, first);
            self.held.push((old, var, stores));
            afterwards.extend((!stores).then_some((access, var)));
        }
        self.copy(inst);
        self.held.truncate(outer);
        for (access, var) in afterwards {
            let last = self.cx.b.get(var);
            self.cx.b.run(Effect::Store(access, last));
        }
    }
}
