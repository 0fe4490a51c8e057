//! Finds where a loop's body may do arithmetic on whole rows, and which operands may be rows there.
//!
//! A kernel has no temporary arrays, so it reads each element of a row just before it stores the result for
//! that element. An operand may be a row only if that gives what NumPy's order does, and if no other iteration
//! can write it.

use std::collections::{BTreeMap, BTreeSet};

use jit_core::Constant;
use jit_core::syntax::{Expr, ExprKind, Name, Span, Stmt, StmtKind};

use crate::accesses::Body;
use crate::fusion::{Fusion, has_effects, plan_expression};
use crate::reductions::Combiner;
use crate::walk;

/// An assignment to a part of an array, or else a closing reduction.
#[derive(Debug)]
pub struct Rowwise {
    pub span: Span,
    /// The operands of its elementwise expression, and whether each may be a row.
    pub operands: Vec<(Span, bool)>,
    pub closing: Option<Combiner>,
}

/// The array that an expression is a part of.
#[derive(PartialEq)]
struct Part {
    array: String,
    /// Each dimension whose index is the variable of a parallel loop, and that loop's number.
    owned: Vec<(usize, usize)>,
}

struct Finder<'a> {
    body: &'a Body<'a>,
    /// The value of each variable that has one assignment.
    values: BTreeMap<&'a Name, &'a Expr>,
    written: Vec<Part>,
}

pub(crate) fn find<'a>(block: &'a [Stmt], body: &'a Body<'a>) -> Vec<Rowwise> {
    let mut finder = Finder { body, values: BTreeMap::new(), written: Vec::new() };
    let statements = walk::statements(block);
    for stmt in &statements {
        if let StmtKind::Assign { targets, value } = &stmt.kind {
            let names = targets.iter().filter_map(walk::name_of).filter(|name| body.assigned[name] == 1);
            finder.values.extend(names.map(|name| (name, value)));
        }
    }
    let targets = statements.iter().flat_map(|stmt| walk::parts(stmt).targets);
    let stored = targets.filter(|target| matches!(target.kind, ExprKind::Subscript { .. }));
    finder.written = stored.filter_map(|target| finder.part(target)).collect();

    let stores = statements.iter().filter_map(|stmt| finder.store(stmt));
    let calls =
        walk::expressions(block).into_iter().filter(|expr| matches!(expr.kind, ExprKind::Call { .. }));
    stores.chain(calls.filter_map(|call| finder.reduction(call))).collect()
}

impl Finder<'_> {
    fn store(&self, stmt: &Stmt) -> Option<Rowwise> {
        let (StmtKind::Assign { value, .. } | StmtKind::AugAssign { value, .. }) = &stmt.kind else {
            return None;
        };
        let [target] = walk::parts(stmt).targets[..] else { return None };
        let is_single =
            !matches!(&stmt.kind, StmtKind::Assign { targets, .. } if targets[0].span != target.span);
        // Windows such as `a[i : i + 3]` may belong to several iterations.
        let moves = |part: &&Expr| {
            matches!(part.kind, ExprKind::Slice { .. })
                && !walk::operands(part).into_iter().all(|bound| self.body.is_invariant(bound))
        };
        if !is_single
            || !matches!(target.kind, ExprKind::Subscript { .. })
            || walk::subtree(target).iter().any(moves)
            || [target, value].iter().any(|expr| has_effects(expr, self.body.callees))
        {
            return None;
        }
        let array = self.part(target)?.array;
        let may_be_row = |operand: &Expr| {
            walk::spelling(operand) == walk::spelling(target)
                || self.part(operand).is_some_and(|part| part.array != array && self.is_steady(&part))
        };
        let operands = match plan_expression(value, self.body.callees) {
            Fusion { closing: Some(_), .. } => vec![(value.span, false)],
            Fusion { operands, .. } => judge(value, &operands, may_be_row),
        };
        Some(Rowwise { span: stmt.span, operands, closing: None })
    }

    fn reduction(&self, call: &Expr) -> Option<Rowwise> {
        let Fusion { operands, closing } = plan_expression(call, self.body.callees);
        let may_be_row = |operand: &Expr| self.part(operand).is_some_and(|part| self.is_steady(&part));
        closing.map(|_| Rowwise { span: call.span, operands: judge(call, &operands, may_be_row), closing })
    }

    /// Whether no other iteration writes it.
    fn is_steady(&self, part: &Part) -> bool {
        let is_own = (0..self.body.axes.len()).all(|axis| part.owned.iter().any(|&(_, own)| own == axis));
        self.written.iter().all(|written| written.array != part.array || (is_own && written == part))
    }

    fn part<'e>(&'e self, mut expr: &'e Expr) -> Option<Part> {
        let (mut owned, mut followed) = (Vec::new(), BTreeSet::new());
        loop {
            match &expr.kind {
                ExprKind::Subscript { value, index } => (expr, owned) = (value, self.owned(index)),
                ExprKind::Attribute { value, name } if ["T", "real", "imag"].contains(&&**name) => {
                    (expr, owned) = (value, Vec::new());
                }
                ExprKind::Name(_) | ExprKind::Attribute { .. } if self.body.is_invariant(expr) => {
                    return Some(Part { array: walk::spelling(expr), owned });
                }
                _ => expr = self.values.get(walk::name_of(expr).filter(|name| followed.insert(*name))?)?,
            }
        }
    }

    fn owned(&self, index: &Expr) -> Vec<(usize, usize)> {
        let has_place = |item: &&Expr| {
            !matches!(
                item.kind,
                ExprKind::Constant(Constant::None | Constant::Ellipsis) | ExprKind::Starred(_)
            )
        };
        let items = walk::indices(index).iter().take_while(has_place).enumerate();
        items.filter_map(|(dimension, item)| Some((dimension, self.body.axis(item)?))).collect()
    }
}

fn judge(whole: &Expr, operands: &[Span], may_be_row: impl Fn(&Expr) -> bool) -> Vec<(Span, bool)> {
    let parts = walk::subtree(whole);
    let is_row =
        |span: Span| parts.iter().find(|part| part.span == span).is_some_and(|part| may_be_row(part));
    operands.iter().map(|&span| (span, is_row(span))).collect()
}
