//! Keeps `include/syclone.h` in step with the source.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let builder = cbindgen::Builder::new().with_config(cbindgen::Config::from_root_or_default(root));
    let mut generated = Vec::new();
    builder.with_src(root.join("src/lib.rs")).generate().unwrap().write(&mut generated);
    let path = root.join("include/syclone.h");
    if env::var_os("SYCLONE_BLESS").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(fs::read(path).unwrap() == generated, "run `SYCLONE_BLESS=1 cargo test -p capi`");
}
