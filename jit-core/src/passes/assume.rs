//! Starts a variant: puts in the words that its facts pin, and drops the work that its claims make needless.

use crate::ItemType;
use crate::analysis::Claims;
use crate::facts::Facts;
use crate::ir::{
    Coordinate, Copier, Effect, Expr, Inst, Mode, Op, Program, Rewrite, Scalar, Value, copier_field,
};
use crate::signature::{GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD};

/// Also gives the claims on the new values, and puts the item's position first among each check's values.
pub fn assume(program: &Program, facts: &Facts, item: ItemType) -> (Program, Vec<Claims>) {
    let mut pass = Assumer {
        cx: Copier::new(program, Mode::Faithful),
        facts,
        item,
        carrier: Carrier::new(&facts.claims),
    };
    pass.cx.b.pin(facts.pinned.iter().map(|&(word, bits)| (Op::Word(word), bits)));
    for axis in 0..item.rank {
        let first = if item.grouped { LOCAL_RANGE_WORD } else { GLOBAL_RANGE_WORD };
        if facts.word(first + usize::from(axis)) == Some(1) {
            pass.cx.b.pin([(Op::Id(axis), 0)]);
        }
    }
    pass.block(&program.body);
    pass.carrier.finish(pass.cx)
}

/// Takes the claims on a program's values over to their copies.
pub(super) struct Carrier<'a> {
    old: &'a [Claims],
    /// What holds of every old value that became this new one.
    new: Vec<Option<Claims>>,
}

impl<'a> Carrier<'a> {
    pub fn new(old: &'a [Claims]) -> Self {
        Self { old, new: Vec::new() }
    }

    /// Follows the values of an instruction that has just been copied.
    pub fn follow(&mut self, cx: &mut Copier<'_>, inst: &Inst) {
        inst.params().iter().chain(inst.results()).for_each(|&value| self.carry(cx, value));
    }

    pub fn finish(mut self, mut cx: Copier<'_>) -> (Program, Vec<Claims>) {
        cx.old.leaves().for_each(|(value, _)| self.carry(&mut cx, value));
        self.new.resize(cx.b.values.len(), None);
        (cx.b.finish(Vec::new()), self.new.into_iter().map(Option::unwrap_or_default).collect())
    }

    fn carry(&mut self, cx: &mut Copier<'_>, old: Value) {
        let (new, claims) = (cx.value(old), self.old[old.index()]);
        self.new.resize(cx.b.values.len(), None);
        let slot = &mut self.new[new.index()];
        *slot = Some(slot.map_or(claims, |earlier| earlier & claims));
    }
}

struct Assumer<'a> {
    cx: Copier<'a>,
    facts: &'a Facts,
    item: ItemType,
    carrier: Carrier<'a>,
}

impl<'a> Rewrite<'a> for Assumer<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Let(value) => match self.simpler(*value) {
                Some(simpler) => self.cx.bind(*value, simpler),
                None => self.copy(inst),
            },
            Inst::Do(_, effect @ Effect::Check { .. }) => {
                let mut effect = self.cx.effect(effect);
                if let Effect::Check { values, .. } = &mut effect {
                    values.insert(0, self.cx.b.linear_id(self.item, Coordinate::Global));
                }
                self.cx.b.run(effect);
            }
            Inst::Loop(repeat) => {
                let shows = |claim| repeat.params.iter().any(|&param| self.on(param).has(claim));
                let max_trips = shows(Claims::SHORT)
                    .then_some(Claims::SHORT_TRIPS)
                    .or(shows(Claims::FINITE).then_some(u32::MAX));
                self.copy_loop(repeat, max_trips, |_, cond| cond);
            }
            Inst::Do(..) | Inst::If(_) | Inst::Scope(..) | Inst::Tile(..) => self.copy(inst),
        }
        self.carrier.follow(&mut self.cx, inst);
    }
}

impl Assumer<'_> {
    fn simpler(&mut self, value: Value) -> Option<Value> {
        let (claims, Expr { op, args }) = (self.on(value), self.cx.old.expr(value)?);
        if let Some(first) = [Claims::FIRST, Claims::SECOND].into_iter().position(|claim| claims.has(claim)) {
            return Some(if op.compares() { self.cx.b.bool(first == 0) } else { self.cx.value(args[first]) });
        }
        let plain = match op {
            Op::Wrap if claims.has(Claims::PLAIN) => return Some(self.cx.value(args[0])),
            Op::SExt | Op::ZExt if self.cx.old.ty(args[0]).scalar == Scalar::I32 => {
                let [whole, ..] = self.cx.old.operands_of(args[0], Op::Trunc)?;
                let fits =
                    self.on(whole).has(if op == Op::SExt { Claims::FITS_I32 } else { Claims::FITS_U32 });
                return fits.then(|| self.cx.value(whole));
            }
            Op::FloorDiv => Op::UDiv,
            Op::FloorMod => Op::URem,
            Op::AddSat => Op::Add,
            _ => return None,
        };
        let [a, b] = [args[0], args[1]].map(|operand| self.cx.value(operand));
        claims.has(Claims::PLAIN).then(|| self.cx.b.binary(plain, a, b))
    }

    fn on(&self, old: Value) -> Claims {
        self.facts.claims[old.index()]
    }
}
