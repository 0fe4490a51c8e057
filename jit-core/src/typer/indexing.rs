//! Subscripts: indices and slices of arrays and tuples.

use super::arrays::Array;
use super::merge::MergeKind;
use super::promotion::run_time;
use super::value::{Shape, Ty, Val};
use super::{Result, Typer, counted};
use crate::ir::{Op, Value};
use crate::syntax::{Expr, ExprKind, Span};
use crate::{Constant, Layout, ScalarType};

/// NumPy's limit.
const MAX_RANK: usize = 64;

/// One of the comma-separated parts of a subscript.
pub struct Item {
    pub value: Val,
    pub span: Span,
}

impl Typer<'_> {
    pub(super) fn subscript(&mut self, container: &Val, index: &Expr) -> Result<Val> {
        if let Some(members) = container.as_tuple() {
            let index = self.expression(index)?;
            return if index.shape() == Some(&Shape::Slice) {
                self.slice_tuple(&members, &index)
            } else {
                self.member(&members, &index)
            };
        }
        if !matches!(container.ty, Ty::Array(..)) {
            return Err(
                self.error(format!("only arrays and tuples can be indexed, but this is {}", container.ty))
            );
        }
        let items = self.subscript_items(index)?;
        let view = self.view(self.array(container)?, &items)?;
        self.element_or_view(&view)
    }

    pub(super) fn subscript_items(&mut self, index: &Expr) -> Result<Vec<Item>> {
        let values = self.expression(index)?.spread();
        let span = |position: usize| match &index.kind {
            ExprKind::Tuple(exprs) if exprs.len() == values.len() => exprs[position].span,
            _ => index.span,
        };
        Ok(values
            .iter()
            .enumerate()
            .map(|(position, value)| Item { value: value.clone(), span: span(position) })
            .collect())
    }

    pub(super) fn view(&mut self, mut array: Array, items: &[Item]) -> Result<Array> {
        let is_ellipsis = |item: &Item| item.value.as_constant() == Some(&Constant::Ellipsis);
        let (rank, used) = (
            array.shape.len(),
            items.iter().filter(|item| !item.value.is_none() && !is_ellipsis(item)).count(),
        );
        if used > rank {
            return Err(self.error(format!(
                "this array has {}, so it cannot take {}",
                counted(rank, "dimension"),
                if used == 1 { "an index".into() } else { format!("{used} indices") }
            )));
        }
        if items.iter().filter(|item| is_ellipsis(item)).count() > 1 || rank + items.len() - used > MAX_RANK {
            return Err(
                self.error(format!("a subscript may hold one `...`, and give up to {MAX_RANK} dimensions"))
            );
        }
        // `axis` counts in the view as it changes, and `named` in the array as the user sees it.
        let (mut axis, mut named) = (0, 0);
        for item in items {
            if is_ellipsis(item) {
                (axis, named) = (axis + rank - used, named + rank - used);
            } else if item.value.is_none() {
                array.shape.insert(axis, self.b.i64(1));
                array.strides.insert(axis, self.b.i64(0));
                array.ty.layout = Layout::A;
                axis += 1;
            } else if item.value.shape() == Some(&Shape::Slice) {
                self.at(item.span, |typer| typer.slice_axis(&mut array, axis, &item.value))?;
                (axis, named) = (axis + 1, named + 1);
            } else {
                let index = self.at(item.span, |typer| typer.index_value(&item.value))?;
                let position = self.b.binary(Op::Wrap, index, array.shape[axis]);
                if self.context.options.boundscheck {
                    let message = format!("index {{}} is out of bounds for axis {named} with size {{}}");
                    let within = self.check_index(position, &item.value, array.shape[axis], &message);
                    array.valid = self.b.and(array.valid, within);
                }
                array.step_into(&mut self.b, axis, position);
                named += 1;
            }
        }
        Ok(array)
    }

    /// One of `members`. If the index is not known until run time, their types must merge.
    pub(super) fn member(&mut self, members: &[Val], index: &Val) -> Result<Val> {
        let (position, count) = (self.integer(index, "a tuple index")?, self.b.i64(members.len() as i64));
        let position = self.b.binary(Op::Wrap, position, count);
        let Some((first, rest)) = members.split_first() else {
            return Err(self.error("this tuple is empty"));
        };
        if let Some(position) = self.b.int(position) {
            let found = usize::try_from(position).ok().and_then(|position| members.get(position));
            return found.cloned().ok_or_else(|| {
                self.error(format!("this index is out of range for a tuple of length {}", members.len()))
            });
        }
        let mut ty = run_time(&first.ty);
        for member in rest {
            ty = self.rules().join(&ty, &member.ty).ok_or_else(|| {
                let message = format!(
                    "this index is not known at compile time, and the tuple holds {ty} and {}",
                    member.ty
                );
                self.error(message).help("loop over the tuple itself, or index it with a constant")
            })?;
        }
        self.check_index(position, index, count, "index {} is out of range for a tuple of length {}");
        self.record_result(MergeKind::Value, &ty);
        let mut chosen = self.widen(first, &ty)?;
        for (number, member) in (1..).zip(rest) {
            let here = self.b.with_constant(Op::Eq, position, number);
            for (part, value) in chosen.parts.iter_mut().zip(self.widen(member, &ty)?.parts) {
                *part = self.b.select(here, value, *part);
            }
        }
        Ok(chosen)
    }

    fn index_value(&mut self, index: &Val) -> Result<Value> {
        if index.ty.scalar() == Some(ScalarType::BOOL) {
            return Err(self
                .error("an array index must be an integer, but this is bool")
                .help("convert it with `int(...)`"));
        }
        self.integer(index, "an array index")
    }

    fn check_index(&mut self, position: Value, index: &Val, extent: Value, message: &str) -> Value {
        let within = self.b.binary(Op::ULt, position, extent);
        self.check(within, "IndexError", message, &[index.clone(), Val::int64(extent)]);
        within
    }

    fn slice_axis(&mut self, array: &mut Array, axis: usize, slice: &Val) -> Result<()> {
        let [start, step, count] = self.slice_bounds(slice, array.shape[axis])?;
        let outermost = array.ty.layout == Layout::C && axis == 0;
        if self.b.int(step) != Some(1) || !(outermost || count == array.shape[axis]) {
            array.ty.layout = Layout::A;
        }
        array.offset = self.b.mul_add(start, array.strides[axis], array.offset);
        array.strides[axis] = self.b.binary(Op::Mul, array.strides[axis], step);
        array.shape[axis] = count;
        Ok(())
    }

    fn slice_tuple(&mut self, members: &[Val], slice: &Val) -> Result<Val> {
        let extent = self.b.i64(members.len() as i64);
        let bounds = self.slice_bounds(slice, extent)?;
        let [Some(start), Some(step), Some(count)] = bounds.map(|bound| self.b.int(bound)) else {
            return Err(self.error("a tuple can only be sliced with constants"));
        };
        Ok(Val::tuple((0..count).map(|position| members[(start + position * step) as usize].clone())))
    }

    /// A slice's first position, step and length, clamped to `extent` as Python clamps them.
    fn slice_bounds(&mut self, slice: &Val, extent: Value) -> Result<[Value; 3]> {
        let mut given = [None; 3];
        for (slot, bound) in given.iter_mut().zip(slice.members()) {
            *slot = (!bound.is_none()).then(|| self.integer(&bound, "a slice's bound")).transpose()?;
        }
        let step = self.step(given[2], "a slice");
        let b = &mut self.b;
        let backwards = b.with_constant(Op::SLt, step, 0);
        let low = b.cast(Op::SExt, backwards, b.ty(step));
        let high = b.binary(Op::Add, extent, low);
        let [start, stop] =
            [(given[0], high, low), (given[1], low, high)].map(|(bound, if_backwards, if_forwards)| {
                let Some(bound) = bound else { return b.select(backwards, if_backwards, if_forwards) };
                let wrapped = b.binary(Op::Wrap, bound, extent);
                let capped = b.binary(Op::SMin, wrapped, high);
                b.binary(Op::SMax, capped, low)
            });
        let whole = given[..2] == [None, None] && b.int(step).is_some_and(|step| step.unsigned_abs() == 1);
        Ok([start, step, if whole { extent } else { self.range_length(start, stop, step) }])
    }
}
