//! The functions that compiled code may call: libm, libmvec, and the helpers of LLVM's code generator.

use std::ffi::{CStr, CString, c_void};
use std::sync::LazyLock;

use half::f16;
use libloading::Library;

use crate::Host;

/// The symbol of glibc's vector form of a math function, if this machine has one.
///
/// `name` is C's name for the `double` function. The symbol takes and returns vectors of `lanes`
/// floats of `element_bits` each, and exists only for vectors that fill one register.
pub fn vector_function(name: &str, element_bits: u32, lanes: u32) -> Option<String> {
    let bits = element_bits.checked_mul(lanes)?;
    if bits > Host::get().ok()?.vector_bytes * 8 {
        return None;
    }
    // The mangling is that of the architecture's vector function ABI.
    let isa = match bits {
        128 if cfg!(target_arch = "aarch64") => 'n',
        128 => 'b',
        256 => 'd',
        512 => 'e',
        _ => return None,
    };
    let suffix = match element_bits {
        32 => "f",
        64 => "",
        _ => return None,
    };
    ["v", "vv"]
        .into_iter()
        .map(|parameters| format!("_ZGV{isa}N{lanes}{parameters}_{name}{suffix}"))
        .find(|symbol| CString::new(symbol.as_str()).is_ok_and(|symbol| find(&LIBMVEC, &symbol).is_some()))
}

/// The address of a function that an object file leaves undefined.
pub(crate) fn resolve(name: &CStr) -> Option<*const c_void> {
    match name.to_bytes() {
        b"__extendhfsf2" => Some(half_to_float as _),
        b"__truncsfhf2" => Some(float_to_half as _),
        b"__truncdfhf2" => Some(double_to_half as _),
        vector if vector.starts_with(b"_ZGV") => find(&LIBMVEC, name),
        _ => find(&LIBM, name).or_else(|| find(&LIBGCC, name)),
    }
}

/// A search of libm also covers libc. Other libraries in the process may define the same names with
/// other rounding, so the global scope is not searched.
static LIBM: LazyLock<Option<Library>> = LazyLock::new(|| open("libm.so.6"));
static LIBMVEC: LazyLock<Option<Library>> = LazyLock::new(|| open("libmvec.so.1"));
static LIBGCC: LazyLock<Option<Library>> = LazyLock::new(|| open("libgcc_s.so.1"));

fn open(name: &str) -> Option<Library> {
    // SAFETY: these are the system's own libraries, whose initialisers have no preconditions.
    unsafe { Library::new(name) }.ok()
}

fn find(library: &Option<Library>, name: &CStr) -> Option<*const c_void> {
    // SAFETY: only the address is taken, and the library is never closed.
    unsafe { library.as_ref()?.get::<*const c_void>(name) }.ok().map(|symbol| *symbol)
}

// libgcc has these three only since GCC 12. A half travels in the low bits of a float register, so
// `f32` stands in for the type that stable Rust lacks.

extern "C" fn half_to_float(half: f32) -> f32 {
    f16::from_bits(half.to_bits() as u16).to_f32_const()
}

extern "C" fn float_to_half(value: f32) -> f32 {
    f32::from_bits(f16::from_f32_const(value).to_bits().into())
}

extern "C" fn double_to_half(value: f64) -> f32 {
    // `half` ignores the low word, which decides a near tie, so it is folded into the high word.
    let sticky = u64::from(value.to_bits() as u32 != 0) << 32;
    f32::from_bits(f16::from_f64_const(f64::from_bits(value.to_bits() | sticky)).to_bits().into())
}
