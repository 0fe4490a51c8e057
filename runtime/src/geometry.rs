//! The index space of a launch.

use crate::{Device, Error, Result};

/// A global range and, optionally, the size of a work-group.
///
/// The first `rank` entries count, in SYCL's order: the last of them is the fastest dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub rank: usize,
    pub global: [u64; 3],
    pub local: Option<[u64; 3]>,
}

impl Geometry {
    pub fn new(global: &[u64], local: Option<&[u64]>) -> Result<Self> {
        let rank = global.len();
        check_rank(rank)?;
        if let Some(local) = local.filter(|local| local.len() != rank) {
            return Err(Error::Range(format!(
                "the global range {} and the local range {} have different ranks",
                show(global),
                show(local)
            )));
        }
        let pad = |extents: &[u64]| std::array::from_fn(|axis| extents.get(axis).copied().unwrap_or(1));
        Ok(Self { rank, global: pad(global), local: local.map(pad) })
    }

    pub fn is_empty(&self) -> bool {
        self.global[..self.rank].contains(&0)
    }

    /// Checks that the groups tile the range and that `device` can run them.
    pub fn validate(&self, device: Device) -> Result<()> {
        check_rank(self.rank)?;
        let global = &self.global[..self.rank];
        if self.size() > i64::MAX as u64 {
            return Err(Error::Range(format!(
                "the range {} has more than 2**63 - 1 work-items",
                show(global)
            )));
        }
        let Some(local) = self.local.as_ref().map(|local| &local[..self.rank]) else { return Ok(()) };
        if global.iter().zip(local).any(|(global, &local)| global.checked_rem(local) != Some(0)) {
            let (local, global) = (show(local), show(global));
            return Err(Error::Range(format!(
                "the local range {local} does not divide the global range {global}"
            )));
        }
        self.check_group_size(device.info().max_group_size, device)?;
        for (&extent, limit) in local.iter().rev().zip(device.info().max_item_sizes) {
            if extent > limit {
                return Err(Error::Range(format!(
                    "the local range {} has an extent of {extent} where the limit of {device} is {limit}",
                    show(local)
                )));
            }
        }
        Ok(())
    }

    /// How many work-items there are, or `u64::MAX` if more.
    pub(crate) fn size(&self) -> u64 {
        product(&self.global[..self.rank])
    }

    pub(crate) fn check_group_size(&self, limit: u64, owner: impl std::fmt::Display) -> Result<()> {
        match self.local.map(|local| product(&local[..self.rank])) {
            Some(size) if size > limit => Err(Error::Range(format!(
                "a work-group of {size} work-items is past the limit of {owner}, which is {limit}"
            ))),
            _ => Ok(()),
        }
    }

    /// The global and local extents with the fastest dimension first, padded with ones.
    pub(crate) fn fastest_first(&self) -> ([u64; 3], Option<[u64; 3]>) {
        let reverse = |extents: [u64; 3]| {
            std::array::from_fn(|axis| if axis < self.rank { extents[self.rank - 1 - axis] } else { 1 })
        };
        (reverse(self.global), self.local.map(reverse))
    }
}

fn check_rank(rank: usize) -> Result<()> {
    match rank {
        1..=3 => Ok(()),
        _ => Err(Error::Range(format!("a range has 1 to 3 dimensions, but this has {rank}"))),
    }
}

fn product(extents: &[u64]) -> u64 {
    extents.iter().fold(1, |product, &extent| product.saturating_mul(extent))
}

fn show(extents: &[u64]) -> String {
    let parts: Vec<_> = extents.iter().map(u64::to_string).collect();
    format!("({}{})", parts.join(", "), if parts.len() == 1 { "," } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(global: &[u64], local: Option<&[u64]>) -> String {
        let checked =
            Geometry::new(global, local).and_then(|geometry| geometry.validate(Device::native_cpu()));
        checked.unwrap_err().to_string()
    }

    #[test]
    fn bad_ranges_are_refused_with_their_numbers() {
        assert_eq!(refusal(&[10], Some(&[3])), "the local range (3,) does not divide the global range (10,)");
        assert!(refusal(&[10], Some(&[0])).contains("does not divide"));
        assert!(refusal(&[4, 4], Some(&[4])).contains("different ranks"));
        assert!(refusal(&[], None).contains("this has 0"));
        assert!(refusal(&[1 << 32, 1 << 32], None).contains("more than"));
        assert!(refusal(&[1 << 20], Some(&[1 << 20])).contains("1048576 work-items"));
    }

    #[test]
    fn drivers_see_the_fastest_dimension_first() {
        let geometry = Geometry::new(&[4, 6], Some(&[2, 3])).unwrap();
        assert_eq!(geometry.fastest_first(), ([6, 4, 1], Some([3, 2, 1])));
    }
}
