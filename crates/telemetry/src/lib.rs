//! Bytes to records to index: the readers, the template miner and the index.

pub mod index;
pub mod mine;
pub mod read;
pub mod record;
mod scan;
pub mod time;
