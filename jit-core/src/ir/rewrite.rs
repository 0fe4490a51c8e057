//! The frame of most passes: copy a program through a [`Builder`], changing some instructions.

use super::{Block, Builder, Effect, If, Inst, Loop, Mode, Position, Program, Value, deeper};

/// Copies `program`, which folds it and shares equal values.
pub fn simplify(program: &Program, mode: Mode) -> Program {
    Copier::new(program, mode).run()
}

/// The program being read, the one being built, and what each old value became.
pub struct Copier<'a> {
    pub old: &'a Program,
    pub b: Builder,
    map: Vec<Option<Value>>,
    /// What each old position became, unless the two programs share their positions.
    moved: Option<&'a [Position]>,
}

impl<'a> Copier<'a> {
    pub fn new(old: &'a Program, mode: Mode) -> Self {
        Self { old, b: Builder::new(old, mode), map: vec![None; old.values.len()], moved: None }
    }

    /// Copies into another function's program, in which `moved` stands for the old positions.
    pub fn onto(old: &'a Program, b: Builder, moved: &'a [Position]) -> Self {
        Self { old, b, map: vec![None; old.values.len()], moved: Some(moved) }
    }

    /// Gives what is built next the position of an old instruction.
    pub fn follow(&mut self, inst: &Inst) {
        self.move_to(self.old.position(inst));
    }

    fn move_to(&mut self, old: Option<Position>) {
        if let Some(old) = old {
            self.b.at = self.moved.map_or(old, |moved| moved[old.index()]);
        }
    }

    /// What an old value became. A leaf stays what it is unless it was bound.
    pub fn value(&mut self, old: Value) -> Value {
        match self.map[old.index()] {
            Some(new) => self.b.resolve(new),
            None => {
                assert!(self.old.is_leaf(old), "{old:?} is used before it is defined");
                let data = self.old.values[old.index()];
                let new = self.b.emit(data.expr.expect("a leaf has an operation").op, &[], data.ty);
                *self.map[old.index()].insert(new)
            }
        }
    }

    pub fn values(&mut self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.value(value)).collect()
    }

    pub fn bind(&mut self, old: Value, new: Value) {
        self.map[old.index()] = Some(new);
    }

    pub fn bind_all(&mut self, old: &[Value], new: &[Value]) {
        old.iter().zip(new).for_each(|(&old, &new)| self.bind(old, new));
    }

    /// Copies a pure operation.
    pub fn pure(&mut self, old: Value) -> Value {
        self.follow(&Inst::Let(old));
        let mut expr = self.old.expr(old).expect("a `Let` has an operation");
        let arity = expr.op.arity();
        expr.args[..arity].iter_mut().for_each(|operand| *operand = self.value(*operand));
        let new = self.b.emit(expr.op, expr.operands(), self.old.ty(old));
        self.bind(old, new);
        new
    }

    /// The same effect on new operands.
    pub fn effect(&mut self, old: &Effect) -> Effect {
        self.move_to(self.old.effect_position(old));
        old.mapped(|value| self.value(value))
    }

    /// Does a new effect in place of the old one that gave `result`.
    pub fn perform(&mut self, result: Option<Value>, effect: Effect) {
        let new = self.b.effect(effect, result.map(|result| self.old.ty(result)));
        self.bind_all(result.as_slice(), new.as_slice());
    }
}

/// A pass. It overrides `inst`, and calls `copy` for what it leaves alone.
pub trait Rewrite<'a>: Sized {
    fn cx(&mut self) -> &mut Copier<'a>;

    fn into_builder(self) -> Builder;

    fn inst(&mut self, inst: &'a Inst) {
        self.copy(inst);
    }

    /// What to pass for `incoming` to the result or parameter `_merged`, for a pass that changes its type.
    fn pack(&mut self, _merged: Value, incoming: Value) -> Value {
        incoming
    }

    /// The reverse of `pack`.
    fn unpack(&mut self, _merged: Value, packed: Value) -> Value {
        packed
    }

    /// Copies a block's instructions into the open block, and gives what it yields.
    fn block(&mut self, block: &'a Block) -> Vec<Value> {
        let outer = self.cx().b.at;
        for inst in &block.insts {
            self.cx().follow(inst);
            deeper(|| self.inst(inst));
        }
        self.cx().b.at = outer;
        self.cx().values(&block.yields)
    }

    fn run(mut self) -> Program {
        let old = self.cx().old;
        let yields = self.block(&old.body);
        self.into_builder().finish(yields)
    }

    fn copy(&mut self, inst: &'a Inst) {
        self.cx().follow(inst);
        match inst {
            Inst::Let(value) => {
                self.cx().pure(*value);
            }
            Inst::Do(result, effect) => {
                let effect = self.cx().effect(effect);
                self.cx().perform(*result, effect);
            }
            Inst::If(branch) => {
                let results = self.copy_if(branch, |pass, block| {
                    let yields = pass.block(block);
                    pack_all(pass, &branch.results, yields)
                });
                bind_unpacked(self, &branch.results, results);
            }
            Inst::Loop(repeat) => self.copy_loop(repeat, repeat.max_trips, |_, cond| cond),
            Inst::Scope(label, block) => {
                self.cx().b.open();
                let yields = self.block(block);
                let block = self.cx().b.close(yields);
                self.cx().b.push(Inst::Scope(*label, block));
            }
            Inst::Tile(origin, block) => {
                let origin = origin.map(|value| self.cx().value(value));
                self.cx().b.open();
                self.cx().b.seal();
                let yields = self.block(block);
                let block = self.cx().b.close(yields);
                self.cx().b.push(Inst::Tile(origin, block));
            }
        }
    }

    /// Copies a branch, with `arm` filling each block that can run, and gives its results.
    fn copy_if(
        &mut self,
        branch: &'a If,
        mut arm: impl FnMut(&mut Self, &'a Block) -> Vec<Value>,
    ) -> Vec<Value> {
        let cond = self.cx().value(branch.cond);
        if let Some(truth) = self.cx().b.truth(cond) {
            return arm(self, if truth { &branch.then } else { &branch.otherwise });
        }
        let [then, otherwise] = [(true, &branch.then), (false, &branch.otherwise)].map(|(truth, block)| {
            self.cx().b.open_if(cond, truth);
            if truth && branch.rare {
                self.cx().b.seal();
            }
            let yields = arm(self, block);
            self.cx().b.close(yields)
        });
        self.cx().b.place_branch(If { cond, then, otherwise, results: Vec::new(), rare: branch.rare })
    }

    /// Copies a loop. `test` runs at the end of its head, and gives the condition to use.
    fn copy_loop(
        &mut self,
        repeat: &'a Loop,
        max_trips: Option<u32>,
        test: impl FnOnce(&mut Self, Value) -> Value,
    ) {
        let starts = self.cx().values(&repeat.inits);
        self.copy_loop_from(repeat, starts, max_trips, test);
    }

    /// The same, with these starting values for its parameters.
    fn copy_loop_from(
        &mut self,
        repeat: &'a Loop,
        starts: Vec<Value>,
        max_trips: Option<u32>,
        test: impl FnOnce(&mut Self, Value) -> Value,
    ) {
        let cx = self.cx();
        let (mut inits, mut old_params, mut old_nexts) = (Vec::new(), Vec::new(), Vec::new());
        for (((&param, &init), &next), start) in
            repeat.params.iter().zip(&repeat.inits).zip(&repeat.body.yields).zip(starts)
        {
            if next == param || (next == init && start == cx.value(init)) {
                cx.bind(param, start);
            } else {
                inits.push(start);
                old_params.push(param);
                old_nexts.push(next);
            }
        }
        let inits = pack_all(self, &old_params, inits);
        let params = self.cx().b.open_loop(&inits);
        bind_unpacked(self, &old_params, params.clone());
        let forwards = self.block(&repeat.head);
        let forwards = pack_all(self, &repeat.results, forwards);
        let cond = self.cx().value(repeat.cond);
        let cond = test(self, cond);
        self.cx().b.open_body(cond);
        self.block(&repeat.body);
        let nexts = self.cx().values(&old_nexts);
        let nexts = pack_all(self, &old_params, nexts);
        let body = self.cx().b.close(nexts);
        let results = self.cx().b.close_loop((inits, params), (cond, forwards), body, max_trips);
        bind_unpacked(self, &repeat.results, results);
    }
}

fn pack_all<'a>(pass: &mut impl Rewrite<'a>, merged: &[Value], incoming: Vec<Value>) -> Vec<Value> {
    merged.iter().zip(incoming).map(|(&merged, value)| pass.pack(merged, value)).collect()
}

fn bind_unpacked<'a>(pass: &mut impl Rewrite<'a>, merged: &[Value], packed: Vec<Value>) {
    for (&merged, value) in merged.iter().zip(packed) {
        let value = pass.unpack(merged, value);
        pass.cx().bind(merged, value);
    }
}

/// Writes the two accessors of a pass that keeps its [`Copier`] in a field named `cx`.
macro_rules! copier_field {
    ($a:lifetime) => {
        fn cx(&mut self) -> &mut $crate::ir::Copier<$a> {
            &mut self.cx
        }

        fn into_builder(self) -> $crate::ir::Builder {
            self.cx.b
        }
    };
}
pub(crate) use copier_field;

impl<'a> Rewrite<'a> for Copier<'a> {
    fn cx(&mut self) -> &mut Copier<'a> {
        self
    }

    fn into_builder(self) -> Builder {
        self.b
    }
}
