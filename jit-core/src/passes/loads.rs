//! Reuses values that were already loaded or stored, and moves loads out of loops that cannot change them.

use rustc_hash::FxHashMap;

use crate::analysis::LoopScope;
use crate::ir::{
    Access, Block, Copier, Effect, Inst, Mem, Mode, Op, Origin, Program, Rewrite, Type, Value, copier_field,
    deeper,
};
use crate::{Layout, Space};

#[derive(Clone, Copy)]
pub struct Aliasing {
    /// No argument that is written overlaps another.
    pub disjoint: bool,
    /// Some load has no guard of its own, and may rely on an `assert` before it.
    pub unchecked: bool,
}

impl Aliasing {
    pub(super) fn may_overlap(self, program: &Program, a: Mem, b: Mem) -> bool {
        self.class(program, a) == self.class(program, b)
    }

    /// Memories that may overlap have one class. The status block's is free, as it is never loaded from.
    fn class(self, program: &Program, mem: Mem) -> usize {
        let memory = program.memory(mem);
        let shared = memory.space == Space::Global
            && matches!(memory.origin, Origin::Argument { .. })
            && !self.disjoint;
        if shared { Mem::STATUS.index() } else { mem.index() }
    }
}

pub fn reuse_loads(program: &Program, aliasing: Aliasing) -> Program {
    let (held, learnt, loops) = Default::default();
    Reuser {
        cx: Copier::new(program, Mode::Moving),
        aliasing,
        epochs: vec![0; program.memories.len()],
        held,
        learnt,
        loops,
    }
    .run()
}

/// An element as it was during one epoch of its memory.
type Cell = (Mem, Value, Type, u32);

struct Reuser<'a> {
    cx: Copier<'a>,
    aliasing: Aliasing,
    /// For each class of memory, a number that changes whenever its contents may.
    epochs: Vec<u32>,
    /// Each known cell's value, and the guard under which it is known.
    held: FxHashMap<Cell, (Value, Value)>,
    learnt: Vec<Cell>,
    loops: Vec<Enclosing>,
}

struct Enclosing {
    /// The builder's level just outside the loop.
    level: usize,
    /// Whether the body runs at all, if that can be known beforehand.
    entered: Option<Value>,
    /// For each class of memory, whether loads from it must stay in the loop.
    pinned: Vec<bool>,
}

impl<'a> Rewrite<'a> for Reuser<'a> {
    copier_field!('a);

    fn block(&mut self, block: &'a Block) -> Vec<Value> {
        let mark = self.learnt.len();
        deeper(|| block.insts.iter().for_each(|inst| self.inst(inst)));
        for cell in self.learnt.drain(mark..) {
            self.held.remove(&cell);
        }
        self.cx.values(&block.yields)
    }

    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Do(result, effect) => {
                let effect = self.cx.effect(effect);
                self.clobbered(&effect).into_iter().for_each(|class| self.epochs[class] += 1);
                if let (&Some(result), &Effect::Load(access)) = (result, &effect) {
                    let value = self.load(access, self.cx.old.ty(result));
                    return self.cx.bind(result, value);
                }
                if let Effect::Store(access, value) = effect {
                    self.learn(access, value);
                }
                self.cx.perform(*result, effect);
            }
            Inst::Loop(repeat) => {
                let mut pinned =
                    vec![self.aliasing.unchecked && inst.any_effect(Effect::is_check); self.epochs.len()];
                inst.walk(&mut |inner| {
                    let Inst::Do(_, effect) = inner else { return };
                    for class in self.clobbered(effect) {
                        pinned[class] = true;
                        self.epochs[class] += 1;
                    }
                });
                let entered = LoopScope::new(repeat).entry_condition(&mut self.cx);
                self.loops.push(Enclosing { level: self.cx.b.level(), entered, pinned });
                self.copy(inst);
                self.loops.pop();
            }
            Inst::Let(_) | Inst::If(_) | Inst::Scope(..) | Inst::Tile(..) => self.copy(inst),
        }
    }
}

impl Reuser<'_> {
    fn load(&mut self, access: Access, ty: Type) -> Value {
        if let Some(&(value, guard)) = self.held.get(&self.cell(access, ty))
            && (guard == access.guard || self.cx.b.truth(guard) == Some(true))
        {
            return value;
        }
        let (class, b) = (self.class(access.mem), &mut self.cx.b);
        let (mut level, mut guards) = (b.level(), vec![access.guard]);
        for outer in self.loops.iter().rev() {
            // One level in is the head, which always runs, and two levels in is the body.
            let in_body = level == outer.level + 2 && b.is_loop_body(level);
            let entered =
                if in_body { outer.entered } else { (level == outer.level + 1).then_some(access.guard) };
            let is_outside = |value: &Value| b.depth(*value) <= outer.level;
            let Some(entered) = entered
                .filter(|_| !outer.pinned[class] && guards.iter().chain([&access.index]).all(is_outside))
            else {
                break;
            };
            guards.push(entered);
            level = outer.level;
        }
        if let Some(value) = self.load_ahead(access, ty, level) {
            self.learn(access, value);
            return value;
        }
        let value = self.cx.b.at_level(level, |b| {
            let guard = guards.into_iter().reduce(|all, guard| b.and(all, guard)).unwrap_or(access.guard);
            b.ask(Effect::Load(Access { guard, ..access }), ty)
        });
        self.learn(access, value);
        value
    }

    /// Takes a load that is under a condition out of its loop all the same, unless `level` is already outside.
    /// The condition may be what keeps its index in range, so it tests the index itself.
    fn load_ahead(&mut self, access: Access, ty: Type, level: usize) -> Option<Value> {
        let outer =
            self.loops.last().filter(|outer| outer.level < level && !outer.pinned[self.class(access.mem)])?;
        let b = &mut self.cx.b;
        let Origin::Argument { word, ty: array } = b.memory(access.mem).origin else { return None };
        let is_dense = array.layout != Layout::A && array.dtype.size() == ty.scalar.bytes();
        let is_fixed = b.depth(access.index) <= outer.level && b.truth(access.guard) == Some(true);
        (is_dense && is_fixed && array.space == Space::Global).then(|| {
            b.at_level(outer.level, |b| {
                let size = (1..=usize::from(array.rank)).fold(b.i64(1), |size, axis| {
                    let extent = b.word(word as usize + axis);
                    b.binary(Op::Mul, size, extent)
                });
                let guard = b.binary(Op::ULt, access.index, size);
                b.ask(Effect::Load(Access { guard, ..access }), ty)
            })
        })
    }

    fn learn(&mut self, access: Access, value: Value) {
        let cell = self.cell(access, self.cx.b.ty(value));
        self.held.insert(cell, (value, access.guard));
        self.learnt.push(cell);
    }

    fn cell(&self, access: Access, ty: Type) -> Cell {
        (access.mem, access.index, ty, self.epochs[self.class(access.mem)])
    }

    fn class(&self, mem: Mem) -> usize {
        self.aliasing.class(self.cx.old, mem)
    }

    /// The classes whose contents may differ after this effect.
    fn clobbered(&self, effect: &Effect) -> Vec<usize> {
        let memories =
            (0..).map(Mem).zip(&self.cx.old.memories).filter(|(_, memory)| memory.space != Space::Private);
        let shared = effect.synchronises().then_some(memories).into_iter().flatten().map(|(mem, _)| mem);
        // An atomic load counts, so that a plain load after a wait on one is not made before the wait.
        let touched =
            if matches!(effect, Effect::Load(_)) { None } else { effect.access().map(|access| access.mem) };
        shared.chain(touched).map(|mem| self.class(mem)).collect()
    }
}
