//! The status block, through which a running kernel reports to the host, and how the host reads it.
//!
//! It is an array of 64-bit words that starts out zero. The first item to fault claims it by
//! setting the stop word, and then writes its values. Printed lines are appended after [`HEAD`].

use crate::typer::Body;
use crate::{Constant, ExceptionClass, ScalarType};

/// Its low half is 0 while all is well, then 1 + the site of the first fault, or `u32::MAX` when
/// the host asks the kernel to stop.
pub const STOP: usize = 0;
/// Its low half counts the words that `print` has asked for.
pub const CURSOR: usize = 1;
/// The faulting item's position in the range, with the last dimension fastest. Its values follow.
pub const FAULT: usize = 2;
/// The most values in one fault's message.
pub const FAULT_VALUES: usize = 13;
/// The size of the block for a kernel that does not print.
pub const HEAD: usize = FAULT + 1 + FAULT_VALUES;
/// The words after the head for a kernel that prints. A line takes 1 + its site, then its values.
pub const PRINT_WORDS: usize = 1 << 20;

/// A message whose values the host formats as Python would.
pub type Text = Vec<Piece>;

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Value { value: Constant, conversion: Option<char>, spec: String },
}

/// What a work-item did wrong.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}: {}\n{location}", class.name, plain(message))]
pub struct Fault {
    pub class: ExceptionClass,
    pub message: Text,
    /// The source line, the calls that led there and the work-item, over several lines.
    pub location: String,
}

/// A place that can fault or print.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    /// `None` for a `print`.
    pub class: Option<ExceptionClass>,
    /// The class instead, if the value that it shows is NaN.
    pub if_nan: Option<ExceptionClass>,
    pub message: Vec<Segment>,
    /// Whether the kernel holds Python floats as float64, and not as float32.
    pub fp64: bool,
}

/// A part of a message that is still to be filled in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Segment {
    Text(String),
    Field { shown: Shown, conversion: Option<char>, spec: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shown {
    Constant(Constant),
    /// Takes its words from those that the kernel wrote.
    Number(ScalarType),
    Tuple(Vec<Shown>, Option<std::sync::Arc<crate::Record>>),
}

/// The fault that a stopped kernel recorded, if it was not stopped by the host.
pub(crate) fn fault(body: &Body, status: &[u64], range: &[u64]) -> Option<Fault> {
    let number = (status[STOP] as u32).checked_sub(1)? as usize;
    let (site, trace) = (body.sites.get(number)?, body.positions.trace(body.program.sites[number]));
    let mut position = status[FAULT];
    let mut ids = vec![String::new(); range.len()];
    for (id, &extent) in ids.iter_mut().zip(range).rev() {
        *id = (position % extent).to_string();
        position /= extent;
    }
    let item = if let [id] = &ids[..] { id.clone() } else { format!("({})", ids.join(", ")) };
    let message = site.fill(&mut status[FAULT + 1..].iter().copied());
    let is_nan = |piece: &Piece| matches!(piece, Piece::Value { value, .. } if value.as_float().is_some_and(f64::is_nan));
    Some(Fault {
        class: site.if_nan.clone().filter(|_| message.iter().any(is_nan)).or(site.class.clone())?,
        message,
        location: format!("{trace}\n{}", trace.note(&format!("in work-item {item}"))),
    })
}

/// What the kernel printed. Each text ends with its own line ending.
pub(crate) fn printed(sites: &[Site], status: &[u64]) -> Vec<Text> {
    let asked = status[CURSOR] as u32 as usize;
    let mut words = status.iter().copied().skip(HEAD).take(asked);
    let mut lines = Vec::new();
    while let Some(site) = words.next().and_then(|word| sites.get(word.checked_sub(1)? as usize)) {
        lines.push(site.fill(&mut words));
    }
    if asked > PRINT_WORDS {
        let note =
            format!("[syclone: this launch printed more than {PRINT_WORDS} values; the rest is left out]\n");
        lines.push(vec![Piece::Text(note)]);
    }
    lines
}

impl Site {
    fn fill(&self, words: &mut impl Iterator<Item = u64>) -> Text {
        let fill = |segment: &Segment| match segment.clone() {
            Segment::Text(text) => Piece::Text(text),
            Segment::Field { shown, conversion, spec } => {
                Piece::Value { value: shown.fill(words, self.fp64), conversion, spec }
            }
        };
        self.message.iter().map(fill).collect()
    }
}

impl Shown {
    fn fill(self, words: &mut impl Iterator<Item = u64>, fp64: bool) -> Constant {
        let mut word = || words.next().unwrap_or_default();
        let float = |bits: u64| if fp64 { bits } else { f64::from(f32::from_bits(bits as u32)).to_bits() };
        match self {
            Self::Constant(constant) => constant,
            Self::Number(ScalarType::Int) => Constant::Int((word() as i64).into()),
            Self::Number(ScalarType::Float) => Constant::Float(float(word())),
            Self::Number(ScalarType::Complex) => Constant::Complex(float(word()), float(word())),
            Self::Number(ty @ ScalarType::Typed(dtype)) => {
                Constant::Scalar(dtype, [word(), if ty.is_complex() { word() } else { 0 }])
            }
            Self::Tuple(items, record) => {
                Constant::Tuple(items.into_iter().map(|item| item.fill(words, fp64)).collect(), record)
            }
        }
    }
}

/// A message without Python's formatting, for a fault that is reported when no interpreter is at hand.
fn plain(text: &Text) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Text(text) => text.clone(),
        Piece::Value { value, .. } => value.to_string(),
    };
    text.iter().map(piece).collect()
}
