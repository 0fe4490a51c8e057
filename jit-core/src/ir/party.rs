//! The items that meet at a barrier or an exchange: a work-group, or one of its sub-groups.

use strum::Display;

use super::{Builder, Coordinate, Op, Scope, Value};
use crate::ItemType;

/// A sub-group is a run of this many linear local ids, on every device. The last may be shorter.
pub const SUB_GROUP_SIZE: i64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Party {
    SubGroup,
    WorkGroup,
}

impl Party {
    pub fn scope(self) -> Scope {
        match self {
            Self::SubGroup => Scope::SubGroup,
            Self::WorkGroup => Scope::WorkGroup,
        }
    }
}

impl Builder {
    /// The item's position in its party.
    pub fn party_id(&mut self, item: ItemType, party: Party) -> Value {
        let id = self.linear_id(item, Coordinate::Local);
        match party {
            Party::SubGroup => self.with_constant(Op::And, id, SUB_GROUP_SIZE - 1),
            Party::WorkGroup => id,
        }
    }

    /// The linear local id of the party's first item.
    pub fn party_start(&mut self, item: ItemType, party: Party) -> Value {
        let id = self.linear_id(item, Coordinate::Local);
        match party {
            Party::SubGroup => self.with_constant(Op::And, id, -SUB_GROUP_SIZE),
            Party::WorkGroup => self.i64(0),
        }
    }

    /// The number of items in the party.
    pub fn party_size(&mut self, item: ItemType, party: Party) -> Value {
        let size = self.linear_range(item, Coordinate::Local);
        if party == Party::WorkGroup {
            return size;
        }
        let start = self.party_start(item, party);
        let left = self.binary(Op::Sub, size, start);
        let (left, full) = (self.with_constant(Op::SMin, left, SUB_GROUP_SIZE), self.i64(SUB_GROUP_SIZE));
        // This folds once the group's size is a constant, so that whole sub-groups have a uniform size.
        let spare = self.with_constant(Op::And, size, SUB_GROUP_SIZE - 1);
        let whole = self.with_constant(Op::Eq, spare, 0);
        self.select(whole, full, left)
    }
}
