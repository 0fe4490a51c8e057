//! Lists the array elements that a loop's body reads and writes.

use std::collections::BTreeMap;

use jit_core::Constant;
use jit_core::syntax::{BinaryOp, CompareOp, Expr, ExprKind, Name, Span, Stmt, StmtKind, UnaryOp};

use crate::linear::{Linear, Term};
use crate::{Callees, walk};

/// The expressions that the host evaluates before a loop, each once.
#[derive(Clone, Debug, Default)]
pub struct Inputs(pub Vec<(String, Span)>);

#[derive(Clone, Debug)]
pub struct Access {
    /// Its number among the inputs.
    pub array: usize,
    pub index: Vec<Linear>,
    pub kind: Kind,
    pub guard: Guard,
    /// For a write, that of its statement.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    /// A store of a value that is the same in every iteration.
    Mark,
    Store,
    Update(BinaryOp),
}

/// Which iterations make an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    All,
    Some,
    /// It is under `if i == ...`.
    One,
}

/// What a loop's body can change.
pub struct Body<'a> {
    pub axes: &'a [Name],
    /// How many assignments each variable has.
    pub assigned: BTreeMap<&'a Name, usize>,
    pub callees: &'a Callees,
}

impl Inputs {
    pub fn number(&mut self, expr: &Expr) -> usize {
        let spelling = walk::spelling(expr);
        self.0.iter().position(|(known, _)| *known == spelling).unwrap_or_else(|| {
            self.0.push((spelling, expr.span));
            self.0.len() - 1
        })
    }
}

impl Body<'_> {
    /// Whether the host can evaluate `expr` once for all iterations. An array's elements may change.
    pub fn is_invariant(&self, expr: &Expr) -> bool {
        walk::subtree(expr).into_iter().all(|part| match &part.kind {
            ExprKind::Name(name) => !self.assigned.contains_key(name) && !self.axes.contains(name),
            ExprKind::Subscript { value, .. } => {
                matches!(&value.kind, ExprKind::Attribute { name, .. } if &**name == "shape")
            }
            ExprKind::Call { .. } => self.callees.get(&part.span).is_some_and(|name| name == "builtins.len"),
            ExprKind::Constant(_)
            | ExprKind::Attribute { .. }
            | ExprKind::Unary { .. }
            | ExprKind::Binary { .. } => true,
            _ => false,
        })
    }

    /// The number of the parallel loop whose variable `expr` is.
    pub fn axis(&self, expr: &Expr) -> Option<usize> {
        let name = walk::name_of(expr).filter(|name| !self.assigned.contains_key(name))?;
        self.axes.iter().position(|axis| axis == name)
    }

    pub fn accesses(&self, block: &[Stmt], inputs: &mut Inputs) -> Vec<Access> {
        let (indices, views) = (BTreeMap::new(), BTreeMap::new());
        let mut collector = Collector { body: self, inputs, indices, views, found: Vec::new() };
        collector.block(block, Guard::All);
        collector.found
    }
}

struct Collector<'a> {
    body: &'a Body<'a>,
    inputs: &'a mut Inputs,
    /// The variables with one assignment, as indices and as parts of arrays.
    indices: BTreeMap<Name, Linear>,
    views: BTreeMap<Name, (usize, Vec<Linear>)>,
    found: Vec<Access>,
}

impl Collector<'_> {
    fn block(&mut self, block: &[Stmt], mut guard: Guard) {
        for stmt in block {
            self.statement(stmt, guard);
            let inside = walk::statements(std::slice::from_ref(stmt));
            if inside.iter().any(|each| matches!(each.kind, StmtKind::Continue | StmtKind::Break)) {
                guard = guard.max(Guard::Some);
            }
        }
    }

    fn statement(&mut self, stmt: &Stmt, guard: Guard) {
        let walk::Parts { mut values, targets, blocks } = walk::parts(stmt);
        let mut guards = [guard; 2];
        let mut kind = Kind::Store;
        match &stmt.kind {
            StmtKind::AugAssign { op, value, .. } => (kind, values) = (Kind::Update(*op), vec![value]),
            StmtKind::Assign { targets, value } => {
                if self.body.is_invariant(value) {
                    kind = Kind::Mark;
                }
                targets.iter().for_each(|target| self.define(target, value));
            }
            StmtKind::If { test, .. } => {
                let taken = if self.picks_one(test) { Guard::One } else { Guard::Some };
                guards = [guard.max(taken), guard.max(Guard::Some)];
            }
            StmtKind::While { .. } => guards = [guard.max(Guard::Some); 2],
            _ => {}
        }
        values.into_iter().for_each(|value| self.read(value, guard));
        targets.into_iter().for_each(|target| self.access(target, kind, guard, stmt.span));
        blocks.into_iter().zip(guards).for_each(|(block, guard)| self.block(block, guard));
    }

    fn define(&mut self, target: &Expr, value: &Expr) {
        let Some(name) = walk::name_of(target).filter(|name| self.body.assigned[name] == 1) else { return };
        if let Some(view) = self.place(value) {
            self.views.insert(name.clone(), view);
        }
        let index = self.linear(value);
        self.indices.insert(name.clone(), index);
    }

    fn picks_one(&mut self, test: &Expr) -> bool {
        let ExprKind::Compare { first, rest } = &test.kind else { return false };
        let [(CompareOp::Eq, second)] = &rest[..] else { return false };
        let difference = self.linear(first).plus(-1, &self.linear(second));
        self.body.axes.len() == 1 && difference.is_some_and(|difference| difference.identifies(0))
    }

    fn read(&mut self, expr: &Expr, mut guard: Guard) {
        if matches!(expr.kind, ExprKind::Subscript { .. }) {
            return self.access(expr, Kind::Read, guard, expr.span);
        }
        for operand in walk::operands(expr) {
            self.read(operand, guard);
            if matches!(expr.kind, ExprKind::Logical { .. } | ExprKind::Conditional { .. }) {
                guard = guard.max(Guard::Some);
            }
        }
    }

    fn access(&mut self, expr: &Expr, kind: Kind, guard: Guard, span: Span) {
        if !matches!(expr.kind, ExprKind::Subscript { .. }) || self.body.is_invariant(expr) {
            return;
        }
        if let Some((array, index)) = self.place(expr) {
            self.found.push(Access { array, index, kind, guard, span });
        }
        let mut base = expr;
        while let ExprKind::Subscript { value, index } = &base.kind {
            self.read(index, guard);
            base = value;
        }
        self.read(base, guard);
    }

    /// The array that `expr` is a part of, and the indices so far.
    fn place(&mut self, expr: &Expr) -> Option<(usize, Vec<Linear>)> {
        match &expr.kind {
            ExprKind::Name(name) if self.views.contains_key(name) => self.views.get(name).cloned(),
            ExprKind::Name(_) | ExprKind::Attribute { .. } if self.body.is_invariant(expr) => {
                Some((self.inputs.number(expr), Vec::new()))
            }
            ExprKind::Subscript { value, index } if !self.body.is_invariant(expr) => {
                let (array, mut indices) = self.place(value)?;
                for item in walk::indices(index) {
                    // Past a slice or a new axis, positions no longer say which dimension is meant.
                    let is_lost = indices.last().is_some_and(is_section);
                    let is_section = matches!(
                        item.kind,
                        ExprKind::Slice { .. } | ExprKind::Constant(Constant::None | Constant::Ellipsis)
                    );
                    indices.push(match is_section || is_lost {
                        true => self.section(item),
                        false => self.linear(item),
                    });
                }
                Some((array, indices))
            }
            _ => None,
        }
    }

    /// An index whose place is unknown. It keeps the loop variables that it uses.
    fn section(&mut self, item: &Expr) -> Linear {
        let spelling = format!("{SECTION}{}", walk::spelling(item));
        let used = walk::subtree(item).into_iter().filter_map(|part| self.body.axis(part));
        let scaled = used.map(|axis| Linear::of(Term::Scaled(axis, spelling.clone())));
        let unknown = Linear::of(Term::Varying(spelling.clone()));
        scaled.fold(unknown, |sum, term| sum.clone().plus(1, &term).unwrap_or(sum))
    }

    fn linear(&mut self, expr: &Expr) -> Linear {
        self.structured(expr).unwrap_or_else(|| match self.body.is_invariant(expr) {
            true => Linear::of(Term::Input(self.inputs.number(expr))),
            false => Linear::of(Term::Varying(walk::spelling(expr))),
        })
    }

    fn structured(&mut self, expr: &Expr) -> Option<Linear> {
        let scaled = |factor, value: &Linear| Linear::default().plus(factor, value);
        match &expr.kind {
            ExprKind::Constant(Constant::Int(value)) => {
                scaled((*value).try_into().ok()?, &Linear::of(Term::One))
            }
            ExprKind::Name(name) => self
                .body
                .axis(expr)
                .map(|axis| Linear::of(Term::Axis(axis)))
                .or_else(|| self.indices.get(name).cloned()),
            ExprKind::Unary { op: UnaryOp::Minus, operand } => scaled(-1, &self.linear(operand)),
            ExprKind::Binary { op: BinaryOp::Add, lhs, rhs } => self.linear(lhs).plus(1, &self.linear(rhs)),
            ExprKind::Binary { op: BinaryOp::Sub, lhs, rhs } => self.linear(lhs).plus(-1, &self.linear(rhs)),
            ExprKind::Binary { op: BinaryOp::Mul, lhs, rhs } => {
                let (a, b) = (self.linear(lhs), self.linear(rhs));
                let (factor, other) = if a.constant().is_some() || !b.is_fixed() { (a, b) } else { (b, a) };
                if let Some(factor) = factor.constant() {
                    return scaled(factor, &other);
                }
                let axes =
                    (0..self.body.axes.len()).filter(|&axis| factor.is_fixed() && other.separates(axis));
                let terms = axes.map(|axis| Linear::of(Term::Scaled(axis, walk::spelling(expr))));
                terms.map(Some).reduce(|sum, term| sum?.plus(1, &term?))?
            }
            _ => None,
        }
    }
}

/// Starts the spelling of a section. No expression's does.
const SECTION: char = ':';

fn is_section(index: &Linear) -> bool {
    index.terms().any(|(term, _)| matches!(term, Term::Varying(spelling) if spelling.starts_with(SECTION)))
}
