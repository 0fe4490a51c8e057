//! Loads and stores.

use inkwell::attributes::AttributeLoc;
use inkwell::types::BasicType;
use inkwell::values::{BasicValue, InstructionOpcode as Code, InstructionValue};
use llvm_sys::LLVMIntPredicate::{self, LLVMIntEQ, LLVMIntNE};

use super::emitter::mangled;
use super::{Lowering, Result, Val, left_over};
use crate::Space;
use crate::codegen::Error;
use crate::ir::{Access, Caching, Inst, Lanes, Origin, Scalar, Type, Value};

const CACHE_LINE: usize = 64;
/// In bytes, like the size of a store that bypasses the caches.
const PREFETCH_DISTANCE: usize = 2048;
const STREAMED_PIECE: usize = 16;

/// The stretch of memory that the lanes of an access lie in.
#[derive(Clone, Copy)]
struct Window {
    lanes: u8,
    stride: i64,
}

impl Window {
    /// How far before the first lane it starts.
    fn lead(self) -> i64 {
        (1 - i64::from(self.lanes)) * self.stride.min(0)
    }

    fn len(self) -> u8 {
        self.lanes * self.stride.unsigned_abs() as u8
    }

    fn place(self, lane: u8) -> u64 {
        (self.lead() + i64::from(lane) * self.stride) as u64
    }

    /// The lane at a place, or else the first of the lanes that follow them all.
    fn lane(self, place: u8) -> u64 {
        (0..self.lanes).find(|&lane| self.place(lane) == place.into()).unwrap_or(self.lanes).into()
    }
}

impl<'c> Lowering<'_, 'c> {
    /// Gives each private array that is used a place on the stack.
    pub(super) fn allocate_private(&mut self) -> Result<()> {
        let mut used = std::collections::BTreeSet::new();
        self.program.body.walk(&mut |inst| {
            if let Inst::Do(_, effect) = inst {
                used.extend(effect.access().map(|access| access.mem));
            }
        });
        for mem in used {
            let memory = self.program.memory(mem);
            if let (Space::Private, Origin::Fixed { bytes }) = (memory.space, memory.origin) {
                let words = self.e.ty(Scalar::I64).array_type(bytes.div_ceil(8).max(1) as u32);
                self.entry.memories.insert(mem, self.e.builder.build_alloca(words, "")?);
            }
        }
        Ok(())
    }

    pub(super) fn load(&mut self, access: &Access, ty: Type) -> Result<Val<'c>> {
        let (address, window) = (self.address(access, ty)?, window(access, ty));
        self.prefetch(access, address, ty, false)?;
        let loaded = self.by_mask(access, ty, false, |this, mask| {
            let Some(window) = window else {
                return this.scattered_load(access, address, ty, mask).map(Some);
            };
            let e = &this.e;
            let whole = mask.is_none()
                && (window.stride.abs() == 1 || this.target.masking_is_slow(ty.scalar.bytes(), false));
            let span = if whole {
                let reach = ty.scalar.times(window.len() + 1 - window.stride.unsigned_abs() as u8);
                let span = e.builder.build_load(e.ty(reach), address.into_pointer_value(), "")?;
                aligned(span.as_instruction_value(), ty).map(|()| span)?
            } else {
                let wide = ty.scalar.times(window.len());
                let operands = [address, this.spaced_mask(window, mask)?, e.constant(wide, 0)];
                this.masked("load", wide, &operands, 0)?
                    .ok_or_else(|| left_over("a load without a result"))?
            };
            if window.stride == 1 {
                Ok(span)
            } else {
                e.shuffle(span, span, ty.lanes, |lane| window.place(lane))
            }
            .map(Some)
        })?;
        loaded.ok_or_else(|| left_over("a load without a result"))
    }

    pub(super) fn store(&mut self, access: &Access, value: Value) -> Result<()> {
        let (ty, value) = (self.program.ty(value), self.value(value)?);
        let (address, window) = (self.address(access, ty)?, window(access, ty));
        self.prefetch(access, address, ty, true)?;
        let stored = self.by_mask(access, ty, true, |this, mask| {
            if access.caching == Caching::Bypass
                && mask.is_none()
                && usize::from(ty.lanes) * ty.scalar.bytes() >= CACHE_LINE / 2
            {
                return this.stream(address, value, ty).map(|()| None);
            }
            let e = &this.e;
            let Some(window) = window else {
                return this.masked(
                    "scatter",
                    ty,
                    &[value, address, mask.unwrap_or(e.constant(ty.of(Scalar::Bool), 1))],
                    1,
                );
            };
            let span = if window.stride == 1 {
                value
            } else {
                e.shuffle(value, value, window.len(), |place| window.lane(place))?
            };
            if mask.is_none() && window.stride.abs() == 1 {
                return aligned(Some(e.builder.build_store(address.into_pointer_value(), span)?), ty)
                    .map(|()| None);
            }
            let mask = this.target.store_mask(e, this.spaced_mask(window, mask)?, ty.scalar)?;
            this.masked("store", ty.scalar.times(window.len()), &[span, address, mask], 1)
        });
        stored.map(drop)
    }

    /// Where an access's window starts, or else the address of each of its lanes.
    pub(super) fn address(&self, access: &Access, ty: Type) -> Result<Val<'c>> {
        let first = self.e.offset(ty.scalar, self.base(access)?, self.value(access.index)?);
        Ok(match (access.lanes, window(access, ty).map_or(0, Window::lead)) {
            (Lanes::Scattered(offsets), _) => self.e.offset(ty.scalar, first, self.value(offsets)?),
            (Lanes::Strided(stride), _) => self.e.offset(ty.scalar, first, self.strides(stride, ty)?),
            (Lanes::Adjacent | Lanes::Spaced(_), 0) => first,
            (Lanes::Adjacent | Lanes::Spaced(_), lead) => {
                self.e.offset(ty.scalar, first, self.e.constant(Scalar::I64, -lead as u64))
            }
        })
    }

    /// How far each lane is from the first, in elements.
    pub(super) fn strides(&self, stride: Value, ty: Type) -> Result<Val<'c>> {
        let (e, wide) = (&self.e, ty.of(Scalar::I64));
        e.binary(Code::Mul, e.splat(self.value(stride)?, wide)?, e.lanes(wide, u64::from))
    }

    /// Does `work` if a scalar guard holds. It gives a value of type `result`, which is otherwise zero.
    pub(super) fn guarded(
        &mut self,
        guard: Value,
        result: Option<Type>,
        work: impl Fn(&mut Self) -> Result<Option<Val<'c>>>,
    ) -> Result<Option<Val<'c>>> {
        if self.program.truth(guard) == Some(true) {
            return work(self);
        }
        let nothing = result.map(|ty| self.e.constant(ty, 0));
        self.choose(self.value(guard)?, None, work, |_| Ok(nothing))
    }

    /// Does an access in the cheapest way that its guard allows. `work` is given no mask if every lane is on.
    fn by_mask(
        &mut self,
        access: &Access,
        ty: Type,
        stores: bool,
        work: impl Fn(&mut Self, Option<Val<'c>>) -> Result<Option<Val<'c>>>,
    ) -> Result<Option<Val<'c>>> {
        if !self.program.ty(access.guard).is_vector() || self.program.truth(access.guard).is_some() {
            return self.guarded(access.guard, (!stores).then_some(ty), |this| work(this, None));
        }
        let mask = self.value(access.guard)?;
        let worth_testing = window(access, ty).is_some() && !self.program.is_leaf(access.guard);
        // An empty store to a page that is not mapped yet takes 100 ns, and leaves it unmapped.
        let skips_empty = worth_testing && stores && self.program.memory(access.mem).space == Space::Global;
        let partly = |this: &mut Self| {
            if !skips_empty {
                return work(this, Some(mask));
            }
            let any = this.compare_mask(LLVMIntNE, mask, 0)?;
            this.choose(any, None, |this| work(this, Some(mask)), |_| Ok(None))
        };
        if !worth_testing || !self.target.masking_is_slow(ty.scalar.bytes(), stores) {
            return partly(self);
        }
        let full = self.compare_mask(LLVMIntEQ, mask, u64::MAX >> (64 - ty.lanes))?;
        self.choose(full, Some(true), |this| work(this, None), partly)
    }

    fn compare_mask(&self, predicate: LLVMIntPredicate, mask: Val<'c>, bits: u64) -> Result<Val<'c>> {
        Ok(self.e.compare(predicate, self.e.mask_bits(mask)?, self.e.constant(Scalar::I64, bits)))
    }

    /// [`Self::either`], for sides that give one value at most.
    fn choose(
        &mut self,
        cond: Val<'c>,
        likely: Option<bool>,
        then: impl Fn(&mut Self) -> Result<Option<Val<'c>>>,
        otherwise: impl Fn(&mut Self) -> Result<Option<Val<'c>>>,
    ) -> Result<Option<Val<'c>>> {
        let side =
            |this: &mut Self, truth| if truth { then(this) } else { otherwise(this) }.map(Vec::from_iter);
        Ok(self.either(cond, likely, side)?.pop())
    }

    fn prefetch(&self, access: &Access, address: Val<'c>, ty: Type, stores: bool) -> Result<()> {
        let (e, Some(window)) = (&self.e, window(access, ty).filter(|_| access.caching == Caching::Prefetch))
        else {
            return Ok(());
        };
        for line in (0..usize::from(window.len()) * ty.scalar.bytes()).step_by(CACHE_LINE) {
            let ahead =
                e.offset(Scalar::I8, address, e.constant(Scalar::I64, (PREFETCH_DISTANCE + line) as u64));
            // Whether it is for a write, that it should stay in every cache, and that it is data.
            let [rw, locality, data] = [stores.into(), 3, 1].map(|operand| e.constant(Scalar::I32, operand));
            e.call_site("llvm.prefetch.p0", None, &[ahead, rw, locality, data])?;
        }
        Ok(())
    }

    /// Stores past the caches if the address allows. NumPy aligns arrays to no more than one piece,
    /// and the processor joins the pieces into whole lines.
    fn stream(&mut self, address: Val<'c>, value: Val<'c>, ty: Type) -> Result<()> {
        let e = &self.e;
        let skew = e.binary(
            Code::And,
            e.cast(Code::PtrToInt, address, e.ty(Scalar::I64))?,
            e.constant(Scalar::I64, STREAMED_PIECE as u64 - 1),
        )?;
        let is_aligned = e.compare(LLVMIntEQ, skew, e.constant(Scalar::I64, 0));
        let side = |this: &mut Self, is_aligned: bool| {
            let (e, lanes) =
                (&this.e, if is_aligned { (STREAMED_PIECE / ty.scalar.bytes()) as u8 } else { ty.lanes });
            for first in (0..ty.lanes).step_by(lanes.into()) {
                let place = e.offset(ty.scalar, address, e.constant(Scalar::I64, first.into()));
                let store = e.builder.build_store(
                    place.into_pointer_value(),
                    e.shuffle(value, value, lanes, |lane| (first + lane).into())?,
                )?;
                aligned(Some(store), ty)?;
                if is_aligned {
                    store.set_alignment(STREAMED_PIECE as u32).map_err(|error| Error(error.to_string()))?;
                    e.annotate(store, "nontemporal", &[e.constant(Scalar::I32, 1).into()])?;
                }
            }
            Ok(Vec::new())
        };
        self.either(is_aligned, None, side).map(drop)
    }

    /// A mask for each place in a window.
    fn spaced_mask(&self, window: Window, mask: Option<Val<'c>>) -> Result<Val<'c>> {
        let [off, on] = [0, 1].map(|bits| self.e.constant(Scalar::Bool.times(window.lanes), bits));
        let mask = mask.unwrap_or(on);
        if window.stride == 1 {
            Ok(mask)
        } else {
            self.e.shuffle(mask, off, window.len(), |place| window.lane(place))
        }
    }

    /// Calls `llvm.masked.<name>`, of whose operands the one at `pointer` is the address.
    pub(super) fn masked(
        &self,
        name: &str,
        ty: Type,
        operands: &[Val<'c>],
        pointer: usize,
    ) -> Result<Option<Val<'c>>> {
        let data = self.e.ty(ty);
        let name = format!("llvm.masked.{name}.{}.{}", mangled(data), mangled(operands[pointer].get_type()));
        let site = self.e.call_site(&name, (pointer == 0).then_some(data), operands)?;
        site.add_attribute(
            AttributeLoc::Param(pointer as u32),
            self.e.attribute("align", ty.scalar.bytes() as u64),
        );
        Ok(site.try_as_basic_value().basic())
    }

    pub(super) fn base(&self, access: &Access) -> Result<Val<'c>> {
        self.entry
            .memories
            .get(&access.mem)
            .map(|&base| base.into())
            .ok_or_else(|| left_over("a memory without an address"))
    }
}

fn window(access: &Access, ty: Type) -> Option<Window> {
    match access.lanes {
        Lanes::Adjacent => Some(Window { lanes: ty.lanes, stride: 1 }),
        Lanes::Spaced(stride) => Some(Window { lanes: ty.lanes, stride: stride.into() }),
        Lanes::Strided(_) | Lanes::Scattered(_) => None,
    }
}

/// Arrays are only known to be aligned to one component.
pub(super) fn aligned(instruction: Option<InstructionValue<'_>>, ty: Type) -> Result<()> {
    let instruction = instruction.ok_or_else(|| left_over("an access that is no instruction"))?;
    instruction.set_alignment(ty.scalar.bytes() as u32).map_err(|error| Error(error.to_string()))
}
