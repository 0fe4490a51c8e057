//! Plans a `prange` loop: its range, its inputs and its reductions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jit_core::syntax::{Definition, Expr, ExprKind, Name, Source, Span, Stmt, StmtKind};

use crate::accesses::{Body, Inputs};
use crate::hazards::{Hazards, Steps, Values};
use crate::liveness::{self, Live};
use crate::reductions::{self, Combiner};
use crate::rows::{self, Rowwise};
use crate::{Callees, Refusal, Work, walk};

/// The most dimensions that a range has.
const MAX_RANK: usize = 3;
/// What kernels can read from an array or a number. The host reads any other attribute for them.
const KERNEL_ATTRIBUTES: [&str; 14] = [
    "shape",
    "ndim",
    "size",
    "strides",
    "dtype",
    "itemsize",
    "nbytes",
    "T",
    "real",
    "imag",
    "view",
    "fill",
    "astype",
    "conjugate",
];

/// The function around a loop.
pub struct Scope<'a> {
    /// Its reads, assignments and control flow.
    pub function: &'a Definition,
    pub locals: &'a BTreeSet<Name>,
    /// The variables that other functions can see too.
    pub shared: &'a BTreeSet<Name>,
    pub callees: &'a Callees,
}

#[derive(Debug)]
pub struct Loop {
    /// The variables of the nested loops that make up the range, and whether each is read afterwards.
    pub axes: Vec<(Name, bool)>,
    /// Their variables are the first inputs.
    pub reductions: Vec<(Name, Combiner)>,
    /// How many of the first inputs the kernel takes. The others only serve [`Loop::check`].
    pub parameters: usize,
    pub work: Work,
    /// Each input that is indexed, and whether it is written.
    pub arrays: Vec<(usize, bool)>,
    pub rowwise: Vec<Rowwise>,
    inputs: Inputs,
    hazards: Hazards,
    source: Arc<Source>,
}

/// Plans the `prange` loop `stmt`, with as many of the loops nested in it as can join its range.
pub fn plan_loop(stmt: &Stmt, scope: &Scope<'_>) -> Result<Loop, Refusal> {
    let Some(outermost) = Level::of(stmt, scope.callees) else {
        return Err(Refusal::Python(
            "a `prange` loop needs one variable, and positional arguments".to_owned(),
        ));
    };
    check_syntax(outermost.body)?;
    let whole = body_of(std::slice::from_ref(stmt), &[], scope.callees);
    let mut nest = vec![outermost];
    while let [inner] = nest[nest.len() - 1].body
        && let Some(level) = Level::of(inner, scope.callees)
        && nest.len() < MAX_RANK
        && walk::parts(inner).blocks[1].is_empty()
        && level.bounds.iter().all(|bound| whole.is_invariant(bound))
        && nest.iter().all(|outer| outer.variable != level.variable)
        && !breaks(level.body)
    {
        nest.push(level);
    }
    let after = liveness::after_loop(&scope.function.body, stmt.span);
    loop {
        match plan_nest(&nest, &after, scope) {
            Err(_) if nest.len() > 1 => nest.pop(),
            result => return result,
        };
    }
}

impl Loop {
    /// The spelling and the place of each expression that the host evaluates before the loop.
    pub fn inputs(&self) -> &[(String, Span)] {
        &self.inputs.0
    }

    /// The statements, such as `counts[a[i]] += 1`, that must be atomic.
    pub fn atomic(&self) -> &[Span] {
        &self.hazards.atomic
    }

    /// Checks what depends on the values of one run. No range is empty.
    pub fn check(&self, ranges: &[Steps], values: &dyn Values) -> Result<(), Refusal> {
        self.hazards.check(ranges, values, &self.inputs, &self.source)
    }

    /// Whether the iterations stay apart if the inputs `a` and `b` are one array.
    pub fn may_alias(&self, a: usize, b: usize) -> bool {
        self.hazards.may_alias(a, b)
    }
}

struct Level<'a> {
    variable: &'a Name,
    bounds: &'a [Expr],
    body: &'a [Stmt],
}

impl<'a> Level<'a> {
    fn of(stmt: &'a Stmt, callees: &Callees) -> Option<Self> {
        let StmtKind::For { target, iter, body, .. } = &stmt.kind else { return None };
        let ExprKind::Call { args, keywords, .. } = &iter.kind else { return None };
        (callees.get(&iter.span)? == "prange" && keywords.is_empty()).then_some(Self {
            variable: walk::name_of(target)?,
            bounds: args,
            body,
        })
    }
}

fn plan_nest(nest: &[Level<'_>], after: &Live, scope: &Scope<'_>) -> Result<Loop, Refusal> {
    let (block, source) = (nest[nest.len() - 1].body, &scope.function.source);
    let axes: Vec<_> = nest.iter().map(|level| level.variable.clone()).collect();
    let reductions = classify(block, &axes, after, scope)?;
    let body = body_of(block, &axes, scope.callees);

    let mut inputs = Inputs::default();
    let expressions = walk::expressions(block);
    for (name, _) in &reductions {
        let read = expressions.iter().find(|expr| walk::name_of(expr) == Some(name));
        inputs.number(read.expect("an update reads its variable"));
    }
    for expr in walk::statements(block).into_iter().flat_map(walk::evaluated) {
        capture(expr, &body, scope, &mut inputs);
    }
    let parameters = inputs.0.len();
    let hazards = Hazards::find(body.accesses(block, &mut inputs), axes.len(), &inputs, source)?;

    let mut arrays = BTreeMap::new();
    hazards.arrays().for_each(|(array, is_written)| *arrays.entry(array).or_default() |= is_written);
    let loops = |stmt: &&Stmt| matches!(stmt.kind, StmtKind::For { .. } | StmtKind::While { .. });
    let calls =
        |expr: &&Expr| matches!(expr.kind, ExprKind::Call { .. }) && !scope.callees.contains_key(&expr.span);
    let rowwise = rows::find(block, &body);
    let is_heavy = walk::statements(block).iter().any(loops)
        || rowwise.iter().any(|each| each.closing.is_some())
        || expressions.iter().any(calls);
    let is_seen = |name: &Name| after.contains_key(name) || scope.shared.contains(name);
    Ok(Loop {
        axes: axes.iter().map(|name| (name.clone(), is_seen(name))).collect(),
        reductions,
        parameters,
        work: if is_heavy { Work::Heavy } else { Work::Light },
        arrays: arrays.into_iter().collect(),
        rowwise,
        inputs,
        hazards,
        source: source.clone(),
    })
}

/// Finds the reductions, and checks that every other variable belongs to one iteration.
fn classify(
    block: &[Stmt],
    axes: &[Name],
    after: &Live,
    scope: &Scope<'_>,
) -> Result<Vec<(Name, Combiner)>, Refusal> {
    let (exposed, source) = (liveness::on_entry(block), &scope.function.source);
    let mut found = Vec::new();
    for (name, assignment) in walk::assignments(block).into_iter().collect::<BTreeMap<_, _>>() {
        let line = assignment.line;
        if let Some(&read) = exposed.get(name).filter(|_| !axes.contains(name)) {
            let combiner = reductions::combiner(name, block, scope.callees).ok_or_else(|| {
                let message = format!(
                    "`{name}` passes from one iteration of a `prange` loop to the next: \
                     it is assigned at line {line} and read at line {}",
                    read.line
                );
                let help = "assign it first in each iteration, or use `range`. A reduction uses one of \
                            `+=` and `-=`, `*=`, `|=`, `&=`, `^=`, `min` or `max`, and is read only after the loop";
                Refusal::dependence(source, &message, [assignment, read], help)
            })?;
            found.push((name.clone(), combiner));
        } else if let Some(&read) = after.get(name) {
            let message = format!(
                "`{name}` is assigned in a `prange` loop at line {line} and read after it at line {}, \
                 but no iteration is the last",
                read.line
            );
            let help = "store it in an array, make it a reduction, or use `range`";
            return Err(Refusal::dependence(source, &message, [assignment, read], help));
        } else if scope.shared.contains(name) {
            return Err(Refusal::Python(format!(
                "line {line} assigns `{name}`, which other functions can see"
            )));
        }
    }
    Ok(found)
}

fn body_of<'a>(block: &'a [Stmt], axes: &'a [Name], callees: &'a Callees) -> Body<'a> {
    let mut assigned = BTreeMap::new();
    walk::assignments(block).into_iter().for_each(|(name, _)| *assigned.entry(name).or_default() += 1);
    Body { axes, assigned, callees }
}

/// Adds the local variables that `expr` takes from outside the loop, or their attributes, as in `self.data`.
fn capture(expr: &Expr, body: &Body<'_>, scope: &Scope<'_>, inputs: &mut Inputs) {
    let mut root = expr;
    while let ExprKind::Attribute { value, name } = &root.kind
        && !KERNEL_ATTRIBUTES.contains(&&**name)
    {
        root = value;
    }
    if walk::name_of(root).is_some_and(|name| scope.locals.contains(name)) && body.is_invariant(root) {
        inputs.number(expr);
    } else {
        walk::operands(expr).into_iter().for_each(|operand| capture(operand, body, scope, inputs));
    }
}

fn check_syntax(body: &[Stmt]) -> Result<(), Refusal> {
    let refuse = |what: &str, span: Span| Err(Refusal::Python(format!("line {} has {what}", span.line)));
    for stmt in walk::statements(body) {
        match &stmt.kind {
            StmtKind::Unsupported(what) => return refuse(what, stmt.span),
            StmtKind::Return(_) => return refuse("a `return`", stmt.span),
            _ => {}
        }
        if walk::parts(stmt).targets.iter().any(|target| matches!(target.kind, ExprKind::Attribute { .. })) {
            return refuse("an assignment to an attribute", stmt.span);
        }
    }
    for expr in walk::expressions(body) {
        if let ExprKind::Unsupported(what) = &expr.kind {
            return refuse(what, expr.span);
        }
    }
    if breaks(body) { Err(Refusal::Python("it has a `break`".to_owned())) } else { Ok(()) }
}

/// Whether a loop's body can leave that loop.
fn breaks(body: &[Stmt]) -> bool {
    body.iter().any(|stmt| match &stmt.kind {
        StmtKind::Break => true,
        StmtKind::For { orelse, .. } | StmtKind::While { orelse, .. } => breaks(orelse),
        _ => walk::parts(stmt).blocks.into_iter().any(breaks),
    })
}
