//! Comparisons, and `min` and `max`.

use super::merge::MergeKind;
use super::promotion::{promote, run_time};
use super::value::{Shape, Ty, Val};
use super::{Result, Typer};
use crate::ir::{Op, Value};
use crate::syntax::CompareOp;
use crate::{Constant, ScalarType};

#[derive(Clone, Copy, PartialEq)]
pub enum Extreme {
    Min,
    Max,
}

/// The comparisons that the others are made from.
#[derive(Clone, Copy, PartialEq)]
enum Relation {
    Equal,
    Less,
    AtMost,
}

impl Typer<'_> {
    pub(super) fn compare(&mut self, op: CompareOp, lhs: &Val, rhs: &Val) -> Result<Value> {
        let holds = match op {
            CompareOp::Eq | CompareOp::Ne => self.relate(Relation::Equal, lhs, rhs)?,
            CompareOp::Lt => self.relate(Relation::Less, lhs, rhs)?,
            CompareOp::Le => self.relate(Relation::AtMost, lhs, rhs)?,
            CompareOp::Gt => self.relate(Relation::Less, rhs, lhs)?,
            CompareOp::Ge => self.relate(Relation::AtMost, rhs, lhs)?,
            CompareOp::Is | CompareOp::IsNot => self.identical(lhs, rhs)?,
            CompareOp::In | CompareOp::NotIn => self.contains(rhs, lhs)?,
        };
        let holds = holds.ok_or_else(|| self.no_operator(op, lhs, rhs))?;
        Ok(if matches!(op, CompareOp::Ne | CompareOp::IsNot | CompareOp::NotIn) {
            self.b.not(holds)
        } else {
            holds
        })
    }

    /// Python's `min` or `max`, which keeps the earlier operand unless a later one beats it.
    pub(super) fn extreme(&mut self, which: Extreme, operands: &[Val]) -> Result<Val> {
        let what = if which == Extreme::Min { "an operand of `min`" } else { "an operand of `max`" };
        let types: Vec<_> =
            operands.iter().map(|operand| self.number_type(operand, what)).collect::<Result<_>>()?;
        let float = types.into_iter().reduce(promote).filter(|ty| !ty.is_integer());
        let (first, rest) =
            operands.split_first().ok_or_else(|| self.error("`min` and `max` need at least one value"))?;
        let mut best = first.clone();
        for operand in rest {
            best = match float {
                Some(ty) => {
                    let (best, operand) = (self.convert(&best, ty)?, self.convert(operand, ty)?);
                    self.better(which, &best, &operand, Ty::Number(ty))?
                }
                None => self.extreme_integer(which, &best, operand)?,
            };
        }
        let best = self.folded(best, operands);
        self.record_result(MergeKind::Value, &best.ty);
        Ok(best)
    }

    fn extreme_integer(&mut self, which: Extreme, a: &Val, b: &Val) -> Result<Val> {
        let least = which == Extreme::Min;
        let Some(ty) = self.rules().join(&run_time(&a.ty), &run_time(&b.ty)) else {
            return self.better(
                which,
                a,
                b,
                Ty::Number(if least { ScalarType::INT64 } else { ScalarType::UINT64 }),
            );
        };
        let scalar = ty.scalar().expect("integers join to a number");
        let op = match (scalar, scalar.is_signed(), least) {
            (ScalarType::BOOL, _, true) => Op::And,
            (ScalarType::BOOL, _, false) => Op::Or,
            (_, true, true) => Op::SMin,
            (_, true, false) => Op::SMax,
            (_, false, true) => Op::UMin,
            (_, false, false) => Op::UMax,
        };
        if scalar == ScalarType::UINT64
            && [a, b].iter().any(|side| side.ty.scalar().is_some_and(ScalarType::is_signed))
        {
            return self.better(which, a, b, ty);
        }
        let (a, b) = (self.scalar(a, scalar)?, self.scalar(b, scalar)?);
        Ok(Val::new(ty, &[self.b.binary(op, a, b)]))
    }

    fn better(&mut self, which: Extreme, best: &Val, rival: &Val, ty: Ty) -> Result<Val> {
        let beats =
            self.compare(if which == Extreme::Min { CompareOp::Lt } else { CompareOp::Gt }, rival, best)?;
        let (best, rival) = (self.widen(best, &ty)?, self.widen(rival, &ty)?);
        Ok(Val::new(ty, &[self.b.select(beats, rival.parts[0], best.parts[0])]))
    }

    fn relate(&mut self, relation: Relation, lhs: &Val, rhs: &Val) -> Result<Option<Value>> {
        if let (Some(left), Some(right)) = (lhs.ty.scalar(), rhs.ty.scalar()) {
            let ty = promote(left, right);
            return if ty.is_integer() {
                self.relate_integers(relation, lhs, rhs).map(Some)
            } else {
                self.relate_floats(relation, ty, lhs, rhs)
            };
        }
        if let (Some(left), Some(right)) = (lhs.as_tuple(), rhs.as_tuple()) {
            return self.relate_tuples(relation, &left, &right);
        }
        let comparable = |side: &Val| {
            matches!(side.ty, Ty::Const(_) | Ty::Compound(Shape::Tuple(_), _)) || side.ty.scalar().is_some()
        };
        let known = relation == Relation::Equal
            && ((comparable(lhs) && comparable(rhs)) || lhs.is_none() || rhs.is_none());
        let dtypes = [lhs, rhs].map(|side| self.as_dtype(side));
        Ok(known.then(|| self.b.bool(lhs.ty == rhs.ty || (dtypes[0].is_some() && dtypes[0] == dtypes[1]))))
    }

    fn relate_integers(&mut self, relation: Relation, lhs: &Val, rhs: &Val) -> Result<Value> {
        // A constant outside every 64-bit type compares alike with each run-time value, and so with 0.
        let constants = [lhs, rhs].map(|side| side.as_constant().and_then(Constant::as_int));
        let huge = |int: &i128| !(i128::from(i64::MIN)..=u64::MAX.into()).contains(int);
        if constants.iter().all(Option::is_some) || constants.iter().flatten().any(huge) {
            let [a, b] = constants.map(Option::unwrap_or_default);
            return Ok(self
                .b
                .bool((a == b && relation != Relation::Less) || (a < b && relation != Relation::Equal)));
        }
        let (a, b) = (self.scalar(lhs, ScalarType::INT64)?, self.scalar(rhs, ScalarType::INT64)?);
        let types = [lhs, rhs].map(|side| side.ty.scalar().unwrap_or(ScalarType::INT64));
        let unsigned = types.contains(&ScalarType::UINT64);
        let op = match (relation, unsigned) {
            (Relation::Equal, _) => Op::Eq,
            (Relation::Less, false) => Op::SLt,
            (Relation::Less, true) => Op::ULt,
            (Relation::AtMost, false) => Op::SLe,
            (Relation::AtMost, true) => Op::ULe,
        };
        let holds = self.b.binary(op, a, b);
        let Some(signed) = types.iter().position(|ty| unsigned && ty.is_signed()) else { return Ok(holds) };
        let negative = self.b.with_constant(Op::SLt, [a, b][signed], 0);
        let if_negative = self.b.bool(signed == 0 && relation != Relation::Equal);
        Ok(self.b.select(negative, if_negative, holds))
    }

    fn relate_floats(
        &mut self,
        relation: Relation,
        ty: ScalarType,
        lhs: &Val,
        rhs: &Val,
    ) -> Result<Option<Value>> {
        let op = match relation {
            Relation::Equal => Op::FEq,
            _ if ty.is_complex() => return Ok(None),
            Relation::Less => Op::FLt,
            Relation::AtMost => Op::FLe,
        };
        let mut all = self.b.bool(true);
        for (a, b) in self.convert(lhs, ty)?.parts.into_iter().zip(self.convert(rhs, ty)?.parts) {
            let holds = self.b.binary(op, a, b);
            all = self.b.and(all, holds);
        }
        Ok(Some(all))
    }

    /// Compares as Python does: by the first members that differ, or else by length.
    fn relate_tuples(&mut self, relation: Relation, lhs: &[Val], rhs: &[Val]) -> Result<Option<Value>> {
        let mut holds = self.relate_integers(relation, &Val::int(lhs.len()), &Val::int(rhs.len()))?;
        for (a, b) in lhs.iter().zip(rhs).rev() {
            let (Some(equal), Some(decides)) =
                (self.relate(Relation::Equal, a, b)?, self.relate(relation, a, b)?)
            else {
                return Ok(None);
            };
            holds = if relation == Relation::Equal {
                self.b.and(equal, holds)
            } else {
                self.b.select(equal, holds, decides)
            };
        }
        Ok(Some(holds))
    }

    fn identical(&mut self, lhs: &Val, rhs: &Val) -> Result<Option<Value>> {
        if [lhs, rhs].iter().all(|side| side.ty.scalar() == Some(ScalarType::BOOL)) {
            return self.relate(Relation::Equal, lhs, rhs);
        }
        let is_singleton = |side: &Val| side.as_constant().is_some() && side.ty.scalar().is_none();
        let known = is_singleton(lhs)
            || is_singleton(rhs)
            || (lhs.as_constant().is_some() && rhs.as_constant().is_some());
        Ok(known.then(|| self.b.bool(lhs.ty == rhs.ty)))
    }

    fn contains(&mut self, container: &Val, value: &Val) -> Result<Option<Value>> {
        if let (Some(Constant::Str(text)), Some(Constant::Str(part))) =
            (container.as_constant(), value.as_constant())
        {
            return Ok(Some(self.b.bool(text.contains(&**part))));
        }
        let Some(members) = container.as_tuple() else {
            let (routine, mut operands) = match &container.ty {
                Ty::Compound(Shape::Range, _) => ("range_contains", container.members()),
                Ty::Array(..) => ("array_contains", vec![container.clone()]),
                _ => return Ok(None),
            };
            operands.push(value.clone());
            let found = self.call_routine(routine, operands)?;
            return self.truth(&found).map(Some);
        };
        let mut any = self.b.bool(false);
        for member in members {
            let Some(equal) = self.relate(Relation::Equal, value, &member)? else { return Ok(None) };
            any = self.b.or(any, equal);
        }
        Ok(Some(any))
    }
}
