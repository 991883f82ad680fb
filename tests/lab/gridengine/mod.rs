//! gridtide on a real Grid Engine, as its administrator and its users meet it.

mod consolidation;
mod daemon;
mod dependents;
mod growing;
mod names;
mod placeholders;
mod promises;
mod removing;
mod stock;
