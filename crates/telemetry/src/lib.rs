//! Bytes to records to index: the readers, the template miner, the index and its cache.

pub mod cache;
pub mod index;
pub mod mine;
mod order;
pub mod read;
pub mod record;
mod scan;
pub mod time;
