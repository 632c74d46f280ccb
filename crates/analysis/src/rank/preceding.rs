//! What the first suspect did just before its trouble began.

use cairn_core::facts::Signal;
use cairn_core::finding::{Finding, Occurrences, Problem, ProblemKind};
use cairn_core::time::{Interval, TimeRange};
use cairn_telemetry::index::Entry;
use cairn_telemetry::record::Level;

use super::Causality;
use super::suspects::{Ranked, sets_off};
use crate::analyzers::{Observation, Role};
use crate::evidence::samples::{self, plain_words};
use crate::evidence::vocabulary::Topic;
use crate::thresholds::{FEW, MOMENT, NEAR, RELATED};

/// More lines from before the onset than this are a service's chatter.
const MOST_PRECEDING: usize = 2;
/// Shorter words than this are shared by chance.
const TELLING_LETTERS: usize = 5;

impl Causality<'_, '_> {
    /// What may have set the trouble off: a rare warning in the error's own words, a change, or a
    /// line written once just before. No rule can know what those mean, and a person often does.
    pub(super) fn preceding(&self, first: &Ranked) -> Vec<Finding> {
        let (evidence, root) = (self.evidence, &self.all[first.root()]);
        let Some(onset) = root.finding.since().filter(|_| root.kind() != ProblemKind::Violation)
        else {
            return Vec::new();
        };
        let said = root
            .sample
            .as_ref()
            .map(|sample| sample.texts[0].clone())
            .or_else(|| root.finding.error().map(ToString::to_string));
        let said = plain_words(&said.unwrap_or_default());
        let shared_words = |entry: &Entry| {
            let words = plain_words(entry.template().shown_text());
            let telling = words.split(' ').filter(|word| {
                word.len() >= TELLING_LETTERS && !cairn_core::error_words::is_alarming(word)
            });
            telling.filter(|word| said.split(' ').any(|other| other == *word)).count()
        };
        // In a short stretch of records, any line may be the only one of its kind.
        let has_history = evidence.timeline.coverage.elapsed(onset) >= 2.0 * NEAR;
        let services = evidence.entities.services(first.entity).iter();
        let templates =
            services.flat_map(|&service| evidence.index.templates_of(Signal::Logs, Some(service)));
        let mut lines: Vec<_> = templates
            .filter(|template| template.count() <= FEW as u64 && !Topic::Stop.is_in(&template.text))
            .filter_map(|template| {
                let range = TimeRange { from: onset.plus(-RELATED), to: onset };
                let line = evidence.index.entries(template.id).within(range).next_back()?;
                let is_near = line.time()?.seconds_until(onset) <= NEAR;
                let is_other = line.trace().is_none()
                    && !line.failed()
                    && !Topic::Change.is_in(&template.text)
                    || template.level == Level::Warn;
                let merit = match template.level == Level::Warn {
                    true if shared_words(&line) > 0 => 3,
                    true if is_near => 1,
                    false if is_near && has_history && template.count() == 1 => 0,
                    _ => return None,
                };
                (is_other && root.example.is_none_or(|own| own.template().id != template.id))
                    .then_some((merit, line))
            })
            .collect();
        lines.sort_by_key(|(merit, line)| std::cmp::Reverse((*merit, line.time())));
        lines.truncate(MOST_PRECEDING);

        let records: Vec<_> = lines.iter().map(|&(_, line)| vec![line]).collect();
        let read = lines.iter().zip(samples::read(evidence.index, &records)).map(
            |(&(merit, line), sample)| {
                let problem =
                    Problem::NewLine { message: sample.error.message, seen: Occurrences::ONCE };
                let when =
                    line.time().map(|time| Interval { range: TimeRange::at(time), ongoing: false });
                (
                    merit,
                    Observation::new(first.entity.clone(), problem, when, Role::Trigger, 0.0)
                        .showing(Some(line))
                        .finding,
                )
            },
        );
        let changes = first.findings.iter().map(|&(n, _)| &self.all[n]).filter(|one| {
            one.kind() == ProblemKind::Changed
                && sets_off(one, root)
                && one.finding.since() <= Some(onset.plus(MOMENT))
        });
        let mut preceding: Vec<_> =
            read.chain(changes.map(|one| (2, one.finding.clone()))).collect();
        preceding.sort_by_key(|(merit, finding)| std::cmp::Reverse((*merit, finding.since())));
        preceding.into_iter().take(MOST_PRECEDING).map(|(_, finding)| finding).collect()
    }
}
