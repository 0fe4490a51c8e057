//! Names loaded code for `perf`, which reads a line for each function from `/tmp/perf-<pid>.map`.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::{env, process};

#[derive(Default)]
pub(crate) struct PerfMap {
    /// Every line so far. A forked child's own file needs them again.
    lines: String,
    /// The process that wrote last.
    process: u32,
}

impl PerfMap {
    /// A map, if `SYCLONE_PERF_MAP` is 1, or if that is unset and `perf` started this process.
    pub fn if_wanted() -> Option<Self> {
        let asked = env::var_os("SYCLONE_PERF_MAP").filter(|value| !value.is_empty());
        asked
            .map_or_else(|| env::var_os("PERF_BUILDID_DIR").is_some(), |value| value == "1")
            .then(Self::default)
    }

    /// A failure is only reported: the kernel can run without a name.
    pub fn add(&mut self, address: u64, size: u64, name: &str) {
        let process = process::id();
        let written =
            if std::mem::replace(&mut self.process, process) == process { self.lines.len() } else { 0 };
        self.lines += &format!("{address:x} {size:x} {}\n", name.replace(char::is_control, "?"));
        let path = format!("/tmp/perf-{process}.map");
        if let Err(error) = append(path.as_ref(), &self.lines[written..]) {
            let _ = writeln!(io::stderr(), "syclone: cannot write {path}: {error}");
        }
    }
}

/// Python and other compilers append to the same file. Anyone can foresee its name, and put a link or a
/// pipe there.
fn append(path: &Path, text: &str) -> io::Result<()> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let mut file = OpenOptions::new().append(true).create(true).mode(0o600).custom_flags(flags).open(path)?;
    // SAFETY: this call has no preconditions.
    let (found, user) = (file.metadata()?, unsafe { libc::geteuid() });
    if !found.is_file() || found.nlink() != 1 || found.uid() != user {
        return Err(io::Error::other("it is not a plain file of this user's"));
    }
    file.write_all(text.as_bytes())
}
