//! `gridtide demo`

use std::time::{Duration, Instant};

use anyhow::Result;

use super::output::{Output, say};
use super::server::SharedBoard;
use crate::config::Address;
use crate::model::Span;
use crate::report::{Board, DemoReport};
use crate::sim::demo::Demo;

/// So that the page opens with a past, in the middle of a burst.
const TICKS_BEFORE_SERVING: u32 = 422;
const REAL_TIME_PER_TICK: Duration = Duration::from_secs(1);
const REFRESH: Span = Span::seconds(2);

/// Watch gridtide scale a simulated cluster
///
/// gridtide handles a burst of jobs in simulated time: it grows the cluster, drains it, and returns to zero
/// nodes. It needs no file, account or root, and changes nothing.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  gridtide demo
  gridtide demo --listen 9717            then open http://127.0.0.1:9717/")]
pub struct Args {
    /// Instead of printing, serve the status page and the metrics at this address until interrupted; a port
    /// alone means 127.0.0.1
    #[arg(long, value_name = "ADDR", conflicts_with = "format")]
    listen: Option<Address>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let mut demo = Demo::new()?;
        if let Some(address) = self.listen {
            return serve(demo, address);
        }
        let scenes = demo.play()?;
        self.output.show_in_colour(&DemoReport::new(demo.setting(), &scenes, demo.tally()))
    }
}

fn serve(mut demo: Demo, address: Address) -> Result<()> {
    let board = SharedBoard::new(Board::new(demo.config().clone(), Some("simulated"), Vec::new()));
    let mut step = || -> Result<()> {
        let started = Instant::now();
        let scene = demo.step()?;
        board.lock().tick(&scene.tick, started.elapsed());
        Ok(())
    };
    (0..TICKS_BEFORE_SERVING).try_for_each(|_| step())?;
    say(format_args!(
        "The demo's status page is at http://{}/ until you press Ctrl-C.",
        board.serve(address, REFRESH)?
    ))?;
    loop {
        std::thread::sleep(REAL_TIME_PER_TICK);
        step()?;
    }
}
