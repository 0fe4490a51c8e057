//! Removes instructions, results and loop parameters that nothing needs.

use crate::ir::{Block, Effect, Inst, Program, Value, deeper};

pub fn prune(program: &mut Program) {
    let merges = program.merges();
    let mut reads: Vec<Option<&Effect>> = vec![None; program.values.len()];
    let mut pending = program.body.yields.clone();
    roots(&program.body, &mut reads, &mut pending);
    let mut live = vec![false; program.values.len()];
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut live[value.index()], true) {
            program.each_source(&merges, value, |source| pending.push(source));
            reads[value.index()].iter().for_each(|read| read.each_operand(|operand| pending.push(operand)));
        }
    }
    sweep(&mut program.body, &live);
}

/// Collects the values that effects need, and says whether the block must run for its effects.
fn roots<'a>(block: &'a Block, reads: &mut [Option<&'a Effect>], needed: &mut Vec<Value>) -> bool {
    let mut acts = false;
    for inst in &block.insts {
        let inner = inst.blocks().fold(false, |any, block| any | deeper(|| roots(block, reads, needed)));
        let before = needed.len();
        match inst {
            Inst::Do(Some(result), effect) if effect.only_reads() => reads[result.index()] = Some(effect),
            Inst::Do(_, effect) => {
                effect.each_operand(|operand| needed.push(operand));
                acts = true;
            }
            Inst::If(branch) if inner => needed.push(branch.cond),
            // Never ending is an effect too.
            Inst::Loop(repeat) if inner || repeat.max_trips.is_none() => needed.push(repeat.cond),
            Inst::Tile(origin, _) if inner => needed.extend(origin),
            Inst::Let(_) | Inst::If(_) | Inst::Loop(_) | Inst::Scope(..) | Inst::Tile(..) => {}
        }
        acts |= inner || needed.len() > before;
    }
    acts
}

fn sweep(block: &mut Block, live: &[bool]) {
    let keep = |merged: &mut Vec<Value>, lists: &mut [&mut Vec<Value>]| {
        for list in lists {
            let mut owners = merged.iter();
            list.retain(|_| owners.next().is_some_and(|owner| live[owner.index()]));
        }
        merged.retain(|value| live[value.index()]);
    };
    block.insts.retain_mut(|inst| {
        inst.blocks_mut().for_each(|inner| deeper(|| sweep(inner, live)));
        let acts = match inst {
            Inst::Let(_) => false,
            Inst::Do(result, Effect::Atomic { op, .. }) if op.commutes() => {
                result.take_if(|result| !live[result.index()]);
                true
            }
            Inst::Do(_, effect) => !effect.only_reads(),
            Inst::If(branch) => {
                keep(&mut branch.results, &mut [&mut branch.then.yields, &mut branch.otherwise.yields]);
                !branch.then.insts.is_empty() || !branch.otherwise.insts.is_empty()
            }
            Inst::Loop(repeat) => {
                keep(&mut repeat.results, &mut [&mut repeat.head.yields]);
                keep(&mut repeat.params, &mut [&mut repeat.inits, &mut repeat.body.yields]);
                repeat.max_trips.is_none() || !repeat.head.insts.is_empty() || !repeat.body.insts.is_empty()
            }
            Inst::Scope(_, inner) | Inst::Tile(_, inner) => !inner.insts.is_empty(),
        };
        acts || inst.results().iter().any(|result| live[result.index()])
    });
}
