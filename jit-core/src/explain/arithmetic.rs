//! Findings about arithmetic: float64 in float32 code, wide divisions, and math without a vector form.

use super::{FindingKind as Kind, HasVectorForm, Mapping, Review, Step};
use crate::ir::{Inst, Op, Origin, Scalar, Value};
use crate::{DType, Kind as Number};

const STAY_NARROW: &str = "start sums from `np.float32(0)`, and cast other values with `np.float32(...)`";

impl Review<'_> {
    /// A kernel that has float64 arrays means to use that type, so there only widened values are reported.
    pub(super) fn float64(&mut self) {
        let arrays = self.item.memories.iter().filter_map(|memory| {
            if let Origin::Argument { ty, .. } = memory.origin { Some(ty.dtype.component()) } else { None }
        });
        let floats: Vec<_> = arrays.filter(|dtype| dtype.kind() == Number::Float).collect();
        let all_narrow = !floats.is_empty() && !floats.contains(&DType::Float64);
        let is_widened = |&operand: &Value| self.item.operands_of(operand, Op::FCast).is_some();
        let remark = |step: &Step<'_>| {
            let value =
                self.repeated_value(step).filter(|&value| self.item.ty(value).scalar == Scalar::F64)?;
            let expr = self.item.expr(value)?;
            let computes =
                matches!(expr.op, Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::MulAdd | Op::Math(_));
            let reason = match (computes && expr.operands().iter().any(is_widened), computes && all_narrow) {
                (true, _) => "a float32 meets a float64 here, and is widened",
                (false, true) => "this is computed in float64, although no array has that type",
                (false, false) => return None,
            };
            Some(Kind::Float64.at(step.at, reason, STAY_NARROW))
        };
        self.report(self.item_steps.iter().filter_map(remark).collect());
    }

    pub(super) fn divisions(&mut self) {
        let divides = |op| matches!(op, Op::FloorDiv | Op::FloorMod | Op::UDiv | Op::URem);
        let remark = |(last, sources): (Step<'_>, &[Step<'_>])| {
            let &Inst::Let(value) = last.inst else { return None };
            let expr = self.last.expr(value).filter(|expr| divides(expr.op))?;
            let is_wide = self.last.ty(value).scalar == Scalar::I64 && self.last.bits(expr.args[1]).is_none();
            // A quotient that neighbouring lanes share is computed once for them all.
            let is_shared =
                matches!(self.mapping, Mapping::Lanes { lanes: 2.., .. }) && !self.last.ty(value).is_vector();
            let mut own = sources.iter().filter_map(|step| self.item.expr(self.repeated_value(step)?));
            (is_wide && !is_shared && own.any(|expr| divides(expr.op))).then(|| {
                let hint = "divide by a constant or a `sy.Literal`, or cast both sides with `np.uint32(...)`";
                Kind::Division.at(last.at, "this divides in 64 bits, by a value that is not a constant", hint)
            })
        };
        self.report(self.survivors().filter_map(remark).collect());
    }

    pub(super) fn math_calls(&mut self, has_vector_form: HasVectorForm<'_>) {
        let remark = |(last, _): (Step<'_>, _)| {
            let &Inst::Let(value) = last.inst else { return None };
            let (Op::Math(function), ty) = (self.last.expr(value)?.op, self.last.ty(value)) else {
                return None;
            };
            (ty.is_vector() && !function.is_instruction() && !has_vector_form(function, ty.scalar)).then(
                || {
                    let reason =
                        format!("the C library has no vector `{}`, so each lane calls it", function.name());
                    Kind::ScalarCall.at(last.at, reason, None)
                },
            )
        };
        self.report(self.survivors().filter_map(remark).collect());
    }
}
