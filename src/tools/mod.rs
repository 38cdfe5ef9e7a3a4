//! The `hooktrim` program. [`cli`] turns flags into calls of the other modules.

mod bench;
pub mod cli;
mod demo;
mod files;
mod inspect;
mod replay;
mod report;
mod survey;
mod try_review;
mod wrap;
