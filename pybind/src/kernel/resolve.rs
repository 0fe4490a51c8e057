//! Looks up what a function captures, through its callees, and guards every step on the way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jit_core::syntax::{Name, ParameterKind};
use jit_core::{CaptureId, Constant, Function, Namespace, Role};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule, PyString, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit};
use rustc_hash::FxHashMap;

use super::constant::{self, Literal};
use super::decorated::Decorated;
use super::guard::{Guard, Place};
use super::names::{Usage, WHOLE};
use super::{Budget, Range, refusal, with_stack};
use crate::arrays;
use crate::errors::class_name;
use crate::once::Once;

/// How long a chain of device functions that call each other may be.
const MAX_CALL_DEPTH: usize = 100;

/// A function with its captured values, and what must stay true for those to be current.
pub struct Environment {
    pub function: Arc<Function>,
    /// Every captured array, of the callees too.
    pub arrays: Vec<(CaptureId, Py<PyAny>)>,
    guards: Vec<Guard>,
}

/// What a call of an undecorated function means.
pub enum Plain<'py> {
    Refused,
    /// It is a library routine. The dict maps each function to its `Decorated`.
    Library(Bound<'py, PyDict>),
    /// It is a device function, as in the simulator, where `breakpoint()` is allowed too.
    Simulated(Bound<'py, PyDict>),
}

/// An attribute that a lookup found: the object, the name and the value.
pub type Attribute<'py> = (Bound<'py, PyAny>, Bound<'py, PyString>, Bound<'py, PyAny>);

pub fn resolve<'py>(root: &Bound<'py, Decorated>, plain: &Plain<'py>) -> PyResult<Environment> {
    let (resolver, function) = Resolver::run(root, plain)?;
    Ok(Environment { function, arrays: resolver.arrays, guards: resolver.guards })
}

/// The values of a function's free names, and the attributes that it and its callees read.
pub fn captures<'py>(root: &Bound<'py, Decorated>) -> PyResult<(Bound<'py, PyDict>, Vec<Attribute<'py>>)> {
    let (mut resolver, _) = Resolver::run(root, &Plain::Refused)?;
    let scope = Scope::of(root)?;
    let values = PyDict::new(root.py());
    for name in root.get().parsed(root.py())?.names.free.keys() {
        if let Some(value) = resolver.lookup(&scope, name)? {
            values.set_item(&**name, value)?;
        }
    }
    Ok((values, resolver.attributes))
}

impl Environment {
    #[inline]
    pub fn is_current(&self, py: Python<'_>) -> PyResult<bool> {
        for guard in &self.guards {
            if !guard.holds(py)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.arrays.iter().try_for_each(|(_, array)| visit.call(array))?;
        self.guards.iter().try_for_each(|guard| guard.traverse(visit))
    }
}

impl<'py> Plain<'py> {
    /// The `Decorated` that stands for an undecorated function, unless those are refused.
    pub fn adopt(&self, function: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, Decorated>>> {
        let (adopted, role) = match self {
            Self::Refused => return Ok(None),
            Self::Library(adopted) => (adopted, Role::Library),
            Self::Simulated(adopted) => (adopted, Role::DeviceFunction),
        };
        if let Some(known) = adopted.get_item(function)? {
            return Ok(Some(known.cast_into()?));
        }
        let decorated = Decorated::adopt(function, role)?;
        adopted.set_item(function, &decorated)?;
        Ok(Some(decorated))
    }
}

struct Resolver<'a, 'py> {
    py: Python<'py>,
    plain: &'a Plain<'py>,
    guards: Vec<Guard>,
    /// Where in `guards` each place is.
    guarded: FxHashMap<(usize, usize), usize>,
    arrays: Vec<(CaptureId, Py<PyAny>)>,
    attributes: Vec<Attribute<'py>>,
    /// The functions that are being resolved, outermost first.
    callers: Vec<Bound<'py, Decorated>>,
    resolved: FxHashMap<usize, Arc<Function>>,
    /// The objects whose attributes are being resolved, outermost first.
    holders: Vec<usize>,
    /// The attributes that any of the functions names. An object that is used whole is asked for all.
    named: BTreeSet<Name>,
    /// How many names the first such object was asked for.
    asked: Option<usize>,
    budget: Budget,
}

/// Where a function's free names are looked up.
struct Scope<'py> {
    cells: FxHashMap<String, Bound<'py, PyAny>>,
    globals: Bound<'py, PyDict>,
    builtins: Bound<'py, PyDict>,
}

/// How a value was reached from the function that captures it.
#[derive(Clone, Copy)]
struct Route<'a, 'py> {
    owner: &'a Bound<'py, Decorated>,
    /// As the user would write it, such as `config.sizes[0]`.
    path: &'a str,
    usage: &'a Usage,
    depth: usize,
}

impl<'a, 'py> Resolver<'a, 'py> {
    fn run(root: &Bound<'py, Decorated>, plain: &'a Plain<'py>) -> PyResult<(Self, Arc<Function>)> {
        let mut named = BTreeSet::new();
        loop {
            let mut resolver = Self {
                py: root.py(),
                plain,
                guards: Vec::new(),
                guarded: FxHashMap::default(),
                arrays: Vec::new(),
                attributes: Vec::new(),
                callers: Vec::new(),
                resolved: FxHashMap::default(),
                holders: Vec::new(),
                named,
                asked: None,
                budget: Budget::default(),
            };
            let function = resolver.function(root)?;
            // A callee that was found later may read more from an object that was passed to it.
            if resolver.asked.is_none_or(|asked| asked == resolver.named.len()) {
                return Ok((resolver, function));
            }
            named = resolver.named;
        }
    }

    fn function(&mut self, owner: &Bound<'py, Decorated>) -> PyResult<Arc<Function>> {
        if let Some(function) = self.resolved.get(&owner.as_ptr().addr()) {
            return Ok(function.clone());
        }
        let parsed = owner.get().parsed(self.py)?;
        self.named.extend(parsed.names.attributes.iter().cloned());
        self.callers.push(owner.clone());
        let holders = std::mem::take(&mut self.holders);

        let scope = Scope::of(owner)?;
        let mut captures = BTreeMap::new();
        for (name, usage) in &parsed.names.free {
            let constant = match self.lookup(&scope, name)? {
                Some(value) => self.capture(&value, owner, name, usage)?,
                None => refusal::undefined(
                    name,
                    scope.names().chain(parsed.names.locals.iter().map(Name::to_string)),
                ),
            };
            captures.insert(name.clone(), constant);
        }
        let mut defaults = BTreeMap::new();
        for (name, value) in self.defaults(owner)? {
            let constant = self.capture(&value, owner, &name, &WHOLE)?;
            defaults.insert(name, constant);
        }

        self.holders = holders;
        self.callers.pop();
        let function = owner.get().intern(Function::new(parsed.template.clone(), captures, defaults));
        self.resolved.insert(owner.as_ptr().addr(), function.clone());
        Ok(function)
    }

    fn lookup(&mut self, scope: &Scope<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        if let Some(cell) = scope.cells.get(name) {
            return self.read(Place::Cell(cell.clone().unbind()));
        }
        match self.entry(&scope.globals, name)? {
            None => self.entry(&scope.builtins, name),
            found => Ok(found),
        }
    }

    fn defaults(&mut self, owner: &Bound<'py, Decorated>) -> PyResult<Vec<(Name, Bound<'py, PyAny>)>> {
        let function = owner.get().function.bind(self.py);
        let parameters = &owner.get().parsed(self.py)?.template.definition.parameters;
        let mut defaults = Vec::new();
        // A function without defaults needs no guard: gaining one changes no call that compiles.
        if !function.getattr("__defaults__")?.is_none()
            && let Some(values) = self.attribute(function, "__defaults__")?
        {
            let positional = parameters.iter().filter(|parameter| {
                matches!(parameter.kind, ParameterKind::PositionalOnly | ParameterKind::Ordinary)
            });
            let names = positional.rev().map(|parameter| parameter.name.clone());
            defaults.extend(names.zip(values.cast_into::<PyTuple>()?.iter().rev()));
        }
        if !function.getattr("__kwdefaults__")?.is_none()
            && let Some(values) = self.attribute(function, "__kwdefaults__")?
        {
            for parameter in
                parameters.iter().filter(|parameter| parameter.kind == ParameterKind::KeywordOnly)
            {
                let value = self.entry(values.cast()?, &parameter.name)?;
                defaults.extend(value.map(|value| (parameter.name.clone(), value)));
            }
        }
        Ok(defaults)
    }

    /// Each name has its own budget, so that only the one that is too large is refused.
    fn capture(
        &mut self,
        value: &Bound<'py, PyAny>,
        owner: &Bound<'py, Decorated>,
        name: &str,
        usage: &Usage,
    ) -> PyResult<Constant> {
        let outer = std::mem::take(&mut self.budget);
        let constant = self.value(value, Route { owner, path: name, usage, depth: 0 });
        self.budget = outer;
        constant
    }

    fn value(&mut self, value: &Bound<'py, PyAny>, route: Route<'_, 'py>) -> PyResult<Constant> {
        let Route { path, usage, .. } = route;
        if let Err(limit) = self.budget.spend(route.depth) {
            return Ok(refusal::new(format!("`{path}` {limit}"), Some("pass the data as an array")));
        }
        // `Mode.FAST.value` needs the member as an object, not as its number.
        if value.is_instance_of::<PyModule>() || (!usage.whole && constant::is_member(value)?) {
            return self.namespace(value, route);
        }
        if let Some(constant) = constant::plain(value)? {
            if let Constant::Str(text) = &constant {
                self.named.insert(text.clone());
            }
            return Ok(constant);
        }
        if let Ok(literal) = value.cast_exact::<Literal>() {
            return self.value(literal.get().value.bind(self.py), route);
        }
        if let Ok(callee) = value.cast::<Decorated>() {
            return self.callee(callee, path);
        }
        if let Ok(tuple) = value.cast::<PyTuple>() {
            return self.tuple(tuple, route);
        }
        if usage.whole && value.is_exact_instance_of::<Range>() {
            return self.tuple(&self.py.get_type::<PyTuple>().call1((value,))?.cast_into()?, route);
        }
        if let Some(constant) = constant::named(value)? {
            return Ok(self.builtin(constant));
        }
        if is_function(value)? {
            return match self.plain.adopt(value)? {
                Some(callee) => self.callee(&callee, path),
                None => refusal::plain_function(value, path),
            };
        }
        if let Some(constant) = self.array(value, route)? {
            return Ok(constant);
        }
        // An object that can be called may still hold values, as a model holds its sizes.
        match refusal::unusable(value, path)? {
            Some(refusal) if usage.whole || !value.is_callable() => Ok(refusal),
            _ => self.namespace(value, route),
        }
    }

    fn builtin(&self, constant: Constant) -> Constant {
        match (&constant, self.plain) {
            // To the typer, both are calls that give nothing.
            (Constant::Builtin(name), Plain::Simulated(_)) if &**name == "builtins.breakpoint" => {
                Constant::Builtin("builtins.print".into())
            }
            (Constant::Builtin(name), _) if &**name == "builtins.breakpoint" => refusal::new(
                "`breakpoint()` works only in the simulator".to_owned(),
                Some("launch with `kernel_api.call_kernel`, or set SYCLONE_DEVICE=simulator"),
            ),
            _ => constant,
        }
    }

    fn callee(&mut self, callee: &Bound<'py, Decorated>, path: &str) -> PyResult<Constant> {
        Ok(if callee.get().role == Role::Kernel {
            refusal::new(
                format!("`{path}` is a kernel, which only the host can launch"),
                Some("decorate the code that is shared with `@syclone.device_func`"),
            )
        } else if self.callers.iter().any(|caller| caller.is(callee)) {
            refusal::new(
                format!("this call of `{path}` is recursive, and recursion is not supported"),
                Some("use a loop, with a `PrivateArray` as its stack if it needs one"),
            )
        } else if self.callers.len() > MAX_CALL_DEPTH {
            refusal::new(
                format!("calls are nested more than {MAX_CALL_DEPTH} deep, which is the limit"),
                None,
            )
        } else {
            Constant::Function(with_stack(|| self.function(callee))?)
        })
    }

    fn tuple(&mut self, tuple: &Bound<'py, PyTuple>, route: Route<'_, 'py>) -> PyResult<Constant> {
        let mut items = Vec::new();
        for (index, item) in tuple.iter().enumerate() {
            let path = format!("{}[{index}]", route.path);
            items.push(
                self.value(&item, Route { path: &path, usage: &WHOLE, depth: route.depth + 1, ..route })?,
            );
            if self.budget.is_spent() {
                return self.value(tuple, route);
            }
        }
        Ok(Constant::Tuple(items.into(), constant::record_of(tuple)?))
    }

    fn array(&mut self, value: &Bound<'py, PyAny>, route: Route<'_, 'py>) -> PyResult<Option<Constant>> {
        if value.is_instance_of::<PyType>() {
            return Ok(None);
        }
        match arrays::view(value) {
            Ok(view) => Ok(view.map(|_| {
                let id = route.owner.get().capture_id(route.path);
                self.arrays.push((id, value.clone().unbind()));
                Constant::Array(id)
            })),
            Err(error) if error.is_instance_of::<PyException>(self.py) => Ok(Some(refusal::new(
                format!("`{}` cannot be used: {}", route.path, error.value(self.py)),
                None,
            ))),
            Err(error) => Err(error),
        }
    }

    fn namespace(&mut self, object: &Bound<'py, PyAny>, route: Route<'_, 'py>) -> PyResult<Constant> {
        let Route { path, usage, .. } = route;
        let module = object.cast::<PyModule>().ok();
        let (description, builtins) = match (module, object.cast::<PyType>()) {
            (Some(module), _) => {
                let prefix = self.py.import("syclone._builtins")?.call_method1("prefix_of", (module,))?;
                let name = module.name().map_or_else(|_| path.to_owned(), |name| name.to_string());
                (format!("the module `{name}`"), prefix.extract::<Option<String>>()?.map(Name::from))
            }
            (None, Ok(class)) => (format!("the class `{}`", class.name()?), None),
            (None, Err(_)) => (format!("`{path}` (of class {})", class_name(object)), None),
        };

        let mut wanted: BTreeMap<Name, &Usage> =
            usage.attributes.iter().map(|(name, usage)| (name.clone(), usage)).collect();
        if usage.whole && !self.holders.contains(&object.as_ptr().addr()) {
            self.asked.get_or_insert(self.named.len());
            wanted.extend(self.named.iter().map(|name| (name.clone(), &WHOLE)));
        }
        self.holders.push(object.as_ptr().addr());
        let mut attributes = BTreeMap::new();
        for (name, inner) in wanted {
            let spelt_out = usage.attributes.contains_key(&name);
            let found = match module {
                Some(module) => match self.entry(&module.dict(), &name)? {
                    // A module's `__getattr__` may warn or import, so it is not asked on a guess.
                    None if spelt_out => self.attribute(object, &name)?,
                    found => found,
                },
                None => self.attribute(object, &name)?,
            };
            let constant = match found {
                Some(value) => {
                    self.attributes.push((object.clone(), PyString::new(self.py, &name), value.clone()));
                    let path = format!("{path}.{name}");
                    self.value(&value, Route { path: &path, usage: inner, depth: route.depth + 1, ..route })?
                }
                None if spelt_out => refusal::missing_attribute(object, &description, &name)?,
                None => continue,
            };
            attributes.insert(name, constant);
        }
        self.holders.pop();
        Ok(Constant::Namespace(Arc::new(Namespace { description, builtins, attributes })))
    }

    fn entry(&mut self, dict: &Bound<'py, PyDict>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.read(Place::Entry(dict.clone().unbind(), PyString::intern(self.py, name).unbind()))
    }

    fn attribute(&mut self, object: &Bound<'py, PyAny>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.read(Place::Attribute(object.clone().unbind(), PyString::intern(self.py, name).unbind()))
    }

    /// A place is read once, so that the guard and the constant agree even if a thread rebinds it.
    fn read(&mut self, place: Place) -> PyResult<Option<Bound<'py, PyAny>>> {
        let key = place.key();
        let index = match self.guarded.get(&key) {
            Some(&index) => index,
            None => {
                let found = place.read(self.py)?.map(Bound::unbind);
                self.guards.push(Guard { place, found });
                *self.guarded.entry(key).or_insert(self.guards.len() - 1)
            }
        };
        Ok(self.guards[index].found.as_ref().map(|found| found.bind(self.py).clone()))
    }
}

impl<'py> Scope<'py> {
    fn of(owner: &Bound<'py, Decorated>) -> PyResult<Self> {
        let function = owner.get().function.bind(owner.py());
        let names: Vec<String> = function.getattr("__code__")?.getattr("co_freevars")?.extract()?;
        let cells: Option<Vec<Bound<'py, PyAny>>> = function.getattr("__closure__")?.extract()?;
        Ok(Self {
            cells: names.into_iter().zip(cells.unwrap_or_default()).collect(),
            globals: function.getattr("__globals__")?.cast_into()?,
            builtins: function.getattr("__builtins__")?.cast_into()?,
        })
    }

    fn names(&self) -> impl Iterator<Item = String> {
        let entries = self.globals.keys().into_iter().chain(self.builtins.keys());
        entries.filter_map(|key| key.extract().ok()).chain(self.cells.keys().cloned())
    }
}

pub fn is_function(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    static FUNCTION: Once<Py<PyType>> = Once::new();
    Ok(value.is_exact_instance(FUNCTION.import(value.py(), "types", "FunctionType")?))
}
