//! Walks over syntax trees.

use jit_core::Constant;
use jit_core::syntax::{Expr, ExprKind, FormatPart, Name, Span, Stmt, StmtKind};

/// An expression's operands, in the order that Python evaluates them.
pub fn operands(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        ExprKind::Constant(_) | ExprKind::Name(_) | ExprKind::Unsupported(_) => Vec::new(),
        ExprKind::Attribute { value, .. } | ExprKind::Starred(value) | ExprKind::Named { value, .. } => {
            vec![value]
        }
        ExprKind::Subscript { value, index } => vec![value, index],
        ExprKind::Slice { start, stop, step } => {
            [start, stop, step].into_iter().filter_map(Option::as_deref).collect()
        }
        ExprKind::Tuple(items) | ExprKind::Logical { operands: items, .. } => items.iter().collect(),
        ExprKind::Unary { operand, .. } => vec![operand],
        ExprKind::Binary { lhs, rhs, .. } => vec![lhs, rhs],
        ExprKind::Compare { first, rest } => {
            [&**first].into_iter().chain(rest.iter().map(|(_, operand)| operand)).collect()
        }
        ExprKind::Conditional { test, then, otherwise } => vec![test, then, otherwise],
        ExprKind::Call { callee, args, keywords } => {
            [&**callee].into_iter().chain(args).chain(keywords.iter().map(|(_, value)| value)).collect()
        }
        ExprKind::Format(parts) => parts
            .iter()
            .filter_map(|part| match part {
                FormatPart::Field { value, .. } => Some(value),
                FormatPart::Text(_) => None,
            })
            .collect(),
    }
}

/// An expression and everything in it.
pub fn subtree(expr: &Expr) -> Vec<&Expr> {
    let (mut found, mut pending) = (Vec::new(), vec![expr]);
    while let Some(expr) = pending.pop() {
        found.push(expr);
        pending.extend(operands(expr).into_iter().rev());
    }
    found
}

/// What a statement holds.
#[derive(Default)]
pub struct Parts<'a> {
    pub values: Vec<&'a Expr>,
    /// What it assigns to, with tuples taken apart.
    pub targets: Vec<&'a Expr>,
    pub blocks: [&'a [Stmt]; 2],
}

pub fn parts(stmt: &Stmt) -> Parts<'_> {
    let simple = |values, targets| Parts { values, targets, ..Parts::default() };
    match &stmt.kind {
        StmtKind::Assign { targets, value } => {
            simple(vec![value], targets.iter().flat_map(unpacked).collect())
        }
        StmtKind::AugAssign { target, value, .. } => simple(vec![target, value], vec![target]),
        StmtKind::Expr(value) | StmtKind::Raise(value) => simple(vec![value], Vec::new()),
        StmtKind::Return(value) => simple(value.iter().collect(), Vec::new()),
        StmtKind::Assert { test, message } => simple([test].into_iter().chain(message).collect(), Vec::new()),
        StmtKind::If { test, body, orelse } | StmtKind::While { test, body, orelse } => {
            Parts { values: vec![test], targets: Vec::new(), blocks: [body, orelse] }
        }
        StmtKind::For { target, iter, body, orelse } => {
            Parts { values: vec![iter], targets: unpacked(target), blocks: [body, orelse] }
        }
        StmtKind::Break | StmtKind::Continue | StmtKind::Pass | StmtKind::Unsupported(_) => Parts::default(),
    }
}

/// The statements of a block and of the blocks in it, in the order of the text.
pub fn statements(block: &[Stmt]) -> Vec<&Stmt> {
    let (mut found, mut pending) = (Vec::new(), block.iter().rev().collect::<Vec<_>>());
    while let Some(stmt) = pending.pop() {
        found.push(stmt);
        pending.extend(parts(stmt).blocks.into_iter().flatten().rev());
    }
    found
}

/// The outermost expressions that a statement evaluates, without those of its blocks.
pub fn evaluated(stmt: &Stmt) -> Vec<&Expr> {
    let Parts { mut values, targets, .. } = parts(stmt);
    values.extend(targets.into_iter().flat_map(operands));
    values
}

/// Every expression that a block evaluates.
pub fn expressions(block: &[Stmt]) -> Vec<&Expr> {
    statements(block).into_iter().flat_map(evaluated).flat_map(subtree).collect()
}

/// Each assignment to a variable in a block.
pub fn assignments(block: &[Stmt]) -> Vec<(&Name, Span)> {
    let targets = statements(block).into_iter().flat_map(|stmt| parts(stmt).targets);
    let named = expressions(block).into_iter().filter_map(|expr| match &expr.kind {
        ExprKind::Named { name, .. } => Some((name, expr.span)),
        _ => None,
    });
    targets.filter_map(|target| Some((name_of(target)?, target.span))).chain(named).collect()
}

/// The parts of a subscript that commas divide.
pub fn indices(index: &Expr) -> &[Expr] {
    if let ExprKind::Tuple(items) = &index.kind { items } else { std::slice::from_ref(index) }
}

pub fn name_of(expr: &Expr) -> Option<&Name> {
    if let ExprKind::Name(name) = &expr.kind { Some(name) } else { None }
}

/// Text that is equal for expressions that are written alike. For `a.b`, it is just that.
pub fn spelling(expr: &Expr) -> String {
    let label = match &expr.kind {
        ExprKind::Name(name) => return name.to_string(),
        ExprKind::Attribute { value, name } => return format!("{}.{name}", spelling(value)),
        ExprKind::Constant(Constant::Int(value)) => return value.to_string(),
        ExprKind::Constant(constant) => format!("{constant:?}"),
        ExprKind::Unary { op, .. } => op.to_string(),
        ExprKind::Binary { op, .. } => op.to_string(),
        ExprKind::Subscript { .. } => "[]".to_owned(),
        ExprKind::Tuple(_) => ",".to_owned(),
        ExprKind::Call { keywords, .. } if keywords.is_empty() => "()".to_owned(),
        ExprKind::Slice { start, stop, step } => format!("{:?}", [start, stop, step].map(Option::is_some)),
        ExprKind::Call { .. }
        | ExprKind::Starred(_)
        | ExprKind::Logical { .. }
        | ExprKind::Compare { .. }
        | ExprKind::Conditional { .. }
        | ExprKind::Named { .. }
        | ExprKind::Format(_)
        | ExprKind::Unsupported(_) => return format!("{:?}", expr.span),
    };
    format!("({label} {})", operands(expr).into_iter().map(spelling).collect::<Vec<_>>().join(" "))
}

fn unpacked(target: &Expr) -> Vec<&Expr> {
    match &target.kind {
        ExprKind::Tuple(_) | ExprKind::Starred(_) => {
            operands(target).into_iter().flat_map(unpacked).collect()
        }
        _ => vec![target],
    }
}
