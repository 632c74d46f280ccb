//! The words for a finding. Nothing reads them back.

use std::fmt;

use super::{Basis, ErrorText, Finding, Measure, MetricShift, Occurrences, Problem};
use super::{Proportion, Rule, Slowdown, Step};
use crate::text;

impl Finding {
    /// The sort of problem, in a word or two.
    pub fn label(&self) -> &'static str {
        match &self.problem {
            Problem::Errors { .. } => "errors",
            Problem::FailedRequests { .. } => "failed requests",
            Problem::FailedCalls { .. } => "failed calls",
            Problem::NamedInErrors { .. } => "named in errors",
            Problem::MissingStep { .. } => "lost step",
            Problem::NewLine { .. } => "new step",
            Problem::Delay { .. } => "delay",
            Problem::SelfTime { .. } => "self time",
            Problem::SlowRequests { .. } => "slow requests",
            Problem::LoggedDuration { .. } => "logged duration",
            Problem::Retries { .. } => "retries",
            Problem::Silence { .. } => "silence",
            Problem::Metric(shift) => shift.measure.into(),
            Problem::Stopped { .. } => "stop or restart",
            Problem::Changed { .. } => "deploy",
            Problem::SharedNode { .. } => "shared node",
            Problem::Edited(_) => "changed line",
            Problem::HoldsLock(_) => "held lock",
            Problem::WaitsForLock(_) => "lock waits",
            Problem::Violation(violation) => match violation.rule {
                Rule::Resolves => "broken reference",
                Rule::Selects => "selects nothing",
                Rule::Agrees => "mismatch",
                Rule::Fits => "does not fit",
                Rule::Operates => "not operating",
                Rule::Ready => "not ready",
            },
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let versus = self.basis.reference();
        let saying = |error: &Option<ErrorText>| match error {
            Some(error) => format!(", saying \"{}\"", error.innermost()),
            None => String::new(),
        };
        let often = |seen: &Occurrences, what: &str| seen.describe(what, versus);
        let slow = |slowdown: &Slowdown, what: &str| slowdown.describe(what, versus);
        f.write_str(&match &self.problem {
            Problem::Errors { error, seen } => error.describe(seen, versus),
            Problem::FailedRequests { operation, seen, error } => {
                format!("{} in {operation}{}", often(seen, "requests fail"), saying(error))
            }
            Problem::FailedCalls { caller, seen, error } => {
                let what = format!("calls from {caller} to {} fail", self.entity);
                often(seen, &what) + &saying(error)
            }
            Problem::NamedInErrors { caller, error, seen } => {
                format!(
                    "errors of {caller} lead to {}: {}",
                    self.entity,
                    error.describe(seen, versus)
                )
            }
            Problem::MissingStep { operation, step, seen } => {
                format!("{} in {operation}", often(seen, &format!("requests lack {step}")))
            }
            Problem::NewLine { message, seen } => lines(message, seen, versus),
            Problem::Delay { caller, callee, traced, slowdown } => {
                let verb = if *traced { "are delayed by" } else { "take" };
                slow(slowdown, &format!("calls from {caller} to {callee} {verb}"))
            }
            Problem::SelfTime { operation, slowdown } => {
                format!("{} in {operation}", slow(slowdown, "requests have a self time of"))
            }
            Problem::SlowRequests { operation, slowdown } => {
                format!("{} in {operation}", slow(slowdown, "requests take"))
            }
            Problem::LoggedDuration { line, slowdown, sampled } => {
                let which = if *sampled { "sampled " } else { "" };
                slow(slowdown, &format!("{which}lines like \"{line}\" report"))
            }
            Problem::Retries { callee, calls, usual_calls, seen } => {
                often(seen, &format!("requests call {callee} {calls} times, not {usual_calls}"))
            }
            Problem::Silence { line, seconds, longest_pause } => format!(
                "no {} for {} (longest pause in the baseline {})",
                line.as_ref().map_or("record".into(), |line| format!("line \"{line}\"")),
                text::duration(*seconds),
                text::duration(*longest_pause),
            ),
            Problem::Metric(shift) => {
                shift.describe(self.when.map(|when| when.range.seconds()), self.basis)
            }
            Problem::Stopped { error, count } => times(error.to_string(), *count),
            Problem::Changed { message, count } => times(format!("\"{message}\""), *count),
            Problem::SharedNode { here, elsewhere } => format!(
                "{} workloads on it are slow or fail by themselves (on other nodes {})",
                here.describe(false),
                elsewhere.describe(false),
            ),
            Problem::Violation(violation) => violation.statement.clone(),
            Problem::Edited(edit) => format!("{} {}", edit.change, edit.action()),
            Problem::HoldsLock(holder) => holder.to_string(),
            Problem::WaitsForLock(waits) => waits.to_string(),
        })
    }
}

fn times(what: String, count: u64) -> String {
    if count > 1 { format!("{what}, {} times", text::count(count)) } else { what }
}

fn lines(message: &str, seen: &Occurrences, versus: &str) -> String {
    let what = match seen {
        Occurrences::Share { .. } => "requests log lines like",
        Occurrences::Count { count: 1, .. } => "line",
        Occurrences::Count { .. } => "lines like",
    };
    seen.describe(&format!("{what} \"{message}\""), versus)
}

impl ErrorText {
    /// The words nearest to the cause.
    pub fn innermost(&self) -> &str {
        self.reason.as_deref().unwrap_or(&self.message)
    }

    fn describe(&self, seen: &Occurrences, versus: &str) -> String {
        let saying = self.reason.as_ref().map(|reason| format!(", saying \"{reason}\""));
        lines(&self.message, seen, versus) + &saying.unwrap_or_default()
    }
}

impl fmt::Display for ErrorText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.message)?;
        self.reason.iter().try_for_each(|reason| write!(f, ", saying \"{reason}\""))
    }
}

impl Basis {
    /// What a figure is compared with.
    pub(crate) fn reference(self) -> &'static str {
        if self == Self::Peer { "peers" } else { "baseline" }
    }
}

impl Occurrences {
    /// `in 12 of 30 requests (baseline 0 of 200)`, or `12 times in 40 s (baseline none)`.
    pub(crate) fn frequency(&self, versus: &str) -> String {
        match self {
            Self::Share { .. } => format!("in {}", self.describe("requests", versus)),
            Self::Count { count, .. } => {
                self.describe(if *count == 1 { "time" } else { "times" }, versus)
            }
        }
    }

    /// `12 of 30 <what> (baseline 0 of 200)`, or `12 <what> in 40 s (baseline none)`.
    fn describe(&self, what: &str, versus: &str) -> String {
        let (figure, usual) = match *self {
            Self::Share { during, baseline, estimated } => (
                format!("{} {what}", during.describe(estimated)),
                baseline.map(|baseline| baseline.describe(estimated)),
            ),
            Self::Count { count, seconds, baseline, estimated } => {
                let took = (count > 1 && seconds > 0.0).then(|| text::duration(seconds));
                let took = took.map(|took| format!(" in {took}")).unwrap_or_default();
                let usual = baseline.map(|most| match most {
                    0 => "none".to_owned(),
                    most => format!("at most {} in as long", text::count(most)),
                });
                let about = if estimated { "an estimated " } else { "" };
                (format!("{about}{} {what}{took}", text::count(count)), usual)
            }
        };
        compared(figure, usual, versus)
    }
}

fn compared(figure: String, usual: Option<String>, versus: &str) -> String {
    match usual {
        Some(usual) => format!("{figure} ({versus} {usual})"),
        None => figure,
    }
}

impl Proportion {
    /// `21 of 23`
    fn describe(self, estimated: bool) -> String {
        let [hits, trials] = [self.hits, self.trials].map(|count| text::count(count as u64));
        format!("{}{hits} of {trials}", if estimated { "an estimated " } else { "" })
    }
}

impl Slowdown {
    /// `21 of 23 <what> 2 s (baseline 3 ms)`
    fn describe(&self, what: &str, versus: &str) -> String {
        let (slow, millis) = (self.slow.describe(self.estimated), text::millis(self.millis));
        compared(format!("{slow} {what} {millis}"), self.usual_millis.map(text::millis), versus)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Span(name) => write!(f, "the span \"{name}\""),
            Self::Line(line) => write!(f, "the line \"{line}\""),
            Self::LineAfter { line, after } => write!(f, "the line \"{line}\" after \"{after}\""),
            Self::Call(callee) => write!(f, "the call to {callee}"),
        }
    }
}

impl MetricShift {
    fn describe(&self, seconds: Option<f64>, basis: Basis) -> String {
        let of = self.member.as_ref().map(|member| format!(" of {member}")).unwrap_or_default();
        let name = format!("{}{of}", self.name);
        if self.measure == Measure::Restarts {
            return format!("{name} went up");
        }
        let figure = |value: f64| match value {
            1e3.. if self.name.contains("bytes") => text::size(value as u64),
            _ => text::number(value),
        };
        let (verb, versus) = match (basis, self.usual) {
            (Basis::Change, Some(usual)) if self.level < usual => ("fell to", "baseline"),
            (Basis::Change, _) => ("rose to", "baseline"),
            _ => ("is", "peers"),
        };
        let unit = if self.per_second { " a second" } else { "" };
        let lasted = match seconds {
            Some(seconds) if self.samples > 1 => format!("for {}", text::duration(seconds)),
            _ => "in one sample".to_owned(),
        };
        let level = format!("{name} {verb} {}{unit} {lasted}", figure(self.level));
        compared(level, self.usual.map(figure), versus)
    }
}
