//! Where drivers that were installed as Python packages may be.

use std::env;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::lock;

static PACKAGE_DIRS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Names folders that hold Python packages, such as `site-packages`. It affects drivers not yet loaded.
pub fn add_package_dirs(dirs: impl IntoIterator<Item = PathBuf>) {
    lock(&PACKAGE_DIRS).extend(dirs);
}

/// The folders given to [`add_package_dirs`].
pub fn package_dirs() -> Vec<PathBuf> {
    lock(&PACKAGE_DIRS).clone()
}

/// The folders in which pip or conda puts a package's shared libraries.
pub(crate) fn library_dirs() -> Vec<PathBuf> {
    // Packages are in `<prefix>/lib/python3.x/site-packages`, or beside `lib` after `pip --target`.
    let beside_packages =
        package_dirs().into_iter().flat_map(|dir| [dir.join("../../../lib"), dir.join("lib")]);
    let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    beside_packages.chain(prefixes.map(|prefix| PathBuf::from(prefix).join("lib"))).collect()
}

/// The dynamic loader's own words for why a library did not load.
pub(crate) fn explain(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}
