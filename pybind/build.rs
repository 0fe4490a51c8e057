//! Keeps the static LLVM's symbols private, so that it can share a process with other copies of LLVM.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,--exclude-libs,ALL");
    // src/debugger.rs replaces two of them.
    println!("cargo::rustc-link-arg=-Wl,--allow-multiple-definition");
}
