//! A kernel typed for one signature. Its variants are built from this.

use std::sync::Arc;

use crate::analysis::{self, Reduction};
use crate::facts::{Facts, Flag, Observation, Observer};
use crate::ir::{Effect, Inst, Mem, Origin, Program};
use crate::status::{self, Fault, Text};
use crate::typer::{self, Body};
use crate::{Diagnostic, Function, ItemType, Library, MergeTypes, Options, Signature, Space};

#[derive(Debug)]
pub struct Specialisation {
    pub(crate) body: Body,
    pub(crate) item: ItemType,
    pub(crate) word_count: usize,
    pub options: Options,
    /// The address word of each array argument that the kernel may write.
    pub written: Vec<u32>,
    /// The bytes of private arrays that each item needs.
    pub private_bytes: u64,
    /// Whether an item may wait for another, in a loop around an atomic.
    pub spins: bool,
    pub prints: bool,
    pub loops: bool,
    observer: Observer,
}

impl Specialisation {
    pub fn new(
        function: &Function,
        signature: &Signature,
        library: &dyn Library,
    ) -> Result<Self, Diagnostic> {
        let body = typer::type_kernel(function, signature, library)?;
        let program = &body.program;
        let (mut used, mut written) = (vec![false; program.memories.len()], Vec::new());
        program.body.walk(&mut |inst| {
            let Inst::Do(_, effect) = inst else { return };
            effect.access().iter().for_each(|access| used[access.mem.index()] = true);
            if let Some(Origin::Argument { word, .. }) = effect.writes().map(|mem| program.memory(mem).origin)
            {
                written.push(word);
            }
        });
        written.sort_unstable();
        written.dedup();
        let private = (0..).map(Mem).zip(&program.memories).filter_map(|(mem, memory)| match memory.origin {
            Origin::Fixed { bytes } if memory.space == Space::Private && used[mem.index()] => Some(bytes),
            _ => None,
        });
        Ok(Self {
            item: signature.item,
            word_count: signature.word_count(),
            options: function.template.options,
            written,
            private_bytes: private.fold(0, u64::saturating_add),
            spins: spins(program),
            loops: program.body.has_loop(),
            prints: program.body.any_effect(|effect| matches!(effect, Effect::Print { .. })),
            observer: Observer::new(program, signature.item),
            body,
        })
    }

    /// Counts each call site as a hit or a miss of its device function.
    pub fn count_calls(&self) {
        self.body.calls.iter().for_each(typer::Call::count);
    }

    /// The reductions for whose number `facts` has this flag.
    pub(crate) fn reductions(&self, facts: &Facts, flag: fn(usize) -> Flag) -> Vec<Reduction> {
        let numbered = self.observer.reductions.iter().enumerate();
        numbered.filter(|(number, _)| facts.has(flag(*number))).map(|(_, reduction)| *reduction).collect()
    }

    /// The kernel's name and where it is defined, as in `blur (filters.py:12)`.
    pub fn title(&self) -> String {
        let source = self.body.positions.source();
        format!("{} ({}:{})", source.name, source.file, source.first_line)
    }

    pub fn merge_types(&self) -> Arc<MergeTypes> {
        self.body.merge_types.clone()
    }

    /// The typed IR, as text.
    pub fn text(&self) -> String {
        self.body.program.to_string()
    }

    /// The words that a launch's facts depend on.
    pub fn decisive_words(&self) -> &[u32] {
        &self.observer.words
    }

    /// The facts of a launch. `disjoint` says that no written array overlaps another argument,
    /// and `eager` that even a small launch deserves every optimisation.
    pub fn observe(&self, words: &[u64], disjoint: bool, eager: bool) -> Observation {
        self.observer.observe(&self.body.program, words, disjoint, eager)
    }

    /// The facts that hold in every launch.
    pub fn general_facts(&self) -> Facts {
        self.observer.general()
    }

    /// The number of words in this kernel's status block.
    pub fn status_words(&self) -> usize {
        status::HEAD + if self.prints { status::PRINT_WORDS } else { 0 }
    }

    /// The fault that a launch over `range` recorded in its status block, if any.
    pub fn fault(&self, status: &[u64], range: &[u64]) -> Option<Fault> {
        status::fault(&self.body, status, range)
    }

    pub fn printed(&self, status: &[u64]) -> Vec<Text> {
        status::printed(&self.body.sites, status)
    }
}

/// Whether the test of some loop depends on an atomic operation within that loop.
fn spins(program: &Program) -> bool {
    let mut found = false;
    program.body.walk(&mut |inst| {
        let Inst::Loop(repeat) = inst else { return };
        let mut results = Vec::new();
        inst.walk(&mut |inner| {
            if let Inst::Do(Some(result), Effect::Atomic { .. }) = inner {
                results.push(*result);
            }
        });
        if !found && !results.is_empty() {
            let tested = analysis::slice(program, [repeat.cond], |_| true);
            found = results.iter().any(|result| tested[result.index()]);
        }
    });
    found
}
