//! SYCL's kernel model: items and groups, private arrays, barriers and atomics.

use super::arrays::Array;
use super::calls::Arguments;
use super::indexing::Item;
use super::value::{Shape, Ty, Val};
use super::{Result, Typer, counted};
use crate::ir::{
    AtomicOp, Builder, Coordinate, Effect, Memory, Op, Order, Origin, Party, Scalar, Scope, Sync, Value,
};
use crate::{ArrayType, Constant, DType, ItemType, Kind, Layout, ScalarType, Space};

const ITEM: [&str; 4] = ["get_id", "get_range", "get_linear_id", "get_linear_range"];
const ND_ITEM: [&str; 10] = [
    "get_global_id",
    "get_global_range",
    "get_global_linear_id",
    "get_global_linear_range",
    "get_local_id",
    "get_local_range",
    "get_local_linear_id",
    "get_local_linear_range",
    "get_group",
    "get_sub_group",
];
const ATOMIC_REF: [&str; 11] = [
    "load",
    "store",
    "exchange",
    "compare_exchange",
    "fetch_add",
    "fetch_sub",
    "fetch_min",
    "fetch_max",
    "fetch_and",
    "fetch_or",
    "fetch_xor",
];

pub fn methods(ty: &Ty) -> &'static [&'static str] {
    match ty {
        Ty::Item(ItemType { grouped: false, .. }) => &ITEM,
        Ty::Item(ItemType { grouped: true, .. }) => &ND_ITEM,
        Ty::Group(_, Party::WorkGroup) => super::groups::WORK_GROUP,
        Ty::Group(_, Party::SubGroup) => &super::groups::SUB_GROUP,
        Ty::Compound(Shape::Atomic(_), _) => &ATOMIC_REF,
        _ => &[],
    }
}

/// Help for a method that the item would have had with the other kind of range.
pub fn other_range_hint(ty: &Ty, name: &str) -> Option<String> {
    match ty {
        Ty::Item(ItemType { grouped: false, .. }) if ND_ITEM.contains(&name) => {
            let plain = name.replace("get_global_", "get_");
            let instead =
                if plain == name { String::new() } else { format!("; with a `Range`, use `{plain}`") };
            Some(format!("`{name}` needs a launch with an `NdRange`{instead}"))
        }
        Ty::Item(ItemType { grouped: true, .. }) if ITEM.contains(&name) => {
            Some(format!("with an `NdRange`, use `{}`", name.replace("get_", "get_global_")))
        }
        _ => None,
    }
}

impl Typer<'_> {
    pub(super) fn call_api(&mut self, name: &str, args: Arguments) -> Result<Option<Val>> {
        match name {
            "PrivateArray" => return self.private_array(args).map(Some),
            "AtomicRef" => return self.atomic_ref(args).map(Some),
            "group_barrier" => {
                let [group, scope] = self.take(name, args, ["group", "fence_scope"], 1)?;
                let (_, party) = self.party(name, &group)?;
                let (scope, site) = (self.scope(&scope, party.scope())?, self.barrier_site(party, "barrier"));
                self.b.run(Effect::Barrier { party, scope, site });
            }
            "atomic_fence" => {
                let [order, scope] = self.take(name, args, ["memory_order", "memory_scope"], 2)?;
                let sync = self.sync(&order, &scope)?;
                if sync.order != Order::Relaxed {
                    self.b.run(Effect::Fence(sync));
                }
            }
            "LocalAccessor" | "WorkGroupMemory" => {
                return Err(self
                    .error(format!("a {name} cannot be made in a kernel"))
                    .help("pass it as an argument"));
            }
            _ if name.contains("group") => return self.group_function(name, args),
            _ => return self.intrinsic(name, args),
        }
        Ok(Some(Val::NONE))
    }

    pub(super) fn call_api_method(&mut self, object: &Val, name: &str, mut args: Arguments) -> Result<Val> {
        let item = match &object.ty {
            Ty::Compound(Shape::Atomic(sync), _) => {
                return self.atomic(self.array(&object.members()[0])?, *sync, name, args);
            }
            Ty::Group(item, Party::SubGroup) => return self.sub_group_method(*item, name, args),
            Ty::Item(item) | Ty::Group(item, Party::WorkGroup) => *item,
            other => return Err(self.error(format!("{other} has no method `{name}`"))),
        };
        if name.ends_with("_group") {
            let party = if name == "get_group" { Party::WorkGroup } else { Party::SubGroup };
            return self.take(name, args, [], 0).map(|[]| Val::new(Ty::Group(item, party), &[]));
        }
        let coordinate = match name.split('_').nth(1) {
            Some("local") => Coordinate::Local,
            Some("group") => Coordinate::Group,
            _ => Coordinate::Global,
        };
        let wants_id = name.ends_with("id");
        if name.contains("linear") {
            let [] = self.take(name, args, [], 0)?;
            return Ok(Val::int64(if wants_id {
                self.b.linear_id(item, coordinate)
            } else {
                self.b.linear_range(item, coordinate)
            }));
        }
        args.keywords
            .iter_mut()
            .filter(|(keyword, _)| &**keyword == "idx")
            .for_each(|(keyword, _)| *keyword = "dim".into());
        let [dimension] = self.take(name, args, ["dim"], 1)?;
        let position = self.integer(&dimension, "a dimension")?;
        if let Some(position) =
            self.b.int(position).filter(|position| !(0..item.rank.into()).contains(position))
        {
            return Err(self.error(format!(
                "dimension {position} is out of range for a launch in {}",
                counted(item.rank, "dimension")
            )));
        }
        let along = |axis| {
            Val::int64(if wants_id {
                self.b.id(item, coordinate, axis)
            } else {
                self.b.range(coordinate, axis)
            })
        };
        let values: Vec<_> = (0..item.rank).map(along).collect();
        self.member(&values, &dimension)
    }

    fn private_array(&mut self, args: Arguments) -> Result<Val> {
        let [shape, dtype, fill_zeros] =
            self.take("PrivateArray", args, ["shape", "dtype", "fill_zeros"], 2)?;
        let dtype = self.dtype(&dtype)?;
        let extents = shape
            .spread()
            .into_iter()
            .map(|extent| self.fixed_integer(&extent, "the shape of a PrivateArray"));
        let extents: Vec<_> = extents.collect::<Result<_>>()?;
        let bytes = extents.iter().try_fold(dtype.size() as u64, |bytes, &extent| {
            Some(bytes.saturating_mul(extent.try_into().ok()?))
        });
        let (Some(bytes), Ok(rank @ 0..=64)) = (bytes, u8::try_from(extents.len())) else {
            return Err(
                self.error("the shape of a PrivateArray must be up to 64 extents, none of them negative")
            );
        };
        let mem = self.allocate(0, Memory { space: Space::Private, origin: Origin::Fixed { bytes } });
        let shape = extents.into_iter().map(|extent| self.b.i64(extent)).collect();
        let array = Array::new(
            &mut self.b,
            ArrayType { dtype, rank, layout: Layout::C, space: Space::Private },
            mem,
            shape,
            None,
        );
        let (wanted, zero) = (self.truth(&fill_zeros)?, self.storable(&Val::int(0), dtype)?);
        self.fill_array(&Array { valid: wanted, ..array.clone() }, &zero);
        Ok(array.value())
    }

    fn atomic_ref(&mut self, args: Arguments) -> Result<Val> {
        let names = ["ref", "index", "memory_order", "memory_scope", "address_space"];
        let [target, index, order, scope, space] = self.take("AtomicRef", args, names, 2)?;
        let array = self.array(&target)?;
        let ArrayType { dtype, space: actual, .. } = array.ty;
        if dtype.size() < 4 || dtype.kind() == Kind::Complex {
            return Err(self.error(format!(
                "an AtomicRef needs 32- or 64-bit integers or floats, but this array holds {dtype}"
            )));
        }
        self.require_device_support(ScalarType::Typed(dtype))?;
        // The values are those of `AddressSpace`, in which 4 is GENERIC.
        let (name, value) = match actual {
            Space::Global => ("GLOBAL", 1),
            Space::Local => ("LOCAL", 3),
            Space::Private => {
                return Err(
                    self.error("an AtomicRef cannot refer to a PrivateArray, which no other item sees")
                );
            }
        };
        if self.flag(&space, "AddressSpace")?.is_some_and(|given| given != value && given != 4) {
            return Err(self.error(format!(
                "this array is in AddressSpace.{name}, which `address_space` does not name"
            )));
        }
        let items: Vec<_> = index.spread().into_iter().map(|value| Item { value, span: self.span }).collect();
        let element = self.view(array, &items)?;
        if !element.shape.is_empty() {
            let message = format!(
                "an AtomicRef refers to one element, but its index leaves {}",
                counted(element.shape.len(), "dimension")
            );
            return Err(self.error(message));
        }
        Ok(Val::compound(Shape::Atomic(self.sync(&order, &scope)?), [element.value()]))
    }

    fn atomic(&mut self, element: Array, sync: Sync, method: &str, args: Arguments) -> Result<Val> {
        let dtype = element.ty.dtype;
        let by_kind = |signed, unsigned, float| match dtype.kind() {
            Kind::Float => float,
            Kind::Signed => signed,
            Kind::Bool | Kind::Unsigned | Kind::Complex => unsigned,
        };
        let op = match method {
            "compare_exchange" => return self.compare_exchange(&element, sync, args),
            "load" => AtomicOp::Load,
            "store" => AtomicOp::Store,
            "exchange" => AtomicOp::Exchange,
            "fetch_add" | "fetch_sub" => by_kind(AtomicOp::Add, AtomicOp::Add, AtomicOp::FAdd),
            "fetch_min" => by_kind(AtomicOp::SMin, AtomicOp::UMin, AtomicOp::FMin),
            "fetch_max" => by_kind(AtomicOp::SMax, AtomicOp::UMax, AtomicOp::FMax),
            _ if dtype.kind() == Kind::Float => {
                return Err(self.error(format!("`{method}` needs integers, but this array holds {dtype}")));
            }
            "fetch_and" => AtomicOp::And,
            "fetch_or" => AtomicOp::Or,
            _ => AtomicOp::Xor,
        };
        let names = if op == AtomicOp::Load { &[][..] } else { &["val"] };
        let given = self.match_arguments(method, args, names, names.len())?;
        let mut operands: Vec<_> =
            given.iter().flatten().map(|value| self.atomic_operand(value, dtype)).collect::<Result<_>>()?;
        if method == "fetch_sub" {
            operands[0] = if op == AtomicOp::FAdd {
                self.b.unary(Op::FNeg, operands[0])
            } else {
                self.b.negate(operands[0])
            };
        }
        let old = perform(&mut self.b, &element, op, &operands, sync);
        Ok(old.map_or(Val::NONE, |old| Val::number(ScalarType::Typed(dtype), old)))
    }

    /// As in numba-dpex, the expected value lies in an array, which receives the actual one on failure.
    fn compare_exchange(&mut self, element: &Array, sync: Sync, mut args: Arguments) -> Result<Val> {
        args.keywords
            .iter_mut()
            .filter(|(keyword, _)| &**keyword == "expected_ref")
            .for_each(|(keyword, _)| *keyword = "expected".into());
        let [expected, desired, index] =
            self.take("compare_exchange", args, ["expected", "desired", "expected_idx"], 2)?;
        let dtype = element.ty.dtype;
        if !matches!(expected.ty, Ty::Array(ty, _) if ty.dtype == dtype && ty.rank == 1) {
            let error =
                self.error(format!("`expected` must be a 1-D array of {dtype}, but this is {}", expected.ty));
            return Err(error.help("put the expected value in a PrivateArray of one element"));
        }
        let index = Item { value: if index.is_none() { Val::int(0) } else { index }, span: self.span };
        let mut cell = self.view(self.array(&expected)?, &[index])?;
        let operands = [self.element_or_view(&cell)?.parts[0], self.atomic_operand(&desired, dtype)?];
        let old = perform(&mut self.b, element, AtomicOp::CompareExchange, &operands, sync)
            .expect("it has a result");
        let [seen, wanted] =
            [old, operands[0]].map(|value| self.b.cast(Op::Bitcast, value, Scalar::int(dtype.size())));
        let swapped = self.b.binary(Op::Eq, seen, wanted);
        let failed = self.b.not(swapped);
        cell.valid = self.b.and(cell.valid, failed);
        self.fill_array(&cell, &[old]);
        Ok(self.boolean(swapped))
    }

    fn atomic_operand(&mut self, value: &Val, dtype: DType) -> Result<Value> {
        let ty = self.number_type(value, "the operand of an atomic operation")?;
        if dtype.kind() != Kind::Float && !ty.is_integer() {
            return Err(self
                .error(format!("this array holds {dtype}, but the operand is {ty}"))
                .help("convert it with `int(...)`"));
        }
        self.scalar(value, ScalarType::Typed(dtype))
    }

    fn sync(&mut self, order: &Val, scope: &Val) -> Result<Sync> {
        let order = match self.flag(order, "MemoryOrder")? {
            None => Order::Relaxed,
            // SYCL has no consume order, and acquire is the next stronger.
            Some(2) => Order::Acquire,
            Some(value) => {
                Order::from_repr(value).ok_or_else(|| self.error(format!("{value} is not a MemoryOrder")))?
            }
        };
        Ok(Sync { order, scope: self.scope(scope, Scope::Device)? })
    }

    fn scope(&mut self, scope: &Val, default: Scope) -> Result<Scope> {
        let Some(value) = self.flag(scope, "MemoryScope")? else { return Ok(default) };
        Scope::from_repr(value).ok_or_else(|| self.error(format!("{value} is not a MemoryScope")))
    }

    /// The value of a member of the enum `class`, if one is given.
    fn flag(&mut self, value: &Val, class: &str) -> Result<Option<usize>> {
        match value.as_constant() {
            Some(Constant::None) => Ok(None),
            Some(Constant::Flag { class: actual, .. }) if **actual != *class => {
                Err(self.error(format!("a {class} is needed here, but this is a {actual}")))
            }
            _ => self.fixed_integer(value, &format!("a {class}")).map(|value| Some(value as usize)),
        }
    }
}

fn perform(b: &mut Builder, element: &Array, op: AtomicOp, operands: &[Value], sync: Sync) -> Option<Value> {
    let result = (op != AtomicOp::Store).then_some(element.ty.dtype.stored().into());
    element.access(b, 0, |b, access| {
        b.effect(Effect::Atomic { op, access, operands: operands.into(), sync }, result)
    })
}
