//! Findings about memory: scattered accesses, atomics and private arrays.

use std::collections::BTreeMap;

use super::spacing::Spacing;
use super::{FindingKind as Kind, Mapping, Remark, Review, Step};
use crate::Space;
use crate::ir::{Access, AtomicOp, Effect, Inst, Lanes, Mem};

/// A GPU's local memory is in banks of four bytes. An access is reported if this many threads share each.
const BANKS: u64 = 32;
const CROWDED_BANK: u64 = 4;

const NEIGHBOURS: &str =
    "let neighbouring items take neighbouring elements, as in a transposed or contiguous copy";
const COPIES: &str = "a small contiguous array is accumulated in private copies if the kernel applies only one \
                      kind of relaxed update to it, and uses no result";

impl Review<'_> {
    pub(super) fn accesses(&mut self) {
        let remark = |(last, sources): (Step<'_>, &[Step<'_>])| {
            let (effect, access) =
                last.access().filter(|(effect, _)| !matches!(effect, Effect::Atomic { .. }))?;
            let same = sources.iter().filter_map(Step::access).filter(|(_, own)| own.mem == access.mem);
            let (_, own) = same.max_by_key(|(_, own)| self.spacings.of(own.index))?;
            match (self.mapping, self.item.memory(own.mem).space) {
                (Mapping::Lanes { .. } | Mapping::Passes { .. }, Space::Global | Space::Local) => {
                    self.gather(effect, access, own)
                }
                (Mapping::Threads { .. }, Space::Global) => self.uncoalesced(own),
                (Mapping::Threads { .. }, Space::Local) => self.bank_conflict(last.inst, own),
                (Mapping::Driver, _) | (_, Space::Private) => None,
            }
        };
        self.report(self.survivors().filter_map(remark).collect());
    }

    pub(super) fn atomics(&mut self) {
        let remark = |(last, sources): (Step<'_>, &[Step<'_>])| {
            let (Effect::Atomic { op, .. }, access) = last.access()? else { return None };
            if matches!(op, AtomicOp::Load | AtomicOp::Store)
                || self.last.memory(access.mem).space != Space::Global
            {
                return None;
            }
            let mut by_all = sources.iter().filter(|step| !step.within.leader).filter_map(Step::access);
            let (_, own) = by_all.find(|(_, own)| own.mem == access.mem)?;
            let on_gpu = matches!(self.mapping, Mapping::Threads { .. });
            let hint = if self.kernel.item.grouped {
                "combine within the group first, and let one item update"
            } else {
                COPIES
            };
            Some(match self.spacings.of(own.index) {
                Spacing::Within(0) => {
                    Kind::ContendedAtomic.at(own.at, "neighbouring items all update one element", hint)
                }
                _ if !self.spacings.is_steady(own.index) => Kind::ContendedAtomic.at(
                    own.at,
                    "items that choose the same element wait for each other",
                    COPIES,
                ),
                _ if on_gpu => return None,
                _ => Kind::Atomic.at(
                    own.at,
                    "each update is a locked instruction",
                    "if no other item writes the element, update it without an atomic",
                ),
            })
        };
        self.report(self.survivors().filter_map(remark).collect());
    }

    /// One finding for each array: at the first index that is not a constant, if there is one.
    pub(super) fn private_arrays(&mut self) {
        let mut causes: BTreeMap<Mem, (bool, &Access)> = BTreeMap::new();
        for (_, access) in self.item_steps.iter().filter_map(Step::access) {
            if self.item.memory(access.mem).space == Space::Private {
                let found = (self.item.int(access.index).is_none(), access);
                let cause = causes.entry(access.mem).or_insert(found);
                *cause = if found.0 && !cause.0 { found } else { *cause };
            }
        }
        let remark = |(varies, access): (bool, &Access)| {
            match varies {
            true => Kind::PrivateArray.at(
                access.at,
                "this index is not a constant, so the array stays in memory",
                "an array becomes registers if its indices are constants, or the counters of short constant loops",
            ),
            false => Kind::PrivateArray.at(access.at, "the array is too large for registers, and stays in memory", None),
        }
        };
        self.report(causes.into_values().map(remark).collect());
    }

    fn gather(&self, effect: &Effect, last: &Access, own: &Access) -> Option<Remark> {
        let kind = if effect.writes().is_some() { Kind::Scatter } else { Kind::Gather };
        let (reason, hint) = match last.lanes {
            Lanes::Adjacent | Lanes::Spaced(_) => return None,
            _ if matches!(self.mapping, Mapping::Passes { .. }) => {
                ("the index does not move evenly with the loop's counter", None)
            }
            Lanes::Strided(_) | Lanes::Scattered(_) => self.how_scattered(own),
        };
        Some(kind.at(own.at, reason, hint))
    }

    fn uncoalesced(&self, own: &Access) -> Option<Remark> {
        let (reason, hint) = self.how_scattered(own);
        (!self.spacings.of(own.index).is_close()).then(|| Kind::Uncoalesced.at(own.at, reason, hint))
    }

    fn how_scattered(&self, own: &Access) -> (&'static str, Option<&'static str>) {
        match self.spacings.of(own.index) {
            Spacing::Unknown => ("each item works out an index of its own", None),
            spacing if spacing.is_close() => {
                ("the index is not known to move evenly from item to item", None)
            }
            Spacing::Within(_) | Spacing::Scaled => {
                ("neighbouring items' elements are far apart", Some(NEIGHBOURS))
            }
        }
    }

    fn bank_conflict(&self, last: &Inst, own: &Access) -> Option<Remark> {
        let value =
            if let Inst::Do(_, Effect::Store(_, value)) = last { value } else { last.results().first()? };
        let (bytes, stride) =
            (self.last.ty(*value).scalar.bytes() as u64, self.variance.stride(own.index)?.unsigned_abs());
        // An element of two words takes two turns anyway.
        let words = stride.checked_mul(bytes).filter(|&apart| apart > 0 && apart % 4 == 0)? / 4;
        let sharing = (1 << words.trailing_zeros()).min(BANKS) / bytes.div_ceil(4);
        (sharing >= CROWDED_BANK).then(|| {
            let reason =
                format!("neighbouring items' elements are {} bytes apart, and so share few banks", 4 * words);
            Kind::BankConflict.at(own.at, reason, "make each row of the local array one element longer")
        })
    }
}

impl<'a> Step<'a> {
    pub(super) fn access(&self) -> Option<(&'a Effect, &'a Access)> {
        let Inst::Do(_, effect) = self.inst else { return None };
        Some((effect, effect.access()?))
    }
}
