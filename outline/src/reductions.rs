//! Recognises the variables that a loop only accumulates into.

use jit_core::syntax::{BinaryOp, Expr, ExprKind, Name, Stmt, StmtKind};
use strum::{EnumString, IntoStaticStr};

use crate::{Callees, walk};

/// How the partial results of a reduction are combined. Each has the name of NumPy's ufunc.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Combiner {
    Add,
    Multiply,
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    Minimum,
    Maximum,
}

impl Combiner {
    /// What all the partial results but one start from. `None` if they can all start from the first value.
    pub fn identity(self) -> Option<f64> {
        match self {
            // Unlike 0.0, it keeps the sign of a zero.
            Self::Add | Self::BitwiseXor => Some(-0.0),
            Self::Multiply => Some(1.0),
            Self::BitwiseAnd | Self::BitwiseOr | Self::Minimum | Self::Maximum => None,
        }
    }

    pub(crate) fn of_operator(op: BinaryOp) -> Option<Self> {
        match op {
            BinaryOp::Add | BinaryOp::Sub => Some(Self::Add),
            BinaryOp::Mul => Some(Self::Multiply),
            BinaryOp::And => Some(Self::BitwiseAnd),
            BinaryOp::Or => Some(Self::BitwiseOr),
            BinaryOp::Xor => Some(Self::BitwiseXor),
            BinaryOp::Div
            | BinaryOp::FloorDiv
            | BinaryOp::Mod
            | BinaryOp::Pow
            | BinaryOp::Shl
            | BinaryOp::Shr => None,
        }
    }
}

/// The combiner of `name`, if every use of it in `body` is in an update of that one kind.
pub fn combiner(name: &Name, body: &[Stmt], callees: &Callees) -> Option<Combiner> {
    let updates: Vec<_> =
        walk::statements(body).into_iter().filter_map(|stmt| update(name, stmt, callees)).collect();
    let reads = walk::expressions(body).into_iter().filter(|expr| walk::name_of(expr) == Some(name)).count();
    let writes = walk::assignments(body).into_iter().filter(|&(assigned, _)| assigned == name).count();
    let first = *updates.first()?;
    (reads == updates.len() && writes == reads && updates.iter().all(|&each| each == first)).then_some(first)
}

fn update(name: &Name, stmt: &Stmt, callees: &Callees) -> Option<Combiner> {
    match &stmt.kind {
        StmtKind::AugAssign { target, op, .. } if walk::name_of(target) == Some(name) => {
            Combiner::of_operator(*op)
        }
        StmtKind::Assign { targets, value }
            if targets.len() == 1 && walk::name_of(&targets[0]) == Some(name) =>
        {
            carried(name, value, callees)
        }
        _ => None,
    }
}

/// The combiner of every operation between `value` and a use of `name` in it.
fn carried(name: &Name, value: &Expr, callees: &Callees) -> Option<Combiner> {
    let is_name = |operand: &Expr| walk::name_of(operand) == Some(name);
    match &value.kind {
        ExprKind::Binary { op, lhs, rhs } => {
            let combiner = Combiner::of_operator(*op)?;
            let carries = |operand| is_name(operand) || carried(name, operand, callees) == Some(combiner);
            (carries(lhs) || (*op != BinaryOp::Sub && carries(rhs))).then_some(combiner)
        }
        ExprKind::Call { args, keywords, .. } if keywords.is_empty() && args.iter().any(is_name) => {
            match callees.get(&value.span)?.as_str() {
                "builtins.min" | "numpy.minimum" if args.len() > 1 => Some(Combiner::Minimum),
                "builtins.max" | "numpy.maximum" if args.len() > 1 => Some(Combiner::Maximum),
                _ => None,
            }
        }
        _ => None,
    }
}
