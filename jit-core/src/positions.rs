//! What each [`Position`] of a typed function stands for in the user's source.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::diagnostic::{Location, Trace};
use crate::ir::{Position, Program};
use crate::syntax::{Source, Span};
use crate::{Role, Template};

#[derive(Debug)]
pub struct Positions {
    source: Arc<Source>,
    role: Role,
    places: Vec<Place>,
    numbers: FxHashMap<Span, Position>,
}

#[derive(Debug)]
struct Place {
    span: Span,
    /// If the span is a call, where in the callee this is.
    within: Option<(Arc<Positions>, Position)>,
}

impl Positions {
    /// The default position is the function as a whole.
    pub(crate) fn new(template: &Template) -> Self {
        let (source, role) = (template.definition.source.clone(), template.role);
        let mut positions = Self { source, role, places: Vec::new(), numbers: FxHashMap::default() };
        positions.of(template.definition.span);
        positions
    }

    /// The position of a node of the function itself.
    pub(crate) fn of(&mut self, span: Span) -> Position {
        *self.numbers.entry(span).or_insert_with(|| add(&mut self.places, Place { span, within: None }))
    }

    /// The position of something in a callee that is inlined at `call`. A library routine has none of its own.
    pub(crate) fn within(&mut self, call: Span, callee: &Arc<Self>, inner: Position) -> Position {
        if callee.role == Role::Library {
            return self.of(call);
        }
        add(&mut self.places, Place { span: call, within: Some((callee.clone(), inner)) })
    }

    pub(crate) fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub(crate) fn count(&self) -> usize {
        self.places.len()
    }

    /// Everything that line information says of `program`, as text.
    pub fn describe(&self, program: &Program) -> String {
        let (mut positions, mut described) = (vec![Position::default()], vec![false; self.count()]);
        program.body.walk(&mut |inst| positions.push(program.position(inst).unwrap_or_default()));
        let mut text = String::new();
        for at in positions {
            text += &format!("\n{}", at.0);
            if !std::mem::replace(&mut described[at.index()], true) {
                for Location { source, span, .. } in self.trace(at).locations() {
                    text += &format!(" {:?}", (&source.file, &source.name, source.first_line, span));
                }
            }
        }
        text
    }

    pub(crate) fn trace(&self, position: Position) -> Trace {
        let place = &self.places[position.index()];
        let own = Trace::within(&self.source, self.role, place.span);
        match &place.within {
            Some((callee, inner)) => callee.trace(*inner).called_from(&own),
            None => own,
        }
    }
}

fn add(places: &mut Vec<Place>, place: Place) -> Position {
    places.push(place);
    Position(places.len() as u32 - 1)
}
