//! What a view is asked about, and the opening that all views share.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::axis::Axis;
use super::words::{self, Clock};
use super::{View, Writer};
use crate::detect::Timeline;
use cairn_core::facts::{Examined, Facts, Gap, Signal};
use cairn_core::text;
use cairn_core::time::{Interval, Nanos, TimeRange};
use cairn_kube::Cluster;
use cairn_telemetry::index::{Count, Entries, Entry, Index, ServiceId, Template, TemplateId};
use cairn_telemetry::record::Level;

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub index: &'a Index,
    /// Empty unless the sources hold the state of a Kubernetes cluster.
    pub cluster: &'a Cluster,
    pub service: Option<ServiceId>,
    pub period: TimeRange,
    /// What the operator asked; empty outside a session.
    pub question: &'a str,
    /// About when the trouble began, if anybody said.
    pub at: Option<Nanos>,
    /// The most that the text may take, by `text::tokens`.
    pub tokens: usize,
}

impl<'a> Scope<'a> {
    /// Everything in the index.
    pub fn whole(index: &'a Index, at: Option<Nanos>, tokens: usize) -> Self {
        static NO_CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::default);
        Self {
            index,
            cluster: &NO_CLUSTER,
            service: None,
            period: TimeRange::ALL,
            question: "",
            at,
            tokens,
        }
    }

    /// A call about one template is a call about its service.
    pub(super) fn about(&self, template: Option<TemplateId>) -> Self {
        Self {
            service: template.map(|id| self.index.template(id).service).or(self.service),
            ..*self
        }
    }

    pub(super) fn entries(&self, template: &Template) -> Entries<'a> {
        self.index.entries(template.id).within(self.period)
    }

    /// How many records of these templates the sources hold in the scope's period.
    pub(super) fn count<'t>(&self, templates: impl IntoIterator<Item = &'t Template>) -> Count {
        self.index.count(&Vec::from_iter(templates), self.period)
    }

    /// `all 48,112 records`: those in the scope, or of `only` these templates.
    pub(super) fn volume(&self, signal: Signal, only: Option<&[&Template]>, noun: &str) -> String {
        let count = match only {
            Some(templates) => self.index.count(templates, self.period),
            None => self.index.volume(signal, self.service, Level::Unknown, self.period),
        };
        format!("{}{}", self.all_of(), words::count_of(count, noun))
    }

    /// The templates that have records in the scope.
    pub(super) fn templates(&self, signal: Signal) -> impl Iterator<Item = &'a Template> + use<'a> {
        let scope = *self;
        self.index
            .templates_of(signal, self.service)
            .filter(move |template| scope.entries(template).len() > 0)
    }

    pub(super) fn clock(&self, signal: Signal) -> Clock {
        Clock::new(self.index.period_of(signal))
    }

    /// An axis over the period, for showing.
    pub(super) fn axis(&self, signal: Signal, cells: usize) -> Axis {
        Axis::new(self.index.recorded(signal), self.period, cells)
    }

    pub(super) fn timeline(&self) -> Timeline {
        Timeline::of(self.index, self.at)
    }

    /// The one service of a view, which its heading names in place of each line.
    pub(super) fn shared(
        &self,
        mut services: impl Iterator<Item = ServiceId>,
    ) -> Option<ServiceId> {
        services.next().filter(|&first| services.all(|service| service == first))
    }

    /// `service: `, unless the heading says it.
    pub(super) fn label(&self, service: ServiceId, shared: Option<ServiceId>) -> String {
        if shared == Some(service) {
            String::new()
        } else {
            format!("{}: ", self.index.name(service))
        }
    }

    /// Whom a span called, where no span of the callee shows it.
    pub(super) fn unanswered(&self, span: Entry<'_>) -> Option<String> {
        let words = if span.failed() { "no answer from" } else { "calls" };
        Some(format!("{words} {}", self.index.name(span.unanswered()?.callee)))
    }

    /// `all ` where the index holds everything that the sources have.
    pub(super) fn all_of(&self) -> &'static str {
        if self.index.coverage().is_some() { "" } else { "all " }
    }

    /// `all 48,112 records`
    pub(super) fn all(&self, count: u64, noun: &str) -> String {
        format!("{}{}", self.all_of(), text::plural(count, noun))
    }

    /// The call that shows a folded template: its service's view, or else its own.
    pub(super) fn opener(
        &self,
        tool: &str,
        template: &Template,
        shared: Option<ServiceId>,
    ) -> String {
        match shared {
            None => format!("{tool} {{\"service\":{:?}}}", self.index.name(template.service)),
            Some(_) => format!("{tool} {{\"template\":\"{}\"}}", template.id),
        }
    }

    /// Writes the heading, and fills the facts that every view has.
    pub(super) fn open(
        &self,
        tool: &str,
        signal: Signal,
        shared: Option<ServiceId>,
        headline: String,
    ) -> (Writer, Facts) {
        let index = self.index;
        let covered = index.period_of(signal).and_then(|data| data.intersection(self.period));
        let headline = match index.coverage() {
            Some(coverage) => format!("{headline} (read: {coverage})"),
            None => headline,
        };
        let service =
            shared.or(self.service).map(|service| format!(" service={}", index.name(service)));
        let when = covered.map(|period| format!(", {}", words::dated(period)));
        let mut writer = Writer::new(self.tokens);
        writer.line(&format!(
            "{tool}{}: {headline}{}",
            service.unwrap_or_default(),
            when.unwrap_or_default()
        ));
        self.write_gaps(&mut writer);
        let untimed: usize = index
            .templates_of(signal, self.service)
            .map(|t| index.entries(t.id))
            .map(|all| all.len() - all.timed().len())
            .sum();
        if untimed > 0 && self.period != TimeRange::ALL {
            writer.line(&format!(
                "Left out by from and to: {} with no time",
                text::plural(untimed as u64, "record")
            ));
        }
        let looked =
            vec![Examined { signal, service: self.service.map(|id| index.name(id).to_owned()) }];
        let gaps = index.gaps().iter().cloned().chain(absence(index, signal)).collect();
        (writer, Facts { headline, range: covered, looked, gaps, ..Facts::default() })
    }

    /// Says under a heading that some source was not read in full, so that its "all" is not misread.
    pub(super) fn write_gaps(&self, writer: &mut Writer) {
        let index = self.index;
        if !index.gaps().is_empty() {
            let sources: BTreeSet<_> =
                index.gaps().iter().map(|gap| text::one_line(&gap.source, 60)).collect();
            writer.line(&format!(
                "Not read in full: {} | overview says why",
                words::some(sources, 2)
            ));
        }
    }

    /// An empty view, which says where there is data. It does not count as examining the service,
    /// since a wrong word or period finds nothing in a broken service either.
    pub(super) fn nothing(&self, tool: &str, signal: Signal, what: &str) -> View {
        let (mut writer, facts) = self.open(tool, signal, None, format!("no {what}"));
        let index = self.index;
        match (absence(index, signal), self.service) {
            (Some(gap), _) => writer.line(&format!("Gap: {gap}")),
            (None, Some(service)) if !index.has(service, signal) => {
                let others = index.services().filter(|&other| index.has(other, signal));
                let others = words::some(others.map(|other| index.name(other)), 8);
                let others = if others.is_empty() { "no service".to_owned() } else { others };
                writer.line(&format!(
                    "{} has no {signal} at any time; there are {signal} of {others}",
                    index.name(service)
                ));
            }
            (None, _) => {
                if let Some(data) =
                    index.period_of(signal).filter(|_| self.period != TimeRange::ALL)
                {
                    writer.line(&format!("The {signal} cover {}", words::dated(data)));
                }
            }
        }
        writer.finish(Facts { looked: Vec::new(), ..facts })
    }
}

/// Whether something held during a period.
pub fn concerns(Interval { range, ongoing }: Interval, period: TimeRange) -> bool {
    range.from <= period.to && (ongoing || range.to >= period.from)
}

/// The gap that a signal leaves if no source has any of it.
pub fn absence(index: &Index, signal: Signal) -> Option<Gap> {
    let present = match signal {
        Signal::Metrics => !index.metrics().is_empty(),
        _ => index.templates_of(signal, None).next().is_some(),
    };
    (!present).then(|| Gap { source: signal.to_string(), reason: "none in the sources".to_owned() })
}
