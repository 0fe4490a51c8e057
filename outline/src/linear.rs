//! An index as a sum of terms.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Term {
    One,
    /// The variable of one of the parallel loops.
    Axis(usize),
    /// A value that the loop does not change, by its number among the inputs.
    Input(usize),
    /// A product with such a variable, as the `i * width` of a flattened index, and its spelling.
    Scaled(usize, String),
    /// Anything else, by its spelling.
    Varying(String),
}

/// The coefficient of each term. None is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Linear(BTreeMap<Term, i64>);

impl Linear {
    pub fn of(term: Term) -> Self {
        Self(BTreeMap::from([(term, 1)]))
    }

    /// `self + factor * other`, unless that overflows.
    pub fn plus(mut self, factor: i64, other: &Self) -> Option<Self> {
        for (term, coefficient) in &other.0 {
            let sum = self.0.entry(term.clone()).or_default();
            *sum = sum.checked_add(coefficient.checked_mul(factor)?)?;
        }
        self.0.retain(|_, coefficient| *coefficient != 0);
        Some(self)
    }

    pub fn terms(&self) -> impl Iterator<Item = (&Term, i64)> {
        self.0.iter().map(|(term, &coefficient)| (term, coefficient))
    }

    pub fn constant(&self) -> Option<i64> {
        self.0.keys().all(|term| *term == Term::One).then(|| self.0.values().sum())
    }

    /// Whether every iteration has the same value.
    pub fn is_fixed(&self) -> bool {
        self.0.keys().all(|term| matches!(term, Term::One | Term::Input(_)))
    }

    /// Whether this is certain to differ between any two iterations that differ along `axis`.
    pub fn identifies(&self, axis: usize) -> bool {
        let moving = self.0.keys().filter(|term| !matches!(term, Term::One | Term::Input(_)));
        moving.eq([&Term::Axis(axis)])
    }

    /// Whether this is written so as to differ along `axis`, as `i * width + j` is along both.
    pub fn separates(&self, axis: usize) -> bool {
        let is_stride = |(term, coefficient): (&Term, i64), along: &dyn Fn(usize) -> bool| match *term {
            Term::Axis(own) => along(own) && coefficient.unsigned_abs() > 1,
            Term::Scaled(own, _) => along(own),
            Term::One | Term::Input(_) | Term::Varying(_) => false,
        };
        self.identifies(axis)
            || self.terms().any(|term| is_stride(term, &|own| own == axis))
            || (self.0.contains_key(&Term::Axis(axis)) && self.terms().any(|term| is_stride(term, &|_| true)))
    }
}
