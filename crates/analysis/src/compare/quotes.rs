//! What the records behind the worst findings really say.
//!
//! A template hides the very names at issue, and a structured log keeps the reason for an error in
//! a field. So a few records of each finding are read again from their sources.

use super::finding::{Finding, Kind};
use super::scene::{Scene, quoted};
use super::words;
use cairn_core::text;
use cairn_telemetry::index::{Entry, Original};

/// The raw text is read for this many records of each of so many findings.
const SAMPLES: usize = 7;
const FINDINGS: usize = 60;
/// The name of a callee stands in the head of a message or of a stack trace.
const HEAD_BYTES: usize = 4096;
/// How much of a reason is repeated. It is taken from the end, where wrapped errors have their root.
const REASON_CHARS: usize = 100;
/// Fewer words than this turn up in another's error by chance.
const ECHO_WORDS: usize = 4;

pub struct Quotes {
    /// A position among the findings.
    pub finding: usize,
    /// At least one.
    originals: Vec<Original>,
    /// What each says, in lower case and without the frames of its stack trace.
    pub texts: Vec<String>,
    /// The words of the first text, and of the message and the reason in it.
    whole: String,
    phrases: Vec<String>,
}

/// Reads the errors, the failed spans and what supervisors wrote. The findings come worst first.
pub fn read(scene: &Scene, findings: &[Finding]) -> Vec<Quotes> {
    let is_wanted = |finding: &Finding| match finding.kind {
        Kind::Restart => words::is_supervisor(scene.index.name(finding.service)),
        kind => matches!(kind, Kind::Errors | Kind::Failures | Kind::Unreachable),
    };
    let wanted = (0..findings.len()).filter(|&n| is_wanted(&findings[n])).take(FINDINGS);
    let samples: Vec<_> = wanted.map(|n| (n, samples(scene, &findings[n]))).collect();
    let entries: Vec<_> = samples.iter().flat_map(|(_, entries)| entries).copied().collect();
    let mut originals = scene.index.read(&entries).into_iter();
    let quotes = samples.into_iter().filter_map(|(finding, entries)| {
        Quotes::new(finding, originals.by_ref().take(entries.len()).flatten().collect())
    });
    quotes.collect()
}

impl Quotes {
    fn new(finding: usize, originals: Vec<Original>) -> Option<Self> {
        let first = originals.first()?;
        let phrases = [Some(first.message.as_str()), first.error_message()].into_iter().flatten();
        let phrases = phrases.map(plain_words).filter(|p| p.split(' ').count() >= ECHO_WORDS);
        let texts: Vec<_> = originals.iter().map(said).collect();
        let (whole, phrases) = (plain_words(&texts[0]), phrases.collect());
        Some(Self { finding, originals, texts, whole, phrases })
    }

    pub fn any(&self, test: impl Fn(&str) -> bool) -> bool {
        self.texts.iter().any(|text| test(text))
    }

    /// Whether these errors wrap the other's in words of their own, and not the reverse.
    pub fn echoes(&self, other: &Self) -> bool {
        // A call that was cut short fails in the same words at both of its ends.
        let is_own =
            |phrase: &&String| !words::tells_of_a_call(phrase) && !phrase.contains("cancel");
        let wraps = |phrase: &String| self.whole.find(phrase).is_some_and(|at| at > 0);
        other.phrases.iter().filter(is_own).any(wraps)
            && !self.phrases.iter().any(|phrase| other.whole.contains(phrase))
    }

    /// Puts the message of one record, and its reason, into the finding's text.
    pub fn reword(&self, scene: &Scene, typical: usize, finding: &mut Finding) {
        let (Some(original), Some(example)) = (self.originals.get(typical), finding.example) else {
            return;
        };
        if !example.is_span() {
            let template = scene.wording(example.template().id);
            finding.text = finding.text.replacen(&template, &quoted(&original.message), 1);
        }
        // A stack trace has the error's type to speak for it.
        let reason = original.error_message().filter(|_| original.detail.is_empty()).map(tail);
        if let Some(reason) = reason.filter(|reason| !finding.text.contains(reason)) {
            finding.text += &format!(", saying \"{reason}\"");
        }
    }
}

fn samples<'a>(scene: &Scene<'a>, finding: &Finding<'a>) -> Vec<Entry<'a>> {
    let Some(example) = finding.example.filter(|example| !example.is_span()) else {
        return Vec::from_iter(finding.example);
    };
    let entries = scene.index.entries(example.template().id).within(finding.spell.period);
    let stride = entries.len().div_ceil(SAMPLES).max(1);
    Some(entries.step_by(stride).collect::<Vec<_>>())
        .filter(|samples| !samples.is_empty())
        .unwrap_or_else(|| vec![example])
}

fn said(original: &Original) -> String {
    let is_frame = |line: &&str| line.starts_with(char::is_whitespace) || line.starts_with("at ");
    let causes = original.detail.lines().filter(|line| !is_frame(line));
    let fields = original.fields.iter().map(|(_, value)| value.as_str());
    let parts: Vec<_> =
        [original.message.as_str()].into_iter().chain(causes).chain(fields).collect();
    text::prefix(&parts.join(" "), HEAD_BYTES).to_lowercase()
}

/// The words without a digit, which are the same from one record to the next.
fn plain_words(text: &str) -> String {
    let words = text::prefix(text, HEAD_BYTES).split(|c: char| !c.is_alphanumeric());
    let plain = words.filter(|word| !word.is_empty() && word.chars().all(char::is_alphabetic));
    plain.collect::<Vec<_>>().join(" ").to_lowercase()
}

/// The end of a reason, from the start of a word.
fn tail(reason: &str) -> String {
    let reason = text::one_line(reason, usize::MAX);
    match reason.char_indices().nth_back(REASON_CHARS) {
        Some((at, _)) => {
            format!("…{}", reason[at..].split_once(' ').map_or(&reason[at..], |s| s.1))
        }
        None => reason,
    }
}
