//! Evaluates expressions, and hands each kind to the module that knows it.

use super::merge::MergeKind;
use super::value::{Shape, Ty, Val};
use super::{Result, Typer};
use crate::ir::{Value, deeper};
use crate::syntax::{CompareOp, Expr, ExprKind, LogicalOp, UnaryOp};
use crate::{Constant, ScalarType};

/// What is wanted of `and`, `or` and a conditional expression.
#[derive(Clone, Copy, PartialEq)]
enum Want {
    Value,
    /// Only whether it is true, so the operands' types need not merge.
    Truth,
}

impl Typer<'_> {
    pub(super) fn expression(&mut self, expr: &Expr) -> Result<Val> {
        self.evaluate(expr, Want::Value)
    }

    /// Whether an expression is true.
    pub(super) fn test(&mut self, expr: &Expr) -> Result<Value> {
        let value = self.evaluate(expr, Want::Truth)?;
        self.truth(&value)
    }

    /// Evaluates a tuple's members or a call's arguments, with each `*x` spread.
    pub(super) fn expressions(&mut self, exprs: &[Expr]) -> Result<Vec<Val>> {
        let mut values = Vec::new();
        for expr in exprs {
            if let ExprKind::Starred(inner) = &expr.kind {
                let sequence = self.expression(inner)?;
                values.extend(self.at(expr.span, |typer| typer.items(&sequence, None))?);
            } else {
                values.push(self.expression(expr)?);
            }
        }
        Ok(values)
    }

    pub(super) fn constant(&mut self, constant: &Constant) -> Result<Val> {
        match constant {
            Constant::Tuple(members, record) => {
                let members: Result<Vec<_>> = members.iter().map(|member| self.constant(member)).collect();
                Ok(Val::compound(Shape::Tuple(record.clone()), members?))
            }
            Constant::Scalar(dtype, words) => self.scalar_constant(*dtype, *words),
            Constant::Array(id) => {
                let found = self.captured.iter().find(|(captured, _)| captured == id);
                Ok(found.expect("a signature lists every captured array").1.clone())
            }
            Constant::Unsupported(refusal) => {
                let error = self.error(&refusal.message);
                Err(refusal.help.iter().fold(error, |error, help| error.help(help)))
            }
            other => Ok(Val::of(other.clone())),
        }
    }

    /// A bool, which is a compile-time value if the IR's is.
    pub(super) fn boolean(&self, value: Value) -> Val {
        self.b
            .truth(value)
            .map_or_else(|| Val::number(ScalarType::BOOL, value), |truth| Val::of(Constant::Bool(truth)))
    }

    fn evaluate(&mut self, expr: &Expr, want: Want) -> Result<Val> {
        self.at(expr.span, |typer| {
            let value = typer.evaluate_kind(&expr.kind, want)?;
            if want == Want::Truth {
                typer.truth(&value).map(|truth| typer.boolean(truth))
            } else {
                Ok(value)
            }
        })
    }

    fn evaluate_kind(&mut self, expr: &ExprKind, want: Want) -> Result<Val> {
        match expr {
            ExprKind::Constant(constant) => self.constant(constant),
            ExprKind::Name(name) => match (self.locals.number(name), self.function.captures.get(name)) {
                (Some(number), _) => self.read_local(number),
                (None, Some(constant)) => self.constant(constant),
                (None, None) => Err(self.error(format!("`{name}` is not defined"))),
            },
            ExprKind::Attribute { value, name } => {
                let value = self.expression(value)?;
                self.attribute(&value, name)
            }
            ExprKind::Subscript { value, index } => {
                let value = self.expression(value)?;
                self.subscript(&value, index)
            }
            ExprKind::Slice { start, stop, step } => {
                let bounds = [start, stop, step].into_iter();
                let bounds = bounds.map(|bound| bound.as_ref().map_or(Ok(Val::NONE), |e| self.expression(e)));
                Ok(Val::compound(Shape::Slice, bounds.collect::<Result<Vec<_>>>()?))
            }
            ExprKind::Tuple(members) => self.expressions(members).map(Val::tuple),
            ExprKind::Starred(_) => Err(self.unsupported("`*` in this place")),
            ExprKind::Unary { op, operand } => {
                let operand =
                    self.evaluate(operand, if *op == UnaryOp::Not { Want::Truth } else { Want::Value })?;
                self.unary(*op, &operand)
            }
            ExprKind::Binary { op, lhs, rhs } => {
                let (lhs, rhs) = (self.expression(lhs)?, self.expression(rhs)?);
                self.binary(*op, &lhs, &rhs)
            }
            ExprKind::Logical { op, operands } => self.logical(*op, operands, want),
            ExprKind::Compare { first, rest } => {
                let first = self.expression(first)?;
                self.comparisons(&first, rest)
            }
            ExprKind::Conditional { test, then, otherwise } => {
                let cond = self.test(test)?;
                self.either(cond, |typer, truth| typer.evaluate(if truth { then } else { otherwise }, want))
            }
            ExprKind::Named { name, value } => {
                let value = self.expression(value)?;
                self.bind(name, value.clone());
                Ok(value)
            }
            ExprKind::Call { callee, args, keywords } => self.call_expression(callee, args, keywords),
            ExprKind::Format(parts) => self.format(parts),
            ExprKind::Unsupported(what) => Err(self.unsupported(what)),
        }
    }

    /// The value of one of two sides, of which only the chosen one runs.
    fn either(&mut self, cond: Value, mut side: impl FnMut(&mut Self, bool) -> Result<Val>) -> Result<Val> {
        let value =
            self.branch(cond, MergeKind::Value, |typer, truth| deeper(|| side(typer, truth)).map(Some))?;
        value.ok_or_else(|| self.abandon())
    }

    fn logical(&mut self, op: LogicalOp, operands: &[Expr], want: Want) -> Result<Val> {
        let Some((first, rest)) = operands.split_first() else { return Ok(Val::NONE) };
        let first = self.evaluate(first, want)?;
        if rest.is_empty() {
            return Ok(first);
        }
        let cond = self.truth(&first)?;
        self.either(cond, |typer, truth| match first.ty {
            _ if truth == (op == LogicalOp::And) => typer.logical(op, rest, want),
            Ty::Number(ScalarType::BOOL) => Ok(Val::of(Constant::Bool(truth))),
            _ => Ok(first.clone()),
        })
    }

    fn comparisons(&mut self, lhs: &Val, rest: &[(CompareOp, Expr)]) -> Result<Val> {
        let Some(((op, rhs), rest)) = rest.split_first() else { return Ok(Val::of(Constant::Bool(true))) };
        let rhs = self.expression(rhs)?;
        let holds = self.compare(*op, lhs, &rhs)?;
        if rest.is_empty() {
            return Ok(self.boolean(holds));
        }
        self.either(holds, |typer, truth| {
            if truth { typer.comparisons(&rhs, rest) } else { Ok(Val::of(Constant::Bool(false))) }
        })
    }
}
