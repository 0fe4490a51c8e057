//! What the syntax alone says about a function's variables.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::ir::deeper;
use crate::syntax::{Definition, Expr, ExprKind, FormatPart, Name, Stmt, StmtKind};

/// A function's parameters and the names that it assigns, numbered.
pub struct Locals {
    names: Vec<Name>,
    numbers: FxHashMap<Name, usize>,
}

/// What one loop does to variables.
pub struct Updates {
    pub assigned: Vec<usize>,
    /// Those whose new value is computed from their old one, perhaps by way of others.
    pub recurrent: BTreeSet<usize>,
}

impl Locals {
    pub fn of(definition: &Definition) -> Self {
        let mut flow = Flow::default();
        definition.parameters.iter().for_each(|parameter| flow.write(&parameter.name, Sources::new()));
        flow.statements(&definition.body);
        let names: Vec<Name> = flow.sources.into_keys().cloned().collect();
        Self { numbers: names.iter().cloned().zip(0..).collect(), names }
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    pub fn name(&self, number: usize) -> &Name {
        &self.names[number]
    }

    /// `head` is a `while` loop's test or a `for` loop's target.
    pub fn updates(&self, head: Head<'_>, body: &[Stmt]) -> Updates {
        let mut flow = Flow { traces: true, ..Flow::default() };
        match head {
            Head::Test(test) => drop(flow.read(test)),
            Head::Target(target) => flow.assign(target, &Sources::new()),
        }
        flow.statements(body);
        let number = |name: &Name| self.numbers[name];
        let recurs = |name: &&Name| {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![*name]);
            while let Some(next) = pending.pop() {
                pending.extend(
                    flow.sources.get(next).into_iter().flatten().filter(|source| seen.insert(**source)),
                );
                if seen.contains(name) {
                    return true;
                }
            }
            false
        };
        Updates {
            assigned: flow.sources.keys().copied().map(number).collect(),
            recurrent: flow.sources.keys().copied().filter(recurs).map(number).collect(),
        }
    }
}

/// Whether the body takes an attribute such as `get_id` from this name.
pub fn is_used_as_item(name: &Name, body: &[Stmt]) -> bool {
    let mut flow = Flow::default();
    flow.statements(body);
    flow.items.contains(name)
}

#[derive(Clone, Copy)]
pub enum Head<'a> {
    Test(&'a Expr),
    Target(&'a Expr),
}

/// Variables, standing for the values that they had at the start.
type Sources<'a> = BTreeSet<&'a Name>;

/// Follows assignments to find what each variable's value may be computed from.
#[derive(Default)]
struct Flow<'a> {
    /// Whether sources are wanted, or only the names that are assigned.
    traces: bool,
    sources: BTreeMap<&'a Name, Sources<'a>>,
    /// For each enclosing conditional block, the variables that it has assigned so far and their
    /// sources before that. A variable that is in none of these may still hold its first value.
    blocks: Vec<BTreeMap<&'a Name, Sources<'a>>>,
    /// The variables that were assigned outside any conditional block.
    replaced: BTreeSet<&'a Name>,
    /// Whether a `continue` came earlier, so that an assignment may be skipped.
    skippable: bool,
    /// The names that an item's methods are taken from.
    items: BTreeSet<&'a Name>,
}

impl<'a> Flow<'a> {
    fn statements(&mut self, statements: &'a [Stmt]) {
        deeper(|| statements.iter().for_each(|statement| self.statement(statement)));
    }

    /// Follows statements that may not run.
    fn maybe(&mut self, target: Option<&'a Expr>, statements: &'a [Stmt]) {
        self.blocks.push(BTreeMap::new());
        target.iter().for_each(|target| self.assign(target, &Sources::new()));
        self.statements(statements);
        for (name, before) in self.blocks.pop().unwrap_or_default() {
            self.sources.entry(name).or_default().extend(before);
        }
    }

    fn statement(&mut self, statement: &'a Stmt) {
        match &statement.kind {
            StmtKind::Assign { targets, value } => {
                if let ([Expr { kind: ExprKind::Tuple(targets), .. }], ExprKind::Tuple(values)) =
                    (&targets[..], &value.kind)
                    && targets.len() == values.len()
                {
                    let sources: Vec<_> = values.iter().map(|value| self.read(value)).collect();
                    return targets
                        .iter()
                        .zip(sources)
                        .for_each(|(target, sources)| self.assign(target, &sources));
                }
                let sources = self.read(value);
                targets.iter().for_each(|target| self.assign(target, &sources));
            }
            StmtKind::AugAssign { target, value, .. } => {
                let sources = &self.read(target) | &self.read(value);
                self.assign(target, &sources);
            }
            StmtKind::If { test, body, orelse } | StmtKind::While { test, body, orelse } => {
                self.read(test);
                self.maybe(None, body);
                self.maybe(None, orelse);
            }
            StmtKind::For { target, iter, body, orelse } => {
                self.read(iter);
                self.maybe(Some(target), body);
                self.maybe(None, orelse);
            }
            StmtKind::Expr(value) | StmtKind::Return(Some(value)) | StmtKind::Raise(value) => {
                drop(self.read(value))
            }
            StmtKind::Assert { test, message } => {
                [test].into_iter().chain(message).for_each(|value| drop(self.read(value)))
            }
            StmtKind::Continue => self.skippable = true,
            StmtKind::Break | StmtKind::Return(None) | StmtKind::Pass | StmtKind::Unsupported(_) => {}
        }
    }

    fn assign(&mut self, target: &'a Expr, sources: &Sources<'a>) {
        match &target.kind {
            ExprKind::Name(name) => self.write(name, sources.clone()),
            ExprKind::Tuple(targets) => targets.iter().for_each(|target| self.assign(target, sources)),
            ExprKind::Starred(target) => self.assign(target, sources),
            _ => drop(self.read(target)),
        }
    }

    fn write(&mut self, name: &'a Name, mut sources: Sources<'a>) {
        if self.skippable {
            sources.extend(self.sources.get(name).into_iter().flatten());
        }
        let before = self.sources.insert(name, sources).unwrap_or_default();
        match self.blocks.last_mut() {
            Some(block) => drop(block.entry(name).or_insert(before)),
            None => drop(self.replaced.insert(name)),
        }
    }

    /// The sources of an expression's value. An index or a condition only chooses, and is no source.
    fn read(&mut self, expr: &'a Expr) -> Sources<'a> {
        if let ExprKind::Attribute { value, name } = &expr.kind
            && let ExprKind::Name(object) = &value.kind
            && name.starts_with("get_")
        {
            self.items.insert(object);
        }
        let (carried, choosing): (Vec<&Expr>, Vec<&Expr>) = match &expr.kind {
            ExprKind::Name(name) if self.traces => {
                let replaced =
                    self.replaced.contains(name) || self.blocks.iter().any(|block| block.contains_key(name));
                return self
                    .sources
                    .get(name)
                    .into_iter()
                    .flatten()
                    .copied()
                    .chain((!replaced).then_some(name))
                    .collect();
            }
            ExprKind::Named { name, value } => {
                let sources = self.read(value);
                self.write(name, sources.clone());
                return sources;
            }
            ExprKind::Name(_) | ExprKind::Constant(_) | ExprKind::Unsupported(_) => return Sources::new(),
            ExprKind::Attribute { value, .. }
            | ExprKind::Starred(value)
            | ExprKind::Unary { operand: value, .. } => (vec![value], vec![]),
            ExprKind::Subscript { value, index } => (vec![value], vec![index]),
            ExprKind::Slice { start, stop, step } => {
                (vec![], [start, stop, step].into_iter().flatten().map(|e| &**e).collect())
            }
            ExprKind::Tuple(operands) | ExprKind::Logical { operands, .. } => {
                (operands.iter().collect(), vec![])
            }
            ExprKind::Binary { lhs, rhs, .. } => (vec![lhs, rhs], vec![]),
            ExprKind::Compare { first, rest } => {
                (vec![], rest.iter().map(|(_, operand)| operand).chain([&**first]).collect())
            }
            ExprKind::Conditional { test, then, otherwise } => (vec![then, otherwise], vec![test]),
            ExprKind::Call { callee, args, keywords } => (
                args.iter().chain(keywords.iter().map(|(_, value)| value)).chain([&**callee]).collect(),
                vec![],
            ),
            ExprKind::Format(parts) => {
                let field = |part: &'a FormatPart| {
                    if let FormatPart::Field { value, .. } = part { Some(value) } else { None }
                };
                (vec![], parts.iter().filter_map(field).collect())
            }
        };
        deeper(|| {
            choosing.into_iter().for_each(|expr| drop(self.read(expr)));
            carried.into_iter().flat_map(|expr| self.read(expr)).collect()
        })
    }
}
