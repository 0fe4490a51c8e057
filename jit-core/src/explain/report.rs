//! What `explain` gives, and its text.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::diagnostic::Location;
use crate::syntax::Source;
use crate::{Variant, list};

pub struct Explanation {
    kernel: Arc<Source>,
    pub mapping: Mapping,
    /// Only a driver knows it.
    pub footprint: Option<Footprint>,
    /// About the launch as a whole.
    pub notes: Vec<String>,
    /// In the order of their lines, the kernel's own first.
    pub findings: Vec<Finding>,
}

/// How items are laid out on the machine.
#[derive(Clone, Copy)]
pub enum Mapping {
    /// A CPU thread runs `items` at once, in vectors of `lanes` along `axis`.
    Lanes { axis: u8, lanes: u8, items: u64 },
    /// A CPU thread runs one item, and the lanes are passes of its loops.
    Passes { lanes: u8 },
    /// A GPU's adjacent threads lie along `axis`, and each runs `items`.
    Threads { axis: u8, block: Option<u64>, items: u64 },
    /// A CPU's driver decides.
    Driver,
}

/// What a kernel takes of a GPU's multiprocessor.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub registers: u32,
    /// From 0 to 1.
    pub occupancy: f64,
    /// What each thread keeps in memory: private arrays and spilled registers.
    pub stack_bytes: u64,
}

/// Something that stayed slow.
pub struct Finding {
    pub kind: FindingKind,
    /// The function that it is in, which may be a device function.
    pub source: Arc<Source>,
    pub line: u32,
    /// The expression, or the first line of the statement.
    pub code: String,
    pub reason: String,
    pub hint: Option<&'static str>,
    column: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum FindingKind {
    #[strum(to_string = "divergent loop")]
    DivergentLoop,
    #[strum(to_string = "gather")]
    Gather,
    #[strum(to_string = "scatter")]
    Scatter,
    #[strum(to_string = "uncoalesced")]
    Uncoalesced,
    #[strum(to_string = "bank conflict")]
    BankConflict,
    #[strum(to_string = "contended atomic")]
    ContendedAtomic,
    #[strum(to_string = "atomic")]
    Atomic,
    #[strum(to_string = "private array")]
    PrivateArray,
    #[strum(to_string = "barrier vote")]
    BarrierVote,
    #[strum(to_string = "check in a loop")]
    CheckInLoop,
    #[strum(to_string = "float64")]
    Float64,
    #[strum(to_string = "64-bit division")]
    Division,
    #[strum(to_string = "scalar call")]
    ScalarCall,
}

/// The most bytes shown of a line; generated code can have very long ones.
const MAX_SHOWN: usize = 160;

impl Explanation {
    pub(super) fn new(
        kernel: &Arc<Source>,
        mapping: Mapping,
        notes: Vec<String>,
        mut findings: Vec<Finding>,
    ) -> Self {
        // A device function may be inlined many times, and float64 spreads through a whole line.
        let mut seen = FxHashSet::default();
        findings.retain(|Finding { source, line, kind, code, .. }| {
            seen.insert((
                source.file.clone(),
                *line,
                *kind,
                (*kind != FindingKind::Float64).then(|| code.clone()),
            ))
        });
        findings.sort_by_cached_key(|Finding { source, line, kind, column, .. }| {
            (!Arc::ptr_eq(source, kernel), source.file.clone(), *line, *kind, *column)
        });
        Self { kernel: kernel.clone(), mapping, footprint: None, notes, findings }
    }

    /// The report for people, which gives each hint once.
    pub fn text(&self, device: impl Display) -> String {
        let mut lines = vec![
            format!("`{}`, in {}", self.kernel.name, self.kernel.file),
            format!("on {device}: {}", self.mapping),
        ];
        lines.extend(self.footprint.iter().map(Footprint::to_string).chain(self.notes.iter().cloned()));
        let mut hinted = FxHashSet::default();
        for on_line in self.findings.chunk_by(|a, b| (&a.source.file, a.line) == (&b.source.file, b.line)) {
            lines.push(self.heading(&on_line[0]));
            for alike in on_line.chunk_by(|a, b| (a.kind, &a.reason) == (b.kind, &b.reason)) {
                let Finding { kind, reason, hint, .. } = &alike[0];
                let parts = alike.iter().filter(|finding| finding.code != finding.statement());
                let parts = list(parts.map(|finding| format!("`{}`", finding.code)));
                lines.push(format!(
                    "    {kind}{}{parts}: {reason}",
                    if parts.is_empty() { "" } else { " at " }
                ));
                lines.extend(
                    hint.filter(|hint| hinted.insert(*hint)).map(|hint| format!("        help: {hint}")),
                );
            }
        }
        lines.extend(self.findings.is_empty().then(|| "no slow line was found".into()));
        lines.join("\n")
    }

    fn heading(&self, finding: &Finding) -> String {
        let Source { name, file, .. } = &*finding.source;
        let place = match (Arc::ptr_eq(&finding.source, &self.kernel), *file == self.kernel.file) {
            (true, _) => String::new(),
            (false, true) => format!(", in `{name}`"),
            (false, false) => format!(" of {file}, in `{name}`"),
        };
        format!("line {}{place}: {}", finding.line, finding.statement())
    }
}

impl Finding {
    pub(super) fn new(
        kind: FindingKind,
        place: &Location,
        reason: String,
        hint: Option<&'static str>,
    ) -> Self {
        let (source, code) = (place.source.clone(), shown(place.excerpt().1).into());
        Self { kind, source, line: place.span.line, code, reason, hint, column: place.span.column }
    }

    fn statement(&self) -> &str {
        shown(self.source.line(self.line).trim())
    }
}

impl Mapping {
    pub(super) fn of(variant: &Variant) -> Self {
        if let Some(tiling) = variant.tiling {
            let (axis, lanes, items) = (tiling.axis, tiling.lanes, tiling.items());
            return if tiling.sweeps { Self::Passes { lanes } } else { Self::Lanes { axis, lanes, items } };
        }
        variant.blocks.map_or(Self::Driver, |blocks| {
            // Where a block is one thread wide, a warp lies along the next dimension.
            let is_long = |axis: &u8| blocks.threads.is_none_or(|threads| threads[usize::from(*axis)] > 1);
            Self::Threads {
                axis: blocks.order.into_iter().find(is_long).unwrap_or(blocks.order[0]),
                block: blocks.threads.map(|threads| threads.iter().product()),
                items: blocks.rows.into_iter().map(u64::from).product(),
            }
        })
    }

    /// The dimension along which items run in lockstep, if that is known.
    pub fn axis(self) -> Option<u8> {
        match self {
            Self::Lanes { lanes: 1, .. } | Self::Passes { .. } | Self::Driver => None,
            Self::Lanes { axis, .. } | Self::Threads { axis, .. } => Some(axis),
        }
    }

    pub fn lanes(self) -> Option<u8> {
        if let Self::Lanes { lanes, .. } | Self::Passes { lanes } = self { Some(lanes) } else { None }
    }

    /// The number of items that a thread runs at once, if that is known.
    pub fn items(self) -> Option<u64> {
        match self {
            Self::Lanes { items, .. } | Self::Threads { items, .. } => Some(items),
            Self::Passes { .. } => Some(1),
            Self::Driver => None,
        }
    }

    pub fn block(self) -> Option<u64> {
        if let Self::Threads { block, .. } = self { block } else { None }
    }
}

impl Display for Mapping {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Lanes { lanes: 1, .. } => f.write_str("one item at a time"),
            Self::Lanes { axis, lanes, items } => {
                write!(f, "vectors of {lanes} lanes along dimension {axis}")?;
                let vectors = items / u64::from(lanes);
                if vectors > 1 { write!(f, ", {vectors} at a time") } else { Ok(()) }
            }
            Self::Passes { lanes } => {
                write!(f, "one item at a time, with vectors of {lanes} lanes along its loops")
            }
            Self::Threads { axis, block, items } => {
                block.iter().try_for_each(|threads| write!(f, "blocks of {threads} threads, "))?;
                write!(f, "warps along dimension {axis}")?;
                if items > 1 { write!(f, ", {items} items to a thread") } else { Ok(()) }
            }
            Self::Driver => f.write_str("the driver chooses the vectors"),
        }
    }
}

impl Display for Footprint {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { registers, occupancy, stack_bytes } = self;
        let stack =
            if *stack_bytes > 0 { format!(" and {stack_bytes} bytes of stack") } else { String::new() };
        write!(f, "{registers} registers{stack} for each thread, occupancy {:.0}%", 100.0 * occupancy)
    }
}

fn shown(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_SHOWN)]
}
