//! What a variant needs from each launch.

use crate::Space;
use crate::facts::Facts;
use crate::ir::{Inst, Mem, Op, Origin, Program};
use crate::signature::{LOCAL_RANGE_WORD, STATUS_WORD};

/// Local memories start at multiples of this.
pub const LOCAL_ALIGNMENT: u64 = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// In the order of their words. On a device they are the kernel's parameters.
    pub inputs: Vec<Input>,
    /// The local memories whose size is built in, each with its bytes.
    pub fixed: Vec<(Mem, u64)>,
    /// The number of words in a launch, before any that [`Self::arena`] appends.
    pub word_count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Word(u32),
    /// The address in `word`.
    Global {
        word: u32,
        mem: Mem,
        written: bool,
    },
    /// Local memory whose size the launch decides.
    Local {
        mem: Mem,
        size: Size,
    },
}

/// `bytes` times the `count` words from `first` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    bytes: u64,
    first: usize,
    count: usize,
}

impl Interface {
    /// Asks only for what `program` uses.
    pub(crate) fn new(program: &Program, facts: &Facts, word_count: usize) -> Self {
        let (mut words, mut touched) = (vec![false; word_count], vec![None; program.memories.len()]);
        program.body.walk(&mut |inst| {
            inst.each_use(program, |value| {
                if let Some(Op::Word(word)) = program.expr(value).map(|expr| expr.op) {
                    words[word as usize] = true;
                }
            });
            if let Inst::Do(_, effect) = inst
                && let Some(access) = effect.access()
            {
                *touched[access.mem.index()].get_or_insert(false) |= effect.writes().is_some();
            }
        });
        Self::of(program, facts, &words, &touched)
    }

    /// Asks for every word and every argument, used or not, so that the parameters follow from the signature alone.
    pub fn completed(&self, program: &Program) -> Self {
        let mut words = vec![true; self.word_count];
        let mut touched = vec![None; program.memories.len()];
        for (memory, touched) in program.memories.iter().zip(&mut touched) {
            match memory.origin {
                Origin::Status => words[STATUS_WORD] = false,
                Origin::Argument { word, .. } => words[word as usize] = false,
                Origin::Parameter | Origin::Fixed { .. } | Origin::PerItem { .. } => continue,
            }
            *touched = Some(true);
        }
        let unpinned = Facts { pinned: Vec::new(), claims: Vec::new(), flags: Default::default() };
        Self { fixed: self.fixed.clone(), ..Self::of(program, &unpinned, &words, &touched) }
    }

    /// Lays all local memory out in one block: the fixed memories at [`Self::fixed_offsets`], and then
    /// the others, whose offsets go to `place` in order. Gives the block's size.
    #[inline]
    pub fn arena(&self, words: &[u64], mut place: impl FnMut(u64)) -> u64 {
        let start = self.fixed.iter().fold(0, |end, &(_, bytes)| after(end, bytes));
        self.sized().fold(start, |offset, (_, size)| {
            place(offset);
            after(offset, size.bytes(words))
        })
    }

    pub fn fixed_offsets(&self) -> impl Iterator<Item = (Mem, u64)> + '_ {
        self.fixed
            .iter()
            .scan(0, |end, &(mem, bytes)| Some((mem, std::mem::replace(end, after(*end, bytes)))))
    }

    /// The local memories whose size the launch decides.
    pub fn sized(&self) -> impl Iterator<Item = (Mem, Size)> + '_ {
        self.inputs.iter().filter_map(|input| {
            if let &Input::Local { mem, size } = input { Some((mem, size)) } else { None }
        })
    }

    /// `touched` says, for each memory that is used, whether it is written.
    fn of(program: &Program, facts: &Facts, words: &[bool], touched: &[Option<bool>]) -> Self {
        let mut inputs: Vec<_> =
            (0..).zip(words).filter(|(_, used)| **used).map(|(word, _)| (word, Input::Word(word))).collect();
        let mut fixed = Vec::new();
        for ((mem, memory), written) in (0..).map(Mem).zip(&program.memories).zip(touched) {
            let Some(written) = *written else { continue };
            let (word, size) = match (memory.space, memory.origin) {
                (Space::Private, _) | (_, Origin::Parameter) => continue,
                (_, Origin::Status) => (STATUS_WORD as u32, None),
                (Space::Global, Origin::Argument { word, .. }) => (word, None),
                (_, Origin::Argument { word, ty }) => (
                    word,
                    Some(Size {
                        bytes: ty.dtype.size() as u64,
                        first: word as usize + 1,
                        count: ty.rank.into(),
                    }),
                ),
                (_, Origin::Fixed { bytes }) => (u32::MAX, Some(Size { bytes, first: 0, count: 0 })),
                (_, Origin::PerItem { bytes }) => {
                    (u32::MAX, Some(Size { bytes, first: LOCAL_RANGE_WORD, count: 3 }))
                }
            };
            match (size, size.and_then(|size| size.given(|word| facts.word(word)))) {
                (None, _) => inputs.push((word, Input::Global { word, mem, written })),
                (Some(size), None) => inputs.push((word, Input::Local { mem, size })),
                (Some(_), Some(bytes)) => fixed.push((mem, bytes)),
            }
        }
        inputs.sort_by_key(|(word, _)| *word);
        Self { inputs: inputs.into_iter().map(|(_, input)| input).collect(), fixed, word_count: words.len() }
    }
}

impl Size {
    pub fn bytes(self, words: &[u64]) -> u64 {
        self.given(|word| Some(words[word])).unwrap_or_default()
    }

    fn given(self, word: impl Fn(usize) -> Option<u64>) -> Option<u64> {
        (self.first..self.first + self.count)
            .try_fold(self.bytes, |bytes, index| Some(bytes.saturating_mul(word(index)?)))
    }
}

/// Where the next memory starts, after one of `bytes` at `offset`.
fn after(offset: u64, bytes: u64) -> u64 {
    offset.saturating_add(bytes).checked_next_multiple_of(LOCAL_ALIGNMENT).unwrap_or(u64::MAX)
}
