//! Tidies loops that some lanes leave early by `break`.
//!
//! `unwind` left such a loop with a flag, and with a second copy of each variable for the break to
//! fill. In a vector loop each of those costs a register and a blend on every pass. Here the whole
//! pass moves into the loop's head, so that an item leaves in the pass in which it breaks, and
//! only the values that go on are carried.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{LoopScope, Variance};
use crate::ir::{Block, Copier, Inst, Loop, Merge, Mode, Op, Program, Rewrite, Value, copier_field};

/// `axis` is that of the lanes, if items will become lanes. If not, the gain is that the next pass need
/// not wait to learn whether this one breaks.
pub fn fold_breaks(program: &Program, axis: Option<u8>) -> Program {
    let mut choices: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for value in (0..program.values.len() as u32).map(Value) {
        if let Some([cond, then, otherwise]) = program.operands_of(value, Op::Select) {
            choices.entry(cond).or_default().push((value, [otherwise, then]));
        }
    }
    let (cx, variance) = (Copier::new(program, Mode::Moving), axis.map(|axis| Variance::new(program, axis)));
    Folder { cx, variance, merges: program.merges(), choices, done: FxHashSet::default() }.run()
}

struct Folder<'a> {
    cx: Copier<'a>,
    variance: Option<Variance>,
    merges: Vec<Option<Merge>>,
    /// By condition, each select with its value if that is false and if it is true.
    choices: FxHashMap<Value, Vec<(Value, [Value; 2])>>,
    /// The selects that became results of a loop.
    done: FxHashSet<Value>,
}

/// A value that is wanted after the loop, and what the head yields for it without and with a break.
type Output = (Value, [Value; 2]);

impl<'a> Rewrite<'a> for Folder<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Let(value) if self.done.contains(value) => {}
            Inst::Loop(repeat) => match self.flag(repeat).filter(|_| !inst.has_barrier()) {
                Some(flag) => self.fold(repeat, flag),
                None => self.copy(inst),
            },
            _ => self.copy(inst),
        }
    }
}

impl<'a> Folder<'a> {
    /// The number of the parameter that starts false, and ends the loop once it is true in a lane.
    fn flag(&self, repeat: &Loop) -> Option<usize> {
        let old = self.cx.old;
        let conjuncts = old.operands_of(repeat.cond, Op::And).map_or([repeat.cond; 2], |[a, b, _]| [a, b]);
        let flags = conjuncts.map(|conjunct| old.negated(conjunct));
        let is_flag = |(param, &init): (&Value, &Value)| {
            flags.contains(&Some(*param))
                && old.truth(init) == Some(false)
                && self.variance.as_ref().is_none_or(|variance| variance.stride(*param).is_none())
        };
        let pure = repeat.head.insts.iter().all(|inst| matches!(inst, Inst::Let(_)));
        repeat.params.iter().zip(&repeat.inits).position(is_flag).filter(|_| pure)
    }

    fn fold(&mut self, repeat: &'a Loop, flag: usize) {
        let (scope, outputs) = (LoopScope::new(repeat), self.outputs(repeat, flag));
        let inits = self.cx.values(&repeat.inits);
        let params = self.cx.b.open_loop(&inits);
        let mut present: Vec<_> = repeat.params.iter().copied().zip(params.iter().copied()).collect();
        present[flag].1 = self.cx.b.bool(false);
        present.iter().for_each(|&(old, new)| self.cx.bind(old, new));
        self.block(&repeat.head);
        let (cond, no) = (self.cx.value(repeat.cond), present[flag].1);
        let [going, broken] = [false, true].map(|broke| self.nexts(repeat, &scope, flag, broke));
        // What is a pure function of the parameters is made for every lane, and so stays as uniform as they are.
        let early: Vec<_> = going
            .iter()
            .zip(&repeat.params)
            .map(|(&next, &param)| {
                let old = self.cx.old;
                let counts =
                    old.operands_of(next, Op::Add).is_some_and(|[a, b, _]| a == param && old.is_leaf(b));
                let is_scalar = self.variance.as_ref().is_none_or(|variance| variance.stride(next).is_some());
                scope.given(&mut self.cx, &present, next).filter(|_| counts || is_scalar)
            })
            .collect();
        let stayed = early.iter().zip(&params).map(|(early, &param)| early.unwrap_or(param));
        let ended = outputs.iter().map(|(_, [ended, _])| self.cx.value(*ended));
        let otherwise =
            Block { insts: Vec::new(), yields: [no].into_iter().chain(stayed).chain(ended).collect() };

        self.cx.b.open_if(cond, true);
        let broke = self.block(&repeat.body)[flag];
        let mut yields = vec![self.cx.b.not(broke)];
        yields.extend(
            early.iter().zip(&going).map(|(early, &next)| early.unwrap_or_else(|| self.cx.value(next))),
        );
        let mut last: Vec<_> = repeat.params.iter().copied().zip(self.cx.values(&broken)).collect();
        last[flag].1 = self.cx.b.bool(true);
        for (_, [_, broken]) in &outputs {
            yields.push(scope.given(&mut self.cx, &last, *broken).expect("the head is pure"));
        }
        let then = self.cx.b.close(yields);

        let values = self.cx.b.branch(cond, then, otherwise);
        let (mut nexts, forwards) = (values[1..=params.len()].to_vec(), values[params.len() + 1..].to_vec());
        // If the test fails there is no next pass, so there is nothing to choose.
        for next in &mut nexts {
            *next = self
                .cx
                .b
                .operands_of(*next, Op::Select)
                .filter(|operands| operands[0] == cond)
                .map_or(*next, |operands| operands[1]);
        }
        // A parameter that only a break changed no longer changes.
        for (number, next) in nexts
            .iter_mut()
            .enumerate()
            .filter(|&(number, _)| number == flag || going[number] == repeat.params[number])
        {
            *next = params[number];
        }
        self.cx.b.open_body(values[0]);
        let body = self.cx.b.close(nexts);
        let results = self.cx.b.close_loop((inits, params), (values[0], forwards), body, repeat.max_trips);
        outputs.iter().zip(results).for_each(|((old, _), new)| self.cx.bind(*old, new));
    }

    /// The loop's results, and the selects among them on whether it broke.
    fn outputs(&mut self, repeat: &Loop, flag: usize) -> Vec<Output> {
        let results = || repeat.results.iter().copied().zip(repeat.head.yields.iter().copied());
        let mut outputs: Vec<_> = results().map(|(result, value)| (result, [value; 2])).collect();
        let broke = results().find(|&(_, value)| value == repeat.params[flag]);
        for &(select, sides) in broke.and_then(|(broke, _)| self.choices.get(&broke)).into_iter().flatten() {
            let inside = |side: Value| {
                results().find(|&(result, _)| result == side).map(|(_, value)| value).or(self
                    .cx
                    .old
                    .is_leaf(side)
                    .then_some(side))
            };
            if let [Some(ended), Some(broken)] = sides.map(inside) {
                outputs.push((select, [ended, broken]));
                self.done.insert(select);
            }
        }
        outputs
    }

    /// What the body yields, looking through each choice on whether it breaks.
    fn nexts(&self, repeat: &Loop, scope: &LoopScope<'_>, flag: usize, broke: bool) -> Vec<Value> {
        let (old, breaks) = (self.cx.old, repeat.body.yields[flag]);
        let (cond, truth) = old.negated(breaks).map_or((breaks, broke), |opposite| (opposite, !broke));
        let insts = repeat.head.insts.iter().chain(&repeat.body.insts);
        let visible: FxHashSet<_> = insts.flat_map(Inst::results).chain(&repeat.params).collect();
        let side = |value: &Value| {
            let select = old
                .operands_of(*value, Op::Select)
                .map(|[cond, a, b]| Merge { cond: Some(cond), inputs: [a, b] });
            let merge = select.or(self.merges[value.index()]).filter(|merge| merge.cond == Some(cond))?;
            Some(merge.inputs[usize::from(!truth)])
                .filter(|side| visible.contains(side) || !scope.holds(*side))
        };
        repeat
            .body
            .yields
            .iter()
            .map(|&next| std::iter::successors(Some(next), side).last().unwrap_or(next))
            .collect()
    }
}
