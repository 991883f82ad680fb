//! Who spent what: the ledger's pages, added up for a period.

mod job;
mod split;

use std::collections::BTreeMap;
use std::ops::{AddAssign, Mul};

use chrono::NaiveTime;
use chrono_tz::Tz;
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::{Deserialize, Serialize};
use smol_str::ToSmolStr;

pub use self::job::JobFacts;
use self::split::{Overhead, Piece};
use crate::model::{
    Currency, InstanceId, JobId, LedgerMemory, LedgerPage, Market, Name, NodeRecord, OpeningBalance, Period, Span,
    TaskRecord, Time,
};
use crate::plan::ledger;

/// Stands for the jobs that are not asked about. They still count in the split of a node.
const LEFT_OUT: Name = Name::new_static("(left out)");

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum By {
    User,
    Group,
    /// Slurm's or Torque's account, or Grid Engine's project
    Account,
    Job,
    Pool,
    Type,
    Day,
}

#[derive(Debug, Clone, Copy)]
pub struct Question {
    pub by: By,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Charge boots, idle time and unused room to the jobs.
    pub spread: bool,
    /// Count only this job, and gather its facts.
    pub job: Option<JobId>,
    /// In which days begin.
    pub zone: Tz,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Amount {
    pub cost: f64,
    pub core_hours: f64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, more: Self) {
        (self.cost, self.core_hours) = (self.cost + more.cost, self.core_hours + more.core_hours);
    }
}

impl Mul<f64> for Amount {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self { cost: self.cost * factor, core_hours: self.core_hours * factor }
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), |mut sum, more| {
            sum += more;
            sum
        })
    }
}

fn hourly(node: &NodeRecord) -> Amount {
    Amount { cost: node.price.unwrap_or(0.0), core_hours: node.cores.into() }
}

/// The name of a row that is nobody's is in brackets.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Row {
    pub name: Name,
    #[serde(flatten)]
    pub amount: Amount,
}

#[derive(Debug, Serialize)]
pub struct Cost {
    pub by: By,
    /// `None` if the ledger has nothing for the period.
    pub period: Option<Period>,
    pub currency: Option<Currency>,
    pub total: f64,
    pub core_hours: f64,
    /// Of those, the ones that `total` leaves out, since they had no price in this currency.
    pub unpriced_core_hours: f64,
    /// In these, gridtide was not watching.
    pub gaps: Vec<Period>,
    pub fixed_cluster: Option<FixedCluster>,
    /// Against the same nodes on demand.
    pub spot_saving: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobFacts>,
    pub rows: Vec<Row>,
}

impl Cost {
    /// Leaves out all that is about the cluster.
    fn narrow_to_rows(&mut self) {
        Amount { cost: self.total, core_hours: self.core_hours } = self.rows.iter().map(|row| row.amount).sum();
        (self.fixed_cluster, self.spot_saving) = (None, 0.0);
        self.unpriced_core_hours = self.unpriced_core_hours.min(self.core_hours);
    }
}

/// The nodes of the dearest moment, on demand, from the ledger's start or the period's to its end.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct FixedCluster {
    pub nodes: u32,
    pub cost: f64,
    /// What gridtide's nodes cost in that time.
    pub compared_with: f64,
}

/// Keeps a few words of each task, so that a million fit in memory.
pub struct Tally {
    question: Question,
    user: Option<Name>,
    period: Period,
    pages: FxHashSet<Time>,
    last_page: Option<Time>,
    instances: IndexSet<InstanceId, FxBuildHasher>,
    nodes: Vec<NodeRecord>,
    names: IndexSet<Name, FxBuildHasher>,
    pieces: Vec<Piece>,
    gaps: Vec<Period>,
    balances: Vec<OpeningBalance>,
    job: Option<JobFacts>,
}

impl Tally {
    pub fn new(question: Question) -> Self {
        let to = question.until.unwrap_or(Time::from_unix(i64::MAX));
        let period = Period { from: question.since.unwrap_or_default(), to };
        let (pages, last_page, instances, nodes, names, pieces, gaps, balances, job) = Default::default();
        Self { question, user: None, period, pages, last_page, instances, nodes, names, pieces, gaps, balances, job }
    }

    /// With a user, only that one's jobs count.
    pub fn only_of(self, user: Option<Name>) -> Self {
        Self { user, ..self }
    }

    fn is_of_whole_cluster(&self) -> bool {
        self.user.is_none() && self.question.job.is_none()
    }

    /// In the order in which they were written.
    pub fn add(&mut self, page: LedgerPage) {
        if !self.pages.insert(page.at) {
            return;
        }
        let since_last = Period { from: self.last_page.replace(page.at).unwrap_or(self.period.from), to: page.at };
        let gaps = page.gap.into_iter().chain(page.state_lost.then_some(since_last));
        self.gaps.extend(gaps.filter_map(|gap| gap.within(self.period)));
        self.balances.extend(page.opening_balance);
        let nodes = page.nodes.into_iter();
        self.nodes
            .extend(nodes.filter_map(|node| Some(NodeRecord { period: node.period.within(self.period)?, ..node })));
        page.tasks.into_iter().for_each(|task| self.add_task(task));
    }

    /// After the written pages: all that the state still holds, and the time since, if gridtide is away.
    pub fn add_open(&mut self, memory: &LedgerMemory, now: Time) {
        memory.pending_pages().for_each(|page| self.add(page));
        let away_since = memory.kept_at.filter(|last| ledger::is_gap(now - *last, memory));
        self.gaps.extend(away_since.and_then(|from| Period { from, to: now }.within(self.period)));
    }

    fn add_task(&mut self, task: TaskRecord) {
        let is_wanted = self.question.job.is_none_or(|job| job == task.job)
            && self.user.as_ref().is_none_or(|user| *user == task.user);
        let is_in_period = task.period.to >= self.period.from && task.period.from < self.period.to;
        if self.question.job.is_some() && is_wanted && is_in_period {
            self.job.get_or_insert_with(|| JobFacts::new(&task)).add(&task);
        }
        let Some(period) = task.period.within(self.period) else { return };
        let name = match self.question.by {
            By::Pool | By::Type | By::Day if self.is_of_whole_cluster() => return,
            _ if !is_wanted => Some(LEFT_OUT),
            By::Day => {
                return days(period, self.question.zone)
                    .for_each(|(day, part)| self.add_pieces(day, part, &task.nodes));
            }
            // `rows_of_jobs` puts these under their nodes' pool or type.
            By::User | By::Pool | By::Type => Some(task.user),
            By::Group => task.group,
            By::Account => task.account,
            By::Job => Some(task.job.to_smolstr()),
        };
        self.add_pieces(name.unwrap_or(Name::new_static("(none)")), period, &task.nodes);
    }

    fn add_pieces(&mut self, name: Name, period: Period, nodes: &[(InstanceId, f64)]) {
        let row = self.names.insert_full(name).0 as u32;
        for (instance, share) in nodes.iter().filter(|(_, share)| (0.0..=1.0).contains(share)) {
            let node = self.instances.insert_full(instance.clone()).0 as u32;
            self.pieces.push(Piece { node, row, period, share: *share });
        }
    }

    /// `now` ends the time that a fixed cluster is charged for.
    pub fn finish(mut self, now: Time) -> Cost {
        let currency = self.settle_nodes();
        let of_nodes: Amount = self.nodes.iter().map(|node| hourly(node) * node.period.hours()).sum();
        let balances = self.balances.iter().filter_map(|it| {
            let cost = if it.currency.is_none() || it.currency == currency { it.cost } else { 0.0 };
            let part = it.period.within(self.period)?;
            Some((part, Amount { cost, core_hours: it.core_hours } * (part.hours() / it.period.hours())))
        });
        let (earlier, before): (Vec<Period>, Vec<Amount>) = balances.unzip();
        let before: Amount = before.into_iter().sum();
        let watched = self
            .nodes
            .iter()
            .map(|node| node.period.from)
            .min()
            .map(|from| Period { from, to: now.min(self.period.to) });
        let from = earlier.iter().chain(&watched).map(|it| it.from).min();
        let unpriced = self.nodes.iter().filter(|node| node.price.is_none());
        let saving = |node: &NodeRecord| Some((node.on_demand_price? - node.price?) * node.period.hours());
        let spot = self.nodes.iter().filter(|node| node.market == Market::Spot);
        let is_of_whole_cluster = self.is_of_whole_cluster();
        let mut cost = Cost {
            by: self.question.by,
            period: from.map(|from| Period { from, to: now.min(self.period.to) }),
            currency,
            total: of_nodes.cost + before.cost,
            core_hours: of_nodes.core_hours + before.core_hours,
            unpriced_core_hours: unpriced.fold(0.0, |sum, node| sum + f64::from(node.cores) * node.period.hours()),
            gaps: self.gaps.clone(),
            fixed_cluster: watched.and_then(|watched| fixed_cluster(&self.nodes, watched, of_nodes.cost)),
            spot_saving: spot.filter_map(saving).fold(0.0, |sum, more| sum + more),
            job: self.job.take(),
            rows: self.rows(),
        };
        if !is_of_whole_cluster {
            cost.narrow_to_rows();
        } else if before.core_hours > 0.0 {
            cost.rows.push(Row { name: "(before the ledger)".into(), amount: before });
        }
        cost
    }

    /// Sorts the nodes' records, takes out the time that a lost state had booked twice, and keeps to the latest currency.
    fn settle_nodes(&mut self) -> Option<Currency> {
        let latest = self.nodes.iter().filter(|node| node.currency.is_some()).max_by_key(|node| node.period.to);
        let currency = latest.and_then(|node| node.currency).or(self.balances.last().and_then(|it| it.currency));
        self.nodes
            .sort_by(|a, b| (&a.instance, a.period.from, a.period.to).cmp(&(&b.instance, b.period.from, b.period.to)));
        let opened = self.balances.iter().map(|balance| balance.period).collect_vec();
        let mut booked: Option<(InstanceId, Time)> = None;
        self.nodes.retain_mut(|node| {
            if node.currency.is_some() && node.currency != currency {
                (node.price, node.on_demand_price) = (None, None);
            }
            let own = booked.as_ref().filter(|(instance, _)| *instance == node.instance).map(|(_, until)| *until);
            let in_balance = opened.iter().filter(|it| it.within(node.period).is_some()).map(|it| it.to);
            node.period.from = own.into_iter().chain(in_balance).fold(node.period.from, Time::max);
            booked = Some((node.instance.clone(), node.period.to.max(node.period.from)));
            node.period.from < node.period.to
        });
        currency
    }

    fn rows(mut self) -> Vec<Row> {
        let mut sums = BTreeMap::<Name, Amount>::new();
        let whole = |node: &NodeRecord| hourly(node) * node.period.hours();
        for node in &self.nodes {
            match self.question.by {
                _ if !self.is_of_whole_cluster() => return self.rows_of_jobs(),
                By::Pool => *sums.entry(node.pool.clone()).or_default() += whole(node),
                By::Type => *sums.entry(node.instance_type.clone()).or_default() += whole(node),
                By::Day => days(node.period, self.question.zone)
                    .for_each(|(day, part)| *sums.entry(day).or_default() += hourly(node) * part.hours()),
                By::User | By::Group | By::Account | By::Job => return self.rows_of_jobs(),
            }
        }
        let mut rows = sums.into_iter().map(|(name, amount)| Row { name, amount }).collect_vec();
        sort(&mut rows, self.question.by);
        rows
    }

    fn rows_of_jobs(&mut self) -> Vec<Row> {
        let (mut sums, mut overhead) = (vec![Amount::default(); self.names.len()], Overhead::default());
        let left_out = self.names.get_index_of(&LEFT_OUT);
        let mut pieces = std::mem::take(&mut self.pieces);
        pieces.sort_unstable_by_key(|piece| piece.node);
        for records in self.nodes.chunk_by(|a, b| a.instance == b.instance) {
            let node = self.instances.get_index_of(&records[0].instance).map(|node| node as u32);
            let start = pieces.partition_point(|piece| Some(piece.node) < node);
            let own = &pieces[start..pieces.partition_point(|piece| Some(piece.node) <= node)];
            let (mut amounts, mut left) = split::split(records, own, &self.gaps);
            if self.question.spread {
                left.spread_over(&mut amounts);
            }
            let name_of_node = match self.question.by {
                By::Pool => Some(&records[0].pool),
                By::Type => Some(&records[0].instance_type),
                _ => None,
            };
            let row_of_node = name_of_node.map(|name| self.names.insert_full(name.clone()).0);
            sums.resize(self.names.len(), Amount::default());
            for (row, amount) in own.iter().map(|piece| piece.row as usize).zip(amounts) {
                sums[row_of_node.filter(|_| Some(row) != left_out).unwrap_or(row)] += amount;
            }
            overhead.add(left);
        }
        drop(pieces);
        if self.question.spread {
            overhead.spread_over(&mut sums);
        }
        let names = std::mem::take(&mut self.names).into_iter();
        let mut rows = names.zip(sums).map(|(name, amount)| Row { name, amount }).collect_vec();
        if !self.is_of_whole_cluster() {
            rows.retain(|row| row.name != LEFT_OUT && row.amount.core_hours > 0.0);
            overhead = Overhead::default();
        }
        sort(&mut rows, self.question.by);
        rows.extend(overhead.rows());
        rows
    }
}

/// Days in their order, and otherwise the dearest first.
fn sort(rows: &mut [Row], by: By) {
    let dearer = |Row { amount: a, .. }: &Row, Row { amount: b, .. }: &Row| {
        b.cost.total_cmp(&a.cost).then(b.core_hours.total_cmp(&a.core_hours))
    };
    match by {
        By::Day => rows.sort_unstable_by(|a, b| a.name.cmp(&b.name)),
        // Thousands may cost the same. They stay in the ledger's order, since comparing their numbers as text is slow.
        By::Job => rows.sort_by(dearer),
        _ => rows.sort_unstable_by(|a, b| dearer(a, b).then_with(|| a.name.cmp(&b.name))),
    }
}

/// The first moment of a date, which a change to summer time may put after midnight.
pub fn start_of(date: chrono::NaiveDate, zone: Tz) -> Option<Time> {
    let at = |hour| date.and_time(NaiveTime::from_hms_opt(hour, 0, 0)?).and_local_timezone(zone).earliest();
    (0..24).find_map(at).map(|start| start.to_utc().into())
}

/// Each date with its part of the period.
fn days(mut rest: Period, zone: Tz) -> impl Iterator<Item = (Name, Period)> {
    std::iter::from_fn(move || {
        let date = Some(rest).filter(|it| it.from < it.to)?.from.utc().with_timezone(&zone).date_naive();
        let next = date.succ_opt().and_then(|next| start_of(next, zone)).unwrap_or(rest.from + Span::hours(24));
        let part = Period { from: std::mem::replace(&mut rest.from, next), to: rest.to.min(next) };
        Some((date.to_smolstr(), part))
    })
}

fn fixed_cluster(nodes: &[NodeRecord], period: Period, compared_with: f64) -> Option<FixedCluster> {
    let mut changes = Vec::new();
    for node in nodes {
        let price = node.on_demand_price.or(node.price)?;
        let Period { from, to: paid_until } = node.period;
        let to = node.ended.map_or(paid_until, |ended| ended.min(paid_until));
        if from < to {
            changes.extend([(from, 1, price), (to, -1, -price)]);
        }
    }
    changes.sort_by_key(|&(at, step, _)| (at, step));
    let sizes = changes.into_iter().scan((0, 0.0), |size: &mut (i32, f64), (_, step, price)| {
        *size = (size.0 + step, size.1 + price);
        Some(*size)
    });
    let (nodes, per_hour) = sizes.max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(FixedCluster { nodes: nodes as u32, cost: per_hour * period.hours(), compared_with })
}
