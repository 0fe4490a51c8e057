//! Builds a program, folding constants and sharing equal values as it goes.

use std::ops::Deref;

use rustc_hash::FxHashMap;

use super::{
    Access, Block, Caching, Effect, Expr, If, Inst, Lanes, Loop, Mem, Memory, Op, Position, Program, Scalar,
    SiteId, Type, Value, ValueData, Var,
};

/// An `if` whose blocks are pure and cost no more than this becomes selects.
const SELECT_BUDGET: usize = 12;

pub struct Builder {
    /// The position of what is built next. Closing a block brings back the one that it was opened at.
    pub at: Position,
    program: Program,
    mode: Mode,
    frames: Vec<Frame>,
    /// For each value, the frame that defines it.
    depths: Vec<u32>,
    available: FxHashMap<(Expr, Type), Value>,
    known: FxHashMap<Value, bool>,
}

/// How far the builder may move and assume things.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// Integer operations stay under the conditions that guard them, where range analysis needs them.
    Faithful,
    /// Operations leave the loops that they do not depend on, and small branches become selects.
    Moving,
    /// Also, a check holds from there on, because a failure ends the kernel.
    Trusting,
}

#[derive(Default)]
struct Frame {
    insts: Vec<Inst>,
    /// The conditions that this frame put into `known`.
    facts: Vec<Value>,
    /// It is a loop's head.
    repeats: bool,
    /// It is a loop's body.
    body: bool,
    /// Nothing may be moved out of it.
    sealed: bool,
    opened_at: Position,
}

impl Deref for Builder {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

impl Builder {
    /// Starts an empty program with the variables, memories and sites of `like`.
    pub fn new(like: &Program, mode: Mode) -> Self {
        let (vars, memories, sites) = (like.vars.clone(), like.memories.clone(), like.sites.clone());
        let program = Program { vars, memories, sites, ..Program::default() };
        let (at, depths, available, known) = Default::default();
        let mut b = Self { at, program, mode, frames: vec![Frame::default()], depths, available, known };
        b.pin(like.pins.iter().copied());
        b
    }

    /// Makes each of these i64 leaves a constant, here and in every copy of the program.
    pub fn pin(&mut self, pins: impl IntoIterator<Item = (Op, u64)>) {
        for (op, bits) in pins {
            let constant = self.constant(Scalar::I64, bits);
            self.available.insert((Expr::new(op, &[]), Scalar::I64.into()), constant);
            self.program.pins.push((op, bits));
        }
    }

    pub fn finish(mut self, yields: Vec<Value>) -> Program {
        self.program.body = self.close(yields);
        self.program
    }

    pub fn var(&mut self, ty: impl Into<Type>) -> Var {
        self.program.vars.push(ty.into());
        Var(self.program.vars.len() as u32 - 1)
    }

    pub fn add_memory(&mut self, memory: Memory) -> Mem {
        self.program.memories.push(memory);
        Mem(self.program.memories.len() as u32 - 1)
    }

    pub fn replace_memory(&mut self, mem: Mem, memory: Memory) {
        self.program.memories[mem.index()] = memory;
    }

    pub fn add_site(&mut self, at: Position) -> SiteId {
        self.program.sites.push(at);
        SiteId(self.program.sites.len() as u32 - 1)
    }

    // Pure operations.

    pub fn emit(&mut self, op: Op, operands: &[Value], ty: impl Into<Type>) -> Value {
        let (mut expr, ty) = (Expr::new(op, operands), ty.into());
        for operand in &mut expr.args[..operands.len()] {
            *operand = self.resolve(*operand);
        }
        let rank = |value: Value| (self.bits(value).is_some(), value);
        if op.commutes() && rank(expr.args[0]) > rank(expr.args[1]) {
            expr.args.swap(0, 1);
        }
        if let Some(&value) = self.available.get(&(expr, ty)) {
            return self.resolve(value);
        }
        if !operands.is_empty()
            && let Some(value) = self.fold(expr, ty)
        {
            return value;
        }
        let depth = self.place(expr.operands());
        let value = self.define(ty, Some(expr), depth);
        self.available.insert((expr, ty), value);
        if !operands.is_empty() {
            self.frames[depth].insts.push(Inst::Let(value));
        }
        value
    }

    pub fn constant(&mut self, ty: impl Into<Type>, bits: u64) -> Value {
        let ty = ty.into();
        self.emit(Op::Const(bits & ty.scalar.ones()), &[], ty)
    }

    pub fn i64(&mut self, value: i64) -> Value {
        self.constant(Scalar::I64, value as u64)
    }

    pub fn bool(&mut self, value: bool) -> Value {
        self.constant(Scalar::Bool, value.into())
    }

    pub fn float(&mut self, ty: impl Into<Type>, value: f64) -> Value {
        let ty = ty.into();
        self.constant(ty, ty.scalar.float_bits(value))
    }

    /// A constant vector of bools, with lane 0 in the lowest bit.
    pub fn mask(&mut self, lanes: u8, bits: u64) -> Value {
        let (ty, all) = (Scalar::Bool.times(lanes), u64::MAX >> (64 - lanes));
        match bits & all {
            bits if bits == 0 || bits == all => self.constant(ty, bits),
            bits => self.emit(Op::Mask(bits), &[], ty),
        }
    }

    /// An i64 without operands, such as an id.
    pub fn leaf(&mut self, op: Op) -> Value {
        self.emit(op, &[], Scalar::I64)
    }

    pub fn word(&mut self, index: usize) -> Value {
        self.leaf(Op::Word(index as u32))
    }

    pub fn unary(&mut self, op: Op, a: Value) -> Value {
        self.emit(op, &[a], self.ty(a))
    }

    pub fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        self.emit(op, &[a, b], if op.compares() { ty.of(Scalar::Bool) } else { ty })
    }

    /// `a op constant`, for integers.
    pub fn with_constant(&mut self, op: Op, a: Value, constant: i64) -> Value {
        let b = self.constant(self.ty(a), constant as u64);
        self.binary(op, a, b)
    }

    /// `a * b + c`, for integers.
    pub fn mul_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.binary(Op::Mul, a, b);
        self.binary(Op::Add, product, c)
    }

    pub fn negate(&mut self, a: Value) -> Value {
        let zero = self.constant(self.ty(a), 0);
        self.binary(Op::Sub, zero, a)
    }

    /// Converts each lane of `a` to the scalar of `to`.
    pub fn cast(&mut self, op: Op, a: Value, to: impl Into<Type>) -> Value {
        self.emit(op, &[a], self.ty(a).of(to.into().scalar))
    }

    pub fn select(&mut self, cond: Value, then: Value, otherwise: Value) -> Value {
        self.emit(Op::Select, &[cond, then, otherwise], self.ty(then))
    }

    /// A vector of `lanes` lanes, evenly spaced in two others laid end to end.
    pub fn pick(&mut self, from: [Value; 2], start: i16, step: i16, lanes: u8) -> Value {
        self.emit(Op::Pick { start, step, period: u8::MAX }, &from, self.ty(from[0]).scalar.times(lanes))
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.with_constant(Op::Xor, a, -1)
    }

    pub fn and(&mut self, a: Value, b: Value) -> Value {
        self.binary(Op::And, a, b)
    }

    pub fn or(&mut self, a: Value, b: Value) -> Value {
        self.binary(Op::Or, a, b)
    }

    // Effects.

    pub fn effect(&mut self, effect: Effect, ty: Option<Type>) -> Option<Value> {
        let effect = effect.mapped(|value| self.resolve(value));
        if effect.access().is_some_and(|access| self.truth(access.guard) == Some(false)) {
            return ty.map(|ty| self.constant(ty, 0));
        }
        if let Effect::Check { ok, .. } = effect {
            if self.truth(ok) == Some(true) {
                return None;
            }
            if self.mode == Mode::Trusting {
                self.assume(ok, true);
            }
        }
        let result = ty.map(|ty| self.fresh(ty));
        self.push(Inst::Do(result, effect));
        result
    }

    /// Does an effect that has no result.
    pub fn run(&mut self, effect: Effect) {
        self.effect(effect, None);
    }

    /// Does an effect that has a result.
    pub fn ask(&mut self, effect: Effect, ty: impl Into<Type>) -> Value {
        self.effect(effect, Some(ty.into())).expect("an effect with a type has a result")
    }

    pub fn get(&mut self, var: Var) -> Value {
        self.ask(Effect::Get(var), self.vars[var.index()])
    }

    pub fn set(&mut self, var: Var, value: Value) {
        self.run(Effect::Set(var, value));
    }

    /// One element, without a guard.
    pub fn element(&mut self, mem: Mem, index: Value) -> Access {
        Access {
            mem,
            index,
            lanes: Lanes::Adjacent,
            caching: Caching::Normal,
            guard: self.bool(true),
            at: self.at,
        }
    }

    // Control flow. A block is opened, filled, closed, and then handed to what owns it.

    pub fn open(&mut self) {
        self.frames.push(Frame { opened_at: self.at, ..Frame::default() });
    }

    /// Opens a block that only runs when `cond` equals `truth`.
    pub fn open_if(&mut self, cond: Value, truth: bool) {
        self.open();
        self.assume(cond, truth);
    }

    /// Opens the body of the loop whose head is open.
    pub fn open_body(&mut self, cond: Value) {
        self.open_if(cond, true);
        self.top().body = true;
    }

    /// Keeps what is built in the open block inside it.
    pub fn seal(&mut self) {
        self.top().sealed = true;
    }

    pub fn close(&mut self, mut yields: Vec<Value>) -> Block {
        yields.iter_mut().for_each(|value| *value = self.resolve(*value));
        let Frame { insts, facts, opened_at, .. } = self.frames.pop().expect("a block is open");
        self.at = opened_at;
        for inst in &insts {
            if let Inst::Let(value) = *inst
                && let ValueData { ty, expr: Some(expr), .. } = self.values[value.index()]
            {
                self.available.remove(&(expr, ty));
            }
        }
        for fact in facts {
            self.known.remove(&fact);
        }
        Block { insts, yields }
    }

    pub fn push(&mut self, inst: Inst) {
        self.top().insts.push(inst);
    }

    pub fn branch(&mut self, cond: Value, then: Block, otherwise: Block) -> Vec<Value> {
        self.place_branch(If { cond, then, otherwise, results: Vec::new(), rare: false })
    }

    /// Builds `if cond: then(...)`, where that almost never happens. It gives what `then` gives,
    /// or else `otherwise`.
    pub fn rarely(
        &mut self,
        cond: Value,
        otherwise: Vec<Value>,
        then: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        self.open_if(cond, true);
        self.seal();
        let yields = then(self);
        let (then, otherwise) = (self.close(yields), Block { insts: Vec::new(), yields: otherwise });
        self.place_branch(If { cond, then, otherwise, results: Vec::new(), rare: true })
    }

    /// Adds a branch whose `results` are still to be made, and gives the values that stand for them.
    pub fn place_branch(&mut self, mut branch: If) -> Vec<Value> {
        if let Some(truth) = self.truth(branch.cond) {
            return self.splice(if truth { branch.then } else { branch.otherwise });
        }
        if self.prefers_selects(&branch) {
            let pairs = self.splice(branch.then).into_iter().zip(self.splice(branch.otherwise));
            return pairs.map(|(a, b)| self.select(branch.cond, a, b)).collect();
        }
        let pairs = std::mem::take(&mut branch.then.yields).into_iter();
        let pairs = pairs.zip(std::mem::take(&mut branch.otherwise.yields));
        let merge = |(a, b)| {
            if a == b {
                return a;
            }
            if self.ty(a) == Scalar::Bool.into() && self.truth(a).is_some() && self.truth(b).is_some() {
                return self.select(branch.cond, a, b);
            }
            let result = self.fresh(self.ty(a));
            branch.then.yields.push(a);
            branch.otherwise.yields.push(b);
            branch.results.push(result);
            result
        };
        let values = pairs.map(merge).collect();
        self.push(Inst::If(Box::new(branch)));
        values
    }

    /// Opens a loop's head, and gives its parameters. Then comes [`Self::open_body`].
    pub fn open_loop(&mut self, inits: &[Value]) -> Vec<Value> {
        self.open();
        self.top().repeats = true;
        inits.iter().map(|&init| self.fresh(self.ty(init))).collect()
    }

    /// Closes a loop's head, which yields `forwards`, and gives the values that stand for those after it.
    pub fn close_loop(
        &mut self,
        (inits, params): (Vec<Value>, Vec<Value>),
        (cond, forwards): (Value, Vec<Value>),
        body: Block,
        max_trips: Option<u32>,
    ) -> Vec<Value> {
        let mut head = self.close(Vec::new());
        let mut results = Vec::new();
        let forward = |value: Value| {
            if self.depth(value) < self.frames.len() {
                return value;
            }
            let result = self.fresh(self.ty(value));
            head.yields.push(value);
            results.push(result);
            result
        };
        let values = forwards.into_iter().map(forward).collect();
        self.push(Inst::Loop(Box::new(Loop {
            inits,
            params,
            head,
            cond,
            body,
            results,
            max_trips,
            at: self.at,
        })));
        values
    }

    // What is known, and where things stand.

    /// `value`, or the constant that it is known to be here.
    pub fn resolve(&mut self, value: Value) -> Value {
        if self.ty(value) != Scalar::Bool.into() {
            return value;
        }
        self.known.get(&value).copied().map_or(value, |truth| self.bool(truth))
    }

    /// The number of blocks open around the next instruction.
    pub fn level(&self) -> usize {
        self.frames.len() - 1
    }

    /// Whether the open block at this level is a loop's body.
    pub fn is_loop_body(&self, level: usize) -> bool {
        self.frames[level].body
    }

    /// The level at which `value` was defined.
    pub fn depth(&self, value: Value) -> usize {
        self.depths[value.index()] as usize
    }

    /// Builds at the end of the open block of an outer level.
    pub fn at_level<T>(&mut self, level: usize, build: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.frames.split_off(level + 1);
        let is_inner = |depths: &[u32], value: Value| depths[value.index()] as usize > level;
        let mut hidden = Vec::new();
        for inst in inner.iter().flat_map(|frame| &frame.insts) {
            if let Inst::Let(value) = *inst
                && is_inner(&self.depths, value)
                && let ValueData { ty, expr: Some(expr), .. } = self.values[value.index()]
            {
                hidden.extend(self.available.remove_entry(&(expr, ty)));
            }
        }
        let facts = inner.iter().flat_map(|frame| &frame.facts);
        let facts: Vec<_> = facts.filter_map(|fact| self.known.remove_entry(fact)).collect();
        let built = build(self);
        self.available.extend(hidden);
        self.known.extend(facts);
        self.frames.extend(inner);
        built
    }

    /// Takes `cond` to equal `truth` to the end of the open block.
    pub fn assume(&mut self, cond: Value, truth: bool) {
        let mut pending = vec![(cond, truth)];
        while let Some((cond, truth)) = pending.pop() {
            if self.is_leaf(cond) || self.known.contains_key(&cond) {
                continue;
            }
            self.known.insert(cond, truth);
            self.top().facts.push(cond);
            if let Some(opposite) = self.negated(cond) {
                pending.push((opposite, !truth));
            } else if let Some([a, b, _]) = self.operands_of(cond, if truth { Op::And } else { Op::Or }) {
                pending.extend([(a, truth), (b, truth)]);
            }
        }
    }

    fn prefers_selects(&self, branch: &If) -> bool {
        let mut cost = 0;
        for inst in branch.then.insts.iter().chain(&branch.otherwise.insts) {
            let Inst::Let(value) = *inst else { return false };
            let ValueData { ty, expr, .. } = self.values[value.index()];
            if self.mode == Mode::Faithful && ty.scalar != Scalar::Bool && !ty.scalar.is_float() {
                // A condition that is itself computed here is worth more than these ranges.
                if branch.then.yields.iter().any(|&value| self.ty(value).scalar != Scalar::Bool) {
                    return false;
                }
            }
            cost += expr.map_or(0, |expr| expr.op.cost());
        }
        cost <= if branch.rare { 0 } else { SELECT_BUDGET }
    }

    /// Appends a closed block's instructions to the open one.
    fn splice(&mut self, block: Block) -> Vec<Value> {
        let level = self.level() as u32;
        for inst in block.insts {
            for &value in inst.results() {
                self.depths[value.index()] = level;
                if let ValueData { ty, expr: Some(expr), .. } = self.values[value.index()] {
                    self.available.entry((expr, ty)).or_insert(value);
                }
            }
            self.push(inst);
        }
        block.yields
    }

    /// The level for an operation on these operands: outside every loop that none of them is in.
    fn place(&self, operands: &[Value]) -> usize {
        let Some(floor) = operands.iter().map(|&operand| self.depth(operand)).max() else { return 0 };
        let mut level = self.level();
        if self.mode > Mode::Faithful {
            for (index, frame) in self.frames.iter().enumerate().skip(floor + 1).rev() {
                if frame.sealed {
                    break;
                }
                if frame.repeats {
                    level = index - 1;
                }
            }
        }
        level
    }

    fn fresh(&mut self, ty: Type) -> Value {
        self.define(ty, None, self.level())
    }

    fn define(&mut self, ty: Type, expr: Option<Expr>, depth: usize) -> Value {
        self.program.values.push(ValueData { ty, expr, at: self.at });
        self.depths.push(depth as u32);
        Value(self.depths.len() as u32 - 1)
    }

    fn top(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the outermost block stays open")
    }
}
