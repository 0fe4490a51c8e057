//! A decorated Python function, and that function with the values it captures.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use crate::syntax::{Definition, Name};
use crate::typer::Specialisations;
use crate::{Constant, Declaration};

/// What one use of a decorator made. Two closures of the same `def` are two templates.
#[derive(Debug)]
pub struct Template {
    pub definition: Definition,
    pub role: Role,
    pub options: Options,
    /// The only signatures accepted, unless it is empty.
    pub declarations: Vec<Declaration>,
    pub(crate) specialisations: Specialisations,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Kernel,
    DeviceFunction,
    /// A routine of syclone's own. Errors and faults in it are reported at the user's call.
    Library,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// Check each index.
    pub boundscheck: bool,
    /// Let a multiply and an add fuse.
    pub contract: bool,
    /// Let float arithmetic be reassociated and approximated.
    pub fastmath: bool,
    /// Use the disk cache.
    pub cache: bool,
    /// Give the code line information.
    pub debug: bool,
}

/// A template with the present values of its free names and its defaults.
#[derive(Debug)]
pub struct Function {
    pub template: Arc<Template>,
    /// Every free name of the body. One that is not defined is [`Constant::Unsupported`].
    pub captures: Arc<BTreeMap<Name, Constant>>,
    pub defaults: BTreeMap<Name, Constant>,
    hash: u64,
}

/// Finds the routines that are written in the kernel language, such as complex division.
pub trait Library: Sync {
    /// The routine of this name, if there is one.
    fn routine(&self, name: &str) -> Option<Arc<Function>>;
}

/// What `cache_info()` reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheInfo {
    pub hits: u64,
    pub misses: u64,
    pub disk_hits: u64,
    pub compiles: u64,
}

impl Template {
    pub fn new(definition: Definition, role: Role, options: Options, declarations: Vec<Declaration>) -> Self {
        Self { definition, role, options, declarations, specialisations: Specialisations::default() }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self { boundscheck: true, contract: true, fastmath: false, cache: true, debug: false }
    }
}

impl Function {
    pub fn new(
        template: Arc<Template>,
        captures: BTreeMap<Name, Constant>,
        defaults: BTreeMap<Name, Constant>,
    ) -> Self {
        let hash = FxBuildHasher.hash_one((Arc::as_ptr(&template), &captures, &defaults));
        Self { template, captures: Arc::new(captures), defaults, hash }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
            && Arc::ptr_eq(&self.template, &other.template)
            && self.captures == other.captures
            && self.defaults == other.defaults
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}
