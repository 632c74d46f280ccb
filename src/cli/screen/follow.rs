//! `--follow`: keeps the index up to date while the screen is open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use cairn_session::Update;
use cairn_tools::telemetry::TelemetryTools;

const POLL: Duration = Duration::from_secs(1);
/// After a long rebuild it rests this many times as long, which leaves the cores to the views.
const REST: u32 = 3;

/// Tells the screen whenever the number of records changes. Without tools it does nothing.
pub async fn keep_up(tools: Option<Arc<dyn TelemetryTools>>, screen: UnboundedSender<Update>) {
    let Some(tools) = tools else { return };
    let (mut told, mut now) = (None, Ok(tools.inventory().records));
    let mut rest = POLL;
    while told.as_ref() == Some(&now) || screen.send(Update::Followed(now.clone())).is_ok() {
        tokio::time::sleep(rest).await;
        let started = Instant::now();
        let outcome = tools.catch_up().await.map_err(|error| format!("{error:#}"));
        told = Some(std::mem::replace(&mut now, outcome.map(|()| tools.inventory().records)));
        rest = POLL.max(started.elapsed() * REST);
    }
}
