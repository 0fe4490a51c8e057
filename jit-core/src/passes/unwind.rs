//! Removes `break`, `continue` and `return`, so that every block runs to its end.
//!
//! An exit sets its scope's flag. What follows it moves into the branch that did not exit, or
//! else runs only while the flag is clear.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::ir::{
    Block, Effect, Expr, If, Inst, Label, Loop, Op, Position, Program, Scalar, Value, ValueData, Var, deeper,
};

pub fn unwind(program: &mut Program) {
    let mut body = std::mem::take(&mut program.body);
    Unwinder { program, flags: FxHashMap::default(), at: Position::default() }.block(&mut body);
    program.body = body;
}

/// The scopes that an instruction or a block may leave.
type Exits = BTreeSet<Label>;

struct Unwinder<'a> {
    program: &'a mut Program,
    flags: FxHashMap<Label, Var>,
    at: Position,
}

impl Unwinder<'_> {
    fn block(&mut self, block: &mut Block) -> Exits {
        let mut rest = std::mem::take(&mut block.insts).into_iter();
        self.sequence(&mut rest, &mut block.insts)
    }

    /// Moves all of `rest` to `out`.
    fn sequence(&mut self, rest: &mut std::vec::IntoIter<Inst>, out: &mut Vec<Inst>) -> Exits {
        while let Some(mut inst) = rest.next() {
            self.at = self.program.position(&inst).unwrap_or(self.at);
            if let Inst::If(branch) = &mut inst {
                let ends = |block: &Block| matches!(block.insts.last(), Some(Inst::Do(_, Effect::Exit(_))));
                if ends(&branch.then) {
                    branch.otherwise.insts.extend(&mut *rest);
                } else if ends(&branch.otherwise) {
                    branch.then.insts.extend(&mut *rest);
                }
            }
            let mut exits = deeper(|| self.inst(inst, out));
            if !exits.is_empty() {
                if rest.len() > 0 {
                    let cond = self.none_set(exits.iter().map(|label| self.flags[label]).collect(), out);
                    let mut then = Block::default();
                    exits.extend(deeper(|| self.sequence(rest, &mut then.insts)));
                    out.push(branch(cond, then, Block::default()));
                }
                return exits;
            }
        }
        Exits::new()
    }

    fn inst(&mut self, mut inst: Inst, out: &mut Vec<Inst>) -> Exits {
        match inst {
            Inst::Do(_, Effect::Exit(label)) => {
                let flag = self.flags[&label];
                out.push(self.set(flag, true));
                Exits::from([label])
            }
            Inst::Scope(label, mut block) => {
                let flag = self.flag(out);
                self.flags.insert(label, flag);
                let mut exits = self.block(&mut block);
                exits.remove(&label);
                out.append(&mut block.insts);
                exits
            }
            Inst::Loop(mut repeat) => {
                let exits = &self.block(&mut repeat.head) | &self.block(&mut repeat.body);
                if !exits.is_empty() {
                    self.at = repeat.at;
                    self.stop_on(&mut repeat, exits.iter().map(|label| self.flags[label]).collect(), out);
                }
                out.push(Inst::Loop(repeat));
                exits
            }
            Inst::Let(_) | Inst::Do(..) | Inst::If(_) | Inst::Tile(..) => {
                let exits = inst.blocks_mut().flat_map(|block| self.block(block)).collect();
                out.push(inst);
                exits
            }
        }
    }

    /// Makes a loop end once any of `flags` is set.
    fn stop_on(&mut self, repeat: &mut Loop, mut flags: Vec<Var>, before: &mut Vec<Inst>) {
        if repeat.head.any_effect(|effect| !matches!(effect, Effect::Get(_) | Effect::Set(..)))
            || repeat.head.has_loop()
        {
            // The test must not run again after an exit, so it moves into the body.
            let failed = self.flag(before);
            let otherwise = Block { insts: vec![self.set(failed, true)], yields: Vec::new() };
            let test = branch(repeat.cond, std::mem::take(&mut repeat.body), otherwise);
            repeat.body = std::mem::take(&mut repeat.head);
            repeat.body.insts.push(test);
            flags.push(failed);
            repeat.cond = self.none_set(flags, &mut repeat.head.insts);
        } else {
            let running = self.none_set(flags, &mut repeat.head.insts);
            repeat.cond = self.pure(Op::And, [running, repeat.cond], &mut repeat.head.insts);
        }
    }

    fn none_set(&mut self, flags: Vec<Var>, out: &mut Vec<Inst>) -> Value {
        let yes = self.value(Some(Expr::new(Op::Const(1), &[])));
        flags.into_iter().fold(yes, |so_far, flag| {
            let set = self.value(None);
            out.push(Inst::Do(Some(set), Effect::Get(flag)));
            let clear = self.pure(Op::Xor, [set, yes], out);
            self.pure(Op::And, [so_far, clear], out)
        })
    }

    /// A new flag, cleared at the end of `out`.
    fn flag(&mut self, out: &mut Vec<Inst>) -> Var {
        let flag = Var(self.program.vars.len() as u32);
        self.program.vars.push(Scalar::Bool.into());
        out.push(self.set(flag, false));
        flag
    }

    fn set(&mut self, flag: Var, truth: bool) -> Inst {
        Inst::Do(None, Effect::Set(flag, self.value(Some(Expr::new(Op::Const(truth.into()), &[])))))
    }

    fn pure(&mut self, op: Op, operands: [Value; 2], out: &mut Vec<Inst>) -> Value {
        let value = self.value(Some(Expr::new(op, &operands)));
        out.push(Inst::Let(value));
        value
    }

    fn value(&mut self, expr: Option<Expr>) -> Value {
        self.program.values.push(ValueData { ty: Scalar::Bool.into(), expr, at: self.at });
        Value(self.program.values.len() as u32 - 1)
    }
}

fn branch(cond: Value, then: Block, otherwise: Block) -> Inst {
    Inst::If(Box::new(If { cond, then, otherwise, results: Vec::new(), rare: false }))
}
