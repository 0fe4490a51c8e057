//! Which variables may be read before they are next assigned.

use std::collections::BTreeMap;

use jit_core::Constant;
use jit_core::syntax::{Expr, ExprKind, Name, Span, Stmt, StmtKind};

use crate::walk;

/// Each live variable, with one of the reads that make it so.
pub type Live = BTreeMap<Name, Span>;

/// The variables that a loop's body may read before it assigns them.
pub fn on_entry(body: &[Stmt]) -> Live {
    Search::default().block(body, Live::new(), &Jumps::default())
}

/// The variables that are live when the `for` loop at `span` runs out.
pub fn after_loop(function: &[Stmt], span: Span) -> Live {
    let mut search = Search { wanted: Some(span), found: Live::new() };
    search.block(function, Live::new(), &Jumps::default());
    search.found
}

#[derive(Default)]
struct Search {
    wanted: Option<Span>,
    found: Live,
}

/// What is live where `break` and `continue` go.
#[derive(Default)]
struct Jumps {
    out: Live,
    next: Live,
}

impl Search {
    fn block(&mut self, block: &[Stmt], after: Live, jumps: &Jumps) -> Live {
        block.iter().rfold(after, |live, stmt| self.statement(stmt, live, jumps))
    }

    fn statement(&mut self, stmt: &Stmt, after: Live, jumps: &Jumps) -> Live {
        let mut live = match &stmt.kind {
            StmtKind::If { body, orelse, .. } => {
                union(self.block(orelse, after.clone(), jumps), self.block(body, after, jumps))
            }
            StmtKind::While { .. } | StmtKind::For { .. } => self.head(stmt, after, jumps),
            StmtKind::Break => jumps.out.clone(),
            StmtKind::Continue => jumps.next.clone(),
            StmtKind::Return(_) => Live::new(),
            StmtKind::Assign { .. } => without_targets(stmt, after),
            // A handler may go on after a `raise`.
            StmtKind::Raise(_)
            | StmtKind::AugAssign { .. }
            | StmtKind::Expr(_)
            | StmtKind::Assert { .. }
            | StmtKind::Pass
            | StmtKind::Unsupported(_) => after,
        };
        walk::evaluated(stmt).into_iter().rev().for_each(|expr| read(expr, &mut live));
        live
    }

    /// What is live at the top of a loop, once its test or iterable has been evaluated.
    fn head(&mut self, stmt: &Stmt, after: Live, jumps: &Jumps) -> Live {
        let [body, orelse] = walk::parts(stmt).blocks;
        let mut exhausted = self.block(orelse, after.clone(), jumps);
        if self.wanted == Some(stmt.span) {
            self.found = exhausted.clone();
        }
        let mut inner = Jumps { out: after, next: Live::new() };
        let entry = without_targets(stmt, Self::default().block(body, Live::new(), &inner));
        let mut test = Live::new();
        if let StmtKind::While { test: condition, .. } = &stmt.kind {
            read(condition, &mut test);
            if matches!(condition.kind, ExprKind::Constant(Constant::Bool(true))) {
                exhausted.clear();
            }
        }
        let head = union(exhausted, entry);
        if self.wanted.is_some() {
            inner.next = union(head.clone(), test);
            self.block(body, inner.next.clone(), &inner);
        }
        head
    }
}

fn read(expr: &Expr, live: &mut Live) {
    let operands = walk::operands(expr);
    match &expr.kind {
        ExprKind::Name(name) => drop(live.insert(name.clone(), expr.span)),
        ExprKind::Named { name, .. } => drop(live.remove(name)),
        // Only the first operand is sure to run, so a `:=` in the others hides no later read.
        ExprKind::Logical { .. } | ExprKind::Conditional { .. } => {
            let before = live.clone();
            operands[1..].iter().rev().for_each(|operand| read(operand, live));
            live.extend(before);
            return read(operands[0], live);
        }
        _ => {}
    }
    operands.into_iter().rev().for_each(|operand| read(operand, live));
}

fn without_targets(stmt: &Stmt, mut live: Live) -> Live {
    for name in walk::parts(stmt).targets.into_iter().filter_map(walk::name_of) {
        live.remove(name);
    }
    live
}

fn union(mut a: Live, b: Live) -> Live {
    a.extend(b);
    a
}
