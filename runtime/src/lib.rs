//! SYCL's object model over a small driver trait.
