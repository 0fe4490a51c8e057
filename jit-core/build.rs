//! Links the parts of LLVM that the compiler uses, statically, and identifies this build of the compiler.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const COMPONENTS: [&str; 6] = ["native", "nvptx", "orcjit", "passes", "irreader", "linker"];

/// Everything that decides what code a kernel becomes, from the workspace's root.
const SOURCES: [&str; 6] =
    ["Cargo.lock", "jit-core/src", "cpu-backend/src", "spirv-backend/src", "ptx-backend/src", "dispatch/src"];

const PREFIX: &str = "LLVM_SYS_221_PREFIX";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed={PREFIX}");
    let Some((config, version)) = find_llvm() else {
        println!(
            "cargo::error=syclone needs LLVM 22 with its static libraries, and found no llvm-config for it."
        );
        println!("cargo::error=On Debian: apt-get install llvm-22-dev zlib1g-dev libzstd-dev g++");
        println!(
            "cargo::error=Elsewhere, install LLVM 22 and set {PREFIX} to the folder that holds bin/llvm-config."
        );
        return Ok(());
    };
    link(&config)?;

    let mut hasher = DefaultHasher::new();
    for source in SOURCES.map(|source| Path::new("..").join(source)) {
        println!("cargo::rerun-if-changed={}", source.display());
        hash_tree(&source, &mut hasher)?;
    }
    println!("cargo::rustc-env=SYCLONE_BUILD_ID=llvm{version}-{:016x}", hasher.finish());
    Ok(())
}

/// Looks where llvm-sys's own build script does: under the prefix if one is set, else on the `PATH`.
fn find_llvm() -> Option<(PathBuf, String)> {
    let folder = env::var_os(PREFIX).map(|prefix| Path::new(&prefix).join("bin")).unwrap_or_default();
    ["llvm-config-22", "llvm-config22", "llvm-config"].into_iter().find_map(|name| {
        let config = folder.join(name);
        let version = ask(&config, &["--version"]).ok()?;
        version.starts_with("22.").then_some((config, version))
    })
}

fn link(config: &Path) -> io::Result<()> {
    println!("cargo::rustc-link-search=native={}", ask(config, &["--libdir"])?);
    let flags = ask(config, &[&["--link-static", "--libs"][..], &COMPONENTS].concat())?;
    for library in flags.split_whitespace().map(|flag| flag.trim_start_matches("-l")).chain(["z", "zstd"]) {
        println!("cargo::rustc-link-lib=static:-bundle={library}");
    }
    println!("cargo::rustc-link-lib=dylib=stdc++");
    Ok(())
}

fn ask(config: &Path, arguments: &[&str]) -> io::Result<String> {
    let output = Command::new(config).args(arguments).output()?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("LLVM 22's static libraries are not installed: {reason}")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    path.hash(hasher);
    if !path.is_dir() {
        fs::read(path)?.hash(hasher);
        return Ok(());
    }
    let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| hash_tree(child, hasher))
}
