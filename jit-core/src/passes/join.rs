//! Makes one store of those with which every side of a branch ends, if they are to the same element.
//! A vector then needs no mask for it.

use rustc_hash::FxHashMap;

use crate::analysis::Region;
use crate::ir::{Access, Block, Copier, Effect, Inst, Mode, Program, Rewrite, Value, Var, copier_field};

/// The most sides of a chain of `elif`s that are looked at.
const MAX_SIDES: usize = 8;

pub fn join_stores(program: Program) -> Program {
    let mut any = false;
    program.body.walk(&mut |inst| {
        any |= matches!(inst, Inst::If(_)) && last_stores(&program, inst, MAX_SIDES).is_some()
    });
    if !any {
        return program;
    }
    let joined = Joiner { cx: Copier::new(&program, Mode::Moving), diverted: FxHashMap::default() }.run();
    super::promote(&joined, Mode::Moving)
}

/// The unguarded store with which each way through an instruction ends.
fn last_stores<'a>(program: &Program, inst: &'a Inst, depth: usize) -> Option<Vec<(&'a Access, Value)>> {
    match inst {
        Inst::Do(_, Effect::Store(access, value)) if program.truth(access.guard) == Some(true) => {
            Some(vec![(access, *value)])
        }
        Inst::If(_) => {
            let of_side = |side: &'a Block| last_stores(program, side.insts.last()?, depth.checked_sub(1)?);
            Some(inst.blocks().map(of_side).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}

struct Joiner<'a> {
    cx: Copier<'a>,
    /// By the address of its access, the variable that takes a store's value.
    diverted: FxHashMap<*const Access, Var>,
}

impl<'a> Rewrite<'a> for Joiner<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Do(_, Effect::Store(access, value))
                if let Some(&var) = self.diverted.get(&&raw const *access) =>
            {
                let value = self.cx.value(*value);
                self.cx.b.set(var, value);
            }
            Inst::If(_) if let Some((access, var)) = self.divert(inst) => {
                self.copy(inst);
                let value = self.cx.b.get(var);
                self.cx.b.run(Effect::Store(access, value));
            }
            _ => self.copy(inst),
        }
    }
}

impl Joiner<'_> {
    /// If a branch's last stores are all to one element, gives it and a variable for their value.
    fn divert(&mut self, branch: &Inst) -> Option<(Access, Var)> {
        let stores = last_stores(self.cx.old, branch, MAX_SIDES)?;
        let (&(first, value), old) = (stores.first()?, self.cx.old);
        if self.diverted.contains_key(&&raw const *first) {
            return None;
        }
        let region = Region::new(&[], branch.blocks());
        let mut element = |&(access, value): &(&Access, Value)| {
            Some((access.mem, old.ty(value), region.given(&mut self.cx, &[], access.index)?))
        };
        let elements = stores.iter().map(&mut element).collect::<Option<Vec<_>>>()?;
        elements.iter().all(|element| *element == elements[0]).then(|| {
            let var = self.cx.b.var(old.ty(value));
            self.diverted.extend(stores.iter().map(|&(access, _)| (&raw const *access, var)));
            (Access { index: elements[0].2, guard: self.cx.b.bool(true), ..*first }, var)
        })
    }
}
