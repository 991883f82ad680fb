//! Who spent what, as a table and as CSV. They are written as streams, since there may be a million rows.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Write};

use chrono_tz::Tz;
use itertools::Itertools;

use super::text::{count, printable};
use super::zone::with_times_in;
use crate::model::{Money, Period, Quantity, Span, Unit};
use crate::plan::cost::{Amount, Cost, FixedCluster, JobFacts};

pub const ESTIMATE: &str = "These are estimates from the instances' prices, and not AWS's bill.";

pub struct CostReport<'a>(pub &'a Cost);

impl CostReport<'_> {
    /// Without any price every sum is 0, which is not what the nodes cost.
    fn is_priced(&self) -> bool {
        self.0.total > 0.0 || self.0.unpriced_core_hours == 0.0
    }

    pub(super) fn money(&self, amount: f64) -> String {
        let digits = if amount != 0.0 && amount.abs() < 0.1 { 4 } else { 2 };
        if self.is_priced() { format!("{:.digits$}", Money(amount, self.0.currency)) } else { "unknown".into() }
    }

    pub fn write_text(&self, out: &mut impl Write, zone: Tz) -> io::Result<()> {
        let Cost { by, period, total, core_hours, rows, job, .. } = self.0;
        let Some(period) = period else {
            let lines = ["The ledger has no node for that period.".into()].into_iter().chain(self.gaps()).join("\n");
            return writeln!(out, "{}", with_times_in(&lines, zone));
        };
        if let Some(job) = job {
            return writeln!(out, "{}", printable(&with_times_in(&self.of_job(job), zone)));
        }
        if rows.is_empty() {
            return writeln!(out, "The ledger has no job of yours for that period.");
        }
        writeln!(out, "{}\n", with_times_in(&format!("From {} to {}", period.from, period.to), zone))?;
        let width = rows.iter().map(|row| row.name.chars().count()).fold("account".len(), usize::max);
        writeln!(
            out,
            "{:width$}  {:>12}  {:>6}  {:>12}",
            by.to_string().to_uppercase(),
            "COST",
            "SHARE",
            "CORE-HOURS"
        )?;
        let all = Amount { cost: *total, core_hours: *core_hours };
        // Padding is written a space at a time, which a string takes faster than a stream.
        let mut line = String::new();
        for (name, amount) in rows.iter().map(|row| (row.name.as_str(), row.amount)).chain([("Total", all)]) {
            let share = if all.cost > 0.0 { amount.cost / all.cost } else { amount.core_hours / all.core_hours };
            let (name, cost) = (on_one_line(name), self.money(amount.cost));
            line.clear();
            _ = writeln!(line, "{name:width$}  {cost:>12}  {:>5.1}%  {:>12.2}", share * 100.0, amount.core_hours);
            out.write_all(line.as_bytes())?;
        }
        writeln!(out, "\n{}", with_times_in(&self.remarks().join("\n"), zone))
    }

    pub(super) fn remarks(&self) -> Vec<String> {
        let Cost { unpriced_core_hours, fixed_cluster, spot_saving, .. } = self.0;
        let mut remarks = Vec::new();
        if let Some(FixedCluster { nodes, cost, compared_with }) = *fixed_cluster {
            let (nodes, fixed, own) = (count(nodes, "node"), self.money(cost), self.money(compared_with));
            remarks.push(format!(
                "A fixed cluster of the peak size, {nodes} on demand, would have cost {fixed} in place of {own}."
            ));
        }
        if *spot_saving != 0.0 {
            remarks.push(format!("Spot saved {} against the same nodes on demand.", self.money(*spot_saving)));
        }
        if *unpriced_core_hours > 0.0 {
            remarks.push(format!("The cost is incomplete: {unpriced_core_hours:.2} core-hours had no price."));
        }
        remarks.extend(self.gaps());
        remarks.push(ESTIMATE.into());
        remarks
    }

    fn gaps(&self) -> impl Iterator<Item = String> {
        self.0.gaps.iter().map(|Period { from, to }| {
            format!("gridtide has no record from {from} to {to}, so jobs and nodes of that time may be missing.")
        })
    }

    /// What a job asked for beside what it used, each after its name.
    pub(super) fn usage(facts: &JobFacts) -> [[String; 3]; 3] {
        let used = &facts.used;
        let bytes = |amount: Option<f64>| amount.map(|amount| Quantity { amount, unit: Unit::Bytes }.to_string());
        let busy = (used.slot_time > Span::ZERO)
            .then(|| format!("{:.0}% of their time", used.cpu_time.as_seconds() / used.slot_time.as_seconds() * 100.0));
        let lines = [
            ("slots", Some(facts.slots.to_string()), busy),
            ("time", facts.time_limit.map(|limit| limit.to_string()), Some(facts.run_time.to_string())),
            ("memory", bytes(facts.memory), bytes(used.peak_memory)),
        ];
        lines.map(|(what, asked, used)| {
            [what.into(), asked.unwrap_or("not stated".into()), used.unwrap_or("not in the accounting".into())]
        })
    }

    fn of_job(&self, facts: &JobFacts) -> String {
        let JobFacts { job, user, account, period, .. } = facts;
        let account = account.as_ref().map(|account| format!(", in account {account},")).unwrap_or_default();
        let line = |[what, asked, used]: [String; 3]| format!("{what:8}{asked:13} {used}");
        format!(
            "Job {job} of {user}{account} cost {} for {:.2} core-hours.\nIt had {} on gridtide's nodes, from {} to {}.\n\n\
             {:8}{:14}USED\n{}\n\n{ESTIMATE}",
            self.money(self.0.total),
            self.0.core_hours,
            count(facts.attempts, "run"),
            period.from,
            period.to,
            "",
            "ASKED FOR",
            Self::usage(facts).map(line).iter().join("\n"),
        )
    }

    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        let (mut writer, currency) = (csv::Writer::from_writer(out), self.0.currency.map(|it| it.to_string()));
        writer.write_record(["name", "cost", "currency", "core_hours"])?;
        for row in &self.0.rows {
            // A spreadsheet would take these for the start of a formula.
            let quoted = row.name.trim_start().starts_with(['=', '+', '-', '@']).then(|| format!("'{}", row.name));
            let cost = Some(row.amount.cost).filter(|_| self.is_priced());
            writer.serialize((quoted.as_deref().unwrap_or(&row.name), cost, &currency, row.amount.core_hours))?;
        }
        writer.flush()
    }
}

fn on_one_line(name: &str) -> Cow<'_, str> {
    if name.contains(char::is_control) { printable(&name.replace('\n', " ")).into() } else { name.into() }
}
