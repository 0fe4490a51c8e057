//! Links the parts of LLVM that the compiler uses, statically.

use std::process::Command;

const COMPONENTS: [&str; 6] = ["native", "nvptx", "orcjit", "passes", "irreader", "linker"];

fn main() {
    let config = |args: &[&str]| {
        let output = Command::new("llvm-config-22").args(args).output().expect("LLVM 22 is installed");
        String::from_utf8(output.stdout).expect("llvm-config prints UTF-8")
    };
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-search=native={}", config(&["--libdir"]).trim());
    for flag in config(&[&["--link-static", "--libs"][..], &COMPONENTS].concat()).split_whitespace() {
        println!("cargo::rustc-link-lib=static:-bundle={}", flag.trim_start_matches("-l"));
    }
    println!("cargo::rustc-link-lib=static:-bundle=z");
    println!("cargo::rustc-link-lib=static:-bundle=zstd");
    println!("cargo::rustc-link-lib=dylib=stdc++");
}
