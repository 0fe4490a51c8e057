//! Errors in a user's kernel, and how they and faults point at the source.

use std::fmt::{self, Write};
use std::sync::Arc;

use crate::syntax::{Source, Span};
use crate::{Role, Template};

/// The most calls that a message lists.
const CALLS_SHOWN: usize = 3;

/// Why a kernel cannot be compiled.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Diagnostic(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    trace: Trace,
    help: Option<String>,
}

/// A place in the user's source, and then the calls that lead there.
#[derive(Clone, Debug, Default)]
pub struct Trace(Vec<Location>);

#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub source: Arc<Source>,
    role: Role,
    pub span: Span,
}

/// The help for a name that is not among `known`, if it is a likely misspelling of one of them.
pub fn suggestion(name: &str, known: impl IntoIterator<Item = impl AsRef<str> + Ord>) -> Option<String> {
    let lowered = name.to_lowercase();
    let distance = |other: &str| strsim::damerau_levenshtein(&lowered, &other.to_lowercase());
    let others = known.into_iter().filter(|other| other.as_ref() != name);
    let (distance, nearest) = others.map(|other| (distance(other.as_ref()), other)).min()?;
    let nearest = nearest.as_ref();
    (distance <= name.len().max(nearest.len()) / 3).then(|| format!("did you mean `{nearest}`?"))
}

impl Diagnostic {
    /// An error about a function as a whole.
    pub fn about(template: &Template, message: impl Into<String>) -> Self {
        Self::new(message, Trace::new(template, template.definition.span))
    }

    pub(crate) fn new(message: impl Into<String>, trace: Trace) -> Self {
        Self(Box::new(Details { message: message.into(), trace, help: None }))
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub(crate) fn help_if(self, help: Option<&str>) -> Self {
        help.into_iter().fold(self, Self::help)
    }

    /// Suggests the one of `known` that `name` is a likely misspelling of.
    pub(crate) fn suggest<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match suggestion(name, known) {
            Some(help) => self.help(help),
            None => self,
        }
    }

    pub(crate) fn called_from(mut self, caller: &Trace) -> Self {
        self.0.trace = self.0.trace.called_from(caller);
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.0.message, self.0.trace)?;
        self.0.help.iter().try_for_each(|help| write!(f, "\n{}", self.0.trace.note(&format!("help: {help}"))))
    }
}

impl Trace {
    /// A place in a function. A library routine has none, so its caller's is shown.
    pub(crate) fn new(template: &Template, span: Span) -> Self {
        Self::within(&template.definition.source, template.role, span)
    }

    pub(crate) fn within(source: &Arc<Source>, role: Role, span: Span) -> Self {
        let location = Location { source: source.clone(), role, span };
        Self((role != Role::Library).then_some(location).into_iter().collect())
    }

    pub(crate) fn called_from(&self, caller: &Self) -> Self {
        Self(self.0.iter().chain(&caller.0).cloned().collect())
    }

    /// The innermost comes first.
    pub(crate) fn locations(&self) -> &[Location] {
        &self.0
    }

    /// A line to put under the trace, aligned with it.
    pub(crate) fn note(&self, text: &str) -> String {
        format!("{} = {text}", self.gutter())
    }

    fn gutter(&self) -> String {
        " ".repeat(self.0.first().map_or(0, |location| location.span.line.to_string().len()))
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, callers)) = self.0.split_first() else { return Ok(()) };
        let gutter = self.gutter();
        write!(f, "{gutter}--> {first}")?;
        let (before, marked, after) = first.excerpt();
        if !marked.is_empty() {
            let (before, marked, after) = (tail(before), head(marked), head(after));
            let margin: String = before.chars().map(|c| if c == '\t' { c } else { ' ' }).collect();
            let carets = "^".repeat(marked.chars().count());
            write!(f, "\n{} | {before}{marked}{after}\n{gutter} | {margin}{carets}", first.span.line)?;
        }
        for (index, caller) in callers.iter().enumerate() {
            let hidden = callers.len().saturating_sub(CALLS_SHOWN);
            if index < CALLS_SHOWN - 1 || index == callers.len() - 1 {
                let through =
                    if index >= CALLS_SHOWN { format!(", through {hidden} more,") } else { String::new() };
                f.write_char('\n')?;
                f.write_str(&self.note(&format!("called{through} from {caller}")))?;
            }
        }
        Ok(())
    }
}

impl Location {
    /// The span's first line, cut where the span starts and ends.
    pub fn excerpt(&self) -> (&str, &str, &str) {
        let Span { line, column, end_line, end_column } = self.span;
        let text = self.source.line(line).trim_end();
        let end = if end_line == line { text.floor_char_boundary(end_column as usize) } else { text.len() };
        let start = text.floor_char_boundary(column as usize).min(end);
        (&text[..start], &text[start..end], &text[end..])
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = if self.role == Role::Kernel { "kernel" } else { "device function" };
        let column = self.excerpt().0.chars().count() + 1;
        write!(f, "{}:{}:{column}, in {role} `{}`", self.source.file, self.span.line, self.source.name)
    }
}

/// The most bytes shown of each part of a line; generated code can have very long ones.
const EXCERPT: usize = 120;

fn head(text: &str) -> &str {
    &text[..text.floor_char_boundary(EXCERPT)]
}

fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(EXCERPT))..]
}
