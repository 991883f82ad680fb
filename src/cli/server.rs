//! The read-only web server, on a thread of its own so that it answers while a tick hangs.

use std::collections::VecDeque;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::sync::Semaphore;

use crate::config::Address;
use crate::model::Span;
use crate::report::{Board, Page, Route, SCRIPT};

/// Others wait their turn, so that readers cannot take the head's processors.
const PAGES_AT_ONCE: usize = 2;
const HTML: &str = "text/html; charset=utf-8";
const MOST_CONNECTIONS: usize = 64;
const PLAIN: &str = "text/plain; charset=utf-8";

/// The board, as the loop and the server share it.
#[derive(Clone)]
pub struct SharedBoard(Arc<Mutex<Board>>);

impl SharedBoard {
    pub fn new(board: Board) -> Self {
        Self(Arc::new(Mutex::new(board)))
    }

    /// A request that panicked must not stop the scaling.
    pub fn lock(&self) -> MutexGuard<'_, Board> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// To read at leisure, since the loop waits for the lock.
    pub fn copy(&self) -> Board {
        self.lock().clone()
    }

    /// Serves until the process ends, and returns the address, in which port 0 has become a real one.
    pub fn serve(&self, Address(address): Address, refresh: Span) -> Result<SocketAddr> {
        let socket = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(socket) })?;
        let routes = routes(Shared { board: self.clone(), refresh, turns: Arc::new(Semaphore::new(PAGES_AT_ONCE)) });
        let server = axum::serve(listener.tap_io(hang_up_on_the_oldest()), routes);
        std::thread::spawn(move || runtime.block_on(server.into_future()));
        Ok(address)
    }
}

#[derive(Clone)]
struct Shared {
    board: SharedBoard,
    refresh: Span,
    turns: Arc<Semaphore>,
}

fn routes(shared: Shared) -> Router {
    let plain = |route: Route| get(move |State(shared), RawQuery(query)| page(shared, route, query));
    let named = |route: fn(String) -> Route| {
        get(move |State(shared), Path(name), RawQuery(query)| page(shared, route(name), query))
    };
    Router::new()
        .route("/", plain(Route::Overview))
        .route("/jobs", plain(Route::Jobs))
        .route("/jobs/{job}", named(Route::Job))
        .route("/nodes", plain(Route::Nodes))
        .route("/nodes/{node}", named(Route::Node))
        .route("/actions", plain(Route::Actions))
        .route("/spend", plain(Route::Spend))
        .route("/search", plain(Route::Search))
        .route("/live.js", get(async || answer(StatusCode::OK, "text/javascript; charset=utf-8", Ok(SCRIPT.into()))))
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
        .fallback(async || (StatusCode::NOT_FOUND, "gridtide serves its status page at /, and /metrics and /healthz\n"))
        .with_state(shared)
}

/// Clients that never hang up must not use up the descriptors that a tick needs.
fn hang_up_on_the_oldest() -> impl FnMut(&mut tokio::net::TcpStream) {
    let mut latest = VecDeque::new();
    move |connection| {
        latest.extend(connection.as_fd().try_clone_to_owned().map(TcpStream::from));
        for old in latest.drain(..latest.len().saturating_sub(MOST_CONNECTIONS)) {
            let _ = old.shutdown(Shutdown::Both);
        }
    }
}

/// It is made on another thread, so that the metrics and the health check are answered meanwhile.
async fn page(Shared { board, refresh, turns }: Shared, route: Route, query: Option<String>) -> Response {
    let turn = turns.acquire_owned().await;
    let make = move || {
        let _turn = turn;
        board.copy().page(&route, &query.unwrap_or_default(), refresh)
    };
    match tokio::task::spawn_blocking(make).await.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(Page::Found(text)) => answer(StatusCode::OK, HTML, Ok(text)),
        Ok(Page::Missing(text)) => answer(StatusCode::NOT_FOUND, HTML, Ok(text)),
        Ok(Page::Elsewhere(address)) => Redirect::to(&address).into_response(),
        Err(error) => answer(StatusCode::INTERNAL_SERVER_ERROR, PLAIN, Err(error)),
    }
}

async fn metrics(State(shared): State<Shared>) -> Response {
    answer(StatusCode::OK, Board::METRICS_TYPE, shared.board.copy().metrics())
}

async fn health(State(shared): State<Shared>) -> Response {
    match shared.board.copy().why_unhealthy() {
        None => answer(StatusCode::OK, PLAIN, Ok("ok\n".into())),
        Some(why) => answer(StatusCode::SERVICE_UNAVAILABLE, PLAIN, Ok(why + "\n")),
    }
}

fn answer(status: StatusCode, kind: &'static str, body: Result<String>) -> Response {
    let headers = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    match body {
        Ok(body) => (status, headers, body).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}\n")).into_response(),
    }
}
