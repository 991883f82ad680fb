//! Slurm's releases, and their faults with dynamic nodes.

use std::fmt;
use std::ops::Range;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32, pub u32);

pub const PLANNED_FIXED: Release = Release(22, 5, 9);
pub const JOB_COUNTS_FIXED: Release = Release(23, 2, 3);
pub const EMPTY_RESERVATION_FIXED: Release = Release(25, 11, 5);

impl Release {
    /// Reads `22.05.8` or `24.11.0-0rc1`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(['.', '-']).map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}.{}", self.0, self.1, self.2)
    }
}

/// A fault that gridtide cannot keep slurmctld from meeting.
pub struct Bug {
    pub releases: Range<Release>,
    pub harm: &'static str,
    pub reach: Reach,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Every cluster meets it at once.
    Certain,
    Possible,
    WithCoreReservation,
}

const DEADLOCK: &str = "slurmctld can hang when a node joins";

pub const BUGS: [Bug; 7] = [
    Bug {
        releases: Release(22, 5, 0)..Release(22, 5, 4),
        harm: "jobs are placed on placeholders, where they never start",
        reach: Reach::Certain,
    },
    Bug {
        releases: Release(23, 2, 0)..Release(23, 2, 2),
        harm: "deleted nodes stay in slurmctld's bitmaps",
        reach: Reach::Possible,
    },
    Bug { releases: Release(23, 2, 0)..Release(23, 2, 8), harm: DEADLOCK, reach: Reach::Possible },
    Bug { releases: Release(23, 11, 0)..Release(23, 11, 2), harm: DEADLOCK, reach: Reach::Possible },
    Bug {
        releases: Release(23, 2, 2)..Release(23, 11, 2),
        harm: "a restart of slurmctld can abort jobs that span nodes of different sizes",
        reach: Reach::Possible,
    },
    Bug {
        releases: Release(23, 11, 0)..Release(23, 11, 4),
        harm: "slurmctld can crash when a node registers under a new host name",
        reach: Reach::Possible,
    },
    Bug {
        releases: Release(22, 5, 0)..Release(24, 5, 5),
        harm: "slurmctld can crash on a job for a reservation of cores just after a node is deleted",
        reach: Reach::WithCoreReservation,
    },
];
