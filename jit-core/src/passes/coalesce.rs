//! Joins vector accesses whose lanes are far apart but whose elements are neighbours, such as
//! `a[i, 0]`, `a[i, 1]` and `a[i, 2]`, into contiguous accesses and shuffles.
//!
//! It runs on widened code without barriers, where different lanes never depend on each other.

use rustc_hash::FxHashMap;

use super::Aliasing;
use crate::analysis::Sum;
use crate::ir::{
    Access, Block, Builder, Copier, Effect, Inst, Lanes, Mode, Op, Program, Rewrite, Type, Value,
    copier_field, deeper,
};

/// How many neighbours each lane reads or writes at once, when the lanes are not interleaved.
pub const CHUNK: usize = 4;
/// The most families that are followed at one time.
const MAX_OPEN: usize = 32;

pub fn coalesce(program: &Program, aliasing: Aliasing) -> Program {
    Coalescer { cx: Copier::new(program, Mode::Moving), aliasing }.run()
}

struct Coalescer<'a> {
    cx: Copier<'a>,
    aliasing: Aliasing,
}

/// One load or store of a block.
#[derive(Clone)]
struct Member {
    position: usize,
    access: Access,
    index: Sum,
    stores: bool,
    /// What it loads or stores.
    value: Value,
}

/// Accesses that differ only by a constant, and that can be brought together.
struct Family {
    members: Vec<Member>,
    /// The constants of the neighbours that were written since it began.
    written: Vec<i64>,
}

impl<'a> Rewrite<'a> for Coalescer<'a> {
    copier_field!('a);

    fn block(&mut self, block: &'a Block) -> Vec<Value> {
        // Loads happen at the first of their set, and stores at the last.
        let (mut sets, mut absorbed) = (FxHashMap::default(), vec![false; block.insts.len()]);
        for set in self.families(block).into_iter().flat_map(|family| self.sets(family.members)) {
            let positions =
                set.iter().map(|member| member.position).inspect(|&position| absorbed[position] = true);
            sets.insert(if set[0].stores { positions.max() } else { positions.min() }, set);
        }
        for (position, inst) in block.insts.iter().enumerate() {
            match sets.get(&Some(position)) {
                Some(set) => self.join(set, position),
                None if absorbed[position] => {}
                None => deeper(|| self.copy(inst)),
            }
        }
        self.cx.values(&block.yields)
    }
}

impl Coalescer<'_> {
    fn families(&self, block: &Block) -> Vec<Family> {
        let (old, mut open, mut closed) = (self.cx.old, Vec::<Family>::new(), Vec::new());
        for (position, inst) in block.insts.iter().enumerate() {
            let (&Inst::Do(Some(value), Effect::Load(access))
            | &Inst::Do(None, Effect::Store(access, value))) = inst
            else {
                if inst.any_effect(|effect| !matches!(effect, Effect::Burn(_))) {
                    closed.append(&mut open);
                }
                continue;
            };
            let new = Member {
                position,
                access,
                index: Sum::of(old, access.index),
                stores: inst.results().is_empty(),
                value,
            };
            let is_neighbour = |other: &Member| {
                (other.access.mem, other.access.lanes, old.ty(other.value))
                    == (access.mem, access.lanes, old.ty(value))
                    && other.index.terms == new.index.terms
            };
            closed.extend(open.extract_if(.., |family| {
                let first = &family.members[0];
                if !is_neighbour(first) {
                    return (first.stores || new.stores)
                        && self.aliasing.may_overlap(old, first.access.mem, access.mem);
                }
                let met = family.members.iter().any(|member| member.index.constant == new.index.constant);
                let stale = !new.stores && family.written.contains(&new.index.constant);
                family.written.extend(new.stores.then_some(new.index.constant));
                stale || (met && (first.stores || !new.stores))
            }));
            let joins = |family: &&mut Family| {
                let first = &family.members[0];
                is_neighbour(first) && (first.stores, first.access.guard) == (new.stores, access.guard)
            };
            let room = open.len() < MAX_OPEN;
            // These stores may yet move down, past the place where a new family's loads would happen.
            let sinking = open
                .iter()
                .flat_map(|family| &family.members)
                .filter(|member| member.stores && is_neighbour(member));
            let written = sinking.map(|member| member.index.constant).collect();
            match open.iter_mut().find(joins) {
                Some(family) => family.members.push(new),
                None if room && self.width(access).is_some() => {
                    open.push(Family { members: vec![new], written })
                }
                None => {}
            }
        }
        closed.extend(open);
        closed
    }

    /// The number of neighbours that make a set.
    fn width(&self, access: Access) -> Option<usize> {
        match access.lanes {
            Lanes::Spaced(stride @ 2..) => Some(stride as usize),
            Lanes::Strided(_) if self.cx.old.truth(access.guard) == Some(true) => Some(CHUNK),
            Lanes::Adjacent | Lanes::Spaced(_) | Lanes::Strided(_) | Lanes::Scattered(_) => None,
        }
    }

    fn sets(&self, mut members: Vec<Member>) -> Vec<Vec<Member>> {
        let width = self.width(members[0].access).unwrap_or(usize::MAX);
        members.sort_by_key(|member| member.index.constant);
        let runs = members.chunk_by(|a, b| a.index.constant.checked_add(1) == Some(b.index.constant));
        runs.flat_map(|run| run.chunks_exact(width)).map(<[_]>::to_vec).collect()
    }

    /// Does a whole set's accesses, in place of the one at `position`.
    fn join(&mut self, set: &[Member], position: usize) {
        let Some((own, here)) = set.iter().enumerate().find(|(_, member)| member.position == position) else {
            return;
        };
        let Effect::Load(access) = self.cx.effect(&Effect::Load(here.access)) else { return };
        let stored: Vec<_> =
            set.iter().filter(|member| member.stores).map(|member| self.cx.value(member.value)).collect();
        let (ty, width, b) = (self.cx.old.ty(here.value), set.len() as u8, &mut self.cx.b);
        let start = Access {
            index: b.with_constant(Op::Sub, access.index, own as i64),
            lanes: Lanes::Adjacent,
            ..access
        };
        // The pieces hold every lane's neighbours, lane after lane.
        let (pieces, piece): (Vec<_>, _) = if let Lanes::Strided(stride) = access.lanes {
            let of_lane = |lane: u8| {
                let lane = b.i64(lane.into());
                Access { index: b.mul_add(stride, lane, start.index), guard: b.bool(true), ..start }
            };
            ((0..ty.lanes).map(of_lane).collect(), ty.scalar.times(width))
        } else {
            let guard = if b.ty(access.guard).is_vector() {
                interleave(b, &vec![access.guard; set.len()])
            } else {
                access.guard
            };
            (vec![Access { guard, ..start }], ty.scalar.times(width * ty.lanes))
        };
        if here.stores {
            let all = interleave(b, &stored);
            for (number, access) in (0..).zip(pieces) {
                let value = b.pick([all, all], number * i16::from(piece.lanes), 1, piece.lanes);
                b.run(Effect::Store(access, value));
            }
            return;
        }
        let loaded: Vec<_> = pieces.into_iter().map(|access| b.ask(Effect::Load(access), piece)).collect();
        let all = b.concatenate(&loaded);
        for (column, member) in (0..).zip(set) {
            let value = self.cx.b.pick([all, all], column, width.into(), ty.lanes);
            self.cx.bind(member.value, value);
        }
    }
}

/// Lane 0 of each vector, then lane 1 of each, and so on.
fn interleave(b: &mut Builder, vectors: &[Value]) -> Value {
    let (Type { scalar, lanes }, count, all) =
        (b.ty(vectors[0]), vectors.len() as u8, b.concatenate(vectors));
    b.emit(Op::Pick { start: 0, step: lanes.into(), period: count }, &[all, all], scalar.times(count * lanes))
}
