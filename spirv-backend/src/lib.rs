//! Translates an LLVM module to SPIR-V.
