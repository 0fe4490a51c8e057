//! Turns variables into SSA values.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::ir::{
    Block, Copier, Effect, Inst, Loop, Mode, Program, Rewrite, Value, Var, copier_field, deeper,
};

pub fn promote(program: &Program, mode: Mode) -> Program {
    let mut escapes = Escapes { spans: vec![(usize::MAX, 0); program.vars.len()], ..Escapes::default() };
    program.body.walk(&mut |inst| {
        if let Inst::Do(_, Effect::Get(var) | Effect::Set(var, _)) = inst {
            let (first, last) = &mut escapes.spans[var.index()];
            (*first, *last) = (escapes.position.min(*first), escapes.position);
            escapes.position += 1;
        }
    });
    escapes.position = 0;
    escapes.block(&program.body);
    let contents = vec![None; program.vars.len()];
    let mut promoted = Promoter { cx: Copier::new(program, mode), contents, escaping: escapes.found }.run();
    promoted.vars.clear();
    promoted
}

/// Finds, for each `if` and loop, the variables that it sets and that are also mentioned outside it.
#[derive(Default)]
struct Escapes {
    /// Each variable's first and last mention.
    spans: Vec<(usize, usize)>,
    /// The number of mentions so far.
    position: usize,
    found: FxHashMap<*const Inst, Vec<Var>>,
}

impl Escapes {
    fn block(&mut self, block: &Block) -> BTreeSet<Var> {
        let mut set = BTreeSet::new();
        for inst in &block.insts {
            match inst {
                Inst::Do(_, Effect::Get(_)) => self.position += 1,
                Inst::Do(_, Effect::Set(var, _)) => {
                    self.position += 1;
                    set.insert(*var);
                }
                Inst::Let(_) | Inst::Do(..) => {}
                Inst::If(_) | Inst::Loop(_) | Inst::Scope(..) | Inst::Tile(..) => {
                    let start = self.position;
                    let mut inner: BTreeSet<_> =
                        inst.blocks().flat_map(|block| deeper(|| self.block(block))).collect();
                    inner.retain(|var| {
                        self.spans[var.index()].0 < start || self.spans[var.index()].1 >= self.position
                    });
                    set.extend(&inner);
                    self.found.insert(inst, inner.into_iter().collect());
                }
            }
        }
        set
    }
}

struct Promoter<'a> {
    cx: Copier<'a>,
    contents: Vec<Option<Value>>,
    escaping: FxHashMap<*const Inst, Vec<Var>>,
}

impl<'a> Rewrite<'a> for Promoter<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let vars = self.escaping.remove(&std::ptr::from_ref(inst)).unwrap_or_default();
        match inst {
            Inst::Do(Some(result), Effect::Get(var)) => {
                let value = self.read(&[*var])[0];
                self.cx.bind(*result, value);
            }
            Inst::Do(_, Effect::Set(var, value)) => self.contents[var.index()] = Some(self.cx.value(*value)),
            Inst::If(branch) => {
                let before = self.read(&vars);
                let results = self.copy_if(branch, |pass, arm| {
                    pass.write(&vars, &before);
                    [pass.block(arm), pass.read(&vars)].concat()
                });
                self.finish(&branch.results, &vars, &results);
            }
            Inst::Loop(repeat) => self.repeat(repeat, &vars),
            Inst::Let(_) | Inst::Do(..) | Inst::Scope(..) | Inst::Tile(..) => self.copy(inst),
        }
    }
}

impl<'a> Promoter<'a> {
    fn repeat(&mut self, repeat: &'a Loop, vars: &[Var]) {
        let inits = [self.cx.values(&repeat.inits), self.read(vars)].concat();
        let params = self.cx.b.open_loop(&inits);
        self.finish(&repeat.params, vars, &params);
        let forwards = [self.block(&repeat.head), self.read(vars)].concat();
        let cond = self.cx.value(repeat.cond);
        self.cx.b.open_body(cond);
        let nexts = [self.block(&repeat.body), self.read(vars)].concat();
        let body = self.cx.b.close(nexts);
        let results = self.cx.b.close_loop((inits, params), (cond, forwards), body, repeat.max_trips);
        self.finish(&repeat.results, vars, &results);
    }

    /// Hands out `values`: first to the `merged` values of the old program, and then to `vars`.
    fn finish(&mut self, merged: &[Value], vars: &[Var], values: &[Value]) {
        self.cx.bind_all(merged, values);
        self.write(vars, &values[merged.len()..]);
    }

    fn read(&mut self, vars: &[Var]) -> Vec<Value> {
        let read = |var: &Var| {
            self.contents[var.index()].unwrap_or_else(|| self.cx.b.constant(self.cx.old.vars[var.index()], 0))
        };
        vars.iter().map(read).collect()
    }

    fn write(&mut self, vars: &[Var], values: &[Value]) {
        vars.iter().zip(values).for_each(|(var, &value)| self.contents[var.index()] = Some(value));
    }
}
