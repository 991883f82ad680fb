//! Finding the reader's time zone.

use std::{env, fs};

use chrono_tz::Tz;

const SYSTEM: &str = "/etc/localtime";

/// The one that `TZ` names, or else the system's. Every time is shown with its zone, so UTC is never wrong.
pub fn of_reader() -> Tz {
    let setting = env::var("TZ").unwrap_or(SYSTEM.into());
    let setting = setting.trim_start_matches(':');
    let link = (setting == SYSTEM).then(|| fs::read_link(SYSTEM).ok()).flatten();
    let name = link.as_deref().and_then(|path| path.to_str()).unwrap_or(setting);
    name.rsplit("zoneinfo/").next().and_then(|name| name.parse().ok()).unwrap_or(Tz::UTC)
}
