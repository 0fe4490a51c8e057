//! Runs LLVM's passes and code generators for the back ends, and turns LLVM's failures into errors.
//!
//! Left alone, LLVM ends the process when it meets code that it cannot compile.

use std::cell::OnceCell;
use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::{iter, ptr, slice, thread};

use inkwell::OptimizationLevel;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, RelocMode, Target, TargetMachine, TargetTriple};
use llvm_sys::bit_reader::LLVMGetBitcodeModuleInContext2;
use llvm_sys::core::*;
use llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use llvm_sys::error_handling::LLVMInstallFatalErrorHandler;
use llvm_sys::linker::LLVMLinkModules2;
use llvm_sys::prelude::{LLVMDiagnosticInfoRef, LLVMModuleRef, LLVMValueRef};
use llvm_sys::support::LLVMParseCommandLineOptions;
use llvm_sys::target_machine::{
    LLVMCodeGenFileType, LLVMTargetMachineEmitToMemoryBuffer, LLVMTargetMachineRef,
};
use llvm_sys::transforms::pass_builder::LLVMRunPasses;
use llvm_sys::{LLVMDiagnosticSeverity, LLVMLinkage};

/// A back end's failure. The message is complete.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// The code generator for one processor. Threads may share it.
pub struct Generator {
    triple: String,
    cpu: String,
    features: String,
    /// A machine builds its instruction tables on first use, and serves one thread at a time.
    idle: Mutex<Vec<Unshared<TargetMachine>>>,
}

pub type Amendment = fn(&Module) -> Result<(), Error>;

impl Generator {
    /// The LLVM target of `triple` must be registered before the generator is used.
    pub fn new(triple: &str, cpu: &str, features: &str) -> Self {
        Self { triple: triple.into(), cpu: cpu.into(), features: features.into(), idle: Mutex::default() }
    }

    /// Gives `module` the processor's triple and data layout.
    pub fn configure(&self, module: &Module) -> Result<(), Error> {
        let machine = self.machine()?;
        module.set_triple(&machine.get_triple());
        module.set_data_layout(&machine.get_target_data().get_data_layout());
        self.idle().push(Unshared(machine));
        Ok(())
    }

    /// Verifies `module`, runs `passes` on it, and returns an object file.
    pub fn object(&self, module: &Module, passes: &CStr) -> Result<Vec<u8>, Error> {
        self.generate(module, passes, |_| Ok(()), LLVMCodeGenFileType::LLVMObjectFile)
    }

    /// Verifies `module`, runs `passes` on it, and returns assembly text.
    pub fn assembly(&self, module: &Module, passes: &CStr) -> Result<String, Error> {
        self.amended_assembly(module, passes, |_| Ok(()))
    }

    /// As [`Self::assembly`], with a change to the module that the passes would have undone.
    pub fn amended_assembly(
        &self,
        module: &Module,
        passes: &CStr,
        amend: Amendment,
    ) -> Result<String, Error> {
        let text = self.generate(module, passes, amend, LLVMCodeGenFileType::LLVMAssemblyFile)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    fn generate(
        &self,
        module: &Module,
        passes: &CStr,
        amend: Amendment,
        kind: LLVMCodeGenFileType,
    ) -> Result<Vec<u8>, Error> {
        self.configure(module)?;
        let machine = self.machine()?;
        let (raw, passes) = (Unshared(machine.as_mut_ptr()), passes.to_owned());
        let output = supervise(module, move |module| {
            let machine = raw.into_inner();
            // SAFETY: `supervise` lends the module, which is not dropped here, and the machine lives until it returns.
            unsafe {
                run_passes(module, &passes, machine)?;
                amend(&ManuallyDrop::new(Module::new(module)))?;
                emit(module, machine, kind)
            }
        })?;
        self.idle().push(Unshared(machine));
        Ok(output)
    }

    fn machine(&self) -> Result<TargetMachine, Error> {
        if let Some(machine) = self.idle().pop() {
            return Ok(machine.into_inner());
        }
        let triple = TargetTriple::create(&self.triple);
        let (level, reloc, model) = (OptimizationLevel::Default, RelocMode::PIC, CodeModel::Small);
        Target::from_triple(&triple)
            .map_err(failure)?
            .create_target_machine(&triple, &self.cpu, &self.features, level, reloc, model)
            .ok_or_else(|| failure(format!("no code generator for {}", self.triple)))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Unshared<TargetMachine>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Verifies `module` and runs `passes` on it, with no knowledge of a processor.
pub fn optimise(module: &Module, passes: &CStr) -> Result<(), Error> {
    let passes = passes.to_owned();
    // SAFETY: `supervise` lends the module, and the machine is optional.
    supervise(module, move |module| unsafe { run_passes(module, &passes, ptr::null_mut()) })
}

/// Copies into `module` the functions that it calls from a bitcode library, and makes them internal.
pub fn link_library(module: &Module, bitcode: &'static [u8]) -> Result<(), Error> {
    // SAFETY: `supervise` lends the module and its context. The library takes over the buffer, and the
    // linker takes over the library.
    supervise(module, move |module| unsafe {
        let buffer =
            LLVMCreateMemoryBufferWithMemoryRange(bitcode.as_ptr().cast(), bitcode.len(), c"".as_ptr(), 0);
        let mut library = ptr::null_mut();
        if LLVMGetBitcodeModuleInContext2(LLVMGetModuleContext(module), buffer, &mut library) != 0 {
            return Err(failure("the library is not bitcode"));
        }
        LLVMSetTarget(library, LLVMGetTarget(module));
        LLVMSetDataLayout(library, LLVMGetDataLayoutStr(module));
        // With this linkage, the body of a function that nothing calls is never even read.
        for function in definitions(library) {
            LLVMSetLinkage(function, LLVMLinkage::LLVMLinkOnceODRLinkage);
        }
        if LLVMLinkModules2(module, library) != 0 {
            return Err(failure("the library does not link"));
        }
        for function in definitions(module) {
            if LLVMGetLinkage(function) == LLVMLinkage::LLVMLinkOnceODRLinkage {
                LLVMSetLinkage(function, LLVMLinkage::LLVMInternalLinkage);
            }
        }
        Ok(())
    })
}

/// Converts the result of a call to LLVM's C API.
///
/// # Safety
///
/// `error` must be null or an error that nothing else has consumed.
pub unsafe fn check(error: LLVMErrorRef) -> Result<(), Error> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the caller hands the error over, and its message is ours to dispose of.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let error = failure(CStr::from_ptr(message).to_string_lossy());
        LLVMDisposeErrorMessage(message);
        Err(error)
    }
}

/// LLVM recurses over long chains of instructions, and callers' stacks may be small.
const STACK_BYTES: usize = 32 << 20;

/// An LLVM object on its way to another thread.
struct Unshared<T>(T);

// SAFETY: LLVM's objects belong to no thread, and this module lets one thread use each at a time.
unsafe impl<T> Send for Unshared<T> {}

impl<T> Unshared<T> {
    fn into_inner(self) -> T {
        self.0
    }
}

thread_local! {
    /// Tells the thread that waits in `supervise` about this thread's fatal error.
    static ON_FATAL_ERROR: OnceCell<Box<dyn Fn(Error)>> = const { OnceCell::new() };
}

/// Verifies `module`, then lends it to `work` on a thread of its own.
///
/// LLVM exits when its fatal error handler returns, and its frames cannot be unwound. So the handler
/// reports the error and puts that thread to sleep for good.
fn supervise<T: Send + 'static>(
    module: &Module,
    work: impl FnOnce(LLVMModuleRef) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    static INSTALL: Once = Once::new();
    // Each of these keeps some pass from taking quadratic time over a long kernel.
    let options = [
        c"syclone",
        c"-grow-region-complexity-budget=200",
        c"-dag-maps-huge-region=200",
        // Processors reorder instructions themselves.
        c"-disable-post-ra",
        // Loads would sink past all the checks that follow them, and leave their addresses to be spilled.
        c"-disable-machine-sink",
        c"-disable-hoisting-to-hotter-blocks=all",
    ]
    .map(CStr::as_ptr);
    // SAFETY: the handler is a plain function, and no pass runs until both calls have returned.
    INSTALL.call_once(|| unsafe {
        LLVMInstallFatalErrorHandler(Some(fatal_error));
        LLVMParseCommandLineOptions(options.len() as _, options.as_ptr(), c"".as_ptr());
    });
    module.verify().map_err(failure)?;

    let (sender, receiver) = mpsc::channel();
    let raw = Unshared(module.as_mut_ptr());
    let mut diagnosed = None::<Error>;
    // SAFETY: the module is alive, and the handler is removed below, before `diagnosed` is read.
    let context = unsafe {
        let context = LLVMGetModuleContext(module.as_mut_ptr());
        LLVMContextSetDiagnosticHandler(context, Some(diagnostic), (&raw mut diagnosed).cast());
        context
    };
    let result = thread::Builder::new()
        .name("syclone-llvm".into())
        .stack_size(STACK_BYTES)
        .spawn(move || report(sender, || work(raw.into_inner())))
        .map_err(failure)
        .and_then(|_detached| receiver.recv().map_err(failure)?);
    // SAFETY: the other thread has stopped using the context.
    unsafe { LLVMContextSetDiagnosticHandler(context, None, ptr::null_mut()) };
    diagnosed.map_or(result, Err)
}

fn report<T: 'static>(sender: Sender<Result<T, Error>>, work: impl FnOnce() -> Result<T, Error>) {
    let on_error = sender.clone();
    ON_FATAL_ERROR.with(|slot| {
        slot.get_or_init(|| Box::new(move |error| drop(on_error.send(Err(error)))));
    });
    drop(sender.send(work()));
}

extern "C" fn fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a C string.
    let error = failure(unsafe { CStr::from_ptr(reason) }.to_string_lossy());
    ON_FATAL_ERROR.with(|slot| match slot.get() {
        Some(report) => {
            report(error);
            loop {
                thread::park();
            }
        }
        None => eprintln!("{error}"),
    });
}

extern "C" fn diagnostic(info: LLVMDiagnosticInfoRef, first_error: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic, and the slot that `supervise` registered.
    unsafe {
        if LLVMGetDiagInfoSeverity(info) == LLVMDiagnosticSeverity::LLVMDSError {
            let error = take_message(LLVMGetDiagInfoDescription(info));
            (*first_error.cast::<Option<Error>>()).get_or_insert(error);
        }
    }
}

/// # Safety
///
/// The caller must have sole use of `module`, and of `machine` unless it is null.
unsafe fn run_passes(
    module: LLVMModuleRef,
    passes: &CStr,
    machine: LLVMTargetMachineRef,
) -> Result<(), Error> {
    let options = PassBuilderOptions::create();
    // SAFETY: by this function's contract.
    unsafe { check(LLVMRunPasses(module, passes.as_ptr(), machine, options.as_mut_ptr())) }
}

/// # Safety
///
/// The caller must have sole use of `module` and `machine`.
unsafe fn emit(
    module: LLVMModuleRef,
    machine: LLVMTargetMachineRef,
    kind: LLVMCodeGenFileType,
) -> Result<Vec<u8>, Error> {
    let (mut message, mut buffer) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: by this function's contract. LLVM sets the message on failure and the buffer on success.
    unsafe {
        if LLVMTargetMachineEmitToMemoryBuffer(machine, module, kind, &mut message, &mut buffer) != 0 {
            return Err(take_message(message));
        }
        let bytes =
            slice::from_raw_parts(LLVMGetBufferStart(buffer).cast(), LLVMGetBufferSize(buffer)).to_vec();
        LLVMDisposeMemoryBuffer(buffer);
        Ok(bytes)
    }
}

/// # Safety
///
/// `module` must be alive.
unsafe fn definitions(module: LLVMModuleRef) -> Vec<LLVMValueRef> {
    let present = |function: LLVMValueRef| (!function.is_null()).then_some(function);
    // SAFETY: by this function's contract.
    unsafe {
        iter::successors(present(LLVMGetFirstFunction(module)), |&last| present(LLVMGetNextFunction(last)))
            .filter(|&function| LLVMIsDeclaration(function) == 0)
            .collect()
    }
}

/// # Safety
///
/// `message` must be a string that LLVM allocated for the caller.
unsafe fn take_message(message: *mut c_char) -> Error {
    // SAFETY: by this function's contract.
    unsafe {
        let error = failure(CStr::from_ptr(message).to_string_lossy());
        LLVMDisposeMessage(message);
        error
    }
}

fn failure(reason: impl ToString) -> Error {
    Error(format!("LLVM failed: {}", reason.to_string().trim_end()))
}
