//! The processor that code is compiled for.

use std::env;
use std::sync::OnceLock;

use inkwell::targets::{InitializationConfig, Target, TargetMachine};
use jit_core::codegen::{Error, Generator};

/// This machine's processor, or the older one that `SYCLONE_CPU` names.
pub struct Host {
    pub triple: String,
    /// LLVM's name for the processor.
    pub cpu: String,
    /// LLVM's feature list, such as `+avx2,-avx512f`.
    pub features: String,
    /// The size of a vector register.
    pub vector_bytes: u32,
    /// Whether there are AVX-512's mask registers, for every element size and vector length.
    pub has_masks: bool,
    generator: Generator,
}

impl Host {
    /// Examines the processor and reads `SYCLONE_CPU`, once in a process.
    pub fn get() -> Result<&'static Host, Error> {
        static HOST: OnceLock<Result<Host, Error>> = OnceLock::new();
        HOST.get_or_init(Host::detect).as_ref().map_err(Error::clone)
    }

    /// Whether code may use the feature that LLVM calls `name`, such as `fma`.
    pub fn has_feature(&self, name: &str) -> bool {
        enables(&self.features, name)
    }

    pub(crate) fn generator(&self) -> &Generator {
        &self.generator
    }

    fn detect() -> Result<Host, Error> {
        let parts = InitializationConfig { asm_parser: false, disassembler: false, ..Default::default() };
        Target::initialize_native(&parts).map_err(Error)?;
        let triple = TargetMachine::get_default_triple().as_str().to_string_lossy().into_owned();
        let present = TargetMachine::get_host_cpu_features().to_string();
        let (cpu, features) = match env::var("SYCLONE_CPU") {
            Ok(level) if !level.is_empty() => {
                let features = level_features(&level, &present)?;
                (level, features)
            }
            _ => (TargetMachine::get_host_cpu_name().to_string(), sorted(&present)),
        };
        let has_masks = AVX512.iter().all(|name| enables(&features, name));
        let vector_bytes = match (has_masks, enables(&features, "avx2")) {
            (true, _) => 64,
            (false, true) => 32,
            (false, false) => 16,
        };
        let generator = Generator::new(&triple, &cpu, &features);
        Ok(Host { triple, cpu, features, vector_bytes, has_masks, generator })
    }
}

const AVX512: &[&str] = &["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"];

/// The levels of the x86-64 psABI, each with the features that it adds to the one before.
const LEVELS: [(&str, &[&str]); 4] = [
    ("x86-64", &["sse2"]),
    ("x86-64-v2", &["cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"]),
    ("x86-64-v3", &["avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"]),
    ("x86-64-v4", AVX512),
];

/// Only levels are accepted, because their features are known and can be checked against the
/// processor: an instruction that it lacks would end the process.
fn level_features(level: &str, present: &str) -> Result<String, Error> {
    let Some(last) = LEVELS.iter().position(|(name, _)| *name == level) else {
        let names = LEVELS.map(|(name, _)| name).join(", ");
        return Err(Error(format!("SYCLONE_CPU is {level:?}, but must be one of {names}")));
    };
    let needed = LEVELS[..=last].iter().flat_map(|(_, features)| *features);
    match needed.clone().find(|name| !enables(present, name)) {
        Some(name) => Err(Error(format!("SYCLONE_CPU is {level}, but this processor lacks {name}"))),
        None => Ok(needed.map(|name| format!("+{name}")).collect::<Vec<_>>().join(",")),
    }
}

/// LLVM lists features in a hash table's order, and the list goes into cache keys. Those that are
/// off come last, so that each also turns off whatever depends on it.
fn sorted(features: &str) -> String {
    let mut list: Vec<_> = features.split(',').collect();
    list.sort_unstable();
    list.join(",")
}

fn enables(features: &str, name: &str) -> bool {
    features.split(',').any(|feature| feature.strip_prefix('+') == Some(name))
}

#[cfg(test)]
mod tests {
    use super::level_features;

    #[test]
    fn a_level_must_be_known_and_present() {
        let check = |level| level_features(level, "+sse2,-cx16").map_err(|error| error.0);
        assert_eq!(check("x86-64").unwrap(), "+sse2");
        assert_eq!(
            check("x86-64-v3").unwrap_err(),
            "SYCLONE_CPU is x86-64-v3, but this processor lacks cx16"
        );
        assert!(check("pentium").unwrap_err().contains("must be one of x86-64, x86-64-v2"));
    }
}
