//! The status page. Each file here gives the values that its template in `../templates` lays out.

mod actions;
mod jobs;
mod nodes;
mod overview;
mod query;
mod search;
mod spend;
mod words;

use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow};
use itertools::Itertools;
use minijinja::{Environment, Value, context};

use self::query::{Query, encode};
use self::words::Words;
use super::Board;
use super::background::{Answer, Background};
use super::concerns::{self, Concern, Standing};
use super::folding::Folds;
use crate::model::{Span, Time};
use crate::plan::Planned;
use crate::report::html;
use crate::report::zone::local;

pub const SCRIPT: &str = include_str!("../templates/live.js");

static TEMPLATES: LazyLock<Result<Environment<'static>>> = LazyLock::new(|| {
    let mut templates = html::environment()?;
    macro_rules! add {
        ($($name:literal),*) => { $(templates.add_template($name, include_str!(concat!("../templates/", $name)))?;)* };
    }
    add!("frame.html", "frame.css", "parts.html", "overview.html", "jobs.html", "job.html", "nodes.html");
    add!("node.html", "actions.html", "spend.html", "search.html");
    templates.add_filter("url", |text: &str| encode(text));
    Ok(templates)
});

#[derive(Debug, Clone, PartialEq)]
pub enum Route {
    Overview,
    Jobs,
    Job(String),
    Nodes,
    Node(String),
    Actions,
    Spend,
    Search,
}

#[derive(Debug, PartialEq)]
pub enum Page {
    Found(String),
    /// It says that there is no such job or node.
    Missing(String),
    /// At this relative address.
    Elsewhere(String),
}

/// What has been read from the journal and the ledger.
#[derive(Clone, Default)]
pub(super) struct Readings {
    journal: Arc<Background<actions::Question, Folds>>,
    ledger: Arc<Background<spend::Question, spend::Sums>>,
}

/// One request's view of the board.
struct View<'a> {
    board: &'a Board,
    /// `None` until a tick has succeeded.
    planned: Option<Planned<'a>>,
    query: Query,
    words: Words<'a>,
    now: Time,
}

impl Board {
    /// `query` is what follows the address's question mark. The browser brings the page up to date every `refresh`.
    pub fn page(&self, route: &Route, query: &str, refresh: Span) -> Result<Page> {
        let (planned, now) = (self.last_tick.as_deref().map(|it| it.planned()), self.now());
        let view =
            View { board: self, planned, query: Query::parse(query), words: Words { names: &self.names, now }, now };
        if let Some(address) = view.shortcut().filter(|_| *route == Route::Search) {
            return Ok(Page::Elsewhere(address));
        }
        let concerns = view.concerns();
        let (template, content) = match route {
            Route::Overview => ("overview.html", view.overview(&concerns)),
            Route::Jobs => ("jobs.html", view.jobs()),
            Route::Job(job) => ("job.html", view.job(job)),
            Route::Nodes => ("nodes.html", view.nodes()),
            Route::Node(node) => ("node.html", view.node(node)),
            Route::Actions => ("actions.html", view.actions()),
            Route::Spend => ("spend.html", view.spend()),
            Route::Search => ("search.html", view.search()),
        };
        let is_missing = content.get_attr("missing").is_ok_and(|missing| missing.is_true());
        let templates = TEMPLATES.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let text =
            templates.get_template(template)?.render(context! { ..content, ..view.frame(&concerns, refresh) })?;
        Ok(if is_missing { Page::Missing(text) } else { Page::Found(text) })
    }
}

impl View<'_> {
    /// The gravest first.
    fn concerns(&self) -> Vec<Concern> {
        let all =
            self.board.failed_actions.iter().cloned().chain(self.planned.into_iter().flat_map(concerns::of_cluster));
        all.sorted_by_key(|concern| std::cmp::Reverse(concern.standing)).collect()
    }

    fn frame(&self, concerns: &[Concern], refresh: Span) -> Value {
        let board = self.board;
        let trouble =
            board.why_unhealthy().or_else(|| Some(format!("the last tick failed: {}", board.failure.as_ref()?.error)));
        let standing = match self.planned {
            _ if trouble.is_some() => Standing::NotScaling,
            None => Standing::Starting,
            Some(_) => concerns.first().map_or(Standing::Healthy, |concern| concern.standing),
        };
        context! {
            cluster => board.config.cluster.as_str(),
            region => board.config.cloud.region.as_str(),
            caveat => board.caveat,
            refresh => refresh.duration().as_secs().max(1),
            state => standing.to_string(),
            tone => standing.tone().to_string(),
            trouble => trouble.map(|trouble| self.words.text(&trouble)),
            as_of => self.planned.map(|it| local(it.plan.at).format("%-d %b %Y, %H:%M:%S %Z").to_string()),
            shows_names => board.names.are_shown,
            q => self.query.text.as_str(),
        }
    }

    /// For the macro `reading`, which tells of an answer that failed or is still to come.
    fn reading<A>(&self, answer: Option<Answer<A>>, show: impl FnOnce(&A) -> Value) -> Value {
        match answer {
            Some(Ok(answer)) => context! { ready => true, ..show(&answer) },
            Some(Err(error)) => context! { ready => false, error => self.words.text(&error) },
            None => context! { ready => false, error => () },
        }
    }
}

/// A list for a template.
fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Value {
    items.into_iter().collect()
}
