//! Moves an operation that only one rarely taken branch needs into that branch.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Inst, Program, Value, deeper};

pub fn sink_into_rare_branches(program: &mut Program) {
    let mut body = std::mem::take(&mut program.body);
    sink(program, &mut body, Homes::default());
    program.body = body;
}

/// For each value that is used, the place in its block of the one rare branch that has all its uses, if any has.
#[derive(Default)]
struct Homes(FxHashMap<Value, Option<usize>>);

impl Homes {
    fn note(&mut self, value: Value, home: Option<usize>) {
        self.0.entry(value).and_modify(|known| *known = known.filter(|_| *known == home)).or_insert(home);
    }

    fn note_all(&mut self, program: &Program, block: &Block, home: Option<usize>) {
        block.walk(&mut |inst| inst.each_use(program, |value| self.note(value, home)));
        block.yields.iter().for_each(|&value| self.note(value, home));
    }
}

/// `homes` has the uses that come after the block.
fn sink(program: &Program, block: &mut Block, mut homes: Homes) {
    let mut moved = FxHashMap::<usize, Vec<Inst>>::default();
    block.yields.iter().for_each(|&value| homes.note(value, None));
    let mut kept = Vec::new();
    for (place, inst) in std::mem::take(&mut block.insts).into_iter().enumerate().rev() {
        match &inst {
            Inst::Let(value) if let Some(&Some(home)) = homes.0.get(value) => {
                inst.each_use(program, |operand| homes.note(operand, Some(home)));
                moved.entry(home).or_default().push(inst);
                continue;
            }
            Inst::If(branch) if branch.rare => {
                homes.note(branch.cond, None);
                homes.note_all(program, &branch.then, Some(place));
                homes.note_all(program, &branch.otherwise, None);
            }
            _ => inst.walk(&mut |inner| inner.each_use(program, |value| homes.note(value, None))),
        }
        kept.push((place, inst));
    }
    for (place, mut inst) in kept.into_iter().rev() {
        match &mut inst {
            Inst::If(branch) => {
                branch.then.insts.splice(..0, moved.remove(&place).into_iter().flatten().rev());
                deeper(|| {
                    [&mut branch.then, &mut branch.otherwise]
                        .into_iter()
                        .for_each(|arm| sink(program, arm, Homes::default()))
                });
            }
            Inst::Loop(repeat) => deeper(|| {
                let mut later = Homes::default();
                later.note(repeat.cond, None);
                later.note_all(program, &repeat.body, None);
                sink(program, &mut repeat.head, later);
                sink(program, &mut repeat.body, Homes::default());
            }),
            Inst::Let(_) | Inst::Do(..) | Inst::Scope(..) | Inst::Tile(..) => {}
        }
        block.insts.push(inst);
    }
}
