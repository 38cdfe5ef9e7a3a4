//! `hooktrim serve` over real sockets, between a client and a webhook that the tests script.

#![cfg(all(unix, feature = "cli"))]

mod support;

mod auto;
mod certificates;
mod connections;
mod dialect;
mod environment;
mod evidence;
mod faults;
mod function;
mod keys;
mod lifecycle;
mod limits;
mod memory;
mod mutators;
mod operator;
mod overload;
mod reuse;
mod rules;
mod startup;
mod telemetry;
mod tls_dir;
mod transparency;
mod upstream_pool;
mod upstream_tls;
mod verification;
