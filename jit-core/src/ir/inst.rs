//! Instructions: effects and the control flow around them.

use strum::{Display, FromRepr};

use super::{Label, Mem, Op, Party, Position, SiteId, Value, Var, deeper};

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub insts: Vec<Inst>,
    pub yields: Vec<Value>,
}

#[derive(Clone, Debug)]
pub enum Inst {
    /// Computes a value from its [`Expr`](super::Expr).
    Let(Value),
    Do(Option<Value>, Effect),
    If(Box<If>),
    Loop(Box<Loop>),
    /// A block that [`Effect::Exit`] can leave. Only the typer makes these; `unwind` removes them.
    Scope(Label, Block),
    /// Runs its block once for each item of the tile that starts at these ids. `widen` removes it.
    Tile([Value; 3], Block),
}

#[derive(Clone, Debug)]
pub struct If {
    pub cond: Value,
    pub then: Block,
    pub otherwise: Block,
    pub results: Vec<Value>,
    /// `then` almost never runs.
    pub rare: bool,
}

/// Runs `head`, and then `body` if `cond` holds, over and over.
///
/// `body` sees the values of `head` and yields the next `params`. When `cond` fails, what `head`
/// yields becomes the `results`.
#[derive(Clone, Debug)]
pub struct Loop {
    pub inits: Vec<Value>,
    pub params: Vec<Value>,
    pub head: Block,
    pub cond: Value,
    pub body: Block,
    pub results: Vec<Value>,
    /// A proven bound on the number of times that `body` runs.
    pub max_trips: Option<u32>,
    pub at: Position,
}

#[derive(Clone, Debug)]
pub enum Effect {
    /// Gives zero where the guard is false.
    Load(Access),
    /// If lanes share an address, one of them wins.
    Store(Access, Value),
    /// Gives the value that was there before, or zero if the guard is false. The result may be left out.
    Atomic {
        op: AtomicOp,
        access: Access,
        operands: Vec<Value>,
        sync: Sync,
    },
    Fence(Sync),
    /// Waits for the whole party, and orders memory at `scope`. `site` reports a party that disagrees.
    Barrier {
        party: Party,
        scope: Scope,
        site: SiteId,
    },
    /// Gives the `value` of the item whose linear local id is `from`, or the item's own where `guard`
    /// is false. That item is in the party, which meets here as at a barrier.
    Exchange {
        value: Value,
        from: Value,
        guard: Value,
        party: Party,
        site: SiteId,
    },
    /// Faults unless `ok`. The message shows `values`, which are i64 words.
    Check {
        ok: Value,
        site: SiteId,
        values: Vec<Value>,
    },
    Print {
        site: SiteId,
        values: Vec<Value>,
    },
    /// Zero until it is set.
    Get(Var),
    Set(Var, Value),
    /// Leaves the enclosing [`Inst::Scope`] with this label.
    Exit(Label),
    /// Stands for conversions that the typer fills in once it knows the types where paths meet.
    Edge(u32),
    /// Stands in a loop that may run long, and does about this much work on each pass. It becomes
    /// an occasional look at whether the launch should stop.
    Burn(u32),
    /// Returns from the kernel.
    Halt,
    Host(HostCall),
}

/// An element of memory, counted in units of the type that is read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub mem: Mem,
    /// An i64.
    pub index: Value,
    pub lanes: Lanes,
    pub caching: Caching,
    /// Nothing is touched where this is false. It is a scalar, or has a bool for each lane.
    pub guard: Value,
    pub at: Position,
}

/// Where the lanes of a vector lie, counted from the index of their access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lanes {
    /// Also used for a scalar.
    Adjacent,
    /// This many elements apart, up to [`MAX_INTERLEAVE`] either way. What lies between may be read.
    Spaced(i8),
    /// As many elements apart as this i64 says.
    Strided(Value),
    /// At the offsets in this vector of i32 or i64.
    Scattered(Value),
}

/// What is known of how an access meets the CPU's caches. It changes no result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Caching {
    #[default]
    Normal,
    /// Fetch what lies further on, for the tiles to come.
    Prefetch,
    /// Store without reading the line or keeping it. A fence must follow before the kernel ends.
    Bypass,
    /// The lanes are scattered, but likely to lie close after the first.
    Clustered,
}

/// Up to this stride, wide accesses and shuffles beat a gather.
pub const MAX_INTERLEAVE: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
#[strum(serialize_all = "snake_case")]
pub enum AtomicOp {
    Load,
    /// Has no result.
    Store,
    Exchange,
    /// Takes the expected and the desired value, and compares bits. It never fails spuriously.
    CompareExchange,
    Add,
    And,
    Or,
    Xor,
    SMin,
    SMax,
    UMin,
    UMax,
    FAdd,
    /// Like `FMax`, ignores a NaN.
    FMin,
    FMax,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sync {
    pub order: Order,
    pub scope: Scope,
}

/// The discriminants are those of `MemoryOrder`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, FromRepr)]
#[strum(serialize_all = "snake_case")]
pub enum Order {
    Relaxed = 0,
    Acquire = 1,
    Release = 3,
    AcqRel = 4,
    SeqCst = 5,
}

/// The discriminants are those of `MemoryScope`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, FromRepr)]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    WorkItem,
    SubGroup,
    WorkGroup,
    Device,
    System,
}

/// What CPU code asks of the thread that runs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "snake_case")]
pub enum HostCall {
    /// Takes the next run of units, and gives false if there is none.
    Next,
    /// The first unit of that run.
    Begin,
    /// The unit after its last.
    End,
    /// Gives true if the launch should stop.
    Poll,
}

impl AtomicOp {
    /// Those that do what one pure operation does.
    const PURE: [(Self, Op); 9] = [
        (Self::Add, Op::Add),
        (Self::And, Op::And),
        (Self::Or, Op::Or),
        (Self::Xor, Op::Xor),
        (Self::SMin, Op::SMin),
        (Self::SMax, Op::SMax),
        (Self::UMin, Op::UMin),
        (Self::UMax, Op::UMax),
        (Self::FAdd, Op::FAdd),
    ];

    pub fn doing(op: Op) -> Option<Self> {
        Self::PURE.into_iter().find(|&(_, pure)| pure == op).map(|(atomic, _)| atomic)
    }

    pub fn pure(self) -> Option<Op> {
        Self::PURE.into_iter().find(|&(atomic, _)| atomic == self).map(|(_, pure)| pure)
    }

    /// Whether any number of these give the same final value in any order, but for rounding.
    pub fn commutes(self) -> bool {
        !matches!(self, Self::Load | Self::Store | Self::Exchange | Self::CompareExchange)
    }
}

impl Sync {
    pub const RELAXED: Self = Self { order: Order::Relaxed, scope: Scope::Device };
}

impl Block {
    /// Visits every instruction, each before those that it holds.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Inst)) {
        self.insts.iter().for_each(|inst| inst.walk(visit));
    }

    pub fn any_effect(&self, test: impl Fn(&Effect) -> bool + Copy) -> bool {
        self.insts.iter().any(|inst| inst.any_effect(test))
    }

    pub fn has_loop(&self) -> bool {
        self.insts.iter().any(|inst| {
            matches!(inst, Inst::Loop(_)) || inst.blocks().any(|block| deeper(|| block.has_loop()))
        })
    }

    /// The number of instructions, nested ones included.
    pub fn size(&self) -> usize {
        let mut count = 0;
        self.walk(&mut |_| count += 1);
        count
    }
}

impl Inst {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Self::Let(_) | Self::Do(..) => [None, None],
            Self::If(branch) => [Some(&branch.then), Some(&branch.otherwise)],
            Self::Loop(repeat) => [Some(&repeat.head), Some(&repeat.body)],
            Self::Scope(_, block) | Self::Tile(_, block) => [Some(block), None],
        };
        blocks.into_iter().flatten()
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        let blocks = match self {
            Self::Let(_) | Self::Do(..) => [None, None],
            Self::If(branch) => [Some(&mut branch.then), Some(&mut branch.otherwise)],
            Self::Loop(repeat) => [Some(&mut repeat.head), Some(&mut repeat.body)],
            Self::Scope(_, block) | Self::Tile(_, block) => [Some(block), None],
        };
        blocks.into_iter().flatten()
    }

    /// The values that this defines for its own blocks.
    pub fn params(&self) -> &[Value] {
        if let Self::Loop(repeat) = self { &repeat.params } else { &[] }
    }

    /// The values that this defines for the instructions after it.
    pub fn results(&self) -> &[Value] {
        match self {
            Self::Let(value) => std::slice::from_ref(value),
            Self::Do(result, _) => result.as_slice(),
            Self::If(branch) => &branch.results,
            Self::Loop(repeat) => &repeat.results,
            Self::Scope(..) | Self::Tile(..) => &[],
        }
    }

    /// Visits the values that this reads itself: its operands, and what its blocks yield.
    pub fn each_use(&self, program: &super::Program, mut visit: impl FnMut(Value)) {
        match self {
            Self::Let(value) => {
                program
                    .expr(*value)
                    .iter()
                    .for_each(|expr| expr.operands().iter().copied().for_each(&mut visit));
            }
            Self::Do(_, effect) => effect.each_operand(&mut visit),
            Self::If(branch) => visit(branch.cond),
            Self::Loop(repeat) => repeat.inits.iter().chain([&repeat.cond]).copied().for_each(&mut visit),
            Self::Scope(..) => {}
            Self::Tile(origin, _) => origin.iter().copied().for_each(&mut visit),
        }
        self.blocks().flat_map(|block| &block.yields).copied().for_each(visit);
    }

    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Inst)) {
        visit(self);
        self.blocks().for_each(|block| deeper(|| block.walk(visit)));
    }

    pub fn any_effect(&self, test: impl Fn(&Effect) -> bool + Copy) -> bool {
        if let Self::Do(_, effect) = self {
            return test(effect);
        }
        self.blocks().any(|block| deeper(|| block.any_effect(test)))
    }

    pub fn has_barrier(&self) -> bool {
        self.any_effect(Effect::is_barrier)
    }
}

impl Effect {
    /// A barrier that a pass puts where the whole group reaches it.
    pub const BARRIER: Self =
        Self::Barrier { party: Party::WorkGroup, scope: Scope::WorkGroup, site: SiteId::STOPPED };

    /// Whether items meet here.
    pub fn is_barrier(&self) -> bool {
        matches!(self, Self::Barrier { .. } | Self::Exchange { .. })
    }

    pub fn is_check(&self) -> bool {
        matches!(self, Self::Check { .. })
    }

    /// Whether stores by other items may become visible here, or this item's to them.
    pub fn synchronises(&self) -> bool {
        self.is_barrier()
            || matches!(self, Self::Fence(_))
            || matches!(self, Self::Atomic { sync, .. } if sync.order != Order::Relaxed)
    }

    /// Whether this can be dropped when its result is unused.
    pub fn only_reads(&self) -> bool {
        matches!(self, Self::Load(_) | Self::Get(_))
    }

    pub fn access(&self) -> Option<&Access> {
        let (Self::Load(access) | Self::Store(access, _) | Self::Atomic { access, .. }) = self else {
            return None;
        };
        Some(access)
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        let (Self::Load(access) | Self::Store(access, _) | Self::Atomic { access, .. }) = self else {
            return None;
        };
        Some(access)
    }

    /// The site that this reports through.
    pub fn site(&self) -> Option<SiteId> {
        let (Self::Check { site, .. }
        | Self::Print { site, .. }
        | Self::Barrier { site, .. }
        | Self::Exchange { site, .. }) = self
        else {
            return None;
        };
        Some(*site)
    }

    /// The memory that this may change.
    pub fn writes(&self) -> Option<Mem> {
        let reads = matches!(self, Self::Load(_) | Self::Atomic { op: AtomicOp::Load, .. });
        self.access().filter(|_| !reads).map(|access| access.mem)
    }

    pub fn each_operand(&self, mut visit: impl FnMut(Value)) {
        self.mapped(|value| {
            visit(value);
            value
        });
    }

    /// The same effect on other operands.
    pub fn mapped(&self, mut map: impl FnMut(Value) -> Value) -> Self {
        let mut effect = self.clone();
        let mut apply = |value: &mut Value| *value = map(*value);
        if let Some(Access { index, lanes, guard, .. }) = effect.access_mut() {
            let offsets = if let Lanes::Strided(offsets) | Lanes::Scattered(offsets) = lanes {
                Some(offsets)
            } else {
                None
            };
            [index, guard].into_iter().chain(offsets).for_each(&mut apply);
        }
        match &mut effect {
            Self::Store(_, value) | Self::Set(_, value) => apply(value),
            Self::Atomic { operands: values, .. } | Self::Print { values, .. } => {
                values.iter_mut().for_each(apply)
            }
            Self::Exchange { value, from, guard, .. } => [value, from, guard].into_iter().for_each(apply),
            Self::Check { ok, values, .. } => [ok].into_iter().chain(values).for_each(apply),
            Self::Load(_)
            | Self::Fence(_)
            | Self::Barrier { .. }
            | Self::Get(_)
            | Self::Exit(_)
            | Self::Edge(_)
            | Self::Burn(_)
            | Self::Halt
            | Self::Host(_) => {}
        }
        effect
    }
}
