//! The disk cache's store: one file for each key, in a folder that is private to the user.
//!
//! Entries are executable code, so only those that no other user could have written are read. Each
//! starts with a checksum that is bound to its key, and appears under its name only when complete.
//! Any failure is a miss, or a write that did not happen.

use std::fs::{self, DirBuilder, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{env, process};

/// Changes with the compiler's source and with LLVM's version. It belongs in every key.
pub const BUILD_ID: &str = env!("SYCLONE_BUILD_ID");

pub type Key = [u8; 32];

/// What was last stored under `key`, if it is there and intact.
pub fn get(key: &Key) -> Option<Vec<u8>> {
    Store::from_environment().ok()?.get(key).ok()
}

/// Stores `contents` under `key`, if the disk allows.
pub fn put(key: &Key, contents: &[u8]) {
    let _ = Store::from_environment().and_then(|store| store.put(key, contents));
}

pub struct Store {
    pub folder: PathBuf,
    /// The most disk space, in bytes, that the entries may take.
    pub limit: u64,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

impl Store {
    /// The store in `SYCLONE_CACHE_DIR`, or else in the user's cache folder. `SYCLONE_CACHE_SIZE` is its
    /// limit in MiB.
    pub fn from_environment() -> io::Result<Self> {
        let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let user_cache = || {
            path("XDG_CACHE_HOME")
                .filter(|folder| folder.is_absolute())
                .or_else(|| Some(env::home_dir()?.join(".cache")))
        };
        let folder = path("SYCLONE_CACHE_DIR")
            .or_else(|| Some(user_cache()?.join("syclone")))
            .ok_or_else(|| io::Error::other("there is no home folder: set SYCLONE_CACHE_DIR"))?;
        let mebibytes = match env::var("SYCLONE_CACHE_SIZE") {
            Ok(text) if !text.is_empty() => text.parse().map_err(|_| {
                io::Error::other(format!("SYCLONE_CACHE_SIZE is {text:?}, but must be a whole number of MiB"))
            })?,
            _ => DEFAULT_LIMIT_MIB,
        };
        Ok(Self { folder, limit: u64::saturating_mul(mebibytes, 1 << 20) })
    }

    /// Fails if the folder is not trusted, and says why.
    pub fn usage(&self) -> io::Result<Usage> {
        let files = self.files()?;
        Ok(Usage { entries: files.len() as u64, bytes: files.iter().map(|file| file.bytes).sum() })
    }

    /// Removes the entries, and nothing else that is in the folder.
    pub fn clear(&self) -> io::Result<()> {
        self.files()?.iter().try_for_each(Stored::remove)
    }

    fn get(&self, key: &Key) -> io::Result<Vec<u8>> {
        self.check_folder()?;
        // Opening a pipe that had an entry's name would otherwise wait for a writer.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let mut file = OpenOptions::new().read(true).custom_flags(flags).open(self.path(key, ""))?;
        // The folder could have been swapped since it was checked, but an open file cannot.
        let metadata = file.metadata()?;
        if !metadata.is_file() || !is_private(&metadata) || metadata.len() > self.limit {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let (mut checksum, mut contents) = ([0; blake3::OUT_LEN], Vec::new());
        file.read_exact(&mut checksum)?;
        file.read_to_end(&mut contents)?;
        if blake3::keyed_hash(key, &contents) != checksum {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if metadata.modified()?.elapsed().is_ok_and(|age| age > RECENT) {
            // A read-only disk still serves its entries.
            let _ = file.set_modified(SystemTime::now());
        }
        Ok(contents)
    }

    fn put(&self, key: &Key, contents: &[u8]) -> io::Result<()> {
        let bytes = disk_space((blake3::OUT_LEN + contents.len()) as u64);
        if bytes > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        self.check_folder()?;
        let checksum = blake3::keyed_hash(key, contents);
        // Listing a large folder is slow, so it is done about 64 times for each `limit` bytes written.
        // The checksum serves as the dice, so that processes need share no count.
        let dice = checksum.as_bytes()[..8].iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        if dice % self.limit < bytes * 64 {
            self.shrink_to((self.limit - self.limit / 8).saturating_sub(bytes))?;
        }

        let moment = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let draft = self.path(key, &format!(".{}-{moment}", process::id()));
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        // There is no `fsync`: after a power cut, the checksum turns a torn entry into a miss.
        file.write_all(&[checksum.as_bytes(), contents].concat())
            .and_then(|()| fs::rename(&draft, self.path(key, "")))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    /// Removes the files that were used longest ago, until the rest fit in `bytes`.
    fn shrink_to(&self, bytes: u64) -> io::Result<()> {
        let mut files = self.files()?;
        files.sort_unstable_by_key(|file| std::cmp::Reverse(file.used));
        let mut total = 0;
        for file in files {
            total += file.bytes;
            if total > bytes {
                file.remove()?;
            }
        }
        Ok(())
    }

    /// The entries, and the drafts of writers that are at work or were killed.
    fn files(&self) -> io::Result<Vec<Stored>> {
        match self.check_folder() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            checked => checked?,
        }
        let stored = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            blake3::Hash::from_hex(name.strip_suffix(EXTENSION)?.split('.').next()?).ok()?;
            let metadata = entry.metadata().ok().filter(|metadata| !metadata.is_dir())?;
            Some(Stored {
                path: entry.path(),
                bytes: disk_space(metadata.len()),
                used: metadata.modified().ok()?,
            })
        };
        Ok(fs::read_dir(&self.folder)?.flatten().filter_map(stored).collect())
    }

    fn check_folder(&self) -> io::Result<()> {
        if is_private(&fs::metadata(&self.folder)?) {
            return Ok(());
        }
        Err(io::Error::other("the folder is not trusted, because another user owns it or can write to it"))
    }

    fn path(&self, key: &Key, draft: &str) -> PathBuf {
        self.folder.join(format!("{}{draft}{EXTENSION}", blake3::Hash::from_bytes(*key).to_hex()))
    }
}

const DEFAULT_LIMIT_MIB: u64 = 512;
const EXTENSION: &str = ".kernel";

/// An entry's modification time records its last use, to within this much.
const RECENT: Duration = Duration::from_secs(60);

struct Stored {
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
}

impl Stored {
    /// Another process may have got there first.
    fn remove(&self) -> io::Result<()> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}

fn is_private(metadata: &Metadata) -> bool {
    // SAFETY: `geteuid` has no preconditions.
    metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0
}

/// File systems hand out whole blocks.
fn disk_space(length: u64) -> u64 {
    length.next_multiple_of(4096)
}

#[cfg(test)]
mod tests {
    use std::fs::{File, Permissions};
    use std::os::unix::fs::PermissionsExt;
    use std::thread;

    use super::*;

    const KEY: Key = [1; 32];

    fn with_store(name: &str, test: impl FnOnce(&Store)) {
        let folder = env::temp_dir().join(format!("syclone-disk-{}-{name}", process::id()));
        let store = Store { folder, limit: 64 << 10 };
        store.put(&KEY, b"code").unwrap();
        test(&store);
        fs::remove_dir_all(store.folder).unwrap();
    }

    #[test]
    fn damaged_and_foreign_entries_are_misses_until_replaced() {
        with_store("damage", |store| {
            let (path, other) = (store.path(&KEY, ""), [2; 32]);
            let intact = fs::read(&path).unwrap();
            for at in 0..intact.len() {
                let mut flipped = intact.clone();
                flipped[at] ^= 1;
                for damaged in [&flipped, &intact[..at]] {
                    fs::write(&path, damaged).unwrap();
                    assert!(store.get(&KEY).is_err());
                }
            }
            store.put(&KEY, b"code").unwrap();
            assert_eq!(store.get(&KEY).unwrap(), b"code");
            fs::copy(path, store.path(&other, "")).unwrap();
            assert!(store.get(&other).is_err());
        });
    }

    #[test]
    fn what_others_can_write_is_not_trusted() {
        with_store("trust", |store| {
            let set_mode = |path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
            assert_eq!(fs::metadata(&store.folder).unwrap().mode() & 0o777, 0o700);
            set_mode(store.folder.clone(), 0o770);
            assert!(store.get(&KEY).is_err() && store.put(&KEY, b"new").is_err());
            assert!(store.usage().unwrap_err().to_string().contains("not trusted"));
            set_mode(store.folder.clone(), 0o755);
            assert_eq!(store.get(&KEY).unwrap(), b"code");
            set_mode(store.path(&KEY, ""), 0o666);
            assert!(store.get(&KEY).is_err());
        });
    }

    #[test]
    fn the_least_recently_used_entries_make_room() {
        with_store("limit", |store| {
            let age = |key, hours: u64| {
                let time = SystemTime::now() - Duration::from_secs(hours * 3600);
                File::open(store.path(&key, "")).unwrap().set_modified(time).unwrap();
            };
            age(KEY, 100);
            store.get(&KEY).unwrap();
            for n in 2..50 {
                store.put(&[n; 32], b"code").unwrap();
                age([n; 32], 50 - u64::from(n));
                assert!(store.usage().unwrap().bytes <= store.limit);
            }
            assert!(store.get(&KEY).is_ok() && store.get(&[49; 32]).is_ok() && store.get(&[2; 32]).is_err());
            assert!(store.put(&KEY, &[0; 64 << 10]).is_err());
        });
    }

    #[test]
    fn clearing_spares_other_files() {
        with_store("clear", |store| {
            fs::write(store.path(&KEY, ".12-34"), "a killed writer's draft").unwrap();
            fs::write(store.folder.join("notes.kernel"), "mine").unwrap();
            assert_eq!(store.usage().unwrap(), Usage { entries: 2, bytes: 8192 });
            store.clear().unwrap();
            assert_eq!(store.usage().unwrap(), Usage::default());
            assert!(store.folder.join("notes.kernel").exists());
        });
    }

    #[test]
    fn readers_never_see_part_of_a_write() {
        with_store("race", |store| {
            store.put(&KEY, &[0; 3000]).unwrap();
            thread::scope(|scope| {
                for byte in 0..4 {
                    scope.spawn(move || {
                        for _ in 0..100 {
                            let _ = store.put(&KEY, &[byte; 3000]);
                            assert_eq!(store.get(&KEY).unwrap().len(), 3000);
                        }
                    });
                }
            });
        });
    }
}
