//! The read-only web server, on a thread of its own so that it answers while a tick hangs.

use std::collections::VecDeque;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;

use crate::config::Address;
use crate::model::Span;
use crate::report::Board;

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

    /// Serves until the process ends, and returns the address, in which port 0 has become a real one.
    pub fn serve(&self, Address(address): Address, refresh: Span) -> Result<SocketAddr> {
        let socket = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(socket) })?;
        let page = move |State(board): State<Self>| async move {
            answer(StatusCode::OK, "text/html; charset=utf-8", board.lock().page(refresh))
        };
        let routes = Router::new()
            .route("/", get(page))
            .route("/metrics", get(metrics))
            .route("/healthz", get(health))
            .fallback(async || (StatusCode::NOT_FOUND, "gridtide serves /, /metrics and /healthz\n"))
            .with_state(self.clone());
        let server = axum::serve(listener.tap_io(hang_up_on_the_oldest()), routes);
        std::thread::spawn(move || runtime.block_on(server.into_future()));
        Ok(address)
    }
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

async fn metrics(State(board): State<SharedBoard>) -> Response {
    answer(StatusCode::OK, Board::METRICS_TYPE, board.lock().metrics())
}

async fn health(State(board): State<SharedBoard>) -> Response {
    match board.lock().ailment() {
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
