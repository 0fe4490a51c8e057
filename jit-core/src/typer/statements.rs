//! Statements other than loops.

use super::merge::MergeKind;
use super::value::Val;
use super::{Result, Typer, counted, hints};
use crate::syntax::{BinaryOp, Expr, ExprKind, Stmt, StmtKind};
use crate::{Diagnostic, Role};

impl Typer<'_> {
    /// Types statements up to the first that nothing reaches.
    pub(super) fn statements(&mut self, statements: &[Stmt]) -> Result<()> {
        for statement in statements {
            if self.reachable {
                self.surviving(|typer| typer.at(statement.span, |typer| typer.statement(&statement.kind)))?;
            }
        }
        Ok(())
    }

    pub(super) fn assign(&mut self, target: &Expr, value: Val) -> Result<()> {
        self.at(target.span, |typer| match &target.kind {
            ExprKind::Name(name) => {
                typer.bind(name, value);
                Ok(())
            }
            ExprKind::Tuple(targets) => typer.unpack(targets, &value),
            ExprKind::Subscript { value: array, index } => {
                let array = typer.assignable(array)?;
                let subscript = typer.subscript_items(index)?;
                let value = typer.storable(&value, array.ty.dtype)?;
                let view = typer.view(array, &subscript)?;
                typer.fill_array(&view, &value);
                Ok(())
            }
            ExprKind::Attribute { value, .. } if typer.expression(value)?.as_tuple().is_some() => {
                Err(typer.not_assignable().help("make a changed copy of a named tuple with `_replace(...)`"))
            }
            _ => Err(typer.not_assignable()),
        })
    }

    pub(super) fn unsupported(&self, what: &str) -> Diagnostic {
        self.error(format!("{what} cannot be used in a kernel")).help_if(hints::unsupported(what))
    }

    fn statement(&mut self, statement: &StmtKind) -> Result<()> {
        match statement {
            StmtKind::Assign { targets, value } => {
                let value = self.expression(value)?;
                targets.iter().try_for_each(|target| self.assign(target, value.clone()))?;
            }
            StmtKind::AugAssign { target, op, value } => self.update(target, *op, value)?,
            StmtKind::Expr(value) => drop(self.expression(value)?),
            StmtKind::If { test, body, orelse } => {
                let cond = self.test(test)?;
                let side = |typer: &mut Self, truth| {
                    typer.statements(if truth { body } else { orelse }).map(|()| None)
                };
                self.branch(cond, MergeKind::After, side)?;
            }
            StmtKind::While { test, body, orelse } => self.while_loop(test, body, orelse)?,
            StmtKind::For { target, iter, body, orelse } => self.for_loop(target, iter, body, orelse)?,
            StmtKind::Break | StmtKind::Continue => {
                if self.targets.len() < 3 {
                    return Err(self.error("this statement is outside any loop"));
                }
                self.jump(
                    self.targets.len() - if matches!(statement, StmtKind::Break) { 2 } else { 1 },
                    None,
                );
            }
            StmtKind::Return(value) => {
                let value = value.as_ref().map_or(Ok(Val::NONE), |value| self.expression(value))?;
                if self.function.template.role == Role::Kernel && !value.is_none() {
                    let error =
                        self.error(format!("a kernel cannot return a value, but this returns {}", value.ty));
                    return Err(error.help("store the result in an array, or make this a `@device_func`"));
                }
                self.jump(0, Some(value));
            }
            StmtKind::Assert { test, message } => self.assert(test, message.as_ref())?,
            StmtKind::Raise(exception) => {
                let exception = self.expression(exception)?;
                self.raise(&exception)?;
            }
            StmtKind::Pass => {}
            StmtKind::Unsupported(what) => return Err(self.unsupported(what)),
        }
        Ok(())
    }

    /// `target op= value`, which evaluates the target's parts once.
    fn update(&mut self, target: &Expr, op: BinaryOp, value: &Expr) -> Result<()> {
        let ExprKind::Subscript { value: array, index } = &target.kind else {
            let (old, operand) = (self.expression(target)?, self.expression(value)?);
            let new = self.binary(op, &old, &operand)?;
            return self.assign(target, new);
        };
        let (view, old) = self.at(target.span, |typer| {
            let array = typer.assignable(array)?;
            let subscript = typer.subscript_items(index)?;
            let view = typer.view(array, &subscript)?;
            typer.element_or_view(&view).map(|old| (view, old))
        })?;
        let operand = self.expression(value)?;
        let new = self.binary(op, &old, &operand)?;
        let new = self.storable(&new, view.ty.dtype)?;
        self.at(target.span, |typer| {
            typer.fill_array(&view, &new);
            Ok(())
        })
    }

    fn unpack(&mut self, targets: &[Expr], value: &Val) -> Result<()> {
        let star = targets.iter().position(|target| matches!(target.kind, ExprKind::Starred(_)));
        let mut items = self.items(value, star.is_none().then_some(targets.len()))?;
        if let Some(star) = star.filter(|_| items.len() + 1 >= targets.len()) {
            let rest = Val::tuple(items.drain(star..items.len() + star + 1 - targets.len()));
            items.insert(star, rest);
        }
        if items.len() != targets.len() {
            return Err(self.error(format!(
                "cannot unpack {} into {}",
                counted(items.len(), "value"),
                counted(targets.len(), "target")
            )));
        }
        targets.iter().zip(items).try_for_each(|(target, item)| match &target.kind {
            ExprKind::Starred(target) => self.assign(target, item),
            _ => self.assign(target, item),
        })
    }

    fn assignable(&mut self, array: &Expr) -> Result<super::arrays::Array> {
        let value = self.expression(array)?;
        self.array(&value).map_err(|_| {
            self.error(format!("only an array's elements can be assigned, but this is {}", value.ty))
        })
    }

    fn not_assignable(&self) -> Diagnostic {
        self.error("only variables and array elements can be assigned in a kernel")
    }
}
