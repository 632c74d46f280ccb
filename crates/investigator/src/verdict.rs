//! The verdict, written from the notes: what a person would paste into the incident channel.

use jiff::Timestamp;

use super::agenda;
use super::case::{Case, Suspect};
use super::gist;
use super::look::{Look, REREAD, View};
use super::memory::Memory;
use super::wording::{advice, diagnosis, sentence};
use cairn_analysis::compare::Kind;
use cairn_analysis::view::changes::{Line, Tag};
use cairn_core::text;
use cairn_session::Confidence;
use cairn_tools::host::{Citation, ConcludeArgs};

/// A cause is confirmed when it scores this much, leads by this much, and shows in a second view.
const CONFIRMED_SCORE: f64 = 0.8;
const CONFIRMED_LEAD: f64 = 0.25;
/// The cause tells this many signs. The timeline has the rest.
const SIGNS: usize = 2;

pub fn write(memory: &Memory, case: &Case) -> ConcludeArgs {
    let mut verdict = match case.culprit() {
        Some(culprit) => against(memory, case, culprit),
        None => undetermined(memory, case),
    };
    let is_serious = |suspect: &&Suspect| suspect.is_strong || case.culprit().is_none();
    let first = case.suspects.first().map_or(0.0, |first| first.score);
    let suspects = case.suspects.iter().filter(|s| is_serious(s) || s.score >= first / 2.0);
    verdict.suspects = suspects.map(|suspect| suspect.service.clone()).collect();
    verdict.gaps = gaps(memory);
    let is_refused = |citation: &Citation| {
        let shown = format!("{:?}", text::one_line(&citation.quote, 80));
        memory.refusals.iter().any(|refusal| refusal.contains(&shown))
    };
    verdict.evidence.retain(|citation| !is_refused(citation));
    verdict
}

fn against(memory: &Memory, case: &Case, culprit: &Suspect) -> ConcludeArgs {
    let service = &culprit.service;
    let own =
        [View::Logs, View::Edges, View::Spans, View::Metrics, View::Events].map(|v| v.of(service));
    let is_seen_again = own.iter().any(|look| !memory.kept(look).is_empty());
    let lead = culprit.score - case.suspects.get(1).map_or(0.0, |second| second.score);
    let is_confirmed = culprit.score >= CONFIRMED_SCORE && lead >= CONFIRMED_LEAD && is_seen_again;
    ConcludeArgs {
        symptom: symptom(case, culprit),
        cause: cause(memory, case, culprit),
        confidence: if is_confirmed { Confidence::Confirmed } else { Confidence::Probable },
        evidence: evidence(memory, case, culprit),
        timeline: timeline(case, culprit),
        next: advice(culprit),
        ..ConcludeArgs::default()
    }
}

fn symptom(case: &Case, culprit: &Suspect) -> String {
    let seen = case.line(Tag::Symptom).map(|line| (line.about(), line));
    let own =
        culprit.signs.first().map(|sign| ((culprit.service.as_str(), sign.text.as_str()), sign));
    let Some(((service, what), line)) = seen.or(own) else { return String::new() };
    let since = line.since().map_or(String::new(), |time| format!(", since {}", clock(time)));
    format!("In {service}{since}: {}", sentence(what))
}

fn cause(memory: &Memory, case: &Case, culprit: &Suspect) -> String {
    let service = &culprit.service;
    let signs: Vec<_> = leading(culprit)
        .map(|sign| match sign.remark("type") {
            Some(name) if !sign.text.contains(name) => format!("{}, with {name}", sign.text),
            _ => sign.text.clone(),
        })
        .collect();
    let mut parts = vec![
        format!("{service} {}.", diagnosis(culprit)),
        sentence(&format!("{}: {}", when(case), signs.join("; "))),
    ];
    if let [_, innermost] = memory.kept(&Look::Records(service.clone(), None))[..] {
        let error = innermost.trim_start_matches("Caused by: ");
        parts.insert(1, sentence(&format!("Its stack trace ends in {error}")));
    }
    for (kind, verb) in [(Kind::Deploy, "changed"), (Kind::Restart, "stopped or restarted")] {
        let trigger =
            culprit.sign(&[kind]).filter(|sign| leading(culprit).all(|told| told != *sign));
        if let Some((time, sign)) = trigger.and_then(|sign| Some((sign.since()?, sign))) {
            parts.push(sentence(&format!("It was {verb} at {}: {}", clock(time), sign.text)));
        }
    }
    if let Some((time, line)) = case.lines(Tag::Prelude).last().and_then(|l| Some((l.since()?, l)))
    {
        parts.push(format!("Just before, at {}, it logged {}.", clock(time), line.about().1));
    }
    let types = error_types(memory, service);
    let is_said = |name: &&str| parts.iter().any(|part| part.contains(name));
    if let Some(name) = types.first().filter(|_| !types.iter().any(is_said)) {
        parts.push(format!("It also reports {name}."));
    }
    parts.extend(case.line(Tag::Effect).map(|retries| {
        let (caller, what) = retries.about();
        sentence(&format!("Retries add to the load: in {caller}, {what}"))
    }));
    parts.extend(case.rival().map(|rival| standing(memory, case, rival)));
    let hinted = agenda::named(memory, &memory.hints.join(" "));
    let others =
        hinted.iter().filter(|name| *name != service && Some(name.as_str()) != case.rival());
    parts.extend(others.map(|name| standing(memory, case, name)));
    parts.join(" ")
}

fn when(case: &Case) -> String {
    let line = case.line(Tag::Incident);
    let ends = line.into_iter().flat_map(|line| line.text.split(".."));
    match ends.filter_map(|time| time.parse().ok()).collect::<Vec<Timestamp>>()[..] {
        [from, to] if from == to => format!("At {}", dated(from)),
        [from, _] if line.is_some_and(|line| line.has("ongoing")) => {
            format!("Since {}", dated(from))
        }
        [from, to] => format!("From {} to {}", dated(from), clock(to)),
        _ => "The signs".to_owned(),
    }
}

/// The signs that the cause tells, beside a deploy.
fn leading(culprit: &Suspect) -> impl Iterator<Item = &Line> {
    culprit.signs.iter().filter(|sign| sign.kind() != Some(Kind::Deploy)).take(SIGNS)
}

/// The error type that a refusal asks for, or else those in a service's own logs and events.
fn error_types<'m>(memory: &'m Memory, service: &str) -> Vec<&'m str> {
    let mut refusals = memory.refusals.iter().flat_map(|refusal| refusal.lines());
    if let Some((_, demanded)) = refusals.find_map(|line| line.split_once(", such as ")) {
        return vec![demanded];
    }
    let own =
        [View::Logs, View::Events].into_iter().flat_map(|view| memory.kept(&view.of(service)));
    let remarks = own.flat_map(|line| gist::remarks(line).split("; "));
    remarks.filter_map(|remark| remark.strip_prefix("type ")).collect()
}

/// Where a service other than the first suspect stands, in one sentence.
pub fn standing(memory: &Memory, case: &Case, service: &str) -> String {
    let title = format!("{REREAD}{service}");
    let reread = memory.titled(&title).into_iter().flat_map(|note| note.kept());
    let lines: Vec<_> = reread.filter_map(Line::parse).collect();
    let suspect = case.suspects.iter().find(|suspect| suspect.service == service);
    let origin = lines.iter().find_map(|line| line.remark("follows"));
    let aside = lines.iter().find(|line| line.tag == Tag::Aside);
    match (suspect.and_then(|suspect| Some((suspect, suspect.signs.first()?))), origin) {
        (Some((suspect, sign)), _) => {
            let rank = if suspect.is_strong { "a second suspect" } else { "only a weak lead" };
            sentence(&format!("{service} is {rank}: {}", sign.text))
        }
        (_, Some(origin)) => format!("{service} only passes on trouble that comes from {origin}."),
        _ if lines.iter().any(|line| line.tag == Tag::Symptom) => {
            format!("{service} is slow only because it waits for its calls.")
        }
        _ => match aside {
            Some(aside) => {
                sentence(&format!("{service} changed too little to blame: {}", aside.about().1))
            }
            None => format!("No change in {service} ranks among those that matter."),
        },
    }
}

fn evidence(memory: &Memory, case: &Case, culprit: &Suspect) -> Vec<Citation> {
    let service = &culprit.service;
    let compared = case.line(Tag::Symptom).into_iter().chain(leading(culprit));
    let mut evidence: Vec<_> =
        compared.filter_map(|line| cite(memory, &Look::Changes, &line.text)).collect();
    let has = |kinds: &[Kind]| culprit.sign(kinds).is_some();
    // Only the views that bear on the signs: every service has some line that stands out.
    let bearing = [
        (View::Edges.of(service), true),
        (View::Logs.of(service), has(&[Kind::Errors, Kind::LostStep, Kind::Failures])),
        (
            View::Metrics.of(service),
            has(&[Kind::Cpu, Kind::Memory, Kind::Disk, Kind::Resource, Kind::Metric]),
        ),
        (View::Events.of(service), has(&[Kind::Restart, Kind::Deploy])),
    ];
    let demanded = memory.refusals.iter().flat_map(|refusal| agenda::demanded(refusal));
    let looks = bearing.into_iter().filter_map(|(look, bears)| bears.then_some(look));
    let is_a_sign = |line: &&&str| {
        let head = line.split([' ', '{']).next();
        let names =
            |sign: &Line| [sign.remark("template"), sign.text.split(' ').next()].contains(&head);
        culprit.signs.iter().any(names)
    };
    evidence.extend(looks.chain(demanded).filter_map(|look| {
        let kept = memory.kept(&look);
        cite(memory, &look, kept.iter().find(is_a_sign).or(kept.first())?)
    }));
    let records = Look::Records(service.clone(), None);
    evidence.extend(memory.kept(&records).last().and_then(|line| cite(memory, &records, line)));
    evidence
}

fn cite(memory: &Memory, look: &Look, kept: &str) -> Option<Citation> {
    let pointer = memory.note(look)?.result?.to_string();
    Some(Citation { pointer, quote: gist::quote(kept).to_owned() })
}

fn timeline(case: &Case, culprit: &Suspect) -> Vec<String> {
    let signs =
        culprit.signs.iter().map(|sign| (sign, format!("{}: {}", culprit.service, sign.text)));
    let felt =
        [Tag::Prelude, Tag::Symptom, Tag::Effect].into_iter().flat_map(|tag| case.lines(tag));
    let felt = felt.map(|line| (line, line.text.clone()));
    let asides =
        case.lines(Tag::Aside).map(|l| (l, format!("{} (no trouble followed there)", l.text)));
    let moments = signs.chain(felt).chain(asides);
    let mut moments: Vec<_> =
        moments.filter_map(|(line, what)| Some((line.since()?, what))).collect();
    moments.sort();
    let day = |time: &Timestamp| time.as_second().div_euclid(86_400);
    let is_one_day = moments.windows(2).all(|pair| day(&pair[0].0) == day(&pair[1].0));
    let stamp = if is_one_day { clock } else { dated };
    moments.into_iter().map(|(time, what)| format!("{} {what}", stamp(time))).collect()
}

fn undetermined(memory: &Memory, case: &Case) -> ConcludeArgs {
    let question = text::one_line(memory.task.lines().next().unwrap_or_default(), 200);
    let symptom = format!("Reported, but not established by the data: {question}");
    if !case.was_compared() {
        let cause = "Not found. The built-in investigator needs the comparison that the tool \
                     `changes` makes, and did not get one.";
        let next = vec!["Give telemetry with --from, or name a model with --model.".to_owned()];
        return ConcludeArgs { symptom, cause: cause.to_owned(), next, ..ConcludeArgs::default() };
    }
    let reason = case.line(Tag::Calm).map_or("nothing stands out", |line| &line.text);
    let mut parts = vec![format!("No cause found: {reason}.")];
    parts.extend(case.suspects.iter().map(|lead| standing(memory, case, &lead.service)));
    let logs = Look::View(View::Logs, None);
    let errors = memory.kept(&logs);
    if !errors.is_empty() {
        parts.push(
            "The logs have errors or shifts, quoted below, but none marks an onset.".to_owned(),
        );
    }
    let signs = case.suspects.iter().filter_map(|lead| lead.signs.first());
    let compared =
        case.lines(Tag::Calm).chain(signs).filter_map(|l| cite(memory, &Look::Changes, &l.text));
    let mut next = Vec::from_iter(case.suspects.first().into_iter().flat_map(advice).take(1));
    next.push(
        "If the trouble began before this data does, add a healthy stretch to compare with, and \
         give the time with --at."
            .to_owned(),
    );
    ConcludeArgs {
        symptom,
        cause: parts.join(" "),
        evidence: compared
            .chain(errors.iter().filter_map(|line| cite(memory, &logs, line)))
            .collect(),
        next,
        ..ConcludeArgs::default()
    }
}

fn gaps(memory: &Memory) -> Vec<String> {
    let overview = memory.kept(&Look::Overview);
    let known = overview.iter().filter_map(|line| line.strip_prefix("Gap: ")).map(|gap| match gap
        .starts_with("logs: none")
    {
        true => format!("{gap}, so an early return or a swallowed exception may not show"),
        false => gap.to_owned(),
    });
    let unread = memory.notes().iter().filter(|note| note.gist().starts_with(gist::UNREAD));
    let unread =
        unread.filter(|note| !note.text.starts_with(REREAD) && !note.text.starts_with("Runbook "));
    let demanded = memory.refusals.iter().flat_map(|refusal| refusal.lines()).filter_map(|line| {
        let (_, sources) = line.split_once("missing or incomplete: ")?;
        Some(format!("missing or incomplete: {sources}"))
    });
    known.chain(unread.map(|note| note.text.clone())).chain(demanded).collect()
}

fn clock(time: Timestamp) -> String {
    time.strftime("%H:%M:%S").to_string()
}

fn dated(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}
