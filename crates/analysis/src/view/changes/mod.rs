//! The `changes` view: what differs from the baseline, ranked by blame.

mod line;

use std::collections::BTreeSet;

use jiff::Timestamp;
pub use line::{Line, Tag};

use super::{Scope, View, Writer};
use crate::compare::{self, Calls, Comparison, Finding, Kind, Suspect};
use cairn_core::facts::{Edge, ErrorType, Examined, Facts, Figure, Lead, Moment, Signal};
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::{Entry, Index, ServiceId};

/// How many signs are shown for the first suspect, the second and so on.
const SIGNS: [usize; 4] = [6, 2, 2, 1];
/// The severity from which a change is listed although it accuses nobody.
const NOTICEABLE: f64 = 0.3;
const EDGES: usize = 8;
const EFFECTS: usize = 5;
const ASIDES: usize = 3;
const BASELINE_STRETCHES: usize = 4;
const NAME_CHARS: usize = 110;

pub fn changes(scope: &Scope) -> View {
    let (index, found) = (scope.index, compare::compare(scope.index, scope.at));
    let page = Page { index, found: &found };
    let mut writer = Writer::new(scope.tokens);
    writer.line(&format!("changes: {}", page.coverage()));
    scope.admit_gaps(&mut writer);
    for line in page.frame(scope.at) {
        writer.line(&line.to_string());
    }
    let lines = page.findings();
    let shown = lines.iter().take_while(|line| writer.offer(&line.to_string())).count();
    let signs: usize = found.suspects.iter().map(|suspect| suspect.findings.len()).sum();
    let is_finding = |line: &&Line| matches!(line.tag, Tag::Sign | Tag::Effect | Tag::Aside);
    let folded = signs + found.others.len() - lines[..shown].iter().filter(is_finding).count();
    if folded > 0 {
        writer.line(&format!(
            "Folded: {}; log_patterns, span_patterns, metrics or events with service= shows them",
            text::plural(folded as u64, "lesser change"),
        ));
    }
    writer.finish(page.facts())
}

struct Page<'p, 'a> {
    index: &'a Index,
    found: &'p Comparison<'a>,
}

impl Page<'_, '_> {
    fn name(&self, service: ServiceId) -> String {
        text::one_line(self.index.name(service), NAME_CHARS)
    }

    fn coverage(&self) -> String {
        let records = text::plural(self.index.records() as u64, "record");
        let series = text::count(self.index.metrics().len() as u64);
        let read = match self.index.coverage() {
            Some(coverage) => format!("{records} and {series} series (read: {coverage})"),
            None => format!("all {records} and {series} series"),
        };
        match self.found.stride {
            1 => read,
            stride => format!("{read}, requests counted in 1 trace of {stride}"),
        }
    }

    /// What was compared with what.
    fn frame(&self, asked: Option<Nanos>) -> Vec<Line> {
        let Comparison { at, incident, baseline, .. } = self.found;
        let mut lines = Vec::new();
        if incident.is_none() {
            lines.push(Line::new(
                Tag::Calm,
                match self.index.period() {
                    Some(_) => {
                        "nothing differs enough from the rest of the data to blame a service"
                    }
                    None => "the records have no times, so there is nothing to compare",
                },
            ));
        }
        if let Some(spell) = incident {
            let state = if spell.ongoing { "ongoing" } else { "ended" };
            let offset =
                at.map(|at| match (TimeRange { from: at, to: spell.period.from }).seconds() {
                    early @ ..-1.0 => {
                        format!("began {} before the time given", text::duration(-early))
                    }
                    ..1.0 => "began at the time given".to_owned(),
                    late => format!("began {} after the time given", text::duration(late)),
                });
            let remarks = [state.to_owned()].into_iter().chain(offset);
            lines.push(Line::new(Tag::Incident, stretch(spell.period)).with(remarks));
        }
        let latest = &baseline[baseline.len().saturating_sub(BASELINE_STRETCHES)..];
        let stretches: Vec<_> = latest.iter().copied().map(stretch).collect();
        let seconds = baseline.iter().map(|period| period.seconds()).sum();
        let astray = asked.filter(|_| at.is_none()).map(|_| "the time given lies outside the data");
        let remarks = [format!("{} in all", text::duration(seconds))];
        let text = if latest.is_empty() { "earlier samples".into() } else { stretches.join(", ") };
        let line = Line::new(Tag::Baseline, text).with(remarks).with(astray.map(str::to_owned));
        lines.extend(self.index.period().map(|_| line));
        lines
    }

    /// In order of importance.
    fn findings(&self) -> Vec<Line> {
        let Comparison { symptom, prelude, suspects, calls, others, .. } = self.found;
        let mut ranked = suspects.iter().zip(SIGNS).map(|(one, signs)| self.suspect(one, signs));
        let mut lines: Vec<_> = symptom.iter().map(|f| self.finding(Tag::Symptom, f)).collect();
        lines.extend(ranked.next().into_iter().flatten());
        lines.extend(prelude.iter().map(|&line| self.prelude(line)));
        lines.extend(calls.iter().take(EDGES).map(|calls| self.edge(calls)));
        lines.extend(ranked.flatten());

        let mut seen = BTreeSet::new();
        let (mut effects, mut asides): (Vec<_>, Vec<_>) = (others.iter())
            .filter(|finding| self.is_worth_telling(finding))
            .filter(|f| seen.insert((f.service, f.origin().is_some(), f.kind == Kind::Retries)))
            .partition(|finding| finding.origin().is_some());
        if let Some(retries) = effects.iter().position(|finding| finding.kind == Kind::Retries) {
            effects[..=retries].rotate_right(1);
        }
        // People suspect the last deploy first, so they should hear that it was weighed.
        asides.sort_by_key(|finding| finding.kind != Kind::Deploy);
        lines.extend(effects.iter().take(EFFECTS).map(|f| self.finding(Tag::Effect, f)));
        lines.extend(asides.iter().take(ASIDES).map(|f| self.finding(Tag::Aside, f)));
        lines
    }

    /// Whether a change that accuses nobody still belongs to the story.
    fn is_worth_telling(&self, finding: &Finding) -> bool {
        let is_suspect = |service| self.found.suspects.iter().any(|one| one.service == service);
        match finding.origin() {
            // The error itself is listed, under the service that wrote it.
            _ if finding.kind == Kind::Blamed => false,
            Some(origin) => finding.severity() >= NOTICEABLE && is_suspect(origin),
            None if finding.kind == Kind::Deploy => finding.severity() > 0.0,
            None => finding.severity() >= NOTICEABLE,
        }
    }

    fn suspect(&self, suspect: &Suspect, signs: usize) -> Vec<Line> {
        let tag = if suspect.is_strong() { Tag::Suspect } else { Tag::Lead };
        let head = Line::new(tag, self.name(suspect.service));
        let head = head.with([format!("score {:.2}", suspect.score)]);
        let signs = telling(suspect).take(signs).map(|finding| self.finding(Tag::Sign, finding));
        [head].into_iter().chain(signs).collect()
    }

    fn finding(&self, tag: Tag, finding: &Finding) -> Line {
        let text = match tag {
            Tag::Sign => finding.text.clone(),
            _ => format!("{}: {}", self.name(finding.service), finding.text),
        };
        let TimeRange { from, to } = finding.spell.period;
        let has_ended = !finding.spell.ongoing && finding.spell.period.seconds() >= 1.0;
        let example = finding.example.filter(|_| matches!(tag, Tag::Sign | Tag::Symptom));
        let error_type = finding.error_type.as_ref().map(|name| text::one_line(name, NAME_CHARS));
        let remarks = [
            Some(finding.kind.label().to_owned()),
            Some(format!("since {}", instant(from))),
            has_ended.then(|| format!("until {}", instant(to))),
            finding.origin().map(|origin| format!("follows {}", self.name(origin))),
            error_type.map(|name| format!("type {name}")),
            example.map(|entry| format!("template {}", entry.template().id)),
            example.map(|entry| format!("record {}", entry.pointer())),
            example.and_then(|entry| entry.trace()).map(|trace| format!("trace {}", trace.name())),
        ];
        Line::new(tag, text).with(remarks.into_iter().flatten())
    }

    fn prelude(&self, line: Entry) -> Line {
        let said = text::one_line(line.template().shown_text(), NAME_CHARS);
        let since = line.time().map(|time| format!("since {}", instant(time)));
        Line::new(Tag::Prelude, format!("{}: the line \"{said}\"", self.name(line.service())))
            .with(since)
            .with([format!("record {}", line.pointer())])
    }

    fn edge(&self, calls: &Calls) -> Line {
        let Calls { link: (caller, callee), during, baseline } = calls;
        let failed = format!("{} failed", text::count(during.failed.hits as u64));
        let median = format!(
            "median {} (baseline {})",
            text::millis(during.median_millis),
            if baseline.failed.trials > 0 {
                text::millis(baseline.median_millis)
            } else {
                "none".into()
            },
        );
        let remarks = [
            Some(text::plural(during.failed.trials as u64, "call")),
            (during.failed.hits > 0).then_some(failed),
            (during.failed.trials > 0).then_some(median),
            calls.is_troubled().then(|| "troubled".to_owned()),
        ];
        let text = format!("{} → {}", self.name(*caller), self.name(*callee));
        Line::new(Tag::Edge, text).with(remarks.into_iter().flatten())
    }

    fn facts(&self) -> Facts {
        let (index, Comparison { suspects, calls, symptom, .. }) = (self.index, self.found);
        let owned = |service: ServiceId| index.name(service).to_owned();
        let strong = || suspects.iter().filter(|suspect| suspect.is_strong());
        let signals = [Signal::Logs, Signal::Traces, Signal::Metrics, Signal::Events];
        let edge = |calls: &Calls| Edge {
            caller: owned(calls.link.0),
            callee: owned(calls.link.1),
            calls: calls.during.failed.trials as u64,
            errors: calls.during.failed.hits as u64,
            median_ms: calls.during.median_millis,
            troubled: calls.is_troubled(),
        };
        let lead = |suspect: &Suspect| {
            let finding = suspect.findings.first()?;
            let (name, label) = (self.name(suspect.service), finding.kind.label());
            let key = finding.error_type.clone().unwrap_or_else(|| label.to_owned());
            let text = format!("{name}, {label}: {}", finding.text);
            Some(Lead { service: Some(owned(suspect.service)), key, text })
        };
        let error = |finding: &Finding| {
            Some(ErrorType { service: owned(finding.service), name: finding.error_type.clone()? })
        };
        let moment = |finding: &Finding| Moment {
            at: finding.spell.period.from.into(),
            service: owned(finding.service),
            text: finding.text.clone(),
            pointer: finding.example.map(|entry| entry.pointer().to_string()),
        };
        let signs = || strong().zip(SIGNS).flat_map(|(suspect, most)| telling(suspect).take(most));
        let mut moments: Vec<_> = signs().chain(symptom).map(moment).collect();
        moments.sort_by_key(|moment| moment.at);
        Facts {
            headline: format!(
                "{} → {}",
                self.coverage(),
                text::plural(strong().count() as u64, "suspect")
            ),
            range: index.period(),
            looked: (signals.into_iter().filter(|&signal| index.period_of(signal).is_some()))
                .map(|signal| Examined { signal, service: None })
                .collect(),
            edges: calls.iter().take(EDGES).map(edge).collect(),
            leads: strong().filter_map(lead).collect(),
            errors: signs().filter_map(error).collect(),
            gaps: index.gaps().to_vec(),
            figures: Vec::from_iter((!moments.is_empty()).then_some(Figure::Timeline(moments))),
            ..Facts::default()
        }
    }
}

/// A suspect's signs worth telling: the best of each kind first, then the others.
fn telling<'s, 'a>(suspect: &'s Suspect<'a>) -> impl Iterator<Item = &'s Finding<'a>> {
    let least = suspect.findings.first().map_or(0.0, |best| best.strength() / 4.0);
    let mut kinds = BTreeSet::new();
    let (mut best, further): (Vec<_>, Vec<_>) = (suspect.findings.iter())
        .filter(|finding| finding.strength() >= least)
        .partition(|finding| kinds.insert(finding.kind));
    // What a service shows itself tells more than what others say of it.
    let hearsay = |finding: &Finding| if finding.kind == Kind::Blamed { 0.6 } else { 1.0 };
    let worth = |finding: &Finding| finding.strength() * hearsay(finding);
    best.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
    best.into_iter().chain(further.into_iter().take(2))
}

fn instant(time: Nanos) -> String {
    format!("{:.0}", Timestamp::from(time))
}

fn stretch(period: TimeRange) -> String {
    format!("{}..{}", instant(period.from), instant(period.to))
}
