//! Compiles an LLVM module for the host and loads it.
