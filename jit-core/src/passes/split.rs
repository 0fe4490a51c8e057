//! Runs a group on one thread by cutting its code at the barriers.
//!
//! Each stretch between barriers becomes a loop over the group's tiles, and the control flow around
//! the barriers, which is uniform, stays outside those loops. A value that crosses a cut is
//! recomputed if that is cheap, kept in a variable if it is uniform, and otherwise kept in an array
//! with an element for each item.

use rustc_hash::FxHashMap;

use super::Tiling;
use super::polls::FUEL;
use crate::analysis::Variance;
use crate::ir::{
    Access, Block, Copier, Effect, If, Inst, Loop, Mem, Memory, Op, Origin, Rewrite, Scalar, Value, deeper,
};
use crate::{ItemType, Space};

/// The most operations that are repeated to avoid keeping a value.
const RECOMPUTE_BUDGET: usize = 12;
/// The tiles that a group is taken to have, in counting the work between looks at the stop word.
const TILES: u32 = 64;

pub(super) fn split(cx: &mut Copier<'_>, tiling: &Tiling, item: ItemType) {
    let program = cx.old;
    let mut homes = vec![Home::Stretch; program.values.len()];
    let variance = Variance::new(program, tiling.axis);
    for (value, _) in program.leaves() {
        homes[value.index()] = if variance.is_uniform(value) { Home::Group } else { Home::Recomputed(0) };
    }
    let mut splitter = Splitter {
        cx,
        tiling,
        item,
        variance,
        homes,
        last_uses: vec![0; program.values.len()],
        ends: FxHashMap::default(),
        feeds: FxHashMap::default(),
    };
    splitter.number(&program.body, &mut 0);
    splitter.block(&program.body, &[]);
}

/// Where a value is found by code in a later stretch.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    /// Nowhere: it is only used in its own stretch.
    Stretch,
    /// It is defined outside the loops over tiles.
    Group,
    /// It takes this many operations on ids and on the group's values.
    Recomputed(usize),
    Array(Mem),
}

struct Splitter<'a, 'c> {
    cx: &'c mut Copier<'a>,
    tiling: &'c Tiling,
    item: ItemType,
    variance: Variance,
    homes: Vec<Home>,
    /// The position of each value's last use, and of the end of each instruction.
    last_uses: Vec<usize>,
    ends: FxHashMap<*const Inst, usize>,
    /// The loop parameter that a value becomes on the next pass. The two can often share an array.
    feeds: FxHashMap<Value, Value>,
}

impl<'a> Splitter<'a, '_> {
    fn number(&mut self, block: &Block, position: &mut usize) {
        for inst in &block.insts {
            inst.blocks().for_each(|inner| deeper(|| self.number(inner, position)));
            *position += 1;
            let mut uses = Vec::new();
            inst.each_use(self.cx.old, |value| uses.push(value));
            if let Inst::Loop(repeat) = inst {
                // A parameter that the head passes on is read before the body can overwrite it.
                let is_param = |value: &Value| {
                    repeat.params.contains(value)
                        && !repeat.body.yields.contains(value)
                        && *value != repeat.cond
                };
                uses.retain(|value| !is_param(value));
                let head_end =
                    repeat.head.insts.last().map_or(0, |last| self.ends[&std::ptr::from_ref(last)]) + 1;
                repeat.head.yields.iter().for_each(|value| {
                    self.last_uses[value.index()] = self.last_uses[value.index()].max(head_end)
                });
            }
            uses.into_iter().for_each(|value| self.last_uses[value.index()] = *position);
            self.ends.insert(inst, *position);
        }
    }

    /// Copies a block that the group runs as one. Its varying yields go to the arrays of `merged`,
    /// and the uniform ones are returned.
    fn block(&mut self, block: &'a Block, merged: &[Value]) -> Vec<Value> {
        let mut stretch = Vec::new();
        for inst in &block.insts {
            self.cx.follow(inst);
            match inst {
                &Inst::Let(value) if self.place_outside(value) => {}
                &Inst::Do(_, Effect::Burn(work)) => {
                    self.cx.b.run(Effect::Burn(work.saturating_mul(TILES).min(FUEL as u32)))
                }
                &Inst::Do(_, Effect::Barrier { scope, .. }) => {
                    self.stretch(&std::mem::take(&mut stretch), &[], &[]);
                    self.cx.b.fence_for_barrier(scope);
                }
                Inst::If(branch) if inst.has_barrier() => {
                    self.stretch(&std::mem::take(&mut stretch), &[], &[]);
                    deeper(|| self.branch(branch));
                }
                Inst::Loop(repeat) if inst.has_barrier() => {
                    self.house(&repeat.params);
                    self.stretch(&std::mem::take(&mut stretch), &repeat.params, &repeat.inits);
                    deeper(|| self.repeat(repeat));
                }
                _ => stretch.push(inst),
            }
        }
        self.stretch(&stretch, merged, &block.yields);
        self.uniform(merged, &block.yields)
    }

    /// Settles a pure operation without putting it in a stretch, if it can be.
    fn place_outside(&mut self, value: Value) -> bool {
        let Some(expr) = self.cx.old.expr(value) else { return false };
        let homes = || expr.operands().iter().map(|operand| self.homes[operand.index()]);
        if homes().all(|home| home == Home::Group) {
            self.cx.pure(value);
            self.homes[value.index()] = Home::Group;
            return true;
        }
        let cost = homes().try_fold(expr.op.cost(), |total, home| match home {
            Home::Group => Some(total),
            Home::Recomputed(cost) => Some(total + cost),
            Home::Stretch | Home::Array(_) => None,
        });
        // What is linear in the ids must stay so, or its accesses would become gathers.
        let cost = cost.map(|cost| if self.variance.stride(value).is_some() { 0 } else { cost });
        cost.filter(|&cost| cost <= RECOMPUTE_BUDGET)
            .map(|cost| self.homes[value.index()] = Home::Recomputed(cost))
            .is_some()
    }

    fn branch(&mut self, branch: &'a If) {
        self.house(&branch.results);
        let cond = self.cx.value(branch.cond);
        let [then, otherwise] = [(true, &branch.then), (false, &branch.otherwise)].map(|(truth, arm)| {
            self.cx.b.open_if(cond, truth);
            let yields = self.block(arm, &branch.results);
            self.cx.b.close(yields)
        });
        let results = self.cx.b.branch(cond, then, otherwise);
        self.bind_uniform(&branch.results, &results);
    }

    fn repeat(&mut self, repeat: &'a Loop) {
        let inits = self.uniform(&repeat.params, &repeat.inits);
        let params = self.cx.b.open_loop(&inits);
        self.bind_uniform(&repeat.params, &params);
        for (&result, value) in repeat.results.iter().zip(&repeat.head.yields) {
            if repeat.params.contains(value) && !self.variance.is_uniform(result) {
                self.homes[result.index()] = self.homes[value.index()];
            }
        }
        self.house(&repeat.results);
        let forwards = self.block(&repeat.head, &repeat.results);
        let cond = self.cx.value(repeat.cond);
        self.cx.b.open_body(cond);
        let own = |next: &Value| repeat.body.insts.iter().any(|inst| inst.results().contains(next));
        self.feeds.extend(
            repeat
                .body
                .yields
                .iter()
                .copied()
                .zip(repeat.params.iter().copied())
                .filter(|(next, _)| own(next)),
        );
        let nexts = self.block(&repeat.body, &repeat.params);
        let body = self.cx.b.close(nexts);
        let results = self.cx.b.close_loop((inits, params), (cond, forwards), body, repeat.max_trips);
        self.bind_uniform(&repeat.results, &results);
    }

    /// Runs `insts` for every item, and then passes each varying one of `incoming` to its `merged` value.
    fn stretch(&mut self, insts: &[&'a Inst], merged: &[Value], incoming: &[Value]) {
        let limit = self.limit(insts).filter(|_| merged.iter().all(|&value| self.variance.is_uniform(value)));
        let tile = self.tiling.open_group(&mut self.cx.b, self.item, limit);
        let mut fetched = Vec::new();
        for inst in insts {
            inst.walk(&mut |inner| inner.each_use(self.cx.old, |value| self.fetch(value, &mut fetched)));
        }
        insts.iter().for_each(|inst| self.cx.copy(inst));
        let end = insts.last().map_or(0, |&last| self.ends[&std::ptr::from_ref(last)]);
        let passes = |&(&to, &from): &(&Value, &Value)| {
            !self.variance.is_uniform(to) && self.homes[to.index()] != self.homes[from.index()]
        };
        let passed: Vec<_> =
            merged.iter().zip(incoming).filter(passes).map(|(&to, &from)| (to, from)).collect();
        passed.iter().for_each(|&(_, from)| self.fetch(from, &mut fetched));
        passed.into_iter().for_each(|(to, from)| self.keep(to, from));
        let mut vars = Vec::new();
        for &value in insts.iter().flat_map(|inst| inst.results()) {
            if self.variance.is_uniform(value) {
                let (var, new) = (self.cx.b.var(self.cx.old.ty(value)), self.cx.value(value));
                self.cx.b.set(var, new);
                vars.push((value, var));
            } else if self.last_uses[value.index()] > end {
                if let Some(&param) =
                    self.feeds.get(&value).filter(|param| self.last_uses[param.index()] <= end)
                {
                    self.homes[value.index()] = self.homes[param.index()];
                }
                self.house(&[value]);
                self.keep(value, value);
            }
        }
        tile.close(&mut self.cx.b);
        for (value, var) in vars {
            let new = self.cx.b.get(var);
            self.bind_uniform(&[value], &[new]);
        }
    }

    /// If the stretch is only `if lid < n: ...`, that `n`. The tiles past it have nothing to do.
    fn limit(&mut self, insts: &[&Inst]) -> Option<Value> {
        let (old, [Inst::If(branch)]) = (self.cx.old, insts) else { return None };
        let [id, bound, _] = old.operands_of(branch.cond, Op::SLt)?;
        let id = old.operands_of(id, Op::Trunc).map_or(id, |operands| operands[0]);
        let only = branch.results.is_empty() && branch.otherwise.insts.is_empty();
        (only && old.expr(id)?.op == Op::Id(self.tiling.axis) && self.homes[bound.index()] == Home::Group)
            .then(|| {
                let bound = self.cx.value(bound);
                self.cx.b.cast(Op::SExt, bound, Scalar::I64)
            })
    }

    /// Makes a value from an earlier stretch available in the open one.
    fn fetch(&mut self, value: Value, fetched: &mut Vec<Value>) {
        let home = self.homes[value.index()];
        if matches!(home, Home::Stretch | Home::Group)
            || self.cx.old.is_leaf(value)
            || fetched.contains(&value)
        {
            return;
        }
        fetched.push(value);
        if let Home::Array(mem) = home {
            let (ty, access) = (self.cx.old.ty(value).scalar, self.element(mem));
            let stored = self.cx.b.ask(Effect::Load(access), ty.max(Scalar::I8));
            let new = if ty == Scalar::Bool { self.cx.b.with_constant(Op::Ne, stored, 0) } else { stored };
            return self.cx.bind(value, new);
        }
        for expr in self.cx.old.expr(value).iter() {
            expr.operands().iter().for_each(|&operand| deeper(|| self.fetch(operand, fetched)));
        }
        self.cx.pure(value);
    }

    /// Stores `from` in the array of `to`.
    fn keep(&mut self, to: Value, from: Value) {
        let Home::Array(mem) = self.homes[to.index()] else { return };
        let (mut value, access) = (self.cx.value(from), self.element(mem));
        if self.cx.old.ty(from).scalar == Scalar::Bool {
            value = self.cx.b.cast(Op::ZExt, value, Scalar::I8);
        }
        self.cx.b.run(Effect::Store(access, value));
    }

    /// Gives an array to each varying value that has none.
    fn house(&mut self, values: &[Value]) {
        for &value in values {
            if !self.variance.is_uniform(value) && !matches!(self.homes[value.index()], Home::Array(_)) {
                let origin = Origin::PerItem { bytes: self.cx.old.ty(value).scalar.bytes() as u64 };
                self.homes[value.index()] =
                    Home::Array(self.cx.b.add_memory(Memory { space: Space::Local, origin }));
            }
        }
    }

    fn element(&mut self, mem: Mem) -> Access {
        let position = self.tiling.position(&mut self.cx.b, self.item);
        self.cx.b.element(mem, position)
    }

    /// Those of `incoming` whose `merged` value is uniform.
    fn uniform(&mut self, merged: &[Value], incoming: &[Value]) -> Vec<Value> {
        let uniform = merged.iter().zip(incoming).filter(|(merged, _)| self.variance.is_uniform(**merged));
        uniform.map(|(_, &value)| self.cx.value(value)).collect()
    }

    fn bind_uniform(&mut self, merged: &[Value], values: &[Value]) {
        for (&old, &new) in merged.iter().filter(|value| self.variance.is_uniform(**value)).zip(values) {
            self.cx.bind(old, new);
            self.homes[old.index()] = Home::Group;
        }
    }
}
