//! Looks into a branch or a loop from outside it, while a pass is copying it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Copier, Value, deeper};

/// The values that some blocks define.
pub struct Region {
    inner: FxHashSet<Value>,
}

impl Region {
    pub fn new<'a>(params: &[Value], blocks: impl IntoIterator<Item = &'a Block>) -> Self {
        let mut inner: FxHashSet<_> = params.iter().copied().collect();
        for block in blocks {
            block.walk(&mut |inst| inner.extend(inst.params().iter().chain(inst.results())));
        }
        Self { inner }
    }

    pub fn holds(&self, value: Value) -> bool {
        self.inner.contains(&value)
    }

    /// Builds `value` as it is when some parameters have these new values, if that takes only pure operations.
    pub fn given(&self, cx: &mut Copier<'_>, params: &[(Value, Value)], value: Value) -> Option<Value> {
        let mut known = params.iter().map(|&(param, new)| (param, Some(new))).collect();
        self.derive(cx, &mut known, value, &|_, outer| Some(outer), &|cx, value, operands| {
            Some(cx.b.emit(cx.old.expr(value)?.op, operands, cx.old.ty(value)))
        })
    }

    /// Works out `value` from `known` parameters and from what values outside have become.
    pub(super) fn derive<T: Copy>(
        &self,
        cx: &mut Copier<'_>,
        known: &mut FxHashMap<Value, Option<T>>,
        value: Value,
        outer: &impl Fn(&Copier<'_>, Value) -> Option<T>,
        apply: &impl Fn(&mut Copier<'_>, Value, &[T]) -> Option<T>,
    ) -> Option<T> {
        if let Some(&found) = known.get(&value) {
            return found;
        }
        let found = if self.inner.contains(&value) {
            let expr = cx.old.expr(value)?;
            let operands = expr
                .operands()
                .iter()
                .map(|&operand| deeper(|| self.derive(cx, known, operand, outer, apply)));
            operands.collect::<Option<Vec<_>>>().and_then(|operands| apply(cx, value, &operands))
        } else {
            let new = cx.value(value);
            outer(cx, new)
        };
        known.insert(value, found);
        found
    }
}
