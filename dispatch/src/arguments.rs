//! One launch's arguments: their types, which select the code, and their words, which it reads.

use std::sync::Arc;

use jit_core::signature::{GLOBAL_RANGE_WORD, HEADER_WORDS, LOCAL_RANGE_WORD};
use jit_core::{
    ArgumentType, ArrayType, CaptureId, Constant, DType, ItemType, Layout, Record, ScalarType, Signature,
    Space,
};
use runtime::{Geometry, Queue};
use smallvec::SmallVec;

pub(crate) type Words = SmallVec<[u64; 40]>;

/// The extents past `rank` are ignored.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub rank: u8,
    pub global: [u64; 3],
    pub local: Option<[u64; 3]>,
}

/// An array whose address and strides are multiples of its component's size.
pub struct Array<'a> {
    pub address: usize,
    pub dtype: DType,
    pub shape: &'a [i64],
    /// In bytes.
    pub strides: &'a [i64],
    pub writable: bool,
    /// `None` for the host's memory.
    pub queue: Option<&'a Queue>,
}

#[derive(Clone)]
pub struct Arguments {
    pub(crate) range: Range,
    pub(crate) words: Words,
    pub(crate) types: Types,
    pub(crate) arrays: SmallVec<[Passed; 6]>,
    /// The sum of the local arrays' sizes, if there are any.
    pub(crate) local_bytes: Option<u64>,
}

/// A signature in a form that is quick to build and to compare.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Types {
    /// Each tuple comes before its members.
    pub tokens: SmallVec<[Token; 8]>,
    /// One for each constant, and for each tuple its class or `None`.
    pub constants: SmallVec<[Constant; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Token {
    Scalar(ScalarType),
    Array(ArrayType),
    Tuple(usize),
    Constant,
    Captured(CaptureId, ArrayType),
}

/// An array in global memory.
#[derive(Clone)]
pub(crate) struct Passed {
    /// Where its words start, and its place among the tokens.
    pub word: usize,
    pub token: usize,
    pub ty: ArrayType,
    pub writable: bool,
    pub queue: Option<Queue>,
}

impl Arguments {
    #[inline]
    pub fn new(range: Range) -> Self {
        let mut words = Words::from_elem(1, HEADER_WORDS);
        write_range(&mut words, &range);
        Self { range, words, types: Types::default(), arrays: SmallVec::new(), local_bytes: None }
    }

    #[inline]
    pub fn scalar(&mut self, ty: ScalarType, words: [u64; 2]) {
        self.types.tokens.push(Token::Scalar(ty));
        self.words.extend_from_slice(&words[..1 + usize::from(ty.is_complex())]);
    }

    #[inline]
    pub fn array(&mut self, array: &Array<'_>) {
        let ty = self.global(array);
        self.types.tokens.push(Token::Array(ty));
    }

    /// Captured arrays come after all the arguments.
    pub fn captured(&mut self, id: CaptureId, array: &Array<'_>) {
        let ty = self.global(array);
        self.types.tokens.push(Token::Captured(id, ty));
    }

    /// An array in each group's local memory.
    pub fn local(&mut self, dtype: DType, shape: &[i64]) {
        let ty = ArrayType { dtype, rank: shape.len() as u8, layout: Layout::C, space: Space::Local };
        let bytes = |shape: &[i64]| {
            shape.iter().fold(dtype.size() as u64, |bytes, &extent| bytes.saturating_mul(extent as u64))
        };
        self.types.tokens.push(Token::Array(ty));
        self.words.push(0);
        self.words.extend(shape.iter().map(|&extent| extent as u64));
        self.words.extend((1..=shape.len()).map(|axis| bytes(&shape[axis..])));
        self.local_bytes = Some(self.local_bytes.unwrap_or(0).saturating_add(bytes(shape)));
    }

    pub fn constant(&mut self, constant: Constant) {
        self.types.tokens.push(Token::Constant);
        self.types.constants.push(constant);
    }

    /// The next `len` arguments are its members.
    pub fn tuple(&mut self, len: usize, record: Option<Arc<Record>>) {
        self.types.tokens.push(Token::Tuple(len));
        self.types.constants.push(record.map_or(Constant::None, Constant::Record));
    }

    /// `range` has the rank of the present one.
    pub(crate) fn set_range(&mut self, range: Range) {
        write_range(&mut self.words, &range);
        self.range = range;
    }

    #[inline]
    pub(crate) fn item(&self) -> ItemType {
        ItemType { rank: self.range.rank, grouped: self.range.local.is_some() }
    }

    #[inline]
    pub(crate) fn geometry(&self) -> Geometry {
        Geometry { rank: self.range.rank.into(), global: self.range.global, local: self.range.local }
    }

    pub(crate) fn signature(&self, fp64: bool) -> Signature {
        let mut signature =
            Signature { item: self.item(), arguments: Vec::new(), captured: Vec::new(), fp64 };
        let (mut tokens, mut constants) =
            (self.types.tokens.iter().copied().peekable(), self.types.constants.iter());
        while let Some(&token) = tokens.peek() {
            signature.arguments.extend(argument_type(&mut tokens, &mut constants));
            if let Token::Captured(id, ty) = token {
                signature.captured.push((id, ty));
            }
        }
        signature
    }

    /// Where an array's elements lie.
    #[inline]
    pub(crate) fn layout(&self, array: &Passed) -> runtime::Layout<'_> {
        let rank = usize::from(array.ty.rank);
        let extents: &[u64] = &self.words[array.word + 1..][..2 * rank];
        // SAFETY: u64 and i64 have the same size and alignment, and every bit pattern is valid for both.
        let (shape, strides) =
            unsafe { std::slice::from_raw_parts(extents.as_ptr().cast(), extents.len()) }.split_at(rank);
        runtime::Layout {
            address: self.words[array.word] as usize,
            shape,
            strides,
            item_size: array.ty.dtype.size(),
        }
    }

    /// Rounds each Python float to float32, which is how a device without float64 holds it.
    pub(crate) fn round_python_floats(&mut self) {
        let mut word = HEADER_WORDS;
        for token in &self.types.tokens {
            let words = &mut self.words[word..][..token.words()];
            if matches!(token, Token::Scalar(ScalarType::Float | ScalarType::Complex)) {
                words.iter_mut().for_each(|word| *word = (f64::from_bits(*word) as f32).to_bits().into());
            }
            word += words.len();
        }
    }

    /// The place of an array's argument among the launch's, or `None` if it is captured.
    pub(crate) fn position(&self, array: &Passed) -> Option<usize> {
        let (mut arguments, mut members) = (0, 0);
        for token in &self.types.tokens[..=array.token] {
            if members == 0 {
                arguments += 1
            } else {
                members -= 1
            }
            if let Token::Tuple(len) = token {
                members += len;
            }
        }
        (!matches!(self.types.tokens[array.token], Token::Captured(..))).then_some(arguments - 1)
    }

    #[inline]
    fn global(&mut self, array: &Array<'_>) -> ArrayType {
        let Array { address, shape, strides, writable, queue, .. } = *array;
        let ty = array.ty();
        self.arrays.push(Passed {
            word: self.words.len(),
            token: self.types.tokens.len(),
            ty,
            writable,
            queue: queue.cloned(),
        });
        self.words.push(address as u64);
        shape.iter().chain(strides).for_each(|&word| self.words.push(word as u64));
        ty
    }
}

impl Array<'_> {
    #[inline]
    pub fn ty(&self) -> ArrayType {
        let Self { dtype, shape, strides, .. } = *self;
        let axes = || shape.iter().zip(strides);
        let layout = if is_contiguous(dtype, axes().rev()) || shape.contains(&0) {
            Layout::C
        } else if is_contiguous(dtype, axes()) {
            Layout::F
        } else {
            Layout::A
        };
        ArrayType { dtype, rank: shape.len() as u8, layout, space: Space::Global }
    }
}

impl Token {
    /// Its own words, without those of a tuple's members.
    pub fn words(self) -> usize {
        match self {
            Self::Scalar(ty) => ArgumentType::Scalar(ty).words(),
            Self::Array(ty) | Self::Captured(_, ty) => ArgumentType::Array(ty).words(),
            Self::Tuple(_) | Self::Constant => 0,
        }
    }
}

#[inline]
fn write_range(words: &mut [u64], range: &Range) {
    for axis in 0..usize::from(range.rank) {
        words[GLOBAL_RANGE_WORD + axis] = range.global[axis];
        words[LOCAL_RANGE_WORD + axis] = range.local.map_or(1, |local| local[axis]);
    }
}

/// `axes` are extents and strides, the fastest first.
#[inline]
fn is_contiguous<'a>(dtype: DType, mut axes: impl Iterator<Item = (&'a i64, &'a i64)>) -> bool {
    let step = |size: i64, (&extent, &stride): (&i64, &i64)| {
        (extent == 1 || stride == size).then(|| size.wrapping_mul(extent))
    };
    axes.try_fold(dtype.size() as i64, step).is_some()
}

fn argument_type(
    tokens: &mut impl Iterator<Item = Token>,
    constants: &mut std::slice::Iter<'_, Constant>,
) -> Option<ArgumentType> {
    Some(match tokens.next()? {
        Token::Scalar(ty) => ArgumentType::Scalar(ty),
        Token::Array(ty) => ArgumentType::Array(ty),
        Token::Constant => ArgumentType::Constant(constants.next()?.clone()),
        Token::Tuple(len) => {
            let record =
                if let Constant::Record(record) = constants.next()? { Some(record.clone()) } else { None };
            ArgumentType::Tuple((0..len).filter_map(|_| argument_type(tokens, constants)).collect(), record)
        }
        Token::Captured(..) => return None,
    })
}
