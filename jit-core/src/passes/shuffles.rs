//! Keeps a local array in vector registers when one tile is the whole group and every access to
//! it is at a fixed place. Neighbours then exchange values by shuffles, where a load that spans two
//! recent stores would have to wait for both.

use std::collections::BTreeMap;

use crate::Space;
use crate::ir::{
    Access, Copier, Effect, Inst, Lanes, Mem, Mode, Op, Program, Rewrite, Scalar, Var, copier_field,
};

/// The most vectors that one array may take.
const MAX_VECTORS: i64 = 32;
/// The most single elements that may be read from one. A load from memory does that for free.
const MAX_SINGLE_READS: usize = 8;

/// The result has variables, and so must be promoted.
pub fn local_to_registers(program: &Program, lanes: u8) -> Program {
    // For each array, its element type and its reads of single elements, unless it must stay in memory.
    let mut arrays: BTreeMap<Mem, Option<(Scalar, usize)>> = BTreeMap::new();
    program.body.walk(&mut |inst| {
        let (Inst::Do(Some(value), Effect::Load(access)) | Inst::Do(_, Effect::Store(access, value))) = inst
        else {
            return;
        };
        let ty = program.ty(*value);
        if program.memory(access.mem).space == Space::Local {
            let state = arrays.entry(access.mem).or_insert(Some((ty.scalar, 0)));
            let reach = -i64::from(lanes)..(MAX_VECTORS - 1) * i64::from(lanes);
            let fixed = program.int(access.index).is_some_and(|index| reach.contains(&index))
                && access.lanes == Lanes::Adjacent
                && [1, lanes].contains(&ty.lanes);
            *state = state
                .map(|(scalar, singles)| (scalar, singles + usize::from(!ty.is_vector())))
                .filter(|&(scalar, singles)| fixed && scalar == ty.scalar && singles <= MAX_SINGLE_READS);
        }
    });
    let mut pass = Shuffler { cx: Copier::new(program, Mode::Moving), lanes, arrays: BTreeMap::new() };
    for (mem, (scalar, _)) in arrays.into_iter().filter_map(|(mem, state)| Some((mem, state?))) {
        // The first stands before element 0, where only lanes that are switched off reach.
        let vars: Vec<_> = (-1..MAX_VECTORS).map(|_| pass.cx.b.var(scalar.times(lanes))).collect();
        let zero = pass.cx.b.constant(scalar.times(lanes), 0);
        vars.iter().for_each(|&var| pass.cx.b.set(var, zero));
        pass.arrays.insert(mem, vars);
    }
    pass.run()
}

struct Shuffler<'a> {
    cx: Copier<'a>,
    lanes: u8,
    arrays: BTreeMap<Mem, Vec<Var>>,
}

impl<'a> Rewrite<'a> for Shuffler<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Do(result, effect) = inst else { return self.copy(inst) };
        let effect = self.cx.effect(effect);
        let Some((vars, skew)) = effect.access().and_then(|access| self.locate(access)) else {
            return self.copy(inst);
        };
        let b = &mut self.cx.b;
        let held = vars.map(|var| b.get(var));
        let (ty, lanes) = (b.ty(held[0]), i16::from(self.lanes));
        if let Effect::Store(access, value) = effect {
            let width = b.ty(value);
            let written = b.mask(self.lanes, u64::MAX >> (64 - width.lanes));
            let (value, guard) =
                (b.emit(Op::Splat, &[value], ty), b.emit(Op::Splat, &[access.guard], ty.of(Scalar::Bool)));
            let (guard, none) = (b.and(guard, written), b.mask(self.lanes, 0));
            // The row's first lanes end one vector, and its last ones start the next.
            for ((var, old), guards) in vars.into_iter().zip(held).zip([[none, guard], [guard, none]]) {
                let [moved, here] =
                    [[value, value], guards].map(|from| b.pick(from, lanes - skew, 1, ty.lanes));
                let new = b.select(here, moved, old);
                b.set(var, new);
            }
        } else if let Some(result) = *result {
            let value = if self.cx.old.ty(result).is_vector() {
                b.pick(held, skew, 1, ty.lanes)
            } else {
                let lane = b.constant(Scalar::I32, skew as u64);
                b.emit(Op::Extract, &[held[0], lane], ty.scalar)
            };
            self.cx.bind(result, value);
        }
    }
}

impl Shuffler<'_> {
    /// The two vectors that an access may touch, and where in the first it starts.
    fn locate(&self, access: &Access) -> Option<([Var; 2], i16)> {
        let (vars, index, lanes) =
            (self.arrays.get(&access.mem)?, self.cx.b.int(access.index)?, i64::from(self.lanes));
        let first = (index.div_euclid(lanes) + 1) as usize;
        Some(([vars[first], vars[first + 1]], index.rem_euclid(lanes) as i16))
    }
}
