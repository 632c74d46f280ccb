//! The vocabulary that every other crate shares.

pub mod catalog;
pub mod diagnosis;
pub mod entity;
pub mod error_words;
pub mod facts;
pub mod finding;
pub mod graph;
pub mod recheck;
pub mod text;
pub mod time;
