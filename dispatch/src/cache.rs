//! A kernel's cache: from a launch's signature to its typed code.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use jit_core::{
    ArrayType, CacheInfo, CaptureId, Diagnostic, Function, ItemType, Library, Signature, Specialisation,
};
use runtime::{Aspect, Device};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::arguments::{Arguments, Types};
use crate::profile::{Activity, Probe};
use crate::tune::Winners;
use crate::variants::Variants;
use crate::{Result, declared, using_caches};

/// Past this many signatures, the one that was used longest ago is dropped.
const MAX_SIGNATURES: usize = 256;

pub struct Kernel {
    /// By the hash of their keys, so that a launch need not build a key to look one up.
    entries: DashMap<u64, SmallVec<[Arc<Entry>; 1]>, FxBuildHasher>,
    /// For each declared signature, whether its calls are still counted for a launch that is yet to come.
    declared: OnceLock<Vec<AtomicBool>>,
    pub(crate) counts: Counts,
    pub(crate) winners: Winners,
}

#[derive(Default)]
pub(crate) struct Counts {
    hits: AtomicU64,
    misses: AtomicU64,
    pub disk_hits: AtomicU64,
    pub compiles: AtomicU64,
}

/// One signature.
pub(crate) struct Entry {
    device: Device,
    function: Arc<Function>,
    item: ItemType,
    types: Types,
    /// The number of launches when it was last used.
    used: AtomicU64,
    typed: OnceLock<Result<Typed, Diagnostic>>,
}

pub(crate) struct Typed {
    signature: Signature,
    pub code: Arc<Specialisation>,
    pub variants: Variants,
}

impl Default for Kernel {
    fn default() -> Self {
        Self::new()
    }
}

impl Kernel {
    pub fn new() -> Self {
        Self {
            entries: DashMap::with_hasher_and_shard_amount(FxBuildHasher, 4),
            declared: OnceLock::new(),
            counts: Counts::default(),
            winners: Winners::default(),
        }
    }

    /// Specialises the signatures that the decorator was given.
    pub fn declare(
        &self,
        function: &Arc<Function>,
        captured: &[(CaptureId, ArrayType)],
        library: &dyn Library,
    ) -> Result<()> {
        let _caches = using_caches()?;
        let declare = |declaration| {
            declared::specialise(function, declaration, captured, library)?.count_calls();
            Ok(AtomicBool::new(true))
        };
        let _ = self.declared.set(function.template.declarations.iter().map(declare).collect::<Result<_>>()?);
        Ok(())
    }

    pub fn cache_info(&self) -> CacheInfo {
        let Counts { hits, misses, disk_hits, compiles } = &self.counts;
        let [hits, misses, disk_hits, compiles] =
            [hits, misses, disk_hits, compiles].map(|count| count.load(Relaxed));
        CacheInfo { hits, misses, disk_hits, compiles }
    }

    pub fn cache_clear(&self) -> Result<()> {
        let _caches = using_caches()?;
        let Counts { hits, misses, disk_hits, compiles } = &self.counts;
        self.entries.clear();
        self.winners.clear();
        [hits, misses, disk_hits, compiles].into_iter().for_each(|count| count.store(0, Relaxed));
        Ok(())
    }

    /// The signatures that have been launched, in order of last use.
    pub fn signatures(&self) -> Vec<Signature> {
        let mut entries = self.all_entries();
        entries.sort_by_cached_key(|entry| entry.used.load(Relaxed));
        entries.iter().filter_map(|entry| Some(entry.typed.get()?.as_ref().ok()?.signature.clone())).collect()
    }

    /// Finds this launch's signature, typing the kernel for it if it is new.
    #[inline]
    pub(crate) fn entry(
        &self,
        function: &Arc<Function>,
        args: &mut Arguments,
        device: Device,
        probe: &Probe,
        library: &dyn Library,
    ) -> Result<Arc<Entry>> {
        let declared = prepare(function, args)?;
        let hash = FxBuildHasher.hash_one((device.id(), function, args.item(), &args.types));
        let matches = |entry: &&Arc<Entry>| {
            entry.types == args.types
                && entry.device == device
                && entry.item == args.item()
                && entry.function == *function
        };
        let found = self.entries.get(&hash).and_then(|bucket| bucket.iter().find(matches).cloned());
        let (entry, is_new) = found.map(|entry| (entry, false)).unwrap_or_else(|| {
            let mut bucket = self.entries.entry(hash).or_default();
            if let Some(raced) = bucket.iter().find(matches) {
                return (raced.clone(), false);
            }
            let (function, types, used, typed) =
                (function.clone(), args.types.clone(), AtomicU64::new(0), OnceLock::new());
            bucket.push(Arc::new(Entry { device, function, item: args.item(), types, used, typed }));
            (bucket[bucket.len() - 1].clone(), true)
        });
        let [counted, other] = if is_new {
            [&self.counts.misses, &self.counts.hits]
        } else {
            [&self.counts.hits, &self.counts.misses]
        };
        entry.used.store(counted.fetch_add(1, Relaxed) + other.load(Relaxed), Relaxed);
        if is_new {
            self.evict();
        }
        let typed = entry.typed.get_or_init(|| {
            let signature = args.signature(device.has(Aspect::Fp64));
            let code =
                Arc::new(probe.time(Activity::Type, || Specialisation::new(function, &signature, library))?);
            let counted = declared
                .and_then(|number| self.declared.get()?.get(number))
                .is_some_and(|flag| flag.swap(false, Relaxed));
            if !counted {
                code.count_calls();
            }
            Ok(Typed { signature, code, variants: Variants::default() })
        });
        match typed {
            Ok(typed) if !typed.signature.fp64 => args.round_python_floats(),
            Ok(_) => {}
            Err(error) => {
                self.remove(&entry);
                return Err(error.clone().into());
            }
        }
        Ok(entry)
    }

    fn all_entries(&self) -> Vec<Arc<Entry>> {
        self.entries.iter().flat_map(|bucket| bucket.to_vec()).collect()
    }

    fn evict(&self) {
        if self.entries.len() > MAX_SIGNATURES {
            self.all_entries()
                .iter()
                .min_by_key(|entry| entry.used.load(Relaxed))
                .into_iter()
                .for_each(|oldest| self.remove(oldest));
        }
    }

    fn remove(&self, entry: &Arc<Entry>) {
        self.entries.retain(|_, bucket| {
            bucket.retain(|other| !Arc::ptr_eq(other, entry));
            !bucket.is_empty()
        });
    }
}

impl Entry {
    #[inline]
    pub fn typed(&self) -> &Typed {
        self.typed
            .get()
            .and_then(|typed| typed.as_ref().ok())
            .expect("`Kernel::entry` only gives entries that are typed")
    }
}

/// Converts the arguments to a declared signature, if the kernel has any, and gives its number.
#[inline]
pub(crate) fn prepare(function: &Function, args: &mut Arguments) -> Result<Option<usize>> {
    if args.local_bytes.is_some() && args.range.local.is_none() {
        let message =
            "local memory belongs to a work-group, and a plain Range has none: launch with an NdRange";
        return Err(crate::Error::LocalMemoryInRange(message.into()));
    }
    let template = &function.template;
    (!template.declarations.is_empty()).then(|| declared::conform(template, args)).transpose()
}
