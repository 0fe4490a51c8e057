//! The two symbols that a debugger looks for in a program that compiles code.
//!
//! They take the place of LLVM's, which are private, and so have no name once the library is stripped.

use dispatch::DebuggerDescriptor;

#[unsafe(no_mangle)]
static mut __jit_debug_descriptor: DebuggerDescriptor = DebuggerDescriptor::EMPTY;

/// An empty body could be merged with any other, and the debugger's breakpoint with it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    std::hint::black_box(&raw const __jit_debug_descriptor);
}
