//! Links object files into this process with LLVM's ORC.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jit_core::codegen::{Error, check};
use llvm_sys::core::LLVMCreateMemoryBufferWithMemoryRangeCopy;
use llvm_sys::error::LLVMErrorRef;
use llvm_sys::orc2::lljit::{
    LLVMOrcCreateLLJIT, LLVMOrcLLJITAddObjectFile, LLVMOrcLLJITGetExecutionSession,
    LLVMOrcLLJITMangleAndIntern, LLVMOrcLLJITRef,
};
use llvm_sys::orc2::*;
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSymbol};

use crate::debugger::Registration;
use crate::perf::PerfMap;
use crate::{Host, symbols};

/// A loaded object file. Dropping it unmaps the code.
pub struct Code {
    entry: NonNull<c_void>,
    library: LLVMOrcJITDylibRef,
    registration: Option<Registration>,
}

// SAFETY: the code is immutable, and the rest is used only under the linker's lock.
unsafe impl Send for Code {}
// SAFETY: as above.
unsafe impl Sync for Code {}

impl Code {
    /// The address of the function `kernel`, valid for as long as `self`.
    pub fn entry(&self) -> *const c_void {
        self.entry.as_ptr()
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // perf's map has no times, so an address that it names must never be used again.
        if let Some(linker) = lock().as_mut().filter(|linker| linker.perf_map.is_none()) {
            if let Some(registration) = self.registration.take() {
                // SAFETY: the linker's lock is held.
                unsafe { registration.withdraw() };
            }
            linker.release(self.library);
        }
    }
}

/// Loads what [`compile`](crate::compile) returned, in this process or in an earlier one.
/// `name` is what profilers call it.
///
/// Fails if the object calls a function that this machine's C library lacks.
pub fn load(object: &[u8], name: &str) -> Result<Code, Error> {
    let (offset, size) = find_entry(object).ok_or_else(|| Error("the object file holds no kernel".into()))?;
    let mut slot = lock();
    let linker = match slot.take() {
        Some(linker) => slot.insert(linker),
        None => slot.insert(Linker::new()?),
    };
    let library = linker.acquire();
    let entry = linker.link(library, object).inspect_err(|_| linker.release(library))?;
    let address = entry.as_ptr() as u64;
    linker.perf_map.iter_mut().for_each(|map| map.add(address, size, name));
    // SAFETY: the linker's lock is held.
    let registration = unsafe { Registration::new(object, address - offset) };
    Ok(Code { entry, library, registration })
}

/// Where the function `kernel` starts in its section, and its size.
fn find_entry(object: &[u8]) -> Option<(u64, u64)> {
    let file = ElfFile64::<NativeEndian>::parse(object).ok()?;
    let entry =
        file.symbols().find(|symbol| symbol.is_global() && symbol.name_bytes() == Ok(ENTRY.to_bytes()))?;
    Some((entry.address(), entry.size()))
}

/// The process's ORC session, which is never closed. It does its work on the calling thread.
struct Linker {
    jit: LLVMOrcLLJITRef,
    session: LLVMOrcExecutionSessionRef,
    /// Every object defines `kernel`, so each needs a library of its own. The C API cannot remove a
    /// library, so emptied ones are reused.
    empty: Vec<LLVMOrcJITDylibRef>,
    libraries: usize,
    perf_map: Option<PerfMap>,
}

// SAFETY: an ORC session belongs to no thread.
unsafe impl Send for Linker {}

static LINKER: Mutex<Option<Linker>> = Mutex::new(None);

/// Why linking failed. ORC reports this to the session, and tells a lookup only that it failed.
static CAUSE: Mutex<Option<Error>> = Mutex::new(None);

fn lock() -> MutexGuard<'static, Option<Linker>> {
    LINKER.lock().unwrap_or_else(PoisonError::into_inner)
}

fn cause() -> MutexGuard<'static, Option<Error>> {
    CAUSE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Linker {
    fn new() -> Result<Self, Error> {
        Host::get()?;
        let mut jit = ptr::null_mut();
        // SAFETY: `Host::get` registered the native target, and a null builder asks for the defaults.
        unsafe {
            check(LLVMOrcCreateLLJIT(&mut jit, ptr::null_mut()))?;
            let session = LLVMOrcLLJITGetExecutionSession(jit);
            LLVMOrcExecutionSessionSetErrorReporter(session, record_cause, ptr::null_mut());
            Ok(Self { jit, session, empty: Vec::new(), libraries: 0, perf_map: PerfMap::if_wanted() })
        }
    }

    fn acquire(&mut self) -> LLVMOrcJITDylibRef {
        self.empty.pop().unwrap_or_else(|| {
            self.libraries += 1;
            let name = CString::new(self.libraries.to_string()).unwrap_or_default();
            // SAFETY: the name is new to the session, and the library takes over the generator.
            unsafe {
                let library = LLVMOrcExecutionSessionCreateBareJITDylib(self.session, name.as_ptr());
                let generator = LLVMOrcCreateCustomCAPIDefinitionGenerator(define, ptr::null_mut(), dispose);
                LLVMOrcJITDylibAddGenerator(library, generator);
                library
            }
        })
    }

    fn release(&mut self, library: LLVMOrcJITDylibRef) {
        // SAFETY: the library is this session's, and no `Code` refers to it any more.
        if unsafe { check(LLVMOrcJITDylibClear(library)) }.is_ok() {
            self.empty.push(library);
        }
    }

    fn link(&mut self, library: LLVMOrcJITDylibRef, object: &[u8]) -> Result<NonNull<c_void>, Error> {
        let mut found: Lookup = Ok(0);
        // SAFETY: ORC takes over the buffer and the name. The session has no threads of its own, so
        // `deliver` has written to `found` by the time that the lookup returns.
        unsafe {
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
                object.as_ptr().cast(),
                object.len(),
                ENTRY.as_ptr(),
            );
            check(LLVMOrcLLJITAddObjectFile(self.jit, library, buffer))?;
            let mut order = LLVMOrcCJITDylibSearchOrderElement {
                JD: library,
                JDLookupFlags: LLVMOrcJITDylibLookupFlags::LLVMOrcJITDylibLookupFlagsMatchAllSymbols,
            };
            let mut symbol = LLVMOrcCLookupSetElement {
                Name: LLVMOrcLLJITMangleAndIntern(self.jit, ENTRY.as_ptr()),
                LookupFlags: LLVMOrcSymbolLookupFlags::LLVMOrcSymbolLookupFlagsRequiredSymbol,
            };
            let (kind, result) = (LLVMOrcLookupKind::LLVMOrcLookupKindStatic, (&raw mut found).cast());
            LLVMOrcExecutionSessionLookup(self.session, kind, &mut order, 1, &mut symbol, 1, deliver, result);
        }
        let address = found.map_err(|error| cause().take().unwrap_or(error))?;
        NonNull::new(address as *mut c_void).ok_or_else(|| Error("the kernel was not linked".into()))
    }
}

const ENTRY: &CStr = c"kernel";

type Lookup = Result<LLVMOrcExecutorAddress, Error>;

extern "C" fn deliver(error: LLVMErrorRef, symbols: LLVMOrcCSymbolMapPairs, _: usize, found: *mut c_void) {
    // SAFETY: `link` passed its own `Lookup`, and asked for one symbol, which is there on success.
    unsafe { *found.cast::<Lookup>() = check(error).map(|()| (*symbols).Sym.Address) };
}

extern "C" fn record_cause(_: *mut c_void, error: LLVMErrorRef) {
    // SAFETY: the reporter owns the error.
    *cause() = unsafe { check(error) }.err();
}

/// Defines those of the wanted symbols that this machine has. ORC reports the others.
extern "C" fn define(
    _: LLVMOrcDefinitionGeneratorRef,
    _: *mut c_void,
    _: *mut LLVMOrcLookupStateRef,
    _: LLVMOrcLookupKind,
    library: LLVMOrcJITDylibRef,
    _: LLVMOrcJITDylibLookupFlags,
    wanted: LLVMOrcCLookupSet,
    count: usize,
) -> LLVMErrorRef {
    let mut definitions = Vec::new();
    // SAFETY: `wanted` holds `count` borrowed names. Each is retained for the unit, which takes it over.
    unsafe {
        for name in (0..count).map(|index| (*wanted.add(index)).Name) {
            if let Some(address) = symbols::resolve(CStr::from_ptr(LLVMOrcSymbolStringPoolEntryStr(name))) {
                LLVMOrcRetainSymbolStringPoolEntry(name);
                let exported = LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsExported as u8;
                let flags = LLVMJITSymbolFlags { GenericFlags: exported, TargetFlags: 0 };
                let symbol = LLVMJITEvaluatedSymbol { Address: address as u64, Flags: flags };
                definitions.push(LLVMOrcCSymbolMapPair { Name: name, Sym: symbol });
            }
        }
        LLVMOrcJITDylibDefine(library, LLVMOrcAbsoluteSymbols(definitions.as_mut_ptr(), definitions.len()))
    }
}

extern "C" fn dispose(_: *mut c_void) {}
