//! Sends the atomic updates of a reduction to a copy in local memory, where few or no others contend.

use crate::Space;
use crate::analysis::Reduction;
use crate::ir::{
    Access, Builder, Copier, Effect, Inst, Mem, Memory, Mode, Op, Origin, Program, Rewrite, Scalar, Scope,
    Sync, Value, copier_field,
};

/// The copies that a program accumulates into. Whoever schedules it must clear them first and merge them last.
#[derive(Default)]
pub struct Copies(Vec<(Reduction, Mem)>);

pub fn privatise(program: &Program, reductions: &[Reduction]) -> (Program, Copies) {
    let mut cx = Copier::new(program, Mode::Moving);
    let copy = |reduction: &Reduction| {
        (*reduction, cx.b.add_memory(Memory { space: Space::Local, ..program.memory(reduction.mem) }))
    };
    let copies = Copies(reductions.iter().map(copy).collect());
    (Redirector { cx, copies: &copies }.run(), copies)
}

impl Copies {
    /// What is accumulated in `mem`, if that is one of the copies.
    pub fn reduction_in(&self, mem: Mem) -> Option<Reduction> {
        self.0.iter().find(|(_, copy)| *copy == mem).map(|&(reduction, _)| Reduction { mem, ..reduction })
    }

    /// Sets elements `first`, `first + step` and so on of each copy to the operation's identity.
    pub fn clear(&self, b: &mut Builder, first: Value, step: i64) {
        self.each_element(b, first, step, |b, reduction, element| {
            let identity = b.identity(reduction.op, reduction.ty);
            b.run(Effect::Store(element, identity));
        });
    }

    /// Applies those elements to the array itself.
    pub fn merge(&self, b: &mut Builder, first: Value, step: i64) {
        self.each_element(b, first, step, |b, Reduction { mem, op, ty }, element| {
            let (value, identity) = (b.ask(Effect::Load(element), ty), b.identity(op, ty));
            let [bits, untouched] =
                [value, identity].map(|value| b.cast(Op::Bitcast, value, Scalar::int(ty.bytes())));
            let access = Access { mem, guard: b.binary(Op::Ne, bits, untouched), ..element };
            b.run(Effect::Atomic { op, access, operands: vec![value], sync: Sync::RELAXED });
        });
    }

    fn each_element(
        &self,
        b: &mut Builder,
        first: Value,
        step: i64,
        visit: impl Fn(&mut Builder, Reduction, Access),
    ) {
        for &(reduction, copy) in &self.0 {
            let Origin::Argument { word, ty } = b.memory(copy).origin else { continue };
            let size = (1..=usize::from(ty.rank)).fold(b.i64(1), |size, axis| {
                let extent = b.word(word as usize + axis);
                b.binary(Op::Mul, size, extent)
            });
            b.count(first..size, step, Some(u32::MAX), |b, index| {
                let element = b.element(copy, index);
                visit(b, reduction, element);
            });
        }
    }
}

struct Redirector<'a> {
    cx: Copier<'a>,
    copies: &'a Copies,
}

impl<'a> Rewrite<'a> for Redirector<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Do(result, effect) = inst else { return self.copy(inst) };
        let mut effect = self.cx.effect(effect);
        if let Effect::Atomic { access, sync, .. } = &mut effect
            && let Some((_, copy)) = self.copies.0.iter().find(|(reduction, _)| reduction.mem == access.mem)
        {
            (access.mem, sync.scope) = (*copy, Scope::WorkGroup);
        }
        self.cx.perform(*result, effect);
    }
}
