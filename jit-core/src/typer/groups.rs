//! Sub-groups, and the group functions that move values between items. Reductions and scans are
//! library routines on top of these.

use super::calls::Arguments;
use super::value::{Ty, Val};
use super::{Result, Typer};
use crate::ir::{Coordinate, Effect, Op, Party, SUB_GROUP_SIZE, Scalar, Value};
use crate::{Constant, ItemType, ScalarType};

pub const SUB_GROUP: [&str; 9] = [
    "get_group_id",
    "get_group_range",
    "get_group_linear_id",
    "get_group_linear_range",
    "get_local_id",
    "get_local_range",
    "get_local_linear_id",
    "get_local_linear_range",
    "get_max_local_range",
];
/// A work-group has all of a sub-group's methods but the last.
pub const WORK_GROUP: &[&str] = SUB_GROUP.split_at(SUB_GROUP.len() - 1).0;

impl Typer<'_> {
    /// Calls a group function, unless it is left to the library.
    pub(super) fn group_function(&mut self, name: &str, args: Arguments) -> Result<Option<Val>> {
        let (parameter, default) = match name {
            "group_broadcast" => ("local_id", Some(0)),
            "shift_group_left" | "shift_group_right" => ("delta", Some(1)),
            "permute_group_by_xor" => ("mask", None),
            "select_from_group" => ("remote_local_id", None),
            _ => {
                // A routine would only complain about whatever it first asks of its group.
                let is_routine = name.ends_with("_of_group") || name.ends_with("_over_group");
                let group = args.positional.first().filter(|_| is_routine);
                return group.map(|group| self.party(name, group)).transpose().map(|_| None);
            }
        };
        let required = if default.is_some() { 2 } else { 3 };
        let [group, x, given] = self.take(name, args, ["group", "x", parameter], required)?;
        let (item, party) = self.party(name, &group)?;
        let given = default.filter(|_| given.is_none()).map_or(given, Val::int);
        let (id, size) = (self.b.linear_id(item, Coordinate::Local), self.b.party_size(item, party));
        let (from, position) = if parameter.ends_with("local_id") {
            let (position, start) = (self.named_item(item, party, &given)?, self.b.party_start(item, party));
            (self.b.binary(Op::Add, start, position), position)
        } else {
            let op = match name {
                "shift_group_left" => Op::Add,
                "shift_group_right" => Op::Sub,
                _ => Op::Xor,
            };
            // Going from the item's own id keeps a shift's accesses adjacent.
            let (operand, own) =
                (self.integer(&given, &format!("`{parameter}`"))?, self.b.party_id(item, party));
            (self.b.binary(op, id, operand), self.b.binary(op, own, operand))
        };
        let (guard, site) =
            (self.b.binary(Op::ULt, position, size), self.barrier_site(party, "group function"));
        self.exchange(&x, &|value| Effect::Exchange { value, from, guard, party, site }).map(Some)
    }

    /// What the first argument of the function `name` stands for.
    pub(super) fn party(&self, name: &str, group: &Val) -> Result<(ItemType, Party)> {
        let Ty::Group(item, party) = group.ty else {
            let error = self.error(format!("`{name}` takes a Group or a SubGroup, but this is {}", group.ty));
            return Err(error.help("pass `item.get_group()`, and launch with an `NdRange`"));
        };
        Ok((item, party))
    }

    pub(super) fn group_attribute(&mut self, item: ItemType, party: Party, name: &str) -> Option<Val> {
        Some(match (name, party) {
            ("dimensions", Party::SubGroup) => Val::int(1),
            ("dimensions", Party::WorkGroup) => Val::int(item.rank.into()),
            ("leader", _) => {
                let id = self.b.party_id(item, party);
                Val::number(ScalarType::BOOL, self.b.with_constant(Op::Eq, id, 0))
            }
            ("fence_scope", _) => {
                Val::of(Constant::Flag { class: "MemoryScope".into(), value: party.scope() as i64 })
            }
            ("_sub_group", _) => Val::new(Ty::Group(item, Party::SubGroup), &[]),
            _ => return None,
        })
    }

    /// One of [`SUB_GROUP`]. A sub-group has one dimension, which need not be named.
    pub(super) fn sub_group_method(&mut self, item: ItemType, name: &str, args: Arguments) -> Result<Val> {
        let names = if name.contains("linear") { &[][..] } else { &["dim"] };
        for dimension in self.match_arguments(name, args, names, 0)?.iter().flatten() {
            if self.fixed_integer(dimension, "a sub-group's dimension")? != 0 {
                return Err(self.error("a sub-group has only the dimension 0"));
            }
        }
        let (b, shift) = (&mut self.b, SUB_GROUP_SIZE.ilog2().into());
        Ok(Val::int64(match &*name.replace("_linear", "") {
            "get_local_id" => b.party_id(item, Party::SubGroup),
            "get_local_range" => b.party_size(item, Party::SubGroup),
            "get_group_id" => {
                let id = b.linear_id(item, Coordinate::Local);
                b.with_constant(Op::AShr, id, shift)
            }
            "get_group_range" => {
                let size = b.linear_range(item, Coordinate::Local);
                let padded = b.with_constant(Op::Add, size, SUB_GROUP_SIZE - 1);
                b.with_constant(Op::AShr, padded, shift)
            }
            _ => b.i64(SUB_GROUP_SIZE),
        }))
    }

    /// The checked position in the party of a linear id, or of a tuple with an id for each dimension.
    fn named_item(&mut self, item: ItemType, party: Party, id: &Val) -> Result<Value> {
        let ids = id.spread();
        let extents = match (ids.len(), party) {
            (1, _) => vec![self.b.party_size(item, party)],
            (rank, Party::WorkGroup) if rank == usize::from(item.rank) => {
                (0..item.rank).map(|axis| self.b.range(Coordinate::Local, axis)).collect()
            }
            _ => return Err(self.error(format!("{} is not a local id in this {party}", id.ty))),
        };
        let mut position = self.b.i64(0);
        for (id, extent) in ids.into_iter().zip(extents) {
            let index = self.integer(&id, "a local id")?;
            let within = self.b.binary(Op::ULt, index, extent);
            let message = format!("local id {{}} is out of range for a {party} of size {{}}");
            self.check(within, "IndexError", &message, &[id, Val::int64(extent)]);
            position = self.b.mul_add(position, extent, index);
        }
        Ok(position)
    }

    /// Does `effect` on each machine value of a number, or of a tuple of them.
    fn exchange(&mut self, x: &Val, effect: &dyn Fn(Value) -> Effect) -> Result<Val> {
        if let (Some(members), Some(shape)) = (x.as_tuple(), x.shape()) {
            let members: Result<Vec<_>> =
                members.iter().map(|member| self.exchange(member, effect)).collect();
            return Ok(Val::compound(shape.clone(), members?));
        }
        let mut x = self.convert(x, self.number_type(x, "what a group shares")?)?;
        for part in &mut x.parts {
            let ty = self.b.ty(*part).scalar;
            let stored = self.b.cast(Op::ZExt, *part, ty.max(Scalar::I8));
            let got = self.b.ask(effect(stored), self.b.ty(stored));
            *part = if ty == Scalar::Bool { self.b.with_constant(Op::Ne, got, 0) } else { got };
        }
        Ok(x)
    }
}
