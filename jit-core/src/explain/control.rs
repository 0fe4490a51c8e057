//! Findings about control flow: divergent loops, checks in loops, and votes at barriers.

use rustc_hash::FxHashSet;

use super::{FindingKind as Kind, Review, Step};
use crate::ir::{Effect, Inst, Op, SiteId, Value};
use crate::passes::reported_site;

impl Review<'_> {
    pub(super) fn loops(&mut self) {
        let remark = |step: &Step<'_>| {
            let Inst::Loop(repeat) = step.inst else { return None };
            let reason = "neighbouring items leave this loop at different times, and all wait for the last";
            (self.in_lockstep() && !step.within.leader && !self.ends_together(repeat.cond)).then(|| {
                Kind::DivergentLoop.at(step.at, reason, "give neighbouring items similar amounts of work")
            })
        };
        self.report(self.item_steps.iter().filter_map(remark).collect());
    }

    pub(super) fn checks(&mut self) {
        let common = self.last_steps.iter().filter(|step| !step.within.spare_loop).filter_map(Step::access);
        let left: FxHashSet<SiteId> =
            common.filter_map(|(effect, _)| reported_site(self.last, effect)).collect();
        let remark = |step: &Step<'_>| {
            let Inst::Do(_, effect) = step.inst else { return None };
            let site = effect.site().filter(|site| left.contains(site))?;
            if effect.is_barrier() {
                let reason = "items may disagree on whether to come here, so the group votes each time";
                return Some(Kind::BarrierVote.at(
                    step.at,
                    reason,
                    "move it out of conditions that depend on the item",
                ));
            }
            // A `raise` is no test.
            let &Effect::Check { ok, .. } = effect else { return None };
            let class = &self.kernel.body.sites[site.index()].class.as_ref()?.name;
            let (reason, hint) = match &**class {
                _ if !step.within.any_loop || self.item.is_leaf(ok) => return None,
                "IndexError" => (
                    "the index is not known to be in range, so each pass tests it".into(),
                    Some("`boundscheck=False` drops the index checks, and with them their protection"),
                ),
                _ => (format!("each pass tests whether to raise {class}"), None),
            };
            Some(Kind::CheckInLoop.at(step.at, reason, hint))
        };
        self.report(self.item_steps.iter().filter_map(remark).collect());
    }

    /// Whether a loop's test only compares values that are linear in the id. Neighbours then make nearly
    /// the same number of passes.
    fn ends_together(&self, cond: Value) -> bool {
        let (mut pending, mut seen) = (vec![cond], FxHashSet::default());
        while let Some(value) = pending.pop() {
            if self.variance.stride(value).is_some() {
                continue;
            }
            let Some(expr) = self.item.expr(value) else { return false };
            if matches!(expr.op, Op::And | Op::Or | Op::Xor | Op::Select) {
                pending.extend(expr.operands().iter().filter(|&&operand| seen.insert(operand)));
            } else if !expr.op.compares_integers()
                || !expr.operands().iter().all(|&x| self.spacings.is_steady(x))
            {
                return false;
            }
        }
        true
    }
}
