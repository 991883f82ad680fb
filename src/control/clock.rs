//! The real clock.

use std::sync::LazyLock;
use std::time::Instant;

use super::Clock;
use crate::model::{Span, Time};

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        chrono::Utc::now().into()
    }

    fn steady_time(&self) -> Time {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        Time::default() + Span::from_seconds(START.elapsed().as_secs_f64())
    }

    fn random(&mut self) -> u64 {
        // Seeded by the operating system, so that two installations started together differ.
        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), self.now())
    }
}
