//! The help for what Python and NumPy allow and a kernel does not.

use super::value::{Shape, Ty};
use crate::{Constant, Kind, ScalarType};

const F_STRING: &str = "use an f-string";
const OWN_INDEX: &str = "work out the index in the array's own shape, or reshape it before the launch";

/// For a construct or a function, named as its error names it.
pub fn unsupported(what: &str) -> Option<&'static str> {
    if let Some(name) = what.strip_prefix("`numpy.").and_then(|name| name.strip_suffix('`')) {
        return numpy(name);
    }
    Some(match what {
        "a list" => "use a tuple, or a PrivateArray",
        "a list comprehension" | "a generator expression" | "the `@` operator" => "write a `for` loop",
        "an `import` statement" => "move it out of the function",
        "a nested function" | "a `lambda`" => "define it outside, as a `@device_func`",
        "a `match` statement" => "use `if` and `elif`",
        "`str`" | "`repr`" | "`format`" => F_STRING,
        _ => return None,
    })
}

/// For an attribute that this kind of value has in Python, or that other kernel languages give it.
pub fn attribute(ty: &Ty, name: &str) -> Option<&'static str> {
    match (ty, name) {
        (Ty::Array(..), _) => numpy(name),
        (Ty::Const(Constant::Str(_)), "format") => Some(F_STRING),
        (Ty::Compound(Shape::Atomic(_), _), "add" | "sub" | "min" | "max" | "xor") => {
            Some("the updates are `fetch_add`, `fetch_sub`, `fetch_min`, `fetch_max` and so on")
        }
        (Ty::Compound(Shape::Tuple(None), _), "max" | "min" | "epsilon") => {
            Some("a float's limits are in `np.finfo(dtype)`")
        }
        (Ty::Number(_), "bit_count") => Some("use `kernel_api.popcount`"),
        (Ty::Number(_), "bit_length") => Some("count the leading zeros with `kernel_api.clz`"),
        (Ty::Number(_), "item") => Some("use the number as it is, or `int(...)` or `float(...)`"),
        _ => None,
    }
}

/// For a value that stands where a number must.
pub fn not_a_number(ty: &Ty) -> Option<&'static str> {
    Some(match ty {
        Ty::Array(array, _) if array.rank == 0 => "an array of no dimensions holds its number at `a[()]`",
        Ty::Array(..) => "a kernel works on single elements, such as `a[i]`",
        Ty::Item(item) if item.grouped => "the item's index is `item.get_global_id(0)`",
        Ty::Item(_) => "the item's index is `item.get_id(0)`",
        Ty::Compound(Shape::Atomic(_), _) => {
            "read it with `load()`, and update it with `fetch_add(...)` and the like"
        }
        Ty::Const(Constant::None) => "a function that ends without `return` gives None",
        _ => return None,
    })
}

/// For an operator, as it is written, that these operands do not have.
pub fn operator(op: &str, sides: [&Ty; 2]) -> Option<&'static str> {
    let has = |kind| sides.iter().any(|side| side.scalar().map(ScalarType::kind) == Some(kind));
    match op {
        "is" | "is not" => Some("`is` takes None and other compile-time values; compare numbers with `==`"),
        "%" if matches!(sides[0], Ty::Const(Constant::Str(_))) => Some(F_STRING),
        "^" if has(Kind::Float) => Some("a power is `**`"),
        "&" | "|" if has(Kind::Float) => {
            Some("it takes integers and bools; join comparisons with `and` and `or`")
        }
        _ => sides.into_iter().find_map(not_a_number),
    }
    .or(has(Kind::Complex).then_some("take `.real`, `.imag` or `abs(...)` of a complex number"))
}

/// For two types that paths disagree on.
pub fn merge(a: &Ty, b: &Ty) -> Option<&'static str> {
    let is_fixed = |ty: &Ty| matches!(ty, Ty::Const(_));
    if a.scalar().is_some() && b.scalar().is_some() {
        Some("no type holds both: cast one of them, with `np.uint64(...)` or `np.int64(...)`")
    } else if [a, b].contains(&&Ty::NONE) {
        Some("None cannot be chosen at run time: use a value such as -1 or `math.inf`, or a separate bool")
    } else {
        (is_fixed(a) && is_fixed(b)).then_some("it cannot be chosen at run time: use it within each branch")
    }
}

/// For a function of NumPy's, or an array's method of the same name.
fn numpy(name: &str) -> Option<&'static str> {
    Some(match name {
        "zeros" | "ones" | "empty" | "full" | "array" | "zeros_like" | "ones_like" | "empty_like"
        | "copy" => "use `kernel_api.PrivateArray`, or pass an array as an argument",
        "sum" | "min" | "max" | "amin" | "amax" | "any" | "all" => {
            "Python's own `sum`, `min`, `max`, `any` and `all` take an array of one dimension"
        }
        "mean" | "prod" | "dot" | "argmin" | "argmax" | "cumsum" | "searchsorted" | "sort" => {
            "write a `for` loop"
        }
        "arange" | "ndindex" => "loop over `range`",
        "reshape" | "ravel" | "flatten" | "flat" => OWN_INDEX,
        "shape" | "ndim" | "size" => "read the array's attribute of that name",
        _ => return None,
    })
}
