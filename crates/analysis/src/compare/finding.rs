//! One thing that changed, and how much it counts.

use super::clock::{Spell, seconds_between, shifted};
use super::stats::ramp;
use super::traffic::{Link, RequestId};
use cairn_telemetry::index::{Entry, ServiceId};

/// Any large system shows a few changes of this many digits by chance alone.
const CHANCE_DIGITS: f64 = 1.5;
/// Each further this many digits remove about two thirds of the remaining doubt.
const DOUBT_DIGITS: f64 = 3.0;
/// Onsets in different signals are this far apart by sampling alone.
pub const SAME_TIME_SECONDS: f64 = 60.0;
/// The evidence of what needs no statistics, because the platform itself reports it.
pub const CERTAIN: f64 = 20.0;

/// What sort of change a finding is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Errors,
    Failures,
    Unreachable,
    Blamed,
    LostStep,
    NewStep,
    Delay,
    SelfTime,
    Slow,
    Retries,
    Silence,
    Cpu,
    Memory,
    Disk,
    Resource,
    Metric,
    Restart,
    Deploy,
}

impl Kind {
    const ALL: [Self; 18] = [
        Self::Errors,
        Self::Failures,
        Self::Unreachable,
        Self::Blamed,
        Self::LostStep,
        Self::NewStep,
        Self::Delay,
        Self::SelfTime,
        Self::Slow,
        Self::Retries,
        Self::Silence,
        Self::Cpu,
        Self::Memory,
        Self::Disk,
        Self::Resource,
        Self::Metric,
        Self::Restart,
        Self::Deploy,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Errors => "errors",
            Self::Failures => "failed requests",
            Self::Unreachable => "failed calls",
            Self::Blamed => "named in errors",
            Self::LostStep => "lost step",
            Self::NewStep => "new step",
            Self::Delay => "delay",
            Self::SelfTime => "self time",
            Self::Slow => "logged duration",
            Self::Retries => "retries",
            Self::Silence => "silence",
            Self::Cpu => "CPU",
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::Resource => "resource",
            Self::Metric => "metric",
            Self::Restart => "stop or restart",
            Self::Deploy => "deploy",
        }
    }

    pub fn from_label(label: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.label() == label)
    }

    /// Whether trouble in a callee can bring this about. A deploy or a full CPU starts at home.
    pub fn spreads(self) -> bool {
        !matches!(self, Self::Cpu | Self::Memory | Self::Restart | Self::Deploy | Self::Silence)
    }
}

#[derive(Clone)]
pub struct Finding<'a> {
    pub kind: Kind,
    /// The service that it counts against, which need not be the one that recorded it.
    pub service: ServiceId,
    /// The calls that it is about.
    pub link: Option<Link>,
    pub spell: Spell,
    /// The change with its figures, in words.
    pub text: String,
    pub example: Option<Entry<'a>>,
    pub error_type: Option<String>,
    /// How unlikely it is to be chance.
    pub digits: f64,
    /// From 0 to 1: how large and how timely the change is.
    pub weight: f64,
    /// From 0 to 1: how far it points at `service` rather than somewhere else.
    pub aim: f64,
    /// The requests that show it.
    pub witnesses: Vec<RequestId>,
    /// The time that it adds to a request, for a change in speed.
    pub added_millis: Option<f64>,
    /// The service whose trouble accounts for a share of it.
    pub follows: Option<(ServiceId, f64)>,
}

impl Finding<'_> {
    pub fn new(kind: Kind, service: ServiceId, spell: Spell, text: String) -> Self {
        Self {
            kind,
            service,
            link: None,
            spell,
            text,
            example: None,
            error_type: None,
            digits: CERTAIN,
            weight: 1.0,
            aim: 1.0,
            witnesses: Vec::new(),
            added_millis: None,
            follows: None,
        }
    }

    /// From 0 to 1: how sure it is that something went wrong, wherever the cause lies.
    pub fn severity(&self) -> f64 {
        confidence(self.digits) * self.weight
    }

    /// From 0 to 1: how much it speaks for its service as the cause.
    pub fn strength(&self) -> f64 {
        let explained = self.follows.map_or(0.0, |(_, share)| share);
        let left = ramp(explained, (0.3, 1.0), (0.8, 0.1));
        confidence(self.digits * (1.0 - explained).max(0.5)) * self.weight * self.aim * left
    }

    /// The seconds from its onset to that of another finding.
    pub fn lead_over(&self, other: &Self) -> f64 {
        seconds_between(self.spell.period.from, other.spell.period.from)
    }

    /// Whether it held at about the time when another finding began.
    pub fn holds_at_onset_of(&self, other: &Self) -> bool {
        let (held, onset) = (self.spell.period, other.spell.period.from);
        held.from <= shifted(onset, SAME_TIME_SECONDS)
            && shifted(onset, -SAME_TIME_SECONDS) <= held.to
    }

    /// The service whose trouble accounts for most of it.
    pub fn origin(&self) -> Option<ServiceId> {
        self.follows.filter(|&(_, share)| share > 0.6).map(|(service, _)| service)
    }
}

fn confidence(digits: f64) -> f64 {
    1.0 - (-(digits - CHANCE_DIGITS).max(0.0) / DOUBT_DIGITS).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_read_back_from_its_label() {
        for kind in Kind::ALL {
            assert_eq!(Kind::from_label(kind.label()), Some(kind));
        }
    }
}
