"""A JIT compiler for SYCL-style kernels written in Python."""
