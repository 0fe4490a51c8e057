//! Private arrays: into registers where every index is a constant, and otherwise, on the CPU, into
//! memory that interleaves the items.

use std::collections::BTreeMap;

use super::Tiling;
use crate::ir::{
    Coordinate, Copier, Effect, Inst, Mem, Memory, Mode, Op, Origin, Program, Rewrite, Scalar, Value, Var,
    copier_field,
};
use crate::{ItemType, Space};

/// An array with more elements in use than this stays in memory.
const MAX_REGISTERS: usize = 128;

pub fn private_to_registers(program: Program) -> Program {
    let is_private = |mem: Mem| program.memory(mem).space == Space::Private;
    let mut arrays: BTreeMap<Mem, Option<BTreeMap<i64, Scalar>>> = BTreeMap::new();
    program.body.walk(&mut |inst| {
        let (Inst::Do(Some(value), Effect::Load(access)) | Inst::Do(_, Effect::Store(access, value))) = inst
        else {
            return;
        };
        if is_private(access.mem) {
            let (cells, ty) =
                (arrays.entry(access.mem).or_insert(Some(BTreeMap::new())), program.ty(*value).scalar);
            let fixed = cells.as_mut().zip(program.int(access.index));
            if !fixed.is_some_and(|(cells, index)| {
                *cells.entry(index).or_insert(ty) == ty && cells.len() <= MAX_REGISTERS
            }) {
                *cells = None;
            }
        }
    });
    if arrays.values().all(Option::is_none) {
        return program;
    }
    let mut pass = Registers { cx: Copier::new(&program, Mode::Moving), cells: BTreeMap::new() };
    for (mem, cells) in arrays {
        for (index, ty) in cells.into_iter().flatten() {
            let (var, zero) = (pass.cx.b.var(ty), pass.cx.b.constant(ty, 0));
            pass.cx.b.set(var, zero);
            pass.cells.insert((mem, index), var);
        }
    }
    super::promote(&pass.run(), Mode::Moving)
}

/// Lays out element `k` of every item side by side, so that the lanes of a vector touch adjacent
/// addresses. Only the items of one tile need room, unless the group is split at barriers.
pub fn interleave_private(program: &Program, tiling: &Tiling, item: ItemType) -> Program {
    let mut cx = Copier::new(program, Mode::Moving);
    let (count, slot) = if tiling.splits {
        (cx.b.linear_range(item, Coordinate::Local), tiling.position(&mut cx.b, item))
    } else {
        (cx.b.i64(tiling.items() as i64), cx.b.leaf(Op::Slot))
    };
    for (mem, memory) in (0..).map(Mem).zip(&program.memories) {
        if let Memory { space: Space::Private, origin: Origin::Fixed { bytes } } = *memory {
            let origin = if tiling.splits {
                Origin::PerItem { bytes }
            } else {
                Origin::Fixed { bytes: bytes.saturating_mul(tiling.items()) }
            };
            cx.b.replace_memory(mem, Memory { space: Space::Local, origin });
        }
    }
    Interleaver { cx, count, slot }.run()
}

struct Registers<'a> {
    cx: Copier<'a>,
    cells: BTreeMap<(Mem, i64), Var>,
}

impl<'a> Rewrite<'a> for Registers<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Do(result, effect) = inst else { return self.copy(inst) };
        let cell =
            effect.access().and_then(|access| self.cells.get(&(access.mem, self.cx.old.int(access.index)?)));
        let Some(&var) = cell else { return self.copy(inst) };
        let held = self.cx.b.get(var);
        if let Effect::Store(access, value) = self.cx.effect(effect) {
            let value = self.cx.b.select(access.guard, value, held);
            self.cx.b.set(var, value);
        }
        self.cx.bind_all(result.as_slice(), &[held]);
    }
}

struct Interleaver<'a> {
    cx: Copier<'a>,
    count: Value,
    slot: Value,
}

impl<'a> Rewrite<'a> for Interleaver<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Do(result, effect) = inst else { return self.copy(inst) };
        let mut effect = self.cx.effect(effect);
        if let Some(access) =
            effect.access_mut().filter(|access| self.cx.old.memory(access.mem).space == Space::Private)
        {
            access.index = self.cx.b.mul_add(access.index, self.count, self.slot);
        }
        self.cx.perform(*result, effect);
    }
}
