//! The daemon's timing, and the signals that interrupt its sleep but never a tick.

use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::model::Span;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Tick,
    Reload,
    Stop,
}

pub struct Daemon {
    signals: Receiver<Request>,
    last_tick: Option<Instant>,
}

impl Daemon {
    /// From here on SIGTERM, SIGINT and SIGHUP no longer end the process.
    pub fn start() -> Result<Self> {
        let mut caught = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
        let (sender, signals) = mpsc::channel();
        std::thread::spawn(move || {
            caught
                .forever()
                .try_for_each(|signal| sender.send(if signal == SIGHUP { Request::Reload } else { Request::Stop }))
        });
        Ok(Self { signals, last_tick: None })
    }

    /// Sleeps until a signal comes, or until `interval` after the start of the last tick.
    pub fn next(&mut self, interval: Span) -> Request {
        let left = self.last_tick.map_or(Default::default(), |last| interval.duration().saturating_sub(last.elapsed()));
        let request = self.signals.recv_timeout(left).unwrap_or(Request::Tick);
        self.last_tick = (request == Request::Tick).then(Instant::now);
        request
    }
}
