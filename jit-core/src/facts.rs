//! What one launch shows that a C compiler could not know, and that a variant may be built for.

use crate::analysis::{self, Claims, Interval, Reduction};
use crate::interface::LOCAL_ALIGNMENT;
use crate::ir::{Effect, Inst, MAX_INTERLEAVE, Memory, Op, Origin, Program, Scalar, Value};
use crate::signature::{GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD};
use crate::{ItemType, Layout, Space};

/// An extent up to this is made a constant, in a large launch.
const SMALL_EXTENT: u64 = 32;
/// A launch is large if its range or one of its arrays has this many elements.
const LARGE: u64 = 4096;
/// The same if its items loop, or it has rows: either may be short, and gain much from that being known.
const LARGE_WITH_SHAPE: u64 = 512;
/// Arrays of this many bytes in all do not stay in a CPU's caches.
const STREAMING_BYTES: u64 = 40 << 20;
const FEW_ITEMS: u64 = 256;
const LONG_ROW: u64 = 2048;
/// Every tile's extent divides this.
pub(crate) const TILE_MULTIPLE: u64 = 64;
/// An array that a kernel accumulates into is always worth copying if it has no more elements than this.
pub(crate) const TINY_COPY: u64 = 4096;
/// A larger one is if the range has this many items for each element, up to a limit.
const ITEMS_FOR_COPY: u64 = 8;
const LARGEST_COPY: u64 = 1 << 19;
/// A GPU's block may copy larger ones that together take no more than one of these, in bytes,
pub(crate) const BLOCK_COPY_BYTES: [u64; 3] = [48 << 10, 96 << 10, 192 << 10];
/// if the range has this many items for each element.
const ITEMS_FOR_BLOCK_COPY: u64 = 64;
/// The most reductions that have flags.
const MAX_REDUCTIONS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Facts {
    /// Words whose values are built in, sorted.
    pub(crate) pinned: Vec<(u32, u64)>,
    /// By value of the typed program.
    pub(crate) claims: Vec<Claims>,
    pub(crate) flags: Flags,
}

/// The facts that are simply true or false.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Flags(u64);

#[derive(Clone, Copy)]
pub(crate) enum Flag {
    /// No argument that is written overlaps another.
    Disjoint,
    /// The launch is large enough to pay for a longer compile.
    Large,
    /// It is large only in its arrays, and has too few items to share out in wide tiles.
    FewItems,
    /// Its arrays together are larger than a CPU's caches.
    Streaming,
    /// Also, its range is long along this axis.
    LongRows(u8),
    /// The range along this axis is a multiple of [`TILE_MULTIPLE`].
    WholeTiles(u8),
    /// See [`GpuFacts`].
    Aligned,
    Filled,
    Crowded,
    /// The array of the kernel's reduction with this number has at most [`TINY_COPY`] elements.
    TinyCopy(usize),
    /// A copy of that array for each CPU thread is worth its cost.
    CheapCopy(usize),
    /// Copies of all those arrays are worth their cost to a GPU, and fit this entry of [`BLOCK_COPY_BYTES`].
    CopiesFit(usize),
}

/// The facts of one launch.
pub struct Observation {
    /// Everything that holds.
    pub holds: Facts,
    /// Whether the launch is large enough to deserve code of its own.
    pub large: bool,
    /// The part that is worth building for.
    pub wanted: Facts,
}

/// The facts that only a GPU's code is built for.
#[derive(Clone, Copy, Default)]
pub struct GpuFacts {
    /// Every array starts at a multiple of [`Blocks::ALIGNMENT`](crate::Blocks::ALIGNMENT).
    pub aligned: bool,
    /// The range has at least [`Blocks::FILL`](crate::Blocks::FILL) items.
    pub filled: bool,
    /// The range has at least [`Blocks::CROWD`](crate::Blocks::CROWD) items.
    pub crowded: bool,
}

/// Works out the facts of a kernel's launches.
#[derive(Debug)]
pub(crate) struct Observer {
    item: ItemType,
    /// What holds in every launch.
    general: Vec<Claims>,
    /// The values on which a launch may add claims.
    open: Vec<bool>,
    /// The words that the facts depend on, sorted.
    pub words: Vec<u32>,
    pins: Vec<(u32, Pin)>,
    pub reductions: Vec<Reduction>,
    /// The words that hold an extent.
    extents: Vec<u32>,
}

/// When a word is pinned.
#[derive(Clone, Copy, Debug)]
enum Pin {
    Always,
    /// When it is a stride of a few elements of this size.
    Unit(u64),
    Small,
}

impl Facts {
    /// Whether code built for `self` is right for a launch in which `holds` holds.
    pub fn follows_from(&self, holds: &Self) -> bool {
        self.pinned.iter().all(|pin| holds.pinned.contains(pin))
            && self.claims.iter().zip(&holds.claims).all(|(&claim, held)| held.has(claim))
            && self.flags.0 & !holds.flags.0 == 0
    }

    /// A measure of how much it says, for choosing between variants that would both do.
    pub fn strength(&self) -> usize {
        let claims: u32 = self.claims.iter().map(|claims| claims.0.count_ones()).sum();
        claims as usize + self.pinned.len() + self.flags.0.count_ones() as usize
    }

    /// What both have in common.
    pub fn meet(&self, other: &Self) -> Self {
        Self {
            pinned: self.pinned.iter().copied().filter(|pin| other.pinned.contains(pin)).collect(),
            claims: self.claims.iter().zip(&other.claims).map(|(&a, &b)| a & b).collect(),
            flags: Flags(self.flags.0 & other.flags.0),
        }
    }

    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.flags.0 & flag.bit() != 0
    }

    pub(crate) fn word(&self, word: usize) -> Option<u64> {
        self.pinned.iter().find(|pin| pin.0 as usize == word).map(|pin| pin.1)
    }
}

impl Observation {
    pub fn with(mut self, GpuFacts { aligned, filled, crowded }: GpuFacts) -> Self {
        for facts in [&mut self.holds].into_iter().chain(self.large.then_some(&mut self.wanted)) {
            facts.flags.set(Flag::Aligned, aligned);
            facts.flags.set(Flag::Filled, filled);
            facts.flags.set(Flag::Crowded, crowded);
        }
        self
    }
}

impl Flag {
    fn bit(self) -> u64 {
        1 << match self {
            Self::Disjoint => 0,
            Self::WholeTiles(axis) => 1 + usize::from(axis),
            Self::Large => 4,
            Self::FewItems => 9,
            Self::Streaming => 5,
            Self::LongRows(axis) => 6 + usize::from(axis),
            Self::Aligned => 13,
            Self::Filled => 14,
            Self::Crowded => 15,
            Self::TinyCopy(number) => 16 + number,
            Self::CheapCopy(number) => 16 + MAX_REDUCTIONS + number,
            Self::CopiesFit(entry) => 16 + 2 * MAX_REDUCTIONS + entry,
        }
    }
}

impl Flags {
    /// The flags that only guide tuning. Code built with them is right for any launch.
    const ADVICE: u64 = 0b111111 << 4;

    fn set(&mut self, flag: Flag, holds: bool) {
        self.0 |= if holds { flag.bit() } else { 0 };
    }
}

impl Observer {
    pub fn new(program: &Program, item: ItemType) -> Self {
        let ranges = [GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD]
            .map(|first| first as u32..first as u32 + u32::from(item.rank));
        let mut extents: Vec<_> = ranges.iter().cloned().flatten().collect();
        let mut pins: Vec<_> = match item {
            ItemType { grouped: true, .. } => {
                (0..3).map(|axis| ((LOCAL_RANGE_WORD + axis) as u32, Pin::Always)).collect()
            }
            ItemType { .. } => ranges[0].clone().map(|word| (word, Pin::Small)).collect(),
        };
        let (decisive, shaping) = (decisive_values(program), shaping_values(program));
        let is_in = |marked: &[bool], word: u32| {
            program.leaves().any(|(value, op)| op == Op::Word(word) && marked[value.index()])
        };
        for memory in &program.memories {
            let Origin::Argument { word, ty } = memory.origin else { continue };
            let (first, rank) = (word + 1, u32::from(ty.rank));
            extents.extend(first..first + rank);
            let pin = if ty.space == Space::Local { Pin::Always } else { Pin::Small };
            pins.extend(
                (first..first + rank)
                    .filter(|&word| ty.space == Space::Local || is_in(&shaping, word))
                    .map(|word| (word, pin)),
            );
            if ty.layout == Layout::A {
                pins.extend(
                    (first + rank..first + 2 * rank).map(|word| (word, Pin::Unit(ty.dtype.size() as u64))),
                );
            }
        }
        pins.sort_by_key(|pin| pin.0);
        let read = program.leaves().filter(|(value, _)| decisive[value.index()]);
        let mut words: Vec<_> =
            read.filter_map(|(_, op)| if let Op::Word(word) = op { Some(word) } else { None }).collect();
        words.extend(pins.iter().map(|pin| pin.0).chain(extents.iter().copied()));
        words.sort_unstable();
        words.dedup();
        let reductions = analysis::reductions(program).into_iter().take(MAX_REDUCTIONS).collect();
        let mut observer = Self {
            item,
            general: Vec::new(),
            open: open_values(program, &extents),
            words,
            pins,
            reductions,
            extents,
        };
        observer.general = observer.claims(program, None);
        observer
    }

    /// The facts that hold in every launch.
    pub fn general(&self) -> Facts {
        Facts { pinned: Vec::new(), claims: self.general.clone(), flags: Flags::default() }
    }

    /// `eager` treats every launch as large.
    pub fn observe(&self, program: &Program, words: &[u64], disjoint: bool, eager: bool) -> Observation {
        let pinned = |with_small: bool| {
            let pins = self.pins.iter().map(|&(word, pin)| (word, words[word as usize], pin));
            let applies = |&(_, bits, pin): &(u32, u64, Pin)| match pin {
                Pin::Always => true,
                Pin::Unit(size) => {
                    bits == size
                        || (with_small && (bits as i64).unsigned_abs() <= size * MAX_INTERLEAVE as u64)
                }
                Pin::Small => with_small && bits <= SMALL_EXTENT,
            };
            pins.filter(applies).map(|(word, bits, _)| (word, bits)).collect()
        };
        let found = self.claims(program, Some(words)).into_iter().zip(&self.general).zip(&self.open);
        let claims =
            found.map(|((found, &general), &open)| if open { found | general } else { general }).collect();
        let size = |first: usize, rank: u8| {
            words[first..][..rank.into()].iter().fold(1, |size: u64, &extent| size.saturating_mul(extent))
        };
        let elements = |memory: Memory| {
            if let Origin::Argument { word, ty } = memory.origin {
                size(word as usize + 1, ty.rank)
            } else {
                0
            }
        };
        let items = size(GLOBAL_RANGE_WORD, self.item.rank);
        let mut flags = Flags::default();
        flags.set(Flag::Disjoint, disjoint);
        let small = flags;
        for axis in (0..self.item.rank).filter(|_| !self.item.grouped) {
            flags.set(
                Flag::WholeTiles(axis),
                words[GLOBAL_RANGE_WORD + usize::from(axis)].is_multiple_of(TILE_MULTIPLE),
            );
        }
        for (number, reduction) in self.reductions.iter().enumerate().filter(|_| disjoint) {
            let copied = elements(program.memory(reduction.mem));
            flags.set(Flag::TinyCopy(number), copied <= TINY_COPY);
            flags.set(
                Flag::CheapCopy(number),
                copied <= (items / ITEMS_FOR_COPY).clamp(TINY_COPY, LARGEST_COPY),
            );
        }
        let bytes = |memory: &Memory| {
            if let Origin::Argument { ty, .. } = memory.origin {
                elements(*memory).saturating_mul(ty.dtype.size() as u64)
            } else {
                0
            }
        };
        let copies = || self.reductions.iter().map(|reduction| program.memory(reduction.mem));
        let total = |size: &dyn Fn(Memory) -> u64| copies().map(size).fold(0, u64::saturating_add);
        let pays = disjoint
            && copies().any(|copy| elements(copy) > TINY_COPY)
            && total(&elements) <= items / ITEMS_FOR_BLOCK_COPY;
        let copied = total(&|copy| bytes(&copy).saturating_add(LOCAL_ALIGNMENT));
        for (entry, most) in BLOCK_COPY_BYTES.into_iter().enumerate() {
            flags.set(Flag::CopiesFit(entry), pays && copied <= most);
        }
        let streaming =
            eager || program.memories.iter().map(bytes).fold(0, u64::saturating_add) >= STREAMING_BYTES;
        flags.set(Flag::Streaming, streaming);
        for axis in (0..self.item.rank).filter(|_| streaming) {
            flags
                .set(Flag::LongRows(axis), eager || words[GLOBAL_RANGE_WORD + usize::from(axis)] >= LONG_ROW);
        }
        let has_rows = |memory: &Memory| matches!(memory.origin, Origin::Argument { ty, .. } if ty.rank > 1);
        let shaped = program.body.has_loop() || program.memories.iter().any(has_rows);
        let least = if shaped { LARGE_WITH_SHAPE } else { LARGE };
        let large =
            eager || program.memories.iter().copied().map(elements).chain([items]).any(|size| size >= least);
        flags.set(Flag::Large, large);
        flags.set(Flag::FewItems, !eager && items <= FEW_ITEMS);
        let holds = Facts { pinned: pinned(true), claims, flags: Flags(flags.0 | Flags::ADVICE) };
        let wanted = if large {
            Facts { flags, ..holds.clone() }
        } else {
            Facts { pinned: pinned(false), flags: small, ..holds.clone() }
        };
        Observation { holds, large, wanted }
    }

    fn claims(&self, program: &Program, words: Option<&[u64]>) -> Vec<Claims> {
        let extent = |word: usize| {
            words.map_or(Interval { lo: 0, hi: crate::signature::MAX_EXTENT as i64 }, |words| {
                Interval::exactly(words[word] as i64)
            })
        };
        let below = |count: i64| Interval { lo: 0, hi: (count - 1).max(0) };
        analysis::claims(program, |op| match op {
            Op::Word(word) if self.extents.contains(&word) => extent(word as usize),
            Op::Word(word) if words.is_some() && self.words.binary_search(&word).is_ok() => {
                extent(word as usize)
            }
            Op::Id(axis) => below(
                extent(
                    if self.item.grouped { LOCAL_RANGE_WORD } else { GLOBAL_RANGE_WORD } + usize::from(axis),
                )
                .hi,
            ),
            Op::GroupId(axis) => {
                let [global, local] =
                    [GLOBAL_RANGE_WORD, LOCAL_RANGE_WORD].map(|first| extent(first + usize::from(axis)));
                below(global.hi / local.lo.max(1))
            }
            _ => Interval::any(Scalar::I64),
        })
    }
}

/// The integers that an address, a comparison or a conversion depends on. The others, such as a
/// seed, may change without a new look at the facts.
fn decisive_values(program: &Program) -> Vec<bool> {
    let mut roots = Vec::new();
    program.body.walk(&mut |inst| match inst {
        Inst::Let(value) => {
            let decides =
                |op: Op| op.compares_integers() || op.cost() > 1 || matches!(op, Op::SToF | Op::Wrap);
            roots.extend(
                program.expr(*value).filter(|expr| decides(expr.op)).iter().flat_map(|expr| expr.operands()),
            );
        }
        Inst::Do(_, effect) => roots.extend(effect.access().map(|access| access.index)),
        Inst::If(_) | Inst::Loop(_) | Inst::Scope(..) | Inst::Tile(..) => {}
    });
    analysis::slice(program, roots, |value| !program.ty(value).scalar.is_float())
}

/// The values that bound a loop, scale an index or divide: those that are worth most as constants.
fn shaping_values(program: &Program) -> Vec<bool> {
    let mut roots = Vec::new();
    program.body.walk(&mut |inst| match inst {
        Inst::Let(value) => {
            let scales = |op: Op| matches!(op, Op::Mul | Op::FloorDiv | Op::FloorMod);
            roots.extend(
                program.expr(*value).filter(|expr| scales(expr.op)).iter().flat_map(|expr| expr.operands()),
            );
        }
        Inst::Loop(repeat) => roots.push(repeat.cond),
        Inst::Do(..) | Inst::If(_) | Inst::Scope(..) | Inst::Tile(..) => {}
    });
    analysis::slice(program, roots, |value| program.operands_of(value, Op::Wrap).is_none())
}

/// Every value but the user's own tests of scalar arguments, such as `step % 10 == 0`. Deciding
/// those would save almost nothing, and cost a compile each time that the answer changed.
fn open_values(program: &Program, extents: &[u32]) -> Vec<bool> {
    let mut checked = Vec::new();
    program.body.walk(&mut |inst| {
        if let Inst::Do(_, Effect::Check { ok, .. }) = inst {
            checked.push(*ok);
        }
    });
    let checked = analysis::slice(program, checked, |_| true);
    let mut from_scalars = vec![false; program.values.len()];
    let mut open = vec![true; program.values.len()];
    for value in (0..program.values.len() as u32).map(Value) {
        let Some(expr) = program.expr(value) else { continue };
        from_scalars[value.index()] = match expr.op {
            Op::Const(_) => true,
            Op::Word(word) => !extents.contains(&word),
            op => op.arity() > 0 && expr.operands().iter().all(|operand| from_scalars[operand.index()]),
        };
        let tests_sign = expr.op == Op::SLt && program.int(expr.args[1]) == Some(0);
        open[value.index()] =
            !(expr.op.compares() && from_scalars[value.index()]) || tests_sign || checked[value.index()];
    }
    open
}
