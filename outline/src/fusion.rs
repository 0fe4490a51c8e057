//! Finds how much of an expression can be one kernel, if its operands turn out to be arrays.

use jit_core::Constant;
use jit_core::syntax::{CompareOp, Expr, ExprKind, Span, UnaryOp};

use crate::reductions::Combiner;
use crate::{Callees, walk};

/// The most operations in one kernel. This keeps its parameters within every device's limit.
const MAX_OPERATIONS: usize = 64;

#[derive(Debug)]
pub struct Fusion {
    /// The parts that the host evaluates first, in order. The function of each fused call is one.
    pub operands: Vec<Span>,
    /// The `sum`, `min` or `max` that closes the expression.
    pub closing: Option<Combiner>,
}

/// If the outermost operation cannot be fused, the whole expression is the only operand.
pub fn plan_expression(expr: &Expr, callees: &Callees) -> Fusion {
    let closing = closing(expr, callees);
    let mut planner = Planner { callees, operands: Vec::new(), operations: 0 };
    match closing {
        Some((_, function, argument)) => {
            planner.operands.extend(function.map(|function| function.span));
            planner.fuse(argument, false);
        }
        None => planner.fuse(expr, false),
    }
    Fusion { operands: planner.operands, closing: closing.map(|(combiner, ..)| combiner) }
}

struct Planner<'a> {
    callees: &'a Callees,
    operands: Vec<Span>,
    operations: usize,
}

impl Planner<'_> {
    /// With `is_exposed`, a later operand may change an array, so `expr` cannot wait for the kernel.
    fn fuse(&mut self, expr: &Expr, is_exposed: bool) {
        if matches!(expr.kind, ExprKind::Constant(Constant::Bool(_) | Constant::Int(_) | Constant::Float(_)))
        {
            return;
        }
        if is_exposed || self.operations == MAX_OPERATIONS || !self.is_elementwise(expr) {
            return self.operands.push(expr.span);
        }
        self.operations += 1;
        let operands = walk::operands(expr);
        for (position, operand) in operands.iter().enumerate() {
            self.fuse(operand, operands[position + 1..].iter().any(|later| has_effects(later, self.callees)));
        }
    }

    fn is_elementwise(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Binary { .. } => true,
            ExprKind::Unary { op, .. } => *op != UnaryOp::Not,
            ExprKind::Compare { rest, .. } => {
                use CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
                matches!(rest[..], [(Eq | Ne | Lt | Le | Gt | Ge, _)])
            }
            ExprKind::Call { .. } => plain_call(expr, self.callees).is_some_and(|(name, _)| {
                name == "builtins.abs"
                    || name.strip_prefix("numpy.").is_some_and(|name| reduction(name).is_none())
            }),
            _ => false,
        }
    }
}

/// Whether evaluating `expr` may change an array or a variable.
pub(crate) fn has_effects(expr: &Expr, callees: &Callees) -> bool {
    walk::subtree(expr).into_iter().any(|part| match &part.kind {
        ExprKind::Call { .. } => plain_call(part, callees).is_none() && closing(part, callees).is_none(),
        ExprKind::Named { .. } | ExprKind::Unsupported(_) => true,
        _ => false,
    })
}

/// The name and arguments of a call of a known function that has only positional arguments.
fn plain_call<'a>(expr: &'a Expr, callees: &'a Callees) -> Option<(&'a str, &'a [Expr])> {
    let ExprKind::Call { args, keywords, .. } = &expr.kind else { return None };
    let is_plain = keywords.is_empty() && !args.iter().any(|arg| matches!(arg.kind, ExprKind::Starred(_)));
    callees.get(&expr.span).filter(|_| is_plain).map(|name| (name.as_str(), &args[..]))
}

/// Reads `np.sum(x)` as the combiner, the function and `x`; and `x.sum()` likewise, without a function.
fn closing<'a>(expr: &'a Expr, callees: &'a Callees) -> Option<(Combiner, Option<&'a Expr>, &'a Expr)> {
    let ExprKind::Call { callee, args, keywords } = &expr.kind else { return None };
    match (&callee.kind, plain_call(expr, callees)) {
        (_, Some((name, [argument]))) => {
            Some((reduction(name.strip_prefix("numpy.")?)?, Some(callee), argument))
        }
        (ExprKind::Attribute { value, name }, None) if args.is_empty() && keywords.is_empty() => {
            Some((reduction(name)?, None, value))
        }
        _ => None,
    }
}

fn reduction(name: &str) -> Option<Combiner> {
    match name {
        "sum" => Some(Combiner::Add),
        "min" => Some(Combiner::Minimum),
        "max" => Some(Combiner::Maximum),
        _ => None,
    }
}
