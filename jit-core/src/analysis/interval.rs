//! Interval arithmetic on machine integers.

use crate::ir::{Op, Scalar};

/// The values that an integer can take, read as signed. A bool's are 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub lo: i64,
    pub hi: i64,
}

impl Interval {
    pub const TRUE: Self = Self::exactly(1);
    pub const FALSE: Self = Self::exactly(0);

    pub const fn exactly(value: i64) -> Self {
        Self { lo: value, hi: value }
    }

    pub fn any(ty: Scalar) -> Self {
        let hi = (ty.ones() >> 1) as i64;
        if ty == Scalar::Bool { Self { lo: 0, hi: 1 } } else { Self { lo: !hi, hi } }
    }

    /// The results between `lo` and `hi`, once they have wrapped to `ty`.
    pub fn wrapping(ty: Scalar, lo: i128, hi: i128) -> Self {
        let [low, high] =
            [lo, hi].map(|bound| if ty == Scalar::Bool { bound as i64 & 1 } else { ty.signed(bound as u64) });
        if hi.checked_sub(lo) == Some(i128::from(high) - i128::from(low)) {
            Self { lo: low, hi: high }
        } else {
            Self::any(ty)
        }
    }

    pub fn union(self, other: Self) -> Self {
        Self { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    /// The part between `lo` and `hi`. If there is none, the code in question cannot run, and any answer is right.
    pub fn clipped(self, lo: i64, hi: i64) -> Self {
        let clipped = Self { lo: self.lo.max(lo), hi: self.hi.min(hi) };
        if clipped.lo <= clipped.hi { clipped } else { self }
    }

    pub fn within(self, lo: i64, hi: i64) -> bool {
        lo <= self.lo && self.hi <= hi
    }

    pub fn signed(self) -> (i128, i128) {
        (self.lo.into(), self.hi.into())
    }

    pub fn unsigned(self, ty: Scalar) -> (i128, i128) {
        let read = |bound: i64| i128::from(bound as u64 & ty.ones());
        if self.lo < 0 && self.hi >= 0 { (0, ty.ones().into()) } else { (read(self.lo), read(self.hi)) }
    }

    /// What `op` can give in type `to`, for operands of type `from`. `Select` is left to the caller.
    pub fn apply(op: Op, from: Scalar, to: Scalar, a: Self, b: Self) -> Self {
        let ((al, ah), (bl, bh)) = (a.signed(), b.signed());
        let ((ual, uah), (ubl, ubh)) = (a.unsigned(from), b.unsigned(from));
        let corners = |f: fn(i128, i128) -> i128, (bl, bh): (i128, i128)| {
            let all = [f(al, bl), f(al, bh), f(ah, bl), f(ah, bh)];
            (all.into_iter().fold(i128::MAX, i128::min), all.into_iter().fold(i128::MIN, i128::max))
        };
        let decided = |always: bool, never: bool| (i128::from(always), i128::from(!never));
        // Every bit up to the highest that either can have.
        let filled = (1 << (128 - (uah | ubh).leading_zeros())) - 1;
        let shifts = bl >= 0 && bh < from.bits().into();
        let (same, apart) = (al == ah && a == b, ah < bl || bh < al);
        let (lo, hi) = match op {
            Op::Add => (al + bl, ah + bh),
            Op::Sub => (al - bh, ah - bl),
            Op::Mul => corners(|x, y| x * y, (bl, bh)),
            Op::AddSat => {
                let (least, most) = Self::any(to).signed();
                ((al + bl).clamp(least, most), (ah + bh).clamp(least, most))
            }
            Op::FloorDiv if bl > 0 => corners(i128::div_euclid, (bl, bh)),
            Op::FloorMod if al >= 0 && ah < bl => (al, ah),
            Op::FloorMod if bl > 0 => (0, if al >= 0 { ah.min(bh - 1) } else { bh - 1 }),
            Op::UDiv if ubl > 0 => (ual / ubh, uah / ubl),
            Op::URem if ubl > 0 => (0, uah.min(ubh - 1)),
            Op::And if to == Scalar::Bool => (al & bl, ah & bh),
            Op::And => (0, uah.min(ubh)),
            Op::Or => (ual.max(ubl), filled),
            Op::Xor if to == Scalar::Bool && al == ah && bl == bh => (al ^ bl, al ^ bl),
            Op::Xor if b == Self::exactly(-1) => (!ah, !al),
            Op::Xor => (0, filled),
            Op::Shl if shifts => corners(|x, y| x << y, (bl, bh)),
            Op::AShr if shifts => corners(|x, y| x >> y, (bl, bh)),
            Op::AShr => (al.min(0), ah.max(0)),
            Op::LShr if shifts => (ual >> bh, uah >> bl),
            Op::LShr => (0, uah),
            Op::SMin => (al.min(bl), ah.min(bh)),
            Op::SMax => (al.max(bl), ah.max(bh)),
            Op::UMin => (ual.min(ubl), uah.min(ubh)),
            Op::UMax => (ual.max(ubl), uah.max(ubh)),
            Op::Wrap if al >= 0 => (al, ah),
            Op::Wrap if ah < 0 => (al + bl, ah + bh),
            Op::Wrap => ((al + bl).min(0), ah.max(bh - 1)),
            Op::Eq => decided(same, apart),
            Op::Ne => decided(apart, same),
            Op::SLt => decided(ah < bl, al >= bh),
            Op::SLe => decided(ah <= bl, al > bh),
            Op::ULt => decided(uah < ubl, ual >= ubh),
            Op::ULe => decided(uah <= ubl, ual > ubh),
            Op::SExt if from == Scalar::Bool => (-ah, -al),
            Op::Trunc | Op::SExt | Op::Extend => (al, ah),
            Op::ZExt => (ual, uah),
            // Any value is a safe answer for whatever is left.
            _ => return Self::any(to),
        };
        Self::wrapping(to, lo, hi)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::evaluate;

    #[test]
    fn every_result_lies_in_its_interval() {
        use Op::*;
        let bounds = [-128, -127, -9, -1, 0, 1, 2, 7, 8, 100, 127];
        let intervals = || {
            bounds.iter().flat_map(|&lo| {
                bounds.iter().filter(move |&&hi| hi >= lo).map(move |&hi| Interval { lo, hi })
            })
        };
        let samples = |interval: Interval| {
            bounds
                .into_iter()
                .chain([-50, 3, 5, 64])
                .filter(move |&x| Interval::exactly(x).within(interval.lo, interval.hi))
        };
        let ops = [
            Add, Sub, Mul, AddSat, FloorDiv, FloorMod, UDiv, URem, And, Or, Xor, Shl, LShr, AShr, SMin, SMax,
            UMin, UMax, Wrap, Eq, Ne, SLt, SLe, ULt, ULe, SExt, ZExt,
        ];
        for (op, a, b) in
            ops.into_iter().flat_map(|op| intervals().flat_map(move |a| intervals().map(move |b| (op, a, b))))
        {
            let to = if op.compares() {
                Scalar::Bool
            } else if op.arity() == 1 {
                Scalar::I16
            } else {
                Scalar::I8
            };
            let Interval { lo, hi } = Interval::apply(op, Scalar::I8, to, a, b);
            for (x, y) in samples(a).flat_map(|x| samples(b).map(move |y| (x, y))) {
                let Some(bits) = evaluate(op, Scalar::I8, to, [x as u8 as u64, y as u8 as u64, 0]) else {
                    continue;
                };
                let result = if to == Scalar::Bool { bits as i64 } else { to.signed(bits) };
                assert!(
                    (lo..=hi).contains(&result),
                    "{op:?}({x}, {y}) = {result}, outside {lo}..={hi} for {a:?}, {b:?}"
                );
            }
        }
    }
}
