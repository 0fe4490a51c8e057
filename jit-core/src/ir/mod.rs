//! The typed intermediate representation: structured SSA over machine scalars and vectors.
//!
//! `if` and loops own their blocks and yield values. There are no pointers: an access names a
//! [`Mem`] and an element index, so every analysis knows which memory it touches.

mod builder;
mod evaluate;
mod fold;
mod idioms;
mod inst;
mod op;
mod party;
mod print;
mod rewrite;
mod types;
mod verify;

use std::hash::{Hash, Hasher};

pub use builder::{Builder, Mode};
pub use evaluate::evaluate;
pub use idioms::{Coordinate, Counting};
pub use inst::{
    Access, AtomicOp, Block, Caching, Effect, HostCall, If, Inst, Lanes, Loop, MAX_INTERLEAVE, Order, Scope,
    Sync,
};
pub use op::{Expr, MathFn, Op, ROOMY};
pub use party::{Party, SUB_GROUP_SIZE};
pub(crate) use rewrite::copier_field;
pub use rewrite::{Copier, Rewrite, simplify};
pub use types::{Scalar, Type};
pub use verify::verify;

use crate::{ArrayType, Space};

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

handles! {
    /// An SSA value. Values are numbered in the order that they were made.
    Value,
    /// A mutable variable, which `promote` turns into SSA values. Its contents do not outlive the
    /// smallest `if` or loop iteration that holds every mention of it.
    Var,
    /// A piece of memory.
    Mem,
    /// A place in the source that can fault or print.
    SiteId,
    /// The end of an [`Inst::Scope`].
    Label
}

/// Where in the source an instruction comes from. The typer keeps the table that it indexes.
///
/// All positions compare equal, so that none can change what a pass does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position(pub u32);

impl Position {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl PartialEq for Position {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Position {}

impl Hash for Position {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl SiteId {
    /// Not a place in the source: a check with this site fails only after the launch was stopped.
    pub const STOPPED: Self = Self(u32::MAX);
}

impl Mem {
    /// The block through which a kernel reports faults and prints.
    pub const STATUS: Self = Self(0);
}

/// A kernel or a device function, specialised for its argument types.
#[derive(Clone, Debug)]
pub struct Program {
    pub values: Vec<ValueData>,
    pub vars: Vec<Type>,
    pub memories: Vec<Memory>,
    /// Leaves whose bits a variant's facts have fixed.
    pub pins: Vec<(Op, u64)>,
    /// The position of each [`SiteId`].
    pub sites: Vec<Position>,
    /// A device function's body yields its result.
    pub body: Block,
}

#[derive(Clone, Copy, Debug)]
pub struct ValueData {
    pub ty: Type,
    /// `None` for the result of an effect, an `if` or a loop, and for a loop's parameter.
    pub expr: Option<Expr>,
    /// Where it was first computed.
    pub at: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub space: Space,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Status,
    /// An array of the launch, whose words start at `word`.
    Argument {
        word: u32,
        ty: ArrayType,
    },
    /// An array that a device function's caller supplies.
    Parameter,
    /// This many bytes for each work-item if it is private, and for each group if it is local.
    Fixed {
        bytes: u64,
    },
    /// Local memory with this many bytes for each item of the group.
    PerItem {
        bytes: u64,
    },
}

/// Where the value that an `if` or a loop defines comes from.
#[derive(Clone, Copy, Debug)]
pub struct Merge {
    /// The condition that chooses it; `None` for a loop's parameter.
    pub cond: Option<Value>,
    pub inputs: [Value; 2],
}

impl Default for Program {
    fn default() -> Self {
        let memories = vec![Memory { space: Space::Global, origin: Origin::Status }];
        let (values, vars, pins, sites, body) = Default::default();
        Self { values, vars, memories, pins, sites, body }
    }
}

impl Program {
    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    pub fn expr(&self, value: Value) -> Option<Expr> {
        self.values[value.index()].expr
    }

    /// The operands of `value`, if `op` computes it.
    pub fn operands_of(&self, value: Value, op: Op) -> Option<[Value; 3]> {
        self.expr(value).filter(|expr| expr.op == op).map(|expr| expr.args)
    }

    /// The bits of a constant.
    pub fn bits(&self, value: Value) -> Option<u64> {
        if let Op::Const(bits) = self.expr(value)?.op { Some(bits) } else { None }
    }

    /// An integer constant, read as signed.
    pub fn int(&self, value: Value) -> Option<i64> {
        self.bits(value).map(|bits| self.ty(value).scalar.signed(bits))
    }

    pub fn truth(&self, value: Value) -> Option<bool> {
        self.bits(value).map(|bits| bits != 0)
    }

    /// `x`, if `value` is the bool `not x`.
    pub fn negated(&self, value: Value) -> Option<Value> {
        let [a, b, _] = self.operands_of(value, Op::Xor)?;
        (self.ty(a).scalar == Scalar::Bool && self.truth(b) == Some(true)).then_some(a)
    }

    /// Whether `value` has no operands. Such a value stands in no block and is available everywhere.
    pub fn is_leaf(&self, value: Value) -> bool {
        self.expr(value).is_some_and(|expr| expr.op.arity() == 0)
    }

    /// Every value without operands, with its operation.
    pub fn leaves(&self) -> impl Iterator<Item = (Value, Op)> + '_ {
        let ops = (0..).map(Value).zip(&self.values).filter_map(|(value, data)| Some((value, data.expr?.op)));
        ops.filter(|(_, op)| op.arity() == 0)
    }

    pub fn memory(&self, mem: Mem) -> Memory {
        self.memories[mem.index()]
    }

    /// Where an instruction comes from. One without a position goes with what is before it.
    pub fn position(&self, inst: &Inst) -> Option<Position> {
        match inst {
            Inst::Let(value) => Some(self.values[value.index()].at),
            Inst::Do(_, effect) => self.effect_position(effect),
            Inst::If(branch) => (!self.is_leaf(branch.cond)).then(|| self.values[branch.cond.index()].at),
            Inst::Loop(repeat) => Some(repeat.at),
            Inst::Scope(..) | Inst::Tile(..) => None,
        }
    }

    fn effect_position(&self, effect: &Effect) -> Option<Position> {
        effect.access().map(|access| access.at).or_else(|| self.sites.get(effect.site()?.index()).copied())
    }

    /// Visits what `value` is computed from, or merged from, given [`Self::merges`].
    pub fn each_source(&self, merges: &[Option<Merge>], value: Value, visit: impl FnMut(Value)) {
        if let Some(expr) = self.expr(value) {
            expr.operands().iter().copied().for_each(visit);
        } else if let Some(Merge { cond, inputs }) = merges[value.index()] {
            inputs.into_iter().chain(cond).for_each(visit);
        }
    }

    /// A table, by value, of what each `if` and loop merges.
    pub fn merges(&self) -> Vec<Option<Merge>> {
        let mut table = vec![None; self.values.len()];
        let mut note = |values: &[Value], cond, first: &[Value], second: &[Value]| {
            for ((value, &a), &b) in values.iter().zip(first).zip(second) {
                table[value.index()] = Some(Merge { cond, inputs: [a, b] });
            }
        };
        self.body.walk(&mut |inst| {
            if let Inst::If(branch) = inst {
                note(&branch.results, Some(branch.cond), &branch.then.yields, &branch.otherwise.yields);
            } else if let Inst::Loop(repeat) = inst {
                note(&repeat.params, None, &repeat.inits, &repeat.body.yields);
                note(&repeat.results, Some(repeat.cond), &repeat.head.yields, &repeat.head.yields);
            }
        });
        table
    }
}

/// Runs `work` with room on the stack. Every walk that recurses as deep as the source nests calls this.
pub(crate) fn deeper<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, work)
}
