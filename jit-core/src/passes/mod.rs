//! IR-to-IR passes. `pipeline` says in what order they run.

mod assume;
mod converge;
mod faults;
mod loads;
mod narrow;
mod polls;
mod private;
mod privatise;
mod promote;
mod prune;
mod schedule;
mod split;
mod unroll;
mod unwind;
mod widen;

pub use assume::assume;
pub use converge::converge;
pub use faults::{Reporting, defer_faults, expand_prints, report_faults};
pub use loads::{Aliasing, reuse_loads};
pub use narrow::narrow;
pub use polls::{mark_long_loops, poll_host, poll_status};
pub use private::{interleave_private, private_to_registers};
pub use privatise::{Copies, privatise};
pub use promote::promote;
pub use prune::prune;
pub use schedule::{Tiling, schedule};
pub use unroll::unroll;
pub use unwind::unwind;
pub use widen::widen;
