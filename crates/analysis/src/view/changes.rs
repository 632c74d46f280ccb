//! The `changes` view: the diagnosis, as lines of `Heading: text | remark; remark`.
//!
//! Outside text stands only before the last ` | `, so it cannot pass for a remark.

use cairn_core::diagnosis::{Diagnosis, Suspect};
use cairn_core::facts::{Edge, ErrorType, Examined, Facts, Figure, Lead, Moment, Signal};
use cairn_core::finding::{Basis, Finding, ProblemKind};
use cairn_core::text;
use cairn_core::time::TimeRange;

use super::{Scope, View, Writer};
use crate::evidence::Evidence;
use crate::rank::{self, Calls};

const MOST_EDGES: usize = 8;
const MOST_BASELINE_RANGES: usize = 4;

pub fn changes(scope: &Scope) -> View {
    let evidence = Evidence::new(scope.index, scope.cluster, scope.at, scope.question);
    let diagnosis = rank::diagnose(&evidence);
    let mut calls = rank::calls(&evidence, &diagnosis);
    calls.truncate(MOST_EDGES);
    let page = Page { evidence: &evidence, diagnosis: &diagnosis, calls: &calls };

    let mut writer = Writer::new(scope.tokens);
    writer.line(&format!("changes: {}", page.coverage()));
    scope.write_gaps(&mut writer);
    page.frame(scope.at.is_some()).iter().for_each(|line| writer.line(line));
    let lines = page.findings();
    let folded = lines.len() - lines.iter().take_while(|line| writer.offer(line)).count();
    if folded > 0 {
        writer.line(&format!(
            "Folded: {}; log_patterns, span_patterns, metrics or events with service= shows them",
            text::plural(folded as u64, "lesser finding"),
        ));
    }
    let facts = page.facts();
    writer.finish(Facts { diagnosis: Some(Box::new(diagnosis)), ..facts })
}

struct Page<'p, 'a> {
    evidence: &'p Evidence<'a>,
    diagnosis: &'p Diagnosis,
    calls: &'p [Calls],
}

fn line(text: &str, remarks: impl IntoIterator<Item = Option<String>>) -> String {
    let remarks: Vec<_> = remarks.into_iter().flatten().collect();
    let text = text::one_line(text, usize::MAX);
    if remarks.is_empty() { text } else { format!("{text} | {}", remarks.join("; ")) }
}

fn finding(heading: &str, finding: &Finding, follows: Option<String>) -> String {
    let pointers = &finding.pointers;
    let named = |name: &str, value: Option<&str>| value.map(|value| format!("{name} {value}"));
    let ended = finding.when.filter(|when| !when.ongoing && when.range.seconds() >= 1.0);
    let remarks = [
        Some(finding.label().to_owned()),
        finding.since().map(|since| format!("since {since:.0}")),
        ended.map(|when| format!("until {:.0}", when.range.to)),
        (finding.basis != Basis::Change).then(|| finding.basis.to_string()),
        named("follows", follows.as_deref()),
        named("type", finding.error_type()),
        named("template", pointers.template.as_deref()),
        named("record", pointers.record.as_deref()),
        named("trace", pointers.trace.as_deref()),
    ];
    line(&format!("{heading} {finding}"), remarks)
}

fn about(heading: &str, about: &Finding) -> String {
    finding(&format!("{heading}: {}:", about.entity), about, None)
}

fn suspect(suspect: &Suspect) -> Vec<String> {
    let heading = if suspect.is_strong { "Suspect" } else { "Weak lead" };
    let object = suspect
        .object
        .as_ref()
        .map(|object| format!("object {}", text::one_line(&object.to_string(), 200)));
    let head = line(
        &format!("{heading}: {}", suspect.service),
        [Some(format!("score {:.2}", suspect.score)), object],
    );
    let findings = suspect.findings.iter().map(|one| format!("  {}", finding("-", one, None)));
    [head].into_iter().chain(findings).collect()
}

fn range(range: &TimeRange) -> String {
    format!("{:.0}..{:.0}", range.from, range.to)
}

impl Page<'_, '_> {
    fn coverage(&self) -> String {
        let Evidence { index, cluster, .. } = self.evidence;
        let records = text::plural(index.records() as u64, "record");
        let series = text::count(index.metrics().len() as u64);
        let mut read = match index.coverage() {
            Some(coverage) => format!("{records} and {series} series (read: {coverage})"),
            None => format!("all {records} and {series} series"),
        };
        if !cluster.is_empty() {
            read += &format!(", {}", text::plural(cluster.objects().len() as u64, "object"));
        }
        read
    }

    /// What was compared with what, and what came of it.
    fn frame(&self, has_a_time: bool) -> Vec<String> {
        let (Diagnosis { incident, baseline, .. }, at) =
            (self.diagnosis, self.evidence.timeline.at);
        let outcome = match self.diagnosis.culprit() {
            Some(culprit) => line(
                &format!("Diagnosis: {}", culprit.service),
                [Some(self.diagnosis.confidence.to_string())],
            ),
            None if self.diagnosis.chain.is_empty() => {
                "No cause: nothing stands out enough to blame".to_owned()
            }
            None => "No cause: no one suspect accounts for a symptom".to_owned(),
        };
        let incident = incident.map(|incident| {
            let offset = at.map(|at| match at.seconds_until(incident.range.from) {
                early @ ..-1.0 => format!("began {} before the time given", text::duration(-early)),
                ..1.0 => "began at the time given".to_owned(),
                late => format!("began {} after the time given", text::duration(late)),
            });
            let state = if incident.ongoing { "ongoing" } else { "ended" };
            line(&format!("Incident: {}", range(&incident.range)), [Some(state.to_owned()), offset])
        });
        let latest: Vec<_> = baseline[baseline.len().saturating_sub(MOST_BASELINE_RANGES)..]
            .iter()
            .map(range)
            .collect();
        let seconds = text::duration(baseline.iter().map(|range| range.seconds()).sum());
        let astray =
            (has_a_time && at.is_none()).then(|| "the time given lies outside the data".to_owned());
        let baseline = match &latest[..] {
            [] => line("Baseline: none in the records", [astray]),
            latest => line(
                &format!("Baseline: {}", latest.join(", ")),
                [Some(format!("{seconds} in all")), astray],
            ),
        };
        [outcome].into_iter().chain(incident).chain([baseline]).collect()
    }

    /// In order of importance.
    fn findings(&self) -> Vec<String> {
        let Diagnosis { suspects, chain, symptom, preceding, explained, unexplained, .. } =
            self.diagnosis;
        let own = suspects.first().map_or(&[][..], |first| &first.findings);
        let mut suspects = suspects.iter().map(suspect);
        let between =
            chain.iter().filter(|link| !own.contains(link) && Some(*link) != symptom.as_ref());
        let fix = self.diagnosis.fix().map(|fix| line(&format!("Fix, not run: {fix}"), []));
        (symptom.iter().map(|symptom| about("Symptom", symptom)))
            .chain(suspects.next().into_iter().flatten())
            .chain(fix)
            .chain(between.map(|link| about("Through", link)))
            .chain(preceding.iter().map(|earlier| about("Just before", earlier)))
            .chain(self.calls.iter().map(|calls| self.edge_line(calls)))
            .chain(suspects.flatten())
            .chain(explained.iter().map(|effect| {
                let heading = format!("Effect: {}:", effect.finding.entity);
                finding(
                    &heading,
                    &effect.finding,
                    Some(text::one_line(&effect.cause.to_string(), 200)),
                )
            }))
            .chain(unexplained.iter().map(|aside| about("Aside", aside)))
            .collect()
    }

    fn edge(&self, calls: &Calls) -> Edge {
        let (index, failed) = (self.evidence.index, self.evidence.scaled(calls.during.failed));
        Edge {
            caller: index.name(calls.edge.0).to_owned(),
            callee: index.name(calls.edge.1).to_owned(),
            calls: failed.trials as u64,
            errors: failed.hits as u64,
            median_ms: calls.during.median_millis,
            troubled: calls.is_troubled(),
        }
    }

    fn edge_line(&self, calls: &Calls) -> String {
        let edge = self.edge(calls);
        let about = if self.evidence.is_sampled() { "an estimated " } else { "" };
        let usual =
            (calls.baseline.failed.trials > 0).then(|| text::millis(calls.baseline.median_millis));
        let median = format!(
            "median {} (baseline {})",
            text::millis(edge.median_ms),
            usual.as_deref().unwrap_or("none")
        );
        let remarks = [
            Some(format!("{about}{}", text::plural(edge.calls, "call"))),
            (edge.errors > 0).then(|| format!("{about}{} failed", text::count(edge.errors))),
            (edge.calls > 0).then_some(median),
            edge.troubled.then(|| "troubled".to_owned()),
        ];
        line(&format!("Edge: {} → {}", edge.caller, edge.callee), remarks)
    }

    fn facts(&self) -> Facts {
        let (index, diagnosis) = (self.evidence.index, self.diagnosis);
        let strong = || diagnosis.suspects.iter().filter(|suspect| suspect.is_strong);
        let findings =
            || strong().flat_map(|suspect| suspect.findings.iter().map(move |one| (suspect, one)));
        let lead = |suspect: &Suspect| {
            let root = suspect.findings.first()?;
            let key = root.error_type().unwrap_or(root.label()).to_owned();
            let text = format!("{}, {}: {root}", suspect.service, root.label());
            Some(Lead { service: Some(suspect.service.clone()), key, text })
        };
        let error = |(suspect, finding): (&Suspect, &Finding)| {
            Some(ErrorType {
                service: suspect.service.clone(),
                name: finding.error_type()?.to_owned(),
            })
        };
        let moment = |finding: &Finding| {
            let (service, pointer) = (finding.entity.to_string(), finding.pointers.record.clone());
            Some(Moment {
                at: finding.since()?.into(),
                service,
                text: finding.to_string(),
                pointer,
            })
        };
        let told = findings().map(|one| one.1).chain(&diagnosis.chain).chain(&diagnosis.preceding);
        // A complaint is already there, under the service that wrote it.
        let told = told.filter(|finding| finding.kind() != ProblemKind::NamedInErrors);
        let mut moments: Vec<_> = told.filter_map(moment).collect();
        moments.sort_by(|a, b| (a.at, &a.text).cmp(&(b.at, &b.text)));
        moments.dedup();
        let signals = [Signal::Logs, Signal::Traces, Signal::Metrics, Signal::Events];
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
            edges: self.calls.iter().map(|calls| self.edge(calls)).collect(),
            leads: strong().filter_map(lead).collect(),
            errors: findings().filter_map(error).collect(),
            gaps: index.gaps().to_vec(),
            figures: Vec::from_iter((!moments.is_empty()).then_some(Figure::Timeline(moments))),
            ..Facts::default()
        }
    }
}
