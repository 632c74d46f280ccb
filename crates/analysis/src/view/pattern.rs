//! Scores one template of logs or events, and writes its line.

use foldhash::{HashMap, HashMapExt};
use rayon::prelude::*;

use super::Scope;
use super::activity::{Activity, Baseline};
use super::axis::{Axis, sparkline};
use super::values::{Reason, Standout, Values};
use super::words::{self, Clock};
use cairn_core::error_words::is_alarming;
use cairn_core::facts::{ErrorType, Lead, Signal};
use cairn_core::text;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{Entries, Entry, ServiceId, Template};
use cairn_telemetry::record::Level;

/// A template with at most this many records is rare.
const FEW: usize = 5;
/// From this score on, a template is shown with a pointer and kept as a lead.
const NOTABLE: f64 = 20.0;
const MOST_STANDOUTS: usize = 3;

pub struct Pattern<'a> {
    pub template: &'a Template,
    /// Its records in the scope's period. There is at least one.
    pub entries: Entries<'a>,
    pub activity: Activity,
    pub values: Values<'a>,
    pub standouts: Vec<Standout>,
    /// Its error types that are new or grew.
    grown: Vec<&'a str>,
    pub score: f64,
}

/// How the lines of one view are written.
pub struct Style {
    pub shared: Option<ServiceId>,
    pub clock: Clock,
    pub bars: Axis,
    /// The most characters of a template's text.
    pub width: usize,
}

/// Judges the templates, strongest first.
pub fn judge<'a>(
    scope: &Scope<'a>,
    signal: Signal,
    templates: &[&'a Template],
) -> Vec<Pattern<'a>> {
    let mut service_periods = HashMap::<ServiceId, TimeRange>::new();
    for template in scope.index.templates_of(signal, scope.service) {
        if let Some(period) = scope.index.extent(template) {
            service_periods
                .entry(template.service)
                .and_modify(|extent| *extent = extent.join(period))
                .or_insert(period);
        }
    }
    let judged =
        templates.par_iter().zip(Values::of(scope, templates)).map(|(template, values)| {
            let extent = service_periods.get(&template.service).copied().unwrap_or(TimeRange::ALL);
            Pattern::of(scope, template, values, &Baseline::new(scope, template, extent))
        });
    let mut patterns: Vec<Pattern<'a>> = judged.collect();
    patterns.sort_by(|a, b| b.score.total_cmp(&a.score));
    patterns
}

impl<'a> Pattern<'a> {
    fn of(
        scope: &Scope<'a>,
        template: &'a Template,
        values: Values<'a>,
        baseline: &Baseline,
    ) -> Self {
        let all = scope.index.entries(template.id);
        let severity = severity(template, all.len());
        let activity = Activity::of(scope.index, template, severity > 0.0, baseline, scope.period);
        let mut standouts =
            values.standouts(baseline, activity.new.is_some(), scope.clock(template.signal));
        standouts.truncate(MOST_STANDOUTS);
        let grown = template.error_types.iter().enumerate().filter(|&(rank, name)| {
            let late = |(period, count): (TimeRange, u64)| {
                period.intersection(scope.period).is_some()
                    && baseline.is_late(period.from, count as usize, true)
            };
            let is_all = template.error_types.len() == 1
                && template.error_record(name).is_some_and(|(_, count)| count == template.count());
            (rank == 0 && activity.grew())
                || !is_all && template.error_record(name).is_some_and(late)
        });
        let grown = grown.map(|(_, name)| name.as_str()).collect();
        let mut pattern = Self {
            template,
            entries: scope.entries(template),
            activity,
            values,
            standouts,
            grown,
            score: 0.0,
        };
        pattern.score =
            severity + pattern.novelty(severity > 0.0) + (pattern.entries.len() as f64).ln() / 2.0;
        pattern
    }

    /// An error that changed outranks one that is always there, and so does an alarming rare value.
    fn novelty(&self, severe: bool) -> f64 {
        let Activity { new, gone, shift, .. } = &self.activity;
        let standout = self.standouts.first().map_or(0.0, |standout| match standout.reason {
            _ if standout.alarming => 45.0,
            Reason::New => 12.0,
            Reason::Largest | Reason::Rare => 8.0,
        });
        let signs = [
            (new.is_some() || !self.grown.is_empty(), if severe { 32.0 } else { 22.0 }),
            (self.activity.rose(), if severe { 28.0 } else { 18.0 }),
            (self.activity.burst(), if severe { 26.0 } else { 14.0 }),
            (gone.is_some() || shift.is_some(), 14.0),
            (self.entries.len() <= FEW, if severe { 8.0 } else { 1.0 }),
            (true, standout),
        ];
        signs
            .into_iter()
            .filter_map(|(present, points)| present.then_some(points))
            .fold(0.0, f64::max)
    }

    pub fn is_notable(&self) -> bool {
        self.score >= NOTABLE
    }

    /// Whether it is a warning or worse, by its level or its words.
    pub fn is_severe(&self) -> bool {
        severity(self.template, self.entries.len()) > 0.0
    }

    /// The first record of what stands out.
    pub fn example(&self) -> Option<Entry<'a>> {
        let from_onset = self.activity.onset().and_then(|onset| self.entries.since(onset).get(0));
        from_onset.or(self.entries.get(0))
    }

    pub fn notes(&self, clock: Clock) -> Vec<String> {
        let mut notes = self.activity.notes(clock);
        let extent = self.entries.period().filter(|_| self.entries.len() > 1);
        if notes.is_empty() {
            notes.extend(extent.map(|extent| match extent.seconds() {
                seconds @ ..1.0 => {
                    format!("in {} at {}", text::duration(seconds), clock.milli(extent.from))
                }
                _ if self.activity.steady => match self.activity.silent_after {
                    Some(last) => {
                        format!("steady until its service's last log at {}", clock.second(last))
                    }
                    None => "steady".to_owned(),
                },
                _ => clock.period(extent),
            }));
        }
        let types = &self.template.error_types;
        let is_seen = |name: &&str| {
            let seen = self.template.error_record(name).zip(self.entries.period());
            seen.is_none_or(|((seen, _), period)| seen.overlaps(period))
        };
        let others = types.iter().map(String::as_str).filter(is_seen);
        let others = others.filter(|name| !self.grown.contains(name));
        notes.extend(
            self.grown.iter().copied().chain(others).take(2).map(|name| format!("type {name}")),
        );
        notes.extend(
            self.template
                .only_instance
                .as_ref()
                .filter(|_| self.is_notable())
                .map(|name| format!("only on {name}")),
        );
        if let Some(example) = self.example().filter(|_| self.is_notable() || extent.is_none()) {
            let first = if self.entries.len() > 1 { "first " } else { "" };
            notes.push(format!("{first}{}", example.pointer()));
        }
        notes
    }

    /// The template's line, and the lines below it that must not be folded.
    pub fn lines(&self, scope: &Scope<'_>, style: &Style) -> String {
        let Self { template, entries, .. } = self;
        let when = match entries.period() {
            Some(period) if entries.len() == 1 => format!("{} ", style.clock.milli(period.from)),
            Some(_) => format!("{} ", sparkline(&style.bars.counts(scope.index, template))),
            None => String::new(),
        };
        let head = format!(
            "{} ×{} {when}{}{}{} | {}",
            template.id,
            words::count(scope.count([*template])),
            words::level(template.level),
            scope.label(template.service, style.shared),
            text::one_line(template.shown_text(), style.width),
            self.notes(style.clock).join("; "),
        );
        let standouts = self.standouts.iter().map(|standout| standout.line.clone());
        std::iter::once(head).chain(standouts).collect::<Vec<_>>().join("\n")
    }

    pub fn errors(&self, scope: &Scope<'_>) -> impl Iterator<Item = ErrorType> {
        let service = scope.index.name(self.template.service);
        self.grown
            .iter()
            .map(move |name| ErrorType { service: service.to_owned(), name: (*name).to_owned() })
    }

    /// What changed, or is rare and alarming. An error that is always there is no lead.
    pub fn leads(&self, scope: &Scope<'_>) -> Vec<Lead> {
        let service = scope.index.name(self.template.service);
        let lead =
            |key: String, text: String| Lead { service: Some(service.to_owned()), key, text };
        let alarming = self.standouts.iter().filter(|standout| standout.alarming);
        let values = alarming.map(|standout| {
            lead(standout.value.clone(), format!("{service} {} ×{}", standout.pair, standout.count))
        });
        let severe = severity(self.template, self.entries.len()) > 0.0;
        let own = (severe && (self.activity.grew() || !self.grown.is_empty())).then(|| {
            let count = words::count(scope.count([self.template]));
            let (key, what) = match self.grown.first() {
                Some(&name) => (name.to_owned(), name.to_owned()),
                None => (
                    longest_word(&self.template.text),
                    text::one_line(self.template.shown_text(), 50),
                ),
            };
            lead(key, format!("{service} {what} ×{count} ({})", self.template.id))
        });
        own.into_iter().chain(values).collect()
    }
}

fn severity(template: &Template, records: usize) -> f64 {
    match template.level {
        Level::Fatal => 36.0,
        Level::Error => 28.0,
        Level::Warn => 16.0,
        Level::Unknown if !template.error_types.is_empty() => 24.0,
        Level::Unknown if is_alarming(&template.text) => 16.0,
        // Programs also report trouble at `INFO`, but a frequent line at that level is routine.
        _ if records <= FEW && is_alarming(template.shown_text()) => 26.0,
        _ => 0.0,
    }
}

/// The key of a lead: the word that a model's note about this text most likely contains.
fn longest_word(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    text::one_line(words.rev().max_by_key(|word| word.len()).unwrap_or(text), 40)
}
