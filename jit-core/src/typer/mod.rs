//! Turns a function's syntax tree into typed IR for one set of argument types.
//!
//! The typer runs the function abstractly. What is known at compile time stays in the type, so a
//! branch on it is pruned; the rest becomes instructions. Tuples, complex numbers, views and checks
//! are expanded here, so the IR knows only machine scalars.

mod arithmetic;
mod arrays;
mod attributes;
mod builtins;
mod calls;
mod compare;
mod convert;
mod declared;
mod device_functions;
mod expressions;
mod folding;
mod groups;
mod hints;
mod indexing;
mod intrinsics;
mod kernel;
mod kernel_api;
mod loops;
mod math;
mod merge;
mod messages;
mod promotion;
mod sequences;
mod statements;
mod value;
mod variables;

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use declared::accepts;
pub use device_functions::declare;
pub(crate) use device_functions::{Call, Specialisations};
pub(crate) use kernel::type_kernel;
pub use merge::{MergeKind, MergeType, MergeTypes};

use self::merge::{Edge, Env, Slot};
use self::promotion::Rules;
use self::value::{Ty, Val};
use self::variables::Locals;
use crate::diagnostic::Trace;
use crate::ir::{Block, Builder, Effect, Inst, Label, Mem, Memory, Mode, Program, deeper, simplify};
use crate::positions::Positions;
use crate::status::Site;
use crate::syntax::Span;
use crate::{CaptureId, Declared, Diagnostic, Function, Library, Options, passes};

/// The most values that a function may have once its callees are inlined.
pub const MAX_VALUES: usize = 250_000;

type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// A typed function.
#[derive(Debug)]
pub(crate) struct Body {
    pub program: Program,
    pub sites: Vec<Site>,
    pub positions: Arc<Positions>,
    /// The device functions that it calls, directly or not.
    pub calls: Vec<Call>,
    pub merge_types: Arc<MergeTypes>,
    /// Whether some index is not checked.
    pub unchecked: bool,
    /// `None` if every path faults.
    result: Option<Ty>,
}

/// What a callee inherits from its caller.
#[derive(Clone, Copy)]
struct Context<'a> {
    library: &'a dyn Library,
    rules: Rules,
    options: Options,
    /// The number of calls that lead here.
    depth: usize,
}

/// A node of the source, in one pass through each enclosing loop over a tuple.
type Place = (Span, Vec<u32>);

/// Somewhere that `break`, `continue` or `return` goes, and the paths that reach it so far.
struct Target {
    label: Label,
    edges: Vec<Edge>,
}

struct Typer<'a> {
    context: Context<'a>,
    function: &'a Function,
    b: Builder,
    locals: Locals,
    env: Env,
    /// Whether anything reaches the present point.
    reachable: bool,
    /// Set while the error from [`Self::abandon`] is on its way to [`Self::surviving`].
    abandoned: bool,
    /// What errors and faults point at.
    span: Span,
    path: Vec<u32>,
    captured: Vec<(CaptureId, Val)>,
    /// The function's end, then for each enclosing loop its end and the end of its body.
    targets: Vec<Target>,
    labels: u32,
    edge_blocks: Vec<Block>,
    /// The types that each loop last settled on. Starting there keeps nested loops from taking
    /// exponentially many passes.
    loop_types: FxHashMap<Place, Vec<Slot>>,
    unrolled_passes: usize,
    /// Keyed by place, so that typing a loop again finds the same memory.
    allocations: FxHashMap<(Place, usize), Mem>,
    sites: Vec<Site>,
    positions: Positions,
    calls: Vec<Call>,
    merge_types: MergeTypes,
    unchecked: bool,
}

impl<'a> Typer<'a> {
    fn new(context: Context<'a>, function: &'a Function) -> Self {
        let definition = &function.template.definition;
        let locals = Locals::of(definition);
        Self {
            context,
            function,
            b: Builder::new(&Program::default(), Mode::Faithful),
            env: Rc::new(vec![None; locals.len()]),
            locals,
            reachable: true,
            abandoned: false,
            span: definition.span,
            path: Vec::new(),
            captured: Vec::new(),
            targets: Vec::new(),
            labels: 0,
            edge_blocks: Vec::new(),
            loop_types: FxHashMap::default(),
            unrolled_passes: 0,
            allocations: FxHashMap::default(),
            sites: Vec::new(),
            positions: Positions::new(&function.template),
            calls: Vec::new(),
            merge_types: MergeTypes::default(),
            unchecked: !context.options.boundscheck,
        }
    }

    /// Types the body, given a value for each parameter.
    fn run(mut self, arguments: Vec<Val>, declared: Option<&Declared>) -> Result<Body> {
        let definition = &self.function.template.definition;
        for (parameter, argument) in definition.parameters.iter().zip(arguments) {
            self.bind(&parameter.name, argument);
        }
        let entry = self.env.clone();
        self.open_target();
        self.statements(&definition.body)?;
        let mut edges = self.close_target(Some(Val::NONE));
        edges.iter_mut().for_each(|edge| edge.env = entry.clone());
        let mut result = self.merge(&entry, edges, MergeKind::Return)?.unwrap_or(Val::NONE);
        if let Some(declared) = declared.filter(|_| self.reachable) {
            result = self.declared_result(result, declared)?;
        }
        let mut program = self.b.finish(result.parts.to_vec());
        fill_edges(&mut program.body, &mut self.edge_blocks);
        passes::unwind(&mut program);
        let mut program = passes::promote(&program, Mode::Faithful);
        // Constants pass one level of loops on each copy, and a second copy settles what matters.
        for _ in 0..2 {
            passes::prune(&mut program);
            program = simplify(&program, Mode::Faithful);
        }
        passes::prune(&mut program);
        let merge_types = Arc::new(self.merge_types);
        Ok(Body {
            program,
            sites: self.sites,
            positions: Arc::new(self.positions),
            calls: self.calls,
            merge_types,
            unchecked: self.unchecked,
            result: self.reachable.then_some(result.ty),
        })
    }

    fn rules(&self) -> Rules {
        self.context.rules
    }

    fn place(&self) -> Place {
        (self.span, self.path.clone())
    }

    /// Does `work` with errors and instructions pointing at `span`.
    fn at<T>(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = (std::mem::replace(&mut self.span, span), self.b.at);
        self.b.at = self.positions.of(span);
        let done = deeper(|| work(self))?;
        if self.b.values.len().max(self.unrolled_passes) > MAX_VALUES {
            let message =
                format!("this function has more than {MAX_VALUES} operations once its calls are inlined");
            return Err(self
                .error(message)
                .help("use a loop in place of repeated calls, or split the kernel"));
        }
        (self.span, self.b.at) = outer;
        Ok(done)
    }

    /// Leaves an expression that has no value, because it is sure to have faulted.
    fn abandon(&mut self) -> Diagnostic {
        (self.reachable, self.abandoned) = (false, true);
        self.error("this always faults")
    }

    /// Does `work`, and gives `None` if it is abandoned. Whatever opens a block must do its work this way.
    fn surviving<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        let outer = (self.span, self.b.at);
        match work(self) {
            Err(_) if std::mem::take(&mut self.abandoned) => {
                (self.span, self.b.at) = outer;
                Ok(None)
            }
            done => done.map(Some),
        }
    }

    fn trace(&self) -> Trace {
        Trace::new(&self.function.template, self.span)
    }

    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message, self.trace())
    }

    /// The `nth` memory that the present place allocates.
    fn allocate(&mut self, nth: usize, memory: Memory) -> Mem {
        let mem = *self.allocations.entry((self.place(), nth)).or_insert_with(|| self.b.add_memory(memory));
        self.b.replace_memory(mem, memory);
        mem
    }
}

/// "1 argument", or "2 arguments".
fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Replaces each [`Effect::Edge`] with the instructions that were made for it.
fn fill_edges(block: &mut Block, edges: &mut [Block]) {
    for mut inst in std::mem::take(&mut block.insts) {
        if let Inst::Do(_, Effect::Edge(edge)) = inst {
            block.insts.append(&mut edges[edge as usize].insts);
        } else {
            inst.blocks_mut().for_each(|inner| deeper(|| fill_edges(inner, edges)));
            block.insts.push(inst);
        }
    }
}
