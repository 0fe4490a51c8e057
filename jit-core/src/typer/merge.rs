//! Variables, and what happens to them where paths meet.
//!
//! Each path leaves an [`Effect::Edge`] behind. Once all are known, the types are joined, and each
//! edge is filled with conversions and stores to fresh IR variables.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::value::{Shape, Ty, Val};
use super::{Place, Result, Target, Typer, hints};
use crate::ir::{Block, Effect, Inst, Label, Scalar, Value, Var};
use crate::syntax::{Name, Span};
use crate::{Diagnostic, ScalarType};

/// The conversions that a function makes where its paths meet, which only static typing can tell.
/// The simulator replays them.
#[derive(Debug, Default)]
pub struct MergeTypes {
    /// A result has the name "".
    pub merges: FxHashMap<Meeting, Vec<(Name, MergeType)>>,
    pub calls: FxHashMap<Place, Arc<MergeTypes>>,
}

/// A kind, a node, and the iteration of each enclosing loop over a tuple.
type Meeting = (MergeKind, Span, Vec<u32>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum MergeKind {
    /// Arguments become the types that a signature declares.
    Entry,
    /// After a statement, however it is left.
    After,
    /// At the end of a loop's body.
    Next,
    /// At the top of a loop.
    Head,
    /// The result of an expression.
    Value,
    Return,
}

#[derive(Clone, Debug)]
pub enum MergeType {
    Number(ScalarType),
    Tuple(Vec<MergeType>),
    Unchanged,
}

/// Each local variable's binding, if it has one.
pub type Env = Rc<Vec<Option<Rc<Binding>>>>;

pub enum Binding {
    /// `assigned` is given if some path does not assign it.
    Value { value: Val, assigned: Option<Value> },
    /// Paths disagree on it, which is an error only if it is read.
    Conflict(Conflict),
}

/// One path into a meeting point.
pub struct Edge {
    id: u32,
    pub env: Env,
    value: Option<Val>,
    span: Span,
}

/// A variable's type at a meeting point.
#[derive(Clone, Debug, PartialEq)]
pub enum Slot {
    Unassigned,
    Typed { ty: Ty, certain: bool },
    Conflict(Conflict),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Conflict {
    Types(Ty, Ty),
    /// A private array would outlive the iteration that made it.
    Stale,
}

/// The IR variables that carry a slot across a meeting point.
pub struct Carrier {
    pub slot: Slot,
    parts: Vec<Var>,
    assigned: Option<Var>,
}

impl Slot {
    pub fn of(binding: Option<&Rc<Binding>>) -> Self {
        match binding.map(|binding| &**binding) {
            None => Self::Unassigned,
            Some(Binding::Value { value, assigned }) => {
                Self::Typed { ty: value.ty.clone(), certain: assigned.is_none() }
            }
            Some(Binding::Conflict(conflict)) => Self::Conflict(conflict.clone()),
        }
    }
}

impl Typer<'_> {
    pub(super) fn bind(&mut self, name: &str, value: Val) {
        let number = self.locals.number(name).expect("every assigned name is a local");
        Rc::make_mut(&mut self.env)[number] = Some(Rc::new(Binding::Value { value, assigned: None }));
    }

    /// Gives a name that has no value yet one that counts only if `assigned`.
    pub(super) fn bind_if_unbound(&mut self, name: &str, value: Val, assigned: Value) {
        if let Some(number) = self.locals.number(name).filter(|&number| self.env[number].is_none()) {
            let assigned = Some(assigned).filter(|&assigned| self.b.truth(assigned) != Some(true));
            Rc::make_mut(&mut self.env)[number] = Some(Rc::new(Binding::Value { value, assigned }));
        }
    }

    pub(super) fn read_local(&mut self, number: usize) -> Result<Val> {
        let name = self.locals.name(number).clone();
        let message = || format!("`{name}` is read before it is assigned");
        match self.env[number].clone().as_deref() {
            Some(Binding::Value { value, assigned }) => {
                if let Some(assigned) = *assigned {
                    self.check(assigned, "UnboundLocalError", &message(), &[]);
                }
                Ok(value.clone())
            }
            Some(Binding::Conflict(Conflict::Types(a, b))) => Err(self.mismatch(&format!("`{name}`"), a, b)),
            Some(Binding::Conflict(Conflict::Stale)) => Err(self
                .error(format!("`{name}` is a PrivateArray from an earlier iteration of its loop"))
                .help("make the array before the loop")),
            // Not a typing error: in a loop, a later pass may find it assigned.
            None => {
                let never = self.b.bool(false);
                self.check(never, "UnboundLocalError", &message(), &[]);
                Err(self.abandon())
            }
        }
    }

    /// Marks the present point as a path to a meeting point.
    pub(super) fn edge(&mut self, value: Option<Val>) -> Option<Edge> {
        self.reachable.then(|| {
            let id = self.edge_blocks.len() as u32;
            self.edge_blocks.push(Block::default());
            self.b.run(Effect::Edge(id));
            Edge { id, env: self.env.clone(), value, span: self.span }
        })
    }

    /// Opens a block that [`Self::jump`] can leave.
    pub(super) fn open_target(&mut self) {
        self.targets.push(Target { label: Label(self.labels), edges: Vec::new() });
        self.labels += 1;
        self.b.open();
    }

    pub(super) fn jump(&mut self, target: usize, value: Option<Val>) {
        let edge = self.edge(value);
        self.targets[target].edges.extend(edge);
        self.b.run(Effect::Exit(self.targets[target].label));
        self.reachable = false;
    }

    /// Closes that block, and gives the paths to its end. The one that runs into it carries `value`.
    pub(super) fn close_target(&mut self, value: Option<Val>) -> Vec<Edge> {
        let last = self.edge(value);
        let Target { label, mut edges } = self.targets.pop().expect("a target is open");
        let block = self.b.close(Vec::new());
        self.b.push(Inst::Scope(label, block));
        edges.extend(last);
        edges
    }

    /// Types both sides of a run-time branch, and merges their variables and their values.
    pub(super) fn branch(
        &mut self,
        cond: Value,
        kind: MergeKind,
        mut side: impl FnMut(&mut Self, bool) -> Result<Option<Val>>,
    ) -> Result<Option<Val>> {
        let cond = self.b.resolve(cond);
        if let Some(truth) = self.b.truth(cond) {
            return side(self, truth);
        }
        let entry = self.env.clone();
        let (mut edges, mut blocks) = (Vec::new(), [Block::default(), Block::default()]);
        for (truth, block) in [true, false].into_iter().zip(&mut blocks) {
            (self.env, self.reachable) = (entry.clone(), true);
            self.b.open_if(cond, truth);
            let value = self.surviving(|typer| side(typer, truth))?.flatten();
            edges.extend(self.edge(value));
            *block = self.b.close(Vec::new());
        }
        let [then, otherwise] = blocks;
        self.b.branch(cond, then, otherwise);
        self.merge(&entry, edges, kind)
    }

    /// Continues from the point where `edges` meet. They all come from a point that had `entry`.
    pub(super) fn merge(&mut self, entry: &Env, edges: Vec<Edge>, kind: MergeKind) -> Result<Option<Val>> {
        self.reachable = !edges.is_empty();
        let mut carriers = Vec::new();
        let changed: Vec<_> = edges.iter().filter(|edge| !Rc::ptr_eq(&edge.env, entry)).collect();
        for number in 0..if changed.is_empty() { 0 } else { entry.len() } {
            if changed.iter().any(|edge| !same(&edge.env[number], &entry[number])) {
                let slots = edges.iter().map(|edge| Slot::of(edge.env[number].as_ref()));
                let slot = slots.reduce(|a, b| self.join_slots(a, b)).unwrap_or(Slot::Unassigned);
                carriers.push((number, self.carrier(slot)));
            }
        }
        let result =
            self.result_type(&edges, kind)?.map(|ty| self.carrier(Slot::Typed { ty, certain: true }));
        for edge in &edges {
            self.fill(edge, &carriers, result.as_ref())?;
        }
        self.env = entry.clone();
        self.receive(&carriers);
        self.record(kind, &carriers);
        let Some(Carrier { slot: Slot::Typed { ty, .. }, parts, .. }) = result else { return Ok(None) };
        self.record_result(kind, &ty);
        Ok(Some(Val { ty, parts: parts.iter().map(|&var| self.b.get(var)).collect() }))
    }

    pub(super) fn join_slots(&self, a: Slot, b: Slot) -> Slot {
        match (a, b) {
            (conflict @ Slot::Conflict(_), _) | (_, conflict @ Slot::Conflict(_)) => conflict,
            (Slot::Unassigned, Slot::Unassigned) => Slot::Unassigned,
            (Slot::Typed { ty, .. }, Slot::Unassigned) | (Slot::Unassigned, Slot::Typed { ty, .. }) => {
                Slot::Typed { ty, certain: false }
            }
            (Slot::Typed { ty: a, certain }, Slot::Typed { ty: b, certain: also }) => {
                match self.rules().join(&a, &b) {
                    Some(ty) => Slot::Typed { ty, certain: certain && also },
                    None => Slot::Conflict(Conflict::Types(a, b)),
                }
            }
        }
    }

    pub(super) fn carrier(&mut self, slot: Slot) -> Carrier {
        let Slot::Typed { ty, certain } = &slot else {
            return Carrier { slot, parts: Vec::new(), assigned: None };
        };
        let parts = self.rules().parts(ty).into_iter().map(|scalar| self.b.var(scalar)).collect();
        let assigned = (!certain).then(|| self.b.var(Scalar::Bool));
        Carrier { slot, parts, assigned }
    }

    /// Makes `edge` hand its variables and its value to their carriers.
    pub(super) fn fill(
        &mut self,
        edge: &Edge,
        carriers: &[(usize, Carrier)],
        result: Option<&Carrier>,
    ) -> Result<()> {
        self.b.open();
        for (number, carrier) in carriers {
            match edge.env[*number].as_deref() {
                Some(Binding::Value { value, assigned }) => self.send(carrier, value, *assigned)?,
                Some(Binding::Conflict(_)) | None => {
                    for &var in carrier.parts.iter().chain(&carrier.assigned) {
                        let zero = self.b.constant(self.b.vars[var.index()], 0);
                        self.b.set(var, zero);
                    }
                }
            }
        }
        if let (Some(carrier), Some(value)) = (result, &edge.value) {
            self.send(carrier, value, None)?;
        }
        self.edge_blocks[edge.id as usize] = self.b.close(Vec::new());
        Ok(())
    }

    /// Binds each variable to what its carrier holds.
    pub(super) fn receive<'c>(&mut self, carriers: impl IntoIterator<Item = &'c (usize, Carrier)>) {
        for (number, carrier) in carriers {
            let binding = match &carrier.slot {
                Slot::Unassigned => None,
                Slot::Conflict(conflict) => Some(Binding::Conflict(conflict.clone())),
                Slot::Typed { ty, .. } => {
                    let value = Val {
                        ty: ty.clone(),
                        parts: carrier.parts.iter().map(|&var| self.b.get(var)).collect(),
                    };
                    Some(Binding::Value { value, assigned: carrier.assigned.map(|var| self.b.get(var)) })
                }
            };
            Rc::make_mut(&mut self.env)[*number] = binding.map(Rc::new);
        }
    }

    /// Notes for the simulator what these variables become here.
    pub(super) fn record(&mut self, kind: MergeKind, carriers: &[(usize, Carrier)]) {
        let typed = carriers.iter().filter_map(|(number, carrier)| match &carrier.slot {
            Slot::Typed { ty, .. } => Some((self.locals.name(*number).clone(), ty)),
            Slot::Unassigned | Slot::Conflict(_) => None,
        });
        self.record_types(kind, typed.collect());
    }

    pub(super) fn record_result(&mut self, kind: MergeKind, ty: &Ty) {
        self.record_types(kind, vec![("".into(), ty)]);
    }

    pub(super) fn record_types(&mut self, kind: MergeKind, types: Vec<(Name, &Ty)>) {
        let span =
            if matches!(kind, MergeKind::Entry | MergeKind::Return) { Span::default() } else { self.span };
        let types = types.into_iter().map(|(name, ty)| (name, MergeType::of(ty))).collect();
        self.merge_types.merges.insert((kind, span, self.path.clone()), types);
    }

    /// The error for a value that has no one type.
    pub(super) fn mismatch(&self, subject: &str, a: &Ty, b: &Ty) -> Diagnostic {
        let [first, second] = [a, b].map(Ty::to_string);
        let second = if first == second { format!("a different {second}") } else { second };
        self.error(format!("{subject} is {first} on one path and {second} on another"))
            .help_if(hints::merge(a, b))
    }

    fn result_type(&mut self, edges: &[Edge], kind: MergeKind) -> Result<Option<Ty>> {
        let mut joined: Option<Ty> = None;
        for (value, span) in edges.iter().filter_map(|edge| Some((edge.value.as_ref()?, edge.span))) {
            let so_far = joined.unwrap_or_else(|| value.ty.clone());
            joined = self.rules().join(&so_far, &value.ty);
            if joined.is_none() {
                self.span = span;
                let subject = if kind == MergeKind::Return { "the result" } else { "this value" };
                let error = self.mismatch(subject, &so_far, &value.ty);
                let runs_out = kind == MergeKind::Return
                    && value.is_none()
                    && span == self.function.template.definition.span;
                return Err(error.help_if(
                    runs_out.then_some("the function can reach its end: add a `return` or a `raise` there"),
                ));
            }
        }
        Ok(joined)
    }

    fn send(&mut self, carrier: &Carrier, value: &Val, assigned: Option<Value>) -> Result<()> {
        let Slot::Typed { ty, .. } = &carrier.slot else { return Ok(()) };
        let value = self.widen(value, ty)?;
        carrier.parts.iter().zip(value.parts).for_each(|(&var, part)| self.b.set(var, part));
        if let Some(var) = carrier.assigned {
            let assigned = assigned.unwrap_or_else(|| self.b.bool(true));
            self.b.set(var, assigned);
        }
        Ok(())
    }

    /// Converts `value` to a type that its own was joined into.
    pub(super) fn widen(&mut self, value: &Val, to: &Ty) -> Result<Val> {
        let parts = match (&value.ty, to) {
            (from, _) if from == to => value.parts.clone(),
            (_, Ty::Compound(_, types)) => {
                let members =
                    value.members().into_iter().zip(&**types).map(|(member, ty)| self.widen(&member, ty));
                members.collect::<Result<Vec<_>>>()?.into_iter().flat_map(|member| member.parts).collect()
            }
            (_, Ty::Array(_, roots)) => self.array(value)?.among(&mut self.b, roots).value().parts,
            _ => self.convert(value, to.scalar().expect("only numbers join to another kind of type"))?.parts,
        };
        Ok(Val { ty: to.clone(), parts })
    }
}

impl MergeType {
    fn of(ty: &Ty) -> Self {
        match ty {
            Ty::Compound(Shape::Tuple(_), members) => Self::Tuple(members.iter().map(Self::of).collect()),
            Ty::Const(_) => Self::Unchanged,
            _ => ty.scalar().map_or(Self::Unchanged, Self::Number),
        }
    }
}

pub fn same(a: &Option<Rc<Binding>>, b: &Option<Rc<Binding>>) -> bool {
    a.as_ref().map(Rc::as_ptr) == b.as_ref().map(Rc::as_ptr)
}
