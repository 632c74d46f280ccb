//! Moves the blame for an error to the service that it is about.
//!
//! An error may name that service, repeat its error, or only begin at the moment when it dies. This
//! is the only sign of a service that cannot be reached. But a complaint is hearsay: against a
//! service whose own telemetry shows nothing, it counts for little.

use std::collections::BTreeMap;

use super::backing::Backing;
use super::clock::shifted;
use super::events::CRASH;
use super::finding::{Finding, Kind, SAME_TIME_SECONDS};
use super::names::Names;
use super::quotes::{self, Quotes};
use super::scene::Scene;
use super::stats::ramp;
use super::words;
use cairn_core::facts::Signal;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::ServiceId;

/// What others say of a service counts a little less than what it shows itself.
const HEARSAY: f64 = 0.85;
/// An error about a call to nobody known is still more likely an effect than a cause.
const UNNAMED_CALL: f64 = 0.7;
/// An access log keeps whole seconds.
const SAME_MOMENT_SECONDS: f64 = 2.0;
/// Errors that begin this soon after a change to their writer are more likely its own doing.
const FRESH_CHANGE_SECONDS: f64 = 120.0;
/// From this severity a finding shows that its service has trouble of its own.
const TROUBLED: f64 = 0.25;

/// How a finding is tied to another service.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tie {
    Names,
    /// It has the other's error, or that of its driver, inside its own.
    Repeats,
    /// It is about a call, and began just after the other's trouble.
    Coincides,
}

/// Marks each error that is about another service as following from it, and adds the complaint as
/// a finding against that service. The findings come worst first.
pub fn redirect<'a>(scene: &Scene<'a>, findings: &mut Vec<Finding<'a>>) {
    let (quotes, names) = (quotes::read(scene, findings), Names::of(scene));
    quotes.iter().for_each(|said| hand_over(scene, &names, said, &mut findings[said.finding]));

    let (mut ties, mut statuses) = (Vec::new(), BTreeMap::new());
    for said in &quotes {
        let n = said.finding;
        if findings[n].kind != Kind::Errors {
            said.reword(scene, 0, &mut findings[n]);
            continue;
        }
        let (typical, mut tie) = accused(scene, &names, &quotes, said, findings);
        said.reword(scene, typical, &mut findings[n]);
        let class = words::status_class(&said.texts[typical]);
        let class = class.or(is_a_proxys(scene, &findings[n]).then_some(5));
        statuses.extend(class.map(|class| (n, class)));
        if tie.is_none() && said.any(words::tells_of_a_call) {
            findings[n].aim = UNNAMED_CALL;
            let callee = likely_callee(scene, &findings[n], findings);
            let callee = callee.or_else(|| vanished(said, &findings[n], findings));
            tie = callee.filter(|_| class.is_none()).map(|callee| (callee, Tie::Coincides));
        }
        ties.extend(tie.map(|(target, tie)| (n, target, tie)));
    }
    for (n, slow) in findings.iter().enumerate() {
        if slow.kind == Kind::Slow && slow.follows.is_none() {
            ties.extend(likely_callee(scene, slow, findings).map(|to| (n, to, Tie::Coincides)));
        }
    }
    for &(n, target, tie) in &ties {
        let share = share(&findings[n], target, tie, findings);
        (findings[n].follows, findings[n].aim) = (Some((target, share)), 1.0);
    }
    relay_statuses(&statuses, findings);
    let complaint =
        |(n, target, tie): (usize, _, _)| complaint(scene, &findings[n], target, tie, findings);
    let complaints: Vec<_> = ties.into_iter().map(complaint).collect();
    findings.extend(complaints);
}

/// What a supervisor says of a process's end counts against that process.
fn hand_over(scene: &Scene, names: &Names, said: &Quotes, finding: &mut Finding) {
    let text = &said.texts[0];
    if words::is_supervisor(scene.index.name(finding.service))
        && let Some(subject) = names.subject(finding.service, text)
    {
        (finding.service, finding.kind) = (subject, Kind::Restart);
        if words::tells_of_a_crash(text) {
            finding.weight = finding.weight.max(CRASH * scene.clock.timeliness(finding.spell));
        }
    }
}

/// A typical one of an error's quotes, and the service that most of them are about.
fn accused(
    scene: &Scene,
    names: &Names,
    quotes: &[Quotes],
    said: &Quotes,
    findings: &[Finding],
) -> (usize, Option<(ServiceId, Tie)>) {
    let error = &findings[said.finding];
    let is_backing = |service| backing(scene, service).is_some();
    let ailing: Vec<_> = (findings.iter())
        .filter(|other| other.service != error.service && shows_trouble(other, error))
        .filter_map(|other| Some((other.service, backing(scene, other.service)?)))
        .collect();
    let about = |text: &String| {
        let served = ailing.iter().find(|(_, server)| server.shows_in(text));
        let named = names.callee(error.service, text);
        // A database names its clients, and a resolver the hosts that it is asked for.
        let named = named.filter(|&named| !is_backing(error.service) || is_backing(named));
        match (served, named) {
            (Some(&(resolver, server)), _) if server.is_resolver() => {
                Some((resolver, Tie::Repeats))
            }
            (_, Some(named)) => Some((named, Tie::Names)),
            _ => served.map(|&(service, _)| (service, Tie::Repeats)),
        }
    };
    let ties: Vec<_> = said.texts.iter().map(about).collect();
    let votes = |tie: &&(ServiceId, Tie)| ties.iter().flatten().filter(|t| t.0 == tie.0).count();
    let is_majority = ties.iter().flatten().count() * 2 > ties.len();
    let chosen = ties.iter().flatten().max_by_key(votes).filter(|_| is_majority).copied();
    let echoed = || {
        let mut others = quotes.iter().map(|other| (other, &findings[other.finding]));
        let (_, origin) = others.find(|(other, origin)| {
            origin.kind == Kind::Errors
                && origin.service != error.service
                && origin.holds_at_onset_of(error)
                && said.echoes(other)
        })?;
        Some((origin.service, Tie::Repeats)).filter(|_| !is_backing(error.service))
    };
    (ties.iter().position(|tie| *tie == chosen).unwrap_or(0), chosen.or_else(echoed))
}

fn backing(scene: &Scene, service: ServiceId) -> Option<&'static Backing> {
    Backing::of(scene.index.name(service))
}

/// Whether a finding shows real trouble in its service at the time when an error began. A service
/// also falls quiet when its callers no longer get through.
fn shows_trouble(finding: &Finding, error: &Finding) -> bool {
    use Kind::{Deploy, LostStep, Metric, NewStep, Silence};
    !matches!(finding.kind, Deploy | LostStep | Metric | NewStep | Silence)
        && finding.severity() >= TROUBLED
        && finding.holds_at_onset_of(error)
}

/// For a wait that names nobody: a backing server that got into trouble, or a process that died,
/// just before it.
fn likely_callee(scene: &Scene, wait: &Finding, findings: &[Finding]) -> Option<ServiceId> {
    let is_silent = |service| {
        let mut silences = findings.iter().filter(|finding| finding.kind == Kind::Silence);
        silences.any(|silence| silence.service == service && silence.holds_at_onset_of(wait))
    };
    let cause = findings.iter().find(|other| {
        let has_died = other.kind == Kind::Restart
            && (other.severity() >= 0.9 * CRASH || is_silent(other.service));
        other.service != wait.service
            && (-SAME_TIME_SECONDS / 2.0..=SAME_TIME_SECONDS).contains(&other.lead_over(wait))
            && shows_trouble(other, wait)
            && (has_died || backing(scene, other.service).is_some())
    });
    cause.map(|cause| cause.service).filter(|_| backing(scene, wait.service).is_none())
}

/// For a refused connection: the only service that fell silent at that moment.
fn vanished(said: &Quotes, error: &Finding, findings: &[Finding]) -> Option<ServiceId> {
    let mut silences = findings.iter().filter(|other| {
        other.kind == Kind::Silence
            && other.service != error.service
            && (-SAME_MOMENT_SECONDS..=SAME_TIME_SECONDS).contains(&other.lead_over(error))
    });
    let is_refused = said.any(|text| text.contains("refused") && !Backing::any_shows_in(text));
    silences.next().filter(|_| is_refused && silences.next().is_none()).map(|only| only.service)
}

/// How much of an error is put down to the service that it is about. None of it, if its writer was
/// changed just before, and the other is sound or only rejects what it is now sent.
fn share(error: &Finding, target: ServiceId, tie: Tie, findings: &[Finding]) -> f64 {
    let was_changed = findings.iter().any(|change| {
        (change.kind, change.service) == (Kind::Deploy, error.service)
            && (-SAME_MOMENT_SECONDS..=FRESH_CHANGE_SECONDS).contains(&change.lead_over(error))
    });
    let is_excuse = |own: &Finding| {
        own.service == target
            && shows_trouble(own, error)
            && (tie == Tie::Names || own.kind != Kind::Errors)
    };
    if was_changed && !findings.iter().any(is_excuse) { 0.0 } else { 1.0 }
}

/// A line of an access log, or what a proxy says of its upstream.
fn is_a_proxys(scene: &Scene, finding: &Finding) -> bool {
    let mut own = scene.index.templates_of(Signal::Logs, Some(finding.service));
    finding.example.is_some_and(|entry| {
        let text = &entry.template().text;
        words::is_access_line(text)
            || text.contains("upstream") && own.any(|line| words::is_access_line(&line.text))
    })
}

/// A status gives no reason. If errors begin elsewhere just before, it only passes them on. Each
/// comes with its first digit: whoever got a 4xx may well answer with a 5xx, but not the reverse.
fn relay_statuses(statuses: &BTreeMap<usize, u8>, findings: &mut [Finding]) {
    for (&n, class) in statuses {
        let status = &findings[n];
        // The errors of its own callers are no reason.
        let is_called = findings.iter().any(|other| other.origin() == Some(status.service));
        let reason = findings.iter().enumerate().find(|(place, other)| {
            other.kind == Kind::Errors
                && statuses.get(place).is_none_or(|its| its < class)
                && other.service != status.service
                && (other.follows.is_none() || !is_called)
                && other.severity() >= status.severity() / 2.0
                && (-SAME_MOMENT_SECONDS..=SAME_TIME_SECONDS).contains(&other.lead_over(status))
        });
        if let (None, Some((_, reason))) = (status.follows, reason) {
            let link = (status.service, reason.service);
            (findings[n].follows, findings[n].link) = (Some((link.1, 1.0)), Some(link));
        }
    }
}

fn complaint<'a>(
    scene: &Scene,
    error: &Finding<'a>,
    named: ServiceId,
    tie: Tie,
    findings: &[Finding],
) -> Finding<'a> {
    let TimeRange { from, to } = error.spell.period;
    let meanwhile = findings.iter().filter(|finding| {
        let period = finding.spell.period;
        finding.service == named
            && period.from <= shifted(to, SAME_TIME_SECONDS)
            && shifted(from, -SAME_TIME_SECONDS) <= period.to
    });
    let own = meanwhile.map(|finding| match finding.kind {
        // Alone these are weak, but they are just what a service that is down would show.
        Kind::Silence | Kind::Restart => 3.0 * finding.strength(),
        // Requests that it cuts short may only be its answer to the trouble of a third.
        Kind::LostStep => 0.0,
        _ => finding.strength(),
    });
    let own = own.fold(0.0, f64::max);
    let has_records = scene.index.templates().iter().any(|template| template.service == named);
    let lasting = ramp(error.spell.period.seconds(), (120.0, 0.2), (360.0, 0.7));
    let aim = if has_records { ramp(own, (0.3, lasting), (0.7, HEARSAY)) } else { HEARSAY };
    let (writer, target) = (scene.name(error.service), scene.name(named));
    let (says, sure) = match tie {
        Tie::Names => (format!("{writer} names {target} in its errors"), 1.0),
        Tie::Repeats => (format!("{writer} passes on errors of {target}"), 1.0),
        Tie::Coincides => (format!("{writer} waits or fails from that moment"), UNNAMED_CALL),
    };
    Finding {
        kind: Kind::Blamed,
        service: named,
        link: Some((error.service, named)),
        text: format!("{says}: {}", error.text),
        aim: aim * sure * if error.origin().is_some() { 1.0 } else { UNNAMED_CALL },
        follows: None,
        ..error.clone()
    }
}
