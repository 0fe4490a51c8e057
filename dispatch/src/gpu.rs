//! What a launch on a GPU adds to any other: two more facts, and threads that are not the items.

use std::sync::LazyLock;

use jit_core::{Blocks, GpuFacts};
use runtime::{Device, DeviceType, Geometry};

use crate::arguments::Arguments;
use crate::variants::is_eager;

/// Whether code for `device` is laid out for a GPU. `SYCLONE_AS_GPU=1` asks that for every SPIR-V device,
/// so that those passes can be tested without one.
#[inline]
pub(crate) fn is_gpu(device: Device) -> bool {
    static FORCED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("SYCLONE_AS_GPU").is_some_and(|value| value == "1"));
    !device.is_native_cpu() && (device.info().device_type == DeviceType::Gpu || *FORCED)
}

/// A host array's copy on the device keeps its alignment.
pub(crate) fn facts(args: &Arguments) -> GpuFacts {
    static EAGER: LazyLock<bool> = LazyLock::new(is_eager);
    let range = &args.range.global[..args.range.rank.into()];
    let items = if *EAGER {
        u64::MAX
    } else {
        range.iter().fold(1, |items: u64, &extent| items.saturating_mul(extent))
    };
    GpuFacts {
        aligned: args.arrays.iter().all(|array| args.words[array.word].is_multiple_of(Blocks::ALIGNMENT)),
        filled: items >= Blocks::FILL,
        crowded: items >= Blocks::CROWD,
    }
}

pub(crate) fn geometry(blocks: &Blocks, Geometry { rank, global, local }: Geometry) -> Geometry {
    let (global, local) = blocks.launch(&global[..rank], local);
    Geometry { rank, global, local: Some(local) }
}
