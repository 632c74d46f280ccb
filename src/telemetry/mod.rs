//! Records in, views out: readers, the template miner, the index, views and comparisons.

pub mod compare;
pub mod index;
pub mod mine;
mod quantile;
pub mod read;
pub mod record;
mod scan;
pub mod time;
mod trouble;
pub mod view;
