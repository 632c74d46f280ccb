//! What every detector looks at.

use super::clock::{Clock, Coverage};
use super::finding::{Finding, Kind};
use super::scan::{self, Episode};
use super::traffic::{RequestId, Traffic};
use cairn_core::facts::Signal;
use cairn_core::text;
use cairn_core::time::Nanos;
use cairn_telemetry::index::{Index, ServiceId, TemplateId};

/// The requests of one trace share their fate, so a trace is worth at most this much evidence.
const DIGITS_PER_TRACE: f64 = 1.2;
/// How much of a template or a name a finding repeats.
const QUOTED_CHARS: usize = 110;

pub struct Scene<'a> {
    pub index: &'a Index,
    pub clock: Clock,
    pub traffic: Traffic<'a>,
}

impl<'a> Scene<'a> {
    pub fn new(index: &'a Index, at: Option<Nanos>) -> Self {
        let coverage = Coverage::of(index, &[Signal::Logs, Signal::Traces]);
        Self { index, clock: Clock { coverage, at }, traffic: Traffic::of(index) }
    }

    pub fn name(&self, service: ServiceId) -> String {
        quoted(self.index.name(service))
    }

    pub fn wording(&self, template: TemplateId) -> String {
        quoted(self.index.template(template).shown_text())
    }

    /// The best episode among requests, which are in time order.
    pub fn episode(
        &self,
        requests: &[RequestId],
        has: impl Fn(RequestId) -> bool,
    ) -> Option<Episode> {
        let hits: Vec<_> = (0..requests.len()).filter(|&place| has(requests[place])).collect();
        scan::episode(&self.clock, &self.traffic.times(requests), &hits)
    }

    /// A finding that rests on an episode, weighed by its time but not yet by its size.
    pub fn finding(
        &self,
        (kind, service): (Kind, ServiceId),
        episode: &Episode,
        request_at: impl Fn(usize) -> RequestId,
        text: String,
    ) -> Finding<'a> {
        let witnesses: Vec<_> = episode.hits.iter().map(|&place| request_at(place)).collect();
        let most = DIGITS_PER_TRACE * self.traffic.traces(&witnesses) as f64;
        Finding {
            digits: episode.digits.min(most),
            weight: self.clock.timeliness(episode.spell) * self.clock.persistence(episode.spell),
            example: witnesses.first().map(|&id| self.traffic.requests[id].first()),
            witnesses,
            ..Finding::new(kind, service, episode.spell, text)
        }
    }
}

/// Outside text as a finding repeats it.
pub fn quoted(text: &str) -> String {
    text::one_line(text, QUOTED_CHARS)
}

/// `21 of 23`
pub fn part(hits: usize, trials: usize) -> String {
    format!("{} of {}", text::count(hits as u64), text::count(trials as u64))
}
