//! Branches, loops and checks for a whole tile.

use super::{Mask, Rows, Widener};
use crate::analysis::cost;
use crate::ir::{Block, Effect, If, Loop, Op, SiteId, Value};

/// A block that costs more than this is skipped when no item takes it. A cheaper one is run
/// under its mask, as a branch that is hard to predict costs more.
const SKIP_COST: usize = 24;

/// The values that stand for a list of merged values: one for each set of rows that agree on it.
struct Slots(Vec<(usize, usize)>);

impl<'a> Widener<'a> {
    pub(super) fn branch(&mut self, branch: &'a If) {
        let conds = self.each_row(|this, row| this.held(branch.cond, row));
        let slots = self.slots(&branch.results);
        let arms = [(true, &branch.then), (false, &branch.otherwise)];
        let values = if self.stride(branch.cond) == Some(0) && conds.iter().all(|&cond| cond == conds[0]) {
            let [then, otherwise] = arms.map(|(truth, arm)| {
                self.cx.b.open_if(conds[0], truth);
                if truth && branch.rare {
                    self.cx.b.seal();
                }
                let (outer, ragged) = (self.mask.rows.clone(), self.cx.b.resolve(self.in_range.1));
                if outer == self.in_range.0 && self.cx.b.truth(ragged) == Some(false) {
                    self.mask.rows = self.each_row(|this, _| this.cx.b.bool(true));
                }
                let yields = self.arm(arm, &branch.results, &slots);
                self.mask.rows = outer;
                self.cx.b.close(yields)
            });
            self.cx.b.place_branch(If {
                cond: conds[0],
                then,
                otherwise,
                results: Vec::new(),
                rare: branch.rare,
            })
        } else {
            let [then, otherwise] = arms.map(|(truth, arm)| {
                let rows = self.each_row(|this, row| {
                    let taken = if truth { conds[row] } else { this.cx.b.not(conds[row]) };
                    this.both(this.mask.rows[row], taken)
                });
                self.masked_arm(rows, arm, (&branch.results, &slots), truth && branch.rare)
            });
            slots
                .0
                .iter()
                .zip(then.into_iter().zip(otherwise))
                .map(|(&(_, row), (a, b))| self.cx.b.select(conds[row], a, b))
                .collect()
        };
        self.bind(&branch.results, &slots, &values);
    }

    /// Runs one side of a branch for the items in `rows`.
    fn masked_arm(
        &mut self,
        rows: Rows,
        arm: &'a Block,
        (results, slots): (&[Value], &Slots),
        rare: bool,
    ) -> Vec<Value> {
        let is_scalar_access =
            |effect: &Effect| effect.access().is_some_and(|access| self.stride(access.index) == Some(0));
        // With no item in it, a loop might never end, and a scalar access needs a test of its own.
        let worth_skipping = arm.has_loop()
            || (rare && !arm.insts.is_empty())
            || arm.any_effect(is_scalar_access)
            || arm.insts.iter().map(|inst| cost(self.cx.old, inst)).sum::<usize>() > SKIP_COST;
        let taken = self.any(rows.iter().copied());
        let skips = worth_skipping || self.cx.b.truth(taken).is_some();
        let outer = std::mem::replace(&mut self.mask, Mask { rows, occupied: skips });
        let values = if skips {
            let zeros = self.zeros(results, slots);
            self.cx.b.open_if(taken, true);
            if rare {
                self.cx.b.seal();
            }
            let yields = if self.cx.b.truth(taken) == Some(false) {
                zeros.clone()
            } else {
                self.arm(arm, results, slots)
            };
            let (then, otherwise) = (self.cx.b.close(yields), Block { insts: Vec::new(), yields: zeros });
            self.cx.b.place_branch(If { cond: taken, then, otherwise, results: Vec::new(), rare })
        } else {
            self.arm(arm, results, slots)
        };
        self.mask = outer;
        values
    }

    fn arm(&mut self, arm: &'a Block, merged: &[Value], slots: &Slots) -> Vec<Value> {
        self.lockstep(arm);
        self.gather(merged, slots, &arm.yields)
    }

    pub(super) fn repeat(&mut self, repeat: &'a Loop) {
        if !self.agrees(repeat.cond) {
            return self.divergent_loop(repeat);
        }
        let (carried, kept) = (self.slots(&repeat.params), self.slots(&repeat.results));
        let inits = self.gather(&repeat.params, &carried, &repeat.inits);
        let params = self.cx.b.open_loop(&inits);
        self.bind(&repeat.params, &carried, &params);
        let forwards = self.arm(&repeat.head, &repeat.results, &kept);
        let cond = self.held(repeat.cond, 0);
        self.cx.b.open_body(cond);
        let nexts = self.arm(&repeat.body, &repeat.params, &carried);
        let body = self.cx.b.close(nexts);
        let results = self.cx.b.close_loop((inits, params), (cond, forwards), body, repeat.max_trips);
        self.bind(&repeat.results, &kept, &results);
    }

    /// Goes round until no item is left in the loop. Parameters run on unmasked, as only the results
    /// need to keep the values that each item left with.
    fn divergent_loop(&mut self, repeat: &'a Loop) {
        let (carried, kept, tests) =
            (self.slots(&repeat.params), self.slots(&repeat.results), self.slots(&[repeat.cond]));
        let mut outer = self.mask.clone();
        // If every lane has a test of its own, the mask from outside can be that test's starting value.
        let absorbs = self.stride(repeat.cond).is_none() && tests.0.len() == self.places.len();
        let (yes, mut inits) = (self.cx.b.bool(true), Vec::new());
        for &(_, row) in &tests.0 {
            let running = if absorbs { std::mem::replace(&mut outer.rows[row], yes) } else { yes };
            inits.push(if self.stride(repeat.cond).is_some() { running } else { self.spread(running) });
        }
        inits.extend(self.zeros(&repeat.results, &kept));
        inits.extend(self.gather(&repeat.params, &carried, &repeat.inits));

        let params = self.cx.b.open_loop(&inits);
        let (running, rest) = params.split_at(tests.0.len());
        let (before, own) = rest.split_at(kept.0.len());
        self.bind(&repeat.params, &carried, own);
        let running = self.by_row(repeat.cond, 0, &tests, running);
        let inner = self.each_row(|this, row| this.both(outer.rows[row], running[row]));
        let saved = std::mem::replace(&mut self.mask, Mask { rows: inner, occupied: true });
        let forwards = self.arm(&repeat.head, &repeat.results, &kept);
        let blend = |(&(_, row), (new, &old)): (&(usize, usize), (Value, &Value))| {
            self.cx.b.select(running[row], new, old)
        };
        let after: Vec<_> = kept.0.iter().zip(forwards.into_iter().zip(before)).map(blend).collect();
        // The part of the test that all items share, such as a limit on the trips, needs no mask.
        let shared = self
            .cx
            .old
            .operands_of(repeat.cond, Op::And)
            .and_then(|[a, b, _]| [(a, b), (b, a)].into_iter().find(|&(shared, _)| self.agrees(shared)));
        let staying = self.each_row(|this, row| {
            let cond = this.held(shared.map_or(repeat.cond, |(_, own)| own), row);
            this.cx.b.and(running[row], cond)
        });
        self.mask.rows = self.each_row(|this, row| this.both(outer.rows[row], staying[row]));
        let (some, all) =
            (self.any(self.mask.rows.clone()), shared.map_or(yes, |(shared, _)| self.held(shared, 0)));
        let cond = self.cx.b.and(some, all);

        self.cx.b.open_body(cond);
        let nexts = self.arm(&repeat.body, &repeat.params, &carried);
        let nexts =
            tests.0.iter().map(|&(_, row)| staying[row]).chain(after.iter().copied()).chain(nexts).collect();
        let body = self.cx.b.close(nexts);
        let results = self.cx.b.close_loop((inits, params), (cond, after), body, repeat.max_trips);
        self.bind(&repeat.results, &kept, &results);
        self.mask = saved;
    }

    /// One test for the whole tile. If it fails, the first item that failed it is reported.
    pub(super) fn check(&mut self, ok: Value, site: SiteId, values: &[Value]) {
        let failing = self.each_row(|this, row| {
            let ok = this.held(ok, row);
            let failed = this.cx.b.not(ok);
            this.both(this.mask.rows[row], failed)
        });
        let failed = if self.mask.occupied && self.agrees(ok) {
            let ok = self.held(ok, 0);
            self.cx.b.not(ok)
        } else {
            self.any(failing.iter().copied())
        };
        self.cx.b.open_if(failed, true);
        self.cx.b.seal();
        let mut shown: Vec<Value> = Vec::new();
        for (row, &failing) in failing.iter().enumerate().rev() {
            let (here, lane) = (self.any([failing]), self.first_lane(failing));
            let own: Vec<_> = values.iter().map(|&value| self.lane(value, row, lane)).collect();
            shown = if shown.is_empty() {
                own
            } else {
                own.into_iter().zip(shown).map(|(a, b)| self.cx.b.select(here, a, b)).collect()
            };
        }
        let ok = self.cx.b.bool(false);
        self.cx.b.run(Effect::Check { ok, site, values: shown });
        let then = self.cx.b.close(Vec::new());
        self.cx.b.place_branch(If {
            cond: failed,
            then,
            otherwise: Block::default(),
            results: Vec::new(),
            rare: true,
        });
    }

    /// Whether every item of the tile has the same value.
    fn agrees(&self, old: Value) -> bool {
        self.stride(old) == Some(0) && (0..self.places.len()).all(|row| self.leader(old, row) == 0)
    }

    /// The first row that is sure to have the same value as `row`.
    fn leader(&self, old: Value, row: usize) -> usize {
        let axes = self.variance.axes(old);
        let matches = |place: &[u8; 3]| {
            (0..3).all(|axis| axes >> axis & 1 == 0 || place[axis] == self.places[row][axis])
        };
        self.places.iter().position(matches).unwrap_or(row)
    }

    fn slots(&self, merged: &[Value]) -> Slots {
        let all = merged
            .iter()
            .enumerate()
            .flat_map(|(index, &value)| (0..self.places.len()).map(move |row| (index, value, row)));
        Slots(
            all.filter(|&(_, value, row)| self.leader(value, row) == row)
                .map(|(index, _, row)| (index, row))
                .collect(),
        )
    }

    /// What `incoming` passes to each slot.
    fn gather(&mut self, merged: &[Value], slots: &Slots, incoming: &[Value]) -> Vec<Value> {
        slots.0.iter().map(|&(index, row)| self.like(merged[index], incoming[index], row)).collect()
    }

    fn zeros(&mut self, merged: &[Value], slots: &Slots) -> Vec<Value> {
        let zero = |&(index, _): &(usize, usize)| {
            let lanes = if self.stride(merged[index]).is_some() { 1 } else { self.tiling.lanes };
            self.cx.b.constant(self.cx.old.ty(merged[index]).scalar.times(lanes), 0)
        };
        slots.0.iter().map(zero).collect()
    }

    fn bind(&mut self, merged: &[Value], slots: &Slots, values: &[Value]) {
        for (index, &old) in merged.iter().enumerate() {
            self.rows[old.index()] = Some(self.by_row(old, index, slots, values));
        }
    }

    /// For each row, the value in the slot of its leader.
    fn by_row(&self, old: Value, index: usize, slots: &Slots, values: &[Value]) -> Rows {
        let slot = |row| slots.0.partition_point(|&slot| slot < (index, self.leader(old, row)));
        (0..self.places.len()).map(|row| values[slot(row)]).collect()
    }
}
