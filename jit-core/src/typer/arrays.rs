//! Arrays and views: their parts, and reading and writing their elements.

use std::sync::Arc;

use super::value::{ARRAY_HEAD, Ty, Val};
use super::{Result, Typer, hints};
use crate::ir::{Access, Builder, Effect, Mem, Op, Scalar, Value};
use crate::{ArrayType, DType, Layout, ScalarType, Space};

/// A view of memory. Offsets and strides count components, so a complex element takes two.
#[derive(Clone)]
pub struct Array {
    pub ty: ArrayType,
    /// The memories that it may lie in. There are several if it came from a merge.
    pub roots: Arc<[Mem]>,
    /// False if an index that led here was out of range. Nothing is then accessed.
    pub valid: Value,
    /// Its position in `roots`.
    pub which: Value,
    pub offset: Value,
    pub shape: Vec<Value>,
    pub strides: Vec<Value>,
}

impl Array {
    /// A whole memory. Without `strides`, the type's layout gives them.
    pub fn new(
        b: &mut Builder,
        ty: ArrayType,
        mem: Mem,
        shape: Vec<Value>,
        strides: Option<Vec<Value>>,
    ) -> Self {
        let strides = strides.unwrap_or_else(|| {
            let mut strides = shape.clone();
            let mut stride = b.i64(components(ty.dtype));
            for step in 0..shape.len() {
                let axis = if ty.layout == Layout::F { step } else { shape.len() - 1 - step };
                strides[axis] = stride;
                stride = b.binary(Op::Mul, stride, shape[axis]);
            }
            strides
        });
        Self {
            ty,
            roots: Arc::new([mem]),
            valid: b.bool(true),
            which: b.i64(0),
            offset: b.i64(0),
            shape,
            strides,
        }
    }

    pub fn value(&self) -> Val {
        let ty = Ty::Array(ArrayType { rank: self.shape.len() as u8, ..self.ty }, self.roots.clone());
        Val::new(ty, &[&[self.valid, self.which, self.offset][..], &self.shape, &self.strides].concat())
    }

    /// The same array, described as one that may lie in any of `roots`.
    pub fn among(self, b: &mut Builder, roots: &Arc<[Mem]>) -> Self {
        let position = |mem: &Mem| roots.iter().position(|root| root == mem).unwrap_or_default() as i64;
        let mut which = b.i64(position(&self.roots[0]));
        for (index, mem) in self.roots.iter().enumerate().skip(1) {
            let (here, there) = (b.with_constant(Op::Eq, self.which, index as i64), b.i64(position(mem)));
            which = b.select(here, there, which);
        }
        Self { roots: roots.clone(), which, ..self }
    }

    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self.ty.layout = match self.ty.layout {
            layout if self.shape.len() < 2 => layout,
            Layout::C => Layout::F,
            Layout::F => Layout::C,
            Layout::A => Layout::A,
        };
        self
    }

    /// The real or the imaginary parts of a complex array.
    pub fn component(self, b: &mut Builder, part: i64) -> Self {
        let ty = ArrayType { dtype: self.ty.dtype.component(), layout: Layout::A, ..self.ty };
        Self { ty, offset: b.with_constant(Op::Add, self.offset, part), ..self }
    }

    /// Moves to position `index` of an axis, and drops that axis.
    pub fn step_into(&mut self, b: &mut Builder, axis: usize, index: Value) {
        let outermost = if self.ty.layout == Layout::F { self.shape.len() - 1 } else { 0 };
        self.shape.remove(axis);
        self.offset = b.mul_add(index, self.strides.remove(axis), self.offset);
        if axis != outermost {
            self.ty.layout = Layout::A;
        } else if self.shape.len() < 2 && self.ty.layout == Layout::F {
            self.ty.layout = Layout::C;
        }
    }

    pub fn size(&self, b: &mut Builder) -> Value {
        let one = b.i64(1);
        self.shape.iter().fold(one, |size, &extent| b.binary(Op::Mul, size, extent))
    }

    /// Does `access` on one component of the first element, in whichever memory it lies, and gives its result.
    pub fn access(
        &self,
        b: &mut Builder,
        part: usize,
        access: impl Fn(&mut Builder, Access) -> Option<Value>,
    ) -> Option<Value> {
        let index = b.with_constant(Op::Add, self.offset, part as i64);
        let mut result = None;
        for (position, &mem) in self.roots.iter().enumerate() {
            let here = if self.roots.len() == 1 {
                b.bool(true)
            } else {
                b.with_constant(Op::Eq, self.which, position as i64)
            };
            let guard = b.and(self.valid, here);
            let element = b.element(mem, index);
            let value = access(b, Access { guard, ..element });
            result = value.map(|value| result.map_or(value, |earlier| b.select(here, value, earlier)));
        }
        result
    }

    fn fill(&self, b: &mut Builder, parts: &[Value]) {
        let Some(&extent) = self.shape.first() else {
            for (part, &value) in parts.iter().enumerate() {
                self.access(b, part, |b, access| b.effect(Effect::Store(access, value), None));
            }
            return;
        };
        let zero = b.i64(0);
        b.count(zero..extent, 1, None, |b, index| {
            let mut inner = self.clone();
            inner.step_into(b, 0, index);
            inner.fill(b, parts);
        });
    }
}

/// The number of components in an element.
pub fn components(dtype: DType) -> i64 {
    (dtype.size() / dtype.component().size()) as i64
}

impl Typer<'_> {
    pub(super) fn array(&self, value: &Val) -> Result<Array> {
        let Ty::Array(ty, roots) = &value.ty else {
            return Err(self.error(format!("an array is needed here, but this is {}", value.ty)));
        };
        let (shape, strides) = value.parts[ARRAY_HEAD..].split_at(ty.rank.into());
        let [valid, which, offset] = [0, 1, 2].map(|part| value.parts[part]);
        Ok(Array {
            ty: *ty,
            roots: roots.clone(),
            valid,
            which,
            offset,
            shape: shape.into(),
            strides: strides.into(),
        })
    }

    /// Reads the element of a view that has no dimensions left. Any other view stays a view.
    pub(super) fn element_or_view(&mut self, view: &Array) -> Result<Val> {
        if !view.shape.is_empty() {
            return Ok(view.value());
        }
        let dtype = view.ty.dtype;
        self.require_device_support(ScalarType::Typed(dtype))?;
        let load = |b: &mut Builder, access| b.effect(Effect::Load(access), Some(dtype.stored().into()));
        let parts = (0..components(dtype) as usize).filter_map(|part| view.access(&mut self.b, part, load));
        let mut element = Val { ty: Ty::Number(ScalarType::Typed(dtype)), parts: parts.collect() };
        if dtype == DType::Bool {
            element.parts[0] = self.b.with_constant(Op::Ne, element.parts[0], 0);
        }
        Ok(element)
    }

    /// The components that storing `value` in an array of `dtype` writes.
    pub(super) fn storable(&mut self, value: &Val, dtype: DType) -> Result<Vec<Value>> {
        if value.ty.scalar().is_none() {
            let error =
                self.error(format!("only a number can be stored in an array, but this is {}", value.ty));
            let several = matches!(value.ty, Ty::Array(..)) || value.as_tuple().is_some();
            return Err(if several {
                error.help("copy the elements in a loop")
            } else {
                error.help_if(hints::not_a_number(&value.ty))
            });
        }
        let mut parts = self.convert(value, ScalarType::Typed(dtype))?.parts.to_vec();
        if dtype == DType::Bool {
            parts[0] = self.b.cast(Op::ZExt, parts[0], Scalar::I8);
        }
        Ok(parts)
    }

    /// Writes what [`Self::storable`] gave to every element of `view`.
    pub(super) fn fill_array(&mut self, view: &Array, parts: &[Value]) {
        view.fill(&mut self.b, parts);
    }

    /// The same bytes, as elements of another type.
    pub(super) fn reinterpret(&mut self, mut array: Array, dtype: DType) -> Result<Val> {
        let (from, to) = (array.ty.dtype, dtype);
        if from.size() == to.size() && components(from) == components(to) {
            array.ty.dtype = dtype;
            return Ok(array.value());
        }
        // Local memory starts aligned for any type; an argument is only known to be aligned for its own.
        let aligned = array.ty.space == Space::Local || to.component().size() <= from.component().size();
        if array.shape.len() != 1
            || array.ty.layout != Layout::C
            || array.ty.space == Space::Private
            || !aligned
        {
            let error = self.error(format!("cannot view {} as {to}", array.value().ty));
            return Err(error
                .help("a view that changes the element size needs a contiguous 1-D array in local memory"));
        }
        let unit = to.component().size() as i64;
        let start = self.b.with_constant(Op::Mul, array.offset, from.component().size() as i64);
        let spare = self.b.with_constant(Op::URem, start, unit);
        let whole = self.b.with_constant(Op::Eq, spare, 0);
        let message = format!("a view as {to} cannot start at byte {{}}, which is not a multiple of {unit}");
        self.check(whole, "ValueError", &message, &[Val::int64(start)]);
        let bytes = self.b.with_constant(Op::Mul, array.shape[0], from.size() as i64);
        array.ty.dtype = dtype;
        array.valid = self.b.and(array.valid, whole);
        array.offset = self.b.with_constant(Op::FloorDiv, start, unit);
        array.shape = vec![self.b.with_constant(Op::UDiv, bytes, to.size() as i64)];
        array.strides = vec![self.b.i64(components(to))];
        Ok(array.value())
    }
}
