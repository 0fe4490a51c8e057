//! Device functions: specialising one for its argument types, caching that, and inlining it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use dashmap::{DashMap, DashSet};

use super::calls::Arguments;
use super::merge::MergeKind;
use super::promotion::Rules;
use super::value::{Shape, Ty, Val};
use super::{Body, Context, Result, Typer, counted};
use crate::ir::{
    Builder, Copier, Effect, Inst, Mem, Memory, Mode, Op, Origin, Position, Rewrite, SiteId, copier_field,
};
use crate::syntax::{Name, ParameterKind, Span};
use crate::{
    ArrayType, CacheInfo, CaptureId, Constant, Declared, Function, ItemType, Library, Options, Role,
    ScalarType, Space, Template, list,
};

/// The longest chain of calls. Only functions passed as arguments can make an endless one.
const MAX_DEPTH: usize = 200;
/// A device function forgets its specialisations when it has this many, as it would if a value
/// that it captures kept changing.
const MAX_KEPT: usize = 1024;

type Captures = Arc<BTreeMap<Name, Constant>>;

/// A device function's cache.
#[derive(Debug, Default)]
pub struct Specialisations {
    bodies: DashMap<Key, Arc<Body>>,
    /// The argument types that it has been called with. Constants may give one of these several bodies.
    seen: DashSet<(Captures, Vec<Ty>)>,
    hits: AtomicU64,
    misses: AtomicU64,
    compiles: AtomicU64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key {
    captures: Captures,
    /// The arguments and then the captured arrays, with their memories numbered from 1.
    types: Vec<Ty>,
    captured: Vec<CaptureId>,
    rules: Rules,
    options: Options,
}

/// One call site of a device function.
#[derive(Clone, Debug)]
pub struct Call {
    callee: Arc<Template>,
    signature: (Captures, Vec<Ty>),
    /// The calling template's address, and the call's place in it.
    site: (usize, Span),
}

/// Specialises a device function for each signature that its decorator was given.
pub fn declare(
    function: &Function,
    captured: &[(CaptureId, ArrayType)],
    library: &dyn Library,
) -> Result<()> {
    let template = &function.template;
    let context = Context { library, rules: Rules { fp64: true }, options: Options::default(), depth: 0 };
    for declaration in &template.declarations {
        let mut typer = Typer::new(context, function);
        let array = |ty| Val::new(declared_type(&Declared::Array(ty)), &[]);
        typer.captured = captured.iter().map(|&(id, ty)| (id, array(ty))).collect();
        if declaration.parameters.len() != template.definition.parameters.len() {
            let count = template.definition.parameters.len();
            return Err(typer.error(format!(
                "the signature {declaration} does not have the function's {}",
                counted(count, "parameter")
            )));
        }
        let types: Vec<_> = declaration.parameters.iter().map(declared_type).collect();
        let arguments: Vec<_> = types.iter().map(|ty| Val::new(ty.clone(), &[])).collect();
        typer.specialise(function, &arguments, declaration.result.as_ref())?;
        template
            .specialisations
            .seen
            .insert((function.captures.clone(), types.iter().map(Ty::erased).collect()));
    }
    Ok(())
}

fn declared_type(declared: &Declared) -> Ty {
    match declared {
        Declared::None => Ty::NONE,
        Declared::Scalar(dtype) => Ty::Number(ScalarType::Typed(*dtype)),
        Declared::Array(ty) => Ty::Array(*ty, Arc::new([Mem::STATUS])),
        Declared::Item { rank, grouped } => Ty::Item(ItemType { rank: rank.unwrap_or(3), grouped: *grouped }),
        Declared::Tuple(members) => {
            Ty::Compound(Shape::Tuple(None), members.iter().map(declared_type).collect())
        }
    }
}

impl Template {
    pub fn cache_info(&self) -> CacheInfo {
        let Specialisations { hits, misses, compiles, .. } = &self.specialisations;
        CacheInfo {
            hits: hits.load(Relaxed),
            misses: misses.load(Relaxed),
            disk_hits: 0,
            compiles: compiles.load(Relaxed),
        }
    }

    pub fn cache_clear(&self) {
        let Specialisations { bodies, seen, hits, misses, compiles } = &self.specialisations;
        bodies.clear();
        seen.clear();
        [hits, misses, compiles].into_iter().for_each(|count| count.store(0, Relaxed));
    }

    /// Each set of argument types that this device function has been specialised for, sorted.
    pub fn signatures(&self) -> Vec<String> {
        let mut all: Vec<_> =
            self.specialisations.seen.iter().map(|entry| format!("({})", list(&entry.1))).collect();
        all.sort();
        all
    }
}

impl Call {
    /// Counts this call site as a hit or a miss of its callee.
    pub fn count(&self) {
        let cache = &self.callee.specialisations;
        if cache.seen.len() >= MAX_KEPT {
            cache.seen.clear();
        }
        if cache.seen.insert(self.signature.clone()) { &cache.misses } else { &cache.hits }
            .fetch_add(1, Relaxed);
    }

    fn is(&self, other: &Self) -> bool {
        self.site == other.site
            && Arc::ptr_eq(&self.callee, &other.callee)
            && self.signature == other.signature
    }
}

impl Typer<'_> {
    pub(super) fn call_function(&mut self, function: &Function, args: Arguments) -> Result<Val> {
        let template = &function.template;
        let name = &template.definition.source.name;
        if template.role == Role::Kernel {
            return Err(self
                .error(format!("`{name}` is a kernel, and a kernel cannot be called"))
                .help("make it a `@device_func`"));
        }
        if self.context.depth >= MAX_DEPTH {
            return Err(
                self.error(format!("calls nest more than {MAX_DEPTH} deep here; recursion is not supported"))
            );
        }
        let mut arguments = self.parameter_values(function, args)?;
        let mut result = None;
        if !template.declarations.is_empty() {
            let declaration = self.choose(name, &template.declarations, &arguments)?;
            let conformed = arguments
                .iter()
                .zip(&declaration.parameters)
                .map(|(value, declared)| self.conform(value, declared));
            (arguments, result) = (conformed.collect::<Result<_>>()?, declaration.result.as_ref());
        }
        let (body, mems) = self
            .specialise(function, &arguments, result)
            .map_err(|error| error.called_from(&self.trace()))?;
        let call = Call {
            callee: template.clone(),
            signature: (
                function.captures.clone(),
                arguments.iter().map(|argument| argument.ty.erased()).collect(),
            ),
            site: (Arc::as_ptr(&self.function.template) as usize, self.span),
        };
        for call in (template.role == Role::DeviceFunction).then_some(&call).into_iter().chain(&body.calls) {
            if !self.calls.iter().any(|known| known.is(call)) {
                self.calls.push(call.clone());
            }
        }
        self.merge_types.calls.insert(self.place(), body.merge_types.clone());
        self.unchecked |= body.unchecked;
        self.inline(&body, &arguments, mems).ok_or_else(|| self.abandon())
    }

    /// A value for each of the function's parameters.
    pub(super) fn parameter_values(&mut self, function: &Function, mut args: Arguments) -> Result<Vec<Val>> {
        let (name, parameters) =
            (&function.template.definition.source.name, &function.template.definition.parameters);
        let is_positional = |kind| matches!(kind, ParameterKind::PositionalOnly | ParameterKind::Ordinary);
        let (given, room) = (
            args.positional.len(),
            parameters.iter().filter(|parameter| is_positional(parameter.kind)).count(),
        );
        if let Some(rest) = parameters.iter().find(|parameter| parameter.kind == ParameterKind::Rest) {
            args.keywords.push((rest.name.clone(), Val::tuple(args.positional.drain(room.min(given)..))));
        } else if given > room {
            return Err(
                self.error(format!("`{name}` takes {}, but is given {given}", counted(room, "argument")))
            );
        }
        let names: Vec<&str> = parameters.iter().map(|parameter| &*parameter.name).collect();
        let values = self.match_arguments(name, args, &names, 0)?;
        let complete =
            |(value, parameter): (Option<Val>, &str)| match (value, function.defaults.get(parameter)) {
                (Some(value), _) => Ok(value),
                (None, Some(default)) => self.constant(default),
                (None, None) => Err(self.error(format!("`{name}` is missing its argument `{parameter}`"))),
            };
        values.into_iter().zip(names).map(complete).collect()
    }

    /// The function's body for these arguments, and the memory here that each of its parameters' stands for.
    fn specialise(
        &mut self,
        function: &Function,
        arguments: &[Val],
        result: Option<&Declared>,
    ) -> Result<(Arc<Body>, Vec<Mem>)> {
        let (template, outer) = (&function.template, self.context.options);
        let options = Options {
            boundscheck: outer.boundscheck && template.options.boundscheck,
            // The library's error bounds rely on each rounding.
            contract: outer.contract && template.options.contract && template.role != Role::Library,
            ..Options::default()
        };
        let mut mems = vec![Mem::STATUS];
        let mut number = |mem| {
            mems.push(mem);
            Mem(mems.len() as u32 - 1)
        };
        let inputs = arguments.iter().chain(self.captured.iter().map(|(_, array)| array));
        let key = Key {
            captures: function.captures.clone(),
            types: inputs.map(|value| value.ty.moved(&mut number)).collect(),
            captured: self.captured.iter().map(|(id, _)| *id).collect(),
            rules: self.rules(),
            options,
        };
        let cache = &template.specialisations;
        if let Some(body) = cache.bodies.get(&key).map(|body| body.clone()) {
            return Ok((body, mems));
        }
        let context = Context { options, depth: self.context.depth + 1, ..self.context };
        let body = Arc::new(Typer::new(context, function).run_callee(&key, mems.len(), result)?);
        if cache.bodies.len() >= MAX_KEPT {
            cache.bodies.clear();
        }
        if cache.bodies.insert(key, body.clone()).is_none() {
            cache.compiles.fetch_add(1, Relaxed);
        }
        Ok((body, mems))
    }

    fn run_callee(mut self, key: &Key, memories: usize, result: Option<&Declared>) -> Result<Body> {
        for _ in 1..memories {
            self.b.add_memory(Memory { space: Space::Global, origin: Origin::Parameter });
        }
        let mut numbers = 0..;
        let parameter = |ty: &Ty| {
            let parts = key.rules.parts(ty).into_iter().zip(&mut numbers);
            Val {
                ty: ty.clone(),
                parts: parts.map(|(scalar, number)| self.b.emit(Op::Param(number), &[], scalar)).collect(),
            }
        };
        let mut arguments: Vec<_> = key.types.iter().map(parameter).collect();
        self.captured = key
            .captured
            .iter()
            .copied()
            .zip(arguments.split_off(arguments.len() - key.captured.len()))
            .collect();
        self.record_declared(&arguments);
        self.run(arguments, result)
    }

    /// Notes for the simulator what a signature makes of the arguments.
    pub(super) fn record_declared(&mut self, arguments: &[Val]) {
        let template = &self.function.template;
        if !template.declarations.is_empty() {
            let names = template.definition.parameters.iter().map(|parameter| parameter.name.clone());
            self.record_types(
                MergeKind::Entry,
                names.zip(arguments.iter().map(|argument| &argument.ty)).collect(),
            );
        }
    }

    /// Gives the result, unless the body never returns.
    fn inline(&mut self, body: &Body, arguments: &[Val], mut mems: Vec<Mem>) -> Option<Val> {
        for (nth, memory) in body.program.memories.iter().enumerate().skip(mems.len()) {
            mems.push(self.allocate(nth, *memory));
        }
        let (first_site, moved) = (self.sites.len() as u32, self.adopt_positions(body));
        self.sites.extend_from_slice(&body.sites);
        for at in &body.program.sites {
            self.b.add_site(moved[at.index()]);
        }
        let inputs = arguments.iter().chain(self.captured.iter().map(|(_, array)| array));
        let inputs: Vec<_> = inputs.flat_map(|value| value.parts.iter().copied()).collect();
        let b = std::mem::replace(&mut self.b, Builder::new(&Default::default(), Mode::Faithful));
        let mut inliner = Inliner { cx: Copier::onto(&body.program, b, &moved), mems: &mems, first_site };
        for (value, op) in body.program.leaves() {
            if let Op::Param(number) = op {
                inliner.cx.bind(value, inputs[number as usize]);
            }
        }
        let parts = inliner.block(&body.program.body);
        self.b = inliner.into_builder();
        Some(Val::new(body.result.as_ref()?.moved(|mem| mems[mem.index()]), &parts))
    }

    /// What each of a callee's positions is at this call. Only those in use get a place here, or
    /// nested calls that leave no code could make exponentially many.
    fn adopt_positions(&mut self, body: &Body) -> Vec<Position> {
        let mut moved = vec![None; body.positions.count()];
        let mut adopt = |at: Position| {
            moved[at.index()].get_or_insert_with(|| self.positions.within(self.span, &body.positions, at));
        };
        body.program.sites.iter().copied().for_each(&mut adopt);
        body.program.body.walk(&mut |inst| body.program.position(inst).into_iter().for_each(&mut adopt));
        moved.into_iter().map(|at| at.unwrap_or(self.b.at)).collect()
    }
}

/// Copies a callee's body, with its memories, sites and positions renumbered as the caller's.
struct Inliner<'a> {
    cx: Copier<'a>,
    mems: &'a [Mem],
    first_site: u32,
}

impl<'a> Rewrite<'a> for Inliner<'a> {
    copier_field!('a);

    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Do(result, effect) = inst else { return self.copy(inst) };
        let mut effect = self.cx.effect(effect);
        if let Some(access) = effect.access_mut() {
            (access.mem, access.at) = (self.mems[access.mem.index()], self.cx.b.at);
        }
        if let Effect::Check { site, .. }
        | Effect::Print { site, .. }
        | Effect::Barrier { site, .. }
        | Effect::Exchange { site, .. } = &mut effect
        {
            *site = SiteId(site.0 + self.first_site);
        }
        self.cx.perform(*result, effect);
    }
}
