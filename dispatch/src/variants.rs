//! Chooses among the variants of one signature, each built for some facts about its launches.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use jit_core::{Facts, GpuFacts, Observation, Specialisation};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Result;
use crate::build::Executable;

/// The most variants of a signature. The last one assumes nothing, so changing sizes cannot cause
/// a stream of compiles.
const MAX_VARIANTS: usize = 10;
/// How many of them may be built for exactly one launch's facts. The rest are more and more general.
const EXACT_VARIANTS: usize = 7;
/// The most launches whose choice is remembered.
const MAX_REMEMBERED: usize = 1024;

#[derive(Default)]
pub(crate) struct Variants(Mutex<State>);

#[derive(Default)]
struct State {
    all: Vec<Arc<Slot>>,
    /// By all that a launch's facts depend on.
    remembered: FxHashMap<Box<[u64]>, Arc<Slot>>,
}

struct Slot {
    facts: Facts,
    built: OnceLock<Result<Arc<Executable>>>,
}

impl Variants {
    /// The code for a launch. `build` runs at most once for a variant, and under no lock.
    #[inline]
    pub fn select(
        &self,
        code: &Specialisation,
        words: &[u64],
        disjoint: bool,
        gpu: GpuFacts,
        build: impl FnOnce(&Facts) -> Result<Executable>,
    ) -> Result<Arc<Executable>> {
        let mut key = SmallVec::<[u64; 24]>::new();
        code.decisive_words().iter().for_each(|&word| key.push(words[word as usize]));
        key.push(
            [disjoint, gpu.aligned, gpu.filled, gpu.crowded]
                .into_iter()
                .fold(0, |bits, bit| bits << 1 | u64::from(bit)),
        );
        if let Some(Ok(executable)) = self.state().remembered.get(&key[..]).and_then(|slot| slot.built.get())
        {
            return Ok(executable.clone());
        }
        let observation = code.observe(words, disjoint, is_eager()).with(gpu);
        let slot = self.state().choose(code, &observation, &key);
        let built = slot.built.get_or_init(|| build(&slot.facts).map(Arc::new));
        if built.is_err() {
            // The cause may pass, as a lack of memory can.
            let mut state = self.state();
            state.all.retain(|other| !Arc::ptr_eq(other, &slot));
            state.remembered.clear();
        }
        built.clone()
    }

    #[inline]
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn choose(&mut self, code: &Specialisation, observation: &Observation, key: &[u64]) -> Arc<Slot> {
        let Observation { holds, large, wanted } = observation;
        let exact = self.all.iter().find(|slot| slot.facts == *wanted);
        let usable = self
            .all
            .iter()
            .filter(|slot| slot.facts.follows_from(holds))
            .max_by_key(|slot| slot.facts.strength());
        let content = !large || self.all.len() >= EXACT_VARIANTS;
        let slot = exact.or(usable.filter(|_| content)).cloned().unwrap_or_else(|| {
            let facts = match self.all.last() {
                _ if self.all.len() + 1 >= MAX_VARIANTS => code.general_facts(),
                Some(last) if self.all.len() >= EXACT_VARIANTS => wanted.meet(&last.facts),
                _ => wanted.clone(),
            };
            self.all.push(Arc::new(Slot { facts, built: OnceLock::new() }));
            self.all[self.all.len() - 1].clone()
        });
        if self.remembered.len() >= MAX_REMEMBERED {
            self.remembered.clear();
        }
        self.remembered.insert(key.into(), slot.clone());
        slot
    }
}

/// Whether small launches get the optimisations of large ones, so that tests can reach those.
pub(crate) fn is_eager() -> bool {
    std::env::var_os("SYCLONE_EAGER").is_some_and(|value| value == "1")
}
