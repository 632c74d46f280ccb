//! A diagnosis as a person would write it: the cause first, in the innermost error's own words.

use super::Diagnosis;
use crate::error_words;
use crate::finding::{Basis, Condition, ErrorText, Finding, Measure, Problem, ProblemKind};

/// How many leads, and how many further findings of the culprit, the cause tells of.
const TOLD: usize = 2;
const SHORT_REASON: usize = 100;

impl Diagnosis {
    /// Opens with the cause itself. Without a culprit, it says so and quotes the best leads.
    pub fn cause(&self) -> String {
        let Some((culprit, root)) = self.culprit().zip(self.chain.first()) else {
            return self.leads();
        };
        let mut sentences = vec![headline(root)];
        // An edit or a held lock is no trouble in itself, so its first effect is told with it.
        let is_silent = matches!(root.kind(), ProblemKind::Edited | ProblemKind::HoldsLock);
        let effect = self.chain.get(1).filter(|_| is_silent);
        sentences.extend(effect.map(headline));
        let reasons = match &root.problem {
            Problem::Edited(edit) => Some(format!("The change fits: {}", edit.reasons())),
            _ => None,
        };
        let root = effect.unwrap_or(root);
        sentences.extend(self.preceding.iter().map(|earlier| preceding(earlier, root)));
        sentences.extend(frequency(root).into_iter().chain(reasons));
        // A complaint is told by the chain, and a further error only if it says something else.
        let further = culprit.findings.iter().filter(|finding| match finding.error() {
            _ if finding.kind() == ProblemKind::NamedInErrors => false,
            Some(_) if root.kind() == ProblemKind::Stopped && finding.basis != Basis::Change => {
                false
            }
            Some(error) => root.error().is_none_or(|told| told.innermost() != error.innermost()),
            None => finding.kind() != root.kind() || finding.metric().is_some(),
        });
        let further = further.filter(|f| !self.preceding.contains(f) && !self.chain.contains(f));
        sentences.extend(further.take(TOLD).map(|finding| format!("Also: {finding}")));
        let mut reached: Vec<_> = self.chain.iter().map(|link| link.entity.to_string()).collect();
        reached.dedup();
        if let [_, reached @ ..] = &reached[..]
            && !reached.is_empty()
        {
            sentences.push(format!("From there the trouble reaches {}", reached.join(", then ")));
        }
        sentences
            .iter()
            .map(|one| format!("{}.", one.trim_end_matches('.')))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn leads(&self) -> String {
        let best = self.suspects.iter().filter_map(|suspect| suspect.findings.first());
        let loudest =
            self.unexplained.iter().filter(|finding| finding.kind() == ProblemKind::Errors);
        let leads: Vec<_> =
            best.chain(loudest).take(TOLD).map(|lead| format!("{}: {lead}", lead.entity)).collect();
        let reason = match self.suspects.first() {
            Some(first) if first.is_strong && self.symptom.is_none() => {
                "Something changed, but no symptom shows that it did harm."
            }
            Some(first) if first.is_strong => "Several suspects explain the trouble equally well.",
            _ => "The evidence shows no cause.",
        };
        match &leads[..] {
            [] => reason.to_owned(),
            leads => format!("{reason} Where to look first: {}.", leads.join("; ")),
        }
    }
}

/// `postgres ran out of disk at 03:14:11: No space left on device`
fn headline(root: &Finding) -> String {
    let time = root.since().map(|since| match root.basis {
        _ if matches!(root.problem, Problem::Stopped { .. }) => format!(" at {}", since.clock()),
        Basis::Change => format!(" at {}", since.clock()),
        Basis::Peer | Basis::Invariant => format!(" by {}", since.clock()),
    });
    let (entity, time) = (&root.entity, time.unwrap_or_default());
    match (&root.problem, root.error()) {
        (Problem::Violation(violation), _) => match &violation.reported {
            Some(reported) => format!("{}. Kubernetes reports: {reported}", violation.statement),
            None => violation.statement.clone(),
        },
        (Problem::Edited(edit), _) => {
            format!("For {entity}, {}{time} {}", edit.change, edit.action())
        }
        (Problem::HoldsLock(_), _) => format!("In {entity}, {root}"),
        (Problem::WaitsForLock(_), _) => root.to_string(),
        (
            Problem::NamedInErrors { caller, .. } | Problem::FailedCalls { caller, .. },
            Some(error),
        ) => {
            let what = error.condition.map_or("began to fail its callers", as_a_callee);
            format!("{entity} {what}{time}, as {caller} reports: {}", quote(error))
        }
        (problem, Some(error)) => {
            let plainly = match problem {
                Problem::Stopped { .. } => "stopped",
                Problem::Errors { .. }
                    if error.reason.is_none() && !error_words::is_alarming(&error.message) =>
                {
                    "began to report trouble"
                }
                _ => "began to fail",
            };
            let what = error.condition.and_then(as_its_own).unwrap_or(plainly);
            format!("{entity} {what}{time}: {}", quote(error))
        }
        (problem, None) => format!("{entity} {}{time}: {root}", what_happened(problem)),
    }
}

/// The figures of an error that the headline has quoted.
fn frequency(root: &Finding) -> Option<String> {
    let versus = root.basis.reference();
    Some(match &root.problem {
        Problem::Errors { seen, .. } => format!("The error was logged {}", seen.frequency(versus)),
        Problem::NamedInErrors { caller, seen, .. } => {
            format!("{caller} logged the error {}", seen.frequency(versus))
        }
        Problem::FailedRequests { operation, seen, error: Some(_) } => {
            format!("{operation} fails {}", seen.frequency(versus))
        }
        Problem::FailedCalls { seen, error: Some(_), .. } => {
            format!("The call fails {}", seen.frequency(versus))
        }
        _ => return None,
    })
}

/// The innermost error. A short one that names no cause needs the message around it.
fn quote(error: &ErrorText) -> String {
    match &error.reason {
        Some(reason)
            if !error.message.contains(reason.as_str())
                && error.condition.is_none_or(|condition| !condition.is_definite())
                && reason.len() < SHORT_REASON =>
        {
            format!("{reason} (in \"{}\")", error.message)
        }
        _ => error.innermost().to_owned(),
    }
}

fn as_its_own(condition: Condition) -> Option<&'static str> {
    Some(match condition {
        Condition::DiskFull => "ran out of disk",
        Condition::ReadOnlyDisk => "lost write access to its disk",
        Condition::OutOfMemory => "ran out of memory",
        Condition::OutOfFiles => "ran out of file descriptors",
        Condition::ConnectionLimit => "hit a limit on connections",
        Condition::PoolExhausted => "exhausted its pool",
        Condition::PortInUse => "found its port in use",
        Condition::CertificateExpired => "met an expired certificate",
        Condition::CredentialsRejected => "began to fail on rejected credentials",
        Condition::MissingSetting => "failed on a missing setting",
        Condition::PermissionDenied => "was denied permission",
        Condition::SchemaMismatch => "met a schema that it does not expect",
        Condition::LockWait => "was blocked by a lock",
        Condition::RateLimited => "met a rate limit",
        _ => return None,
    })
}

fn as_a_callee(condition: Condition) -> &'static str {
    match condition {
        Condition::CertificateExpired => "presented an expired certificate",
        Condition::RateLimited => "began to rate-limit its callers",
        Condition::TlsFailure => "began to fail TLS handshakes",
        Condition::NameNotResolved => "could not be resolved in DNS",
        Condition::Refused => "was down or refused connections",
        Condition::Unreachable => "became unreachable",
        Condition::Timeout => "stopped answering in time",
        Condition::CredentialsRejected | Condition::PermissionDenied => {
            "began to reject its callers"
        }
        other => as_its_own(other).unwrap_or("began to fail its callers"),
    }
}

fn what_happened(problem: &Problem) -> &'static str {
    match problem {
        Problem::FailedCalls { .. } => "stopped answering",
        Problem::MissingStep { .. } => "began to cut its requests short, and logs no error",
        Problem::Delay { traced: true, .. } => "met a delay on the network",
        Problem::Delay { .. }
        | Problem::SelfTime { .. }
        | Problem::SlowRequests { .. }
        | Problem::LoggedDuration { .. } => "became slow",
        Problem::Retries { .. } => "began to retry",
        Problem::Silence { .. } => "fell silent",
        Problem::Changed { .. } | Problem::NewLine { .. } => "was changed",
        Problem::SharedNode { .. } => "began to harm the workloads on it",
        Problem::Metric(shift) => match shift.measure {
            Measure::Cpu => "ran short of CPU",
            Measure::Memory => "began to use far more memory",
            Measure::Disk => "came under disk pressure",
            Measure::Saturation => "became saturated",
            Measure::Restarts => "restarted",
            Measure::Readiness => "went down",
            Measure::Latency => "became slow",
            Measure::Availability | Measure::Errors => "began to fail requests",
            Measure::Traffic => "met a change in load",
            Measure::Other => "left its usual range",
        },
        _ => "began to fail",
    }
}

fn preceding(earlier: &Finding, root: &Finding) -> String {
    let time = earlier.since().map(|since| format!(", at {},", since.clock())).unwrap_or_default();
    let who =
        if earlier.entity == root.entity { "it".to_owned() } else { earlier.entity.to_string() };
    match &earlier.problem {
        Problem::Changed { message, .. } => {
            format!("Before that{time} {who} was changed: \"{message}\"")
        }
        Problem::NewLine { message, .. } => {
            format!("Before that{time} {who} logged: \"{message}\"")
        }
        _ => format!("Before that{time} in {who}: {earlier}"),
    }
}
