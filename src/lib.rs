//! gridtide grows and shrinks a batch cluster on EC2. Its interface is the command line; this
//! library exists for the binary alone. `docs/architecture.md` describes the modules.

#![allow(dead_code, unused_imports)]

mod cloud;
mod config;
mod head;
mod model;
mod scheduler;
