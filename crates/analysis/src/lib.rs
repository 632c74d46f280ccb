//! Index in, views and a diagnosis out.

pub mod compare;
mod quantile;
pub mod view;
