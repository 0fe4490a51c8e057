//! Which names a function's body reads from outside, and which of their attributes.

use std::collections::{BTreeMap, BTreeSet};

use jit_core::Constant;
use jit_core::syntax::{Expr, ExprKind, Name};

#[derive(Default)]
pub struct Names {
    pub free: BTreeMap<Name, Usage>,
    /// Parameters and assigned names.
    pub locals: BTreeSet<Name>,
    /// Every attribute that the body names, on anything, and every string that `getattr` could be given.
    pub attributes: BTreeSet<Name>,
}

/// How a function uses a captured value.
#[derive(Default)]
pub struct Usage {
    /// The value itself is assigned, passed or called, so any of its attributes may be read later.
    pub whole: bool,
    pub attributes: BTreeMap<Name, Usage>,
}

/// The usage of a value that has no name of its own, such as an item of a tuple.
pub static WHOLE: Usage = Usage { whole: true, attributes: BTreeMap::new() };

impl Names {
    pub fn assign(&mut self, name: &Name) {
        self.locals.insert(name.clone());
    }

    /// Notes an expression, without its operands, that is not itself the base of an attribute.
    pub fn read(&mut self, mut expr: &Expr) {
        if let ExprKind::Constant(Constant::Str(text)) = &expr.kind {
            self.attributes.insert(text.clone());
        }
        let mut chain = Vec::new();
        while let ExprKind::Attribute { value, name } = &expr.kind {
            self.attributes.insert(name.clone());
            chain.push(name);
            expr = value;
        }
        if let ExprKind::Name(name) = &expr.kind {
            let root = self.free.entry(name.clone()).or_default();
            chain
                .into_iter()
                .rfold(root, |usage, name| usage.attributes.entry(name.clone()).or_default())
                .whole = true;
        }
    }

    /// Drops the names that turned out to be local.
    pub fn finish(mut self) -> Self {
        self.free.retain(|name, _| !self.locals.contains(name));
        self
    }
}
