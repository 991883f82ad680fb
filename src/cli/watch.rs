//! All who are told of a tick: the log, the page and the metrics, and the recipients of events.

use std::cell::LazyCell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::Wiring;
use super::server::SharedBoard;
use super::users::Answers;
use crate::config::Address;
use crate::control::{Clock, Controller, Event, LastTick, Mode, Recipient, SystemClock, Tick};
use crate::head::{Head, Local};
use crate::model::Span;
use crate::report::{Board, Records, TickLog};

const REFRESH: Span = Span::seconds(10);

pub struct Watch {
    mode: Mode,
    log: TickLog,
    board: SharedBoard,
    serves_board: bool,
    head: Arc<dyn Head>,
    /// For ordinary users, if it answers them.
    pub answers: Option<Answers>,
    /// The metrics file that could not be written, which has been said once.
    unwritable: Option<PathBuf>,
}

impl Watch {
    /// With `listen`, the page and the metrics are served there from now on.
    pub fn start(wiring: &Wiring, mode: Mode, listen: Option<Address>) -> Result<Self> {
        let dry = mode == Mode::DryRun;
        let records = if dry { Records::in_memory() } else { Records::Files(wiring.store()) };
        let board = SharedBoard::new(Board::new(wiring.config.clone(), dry.then_some("dry run"), records));
        if let Some(address) = listen {
            tracing::info!("the status page is at http://{}/", board.serve(address, REFRESH)?);
        }

        let (log, head) = (TickLog::default(), wiring.head.clone());
        Ok(Self { mode, log, board, serves_board: listen.is_some(), head, answers: None, unwritable: None })
    }

    /// One tick of a daemon, which logs a failure and goes on.
    pub fn tick_or_log(&mut self, controller: &mut Controller) -> Option<Tick> {
        self.tick(controller).inspect_err(|error| self.log.failure(error)).ok()
    }

    pub fn tick(&mut self, controller: &mut Controller) -> Result<Tick> {
        let (config, started) = (controller.config().clone(), Instant::now());
        let result = controller.tick();
        let took = started.elapsed();
        // A dry run may stand beside the real one, with the same configuration.
        let acts = self.mode == Mode::Act;
        let metrics_file = config.metrics_file.as_ref().filter(|_| acts);
        let board = (self.serves_board || metrics_file.is_some()).then_some(&self.board);
        match &result {
            Ok(tick) => {
                self.log.tick(tick);
                // It copies the memory and the plan, so it is made only for a reader.
                let kept = LazyCell::new(|| LastTick::new(controller, tick));
                self.answers.iter().for_each(|answers| answers.update(Arc::clone(&kept)));
                if let Some(board) = board {
                    let kept = Arc::clone(&kept);
                    board.lock().tick(tick, kept, took);
                }
            }
            Err(error) => board.iter().for_each(|it| it.lock().failure(controller, SystemClock.now(), error, took)),
        }
        if let Some(path) = metrics_file {
            self.write_metrics(path.clone());
        }
        if acts {
            for recipient in Recipient::all_of(&config) {
                controller.tell_of_events(recipient, &result, |alert| {
                    let event = Event::of(&config.cluster, alert, SystemClock.now());
                    let complaint = recipient.deliver(&event, &*self.head, config.scheduler.timeout)?;
                    complaint.inspect(|complaint| tracing::warn!("an event may be lost: {complaint}"));
                    Ok(())
                });
            }
        }
        result
    }

    fn write_metrics(&mut self, path: PathBuf) {
        let text = self.board.copy().metrics();
        match text.and_then(|text| Local.replace(&path, text.as_bytes())) {
            Ok(()) => self.unwritable = None,
            Err(_) if self.unwritable.as_ref() == Some(&path) => {}
            Err(error) => {
                tracing::error!("metrics_file: {error:#}");
                self.unwritable = Some(path);
            }
        }
    }
}
