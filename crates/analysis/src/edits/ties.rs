//! What ties one changed line to the trouble.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::diff::Line;
use super::quantity::Quantity;
use cairn_core::finding::{Condition, Finding, Measure, Tie};
use cairn_core::{error_words, text};

/// Shorter words than this are shared by chance.
const TELLING_LETTERS: usize = 5;
/// Parts of a service's name that its folder or its settings often leave out.
const GENERIC: [&str; 4] = ["service", "svc", "api", "server"];

/// The settings that can bring about one sort of trouble.
struct Settings {
    /// The first names the sort.
    words: &'static [&'static str],
    /// They are limits, and raising a limit does not make it be hit.
    are_limits: bool,
}

impl Settings {
    fn behind(finding: &Finding) -> Option<Self> {
        let condition = finding.error().and_then(|error| error.condition);
        let (words, are_limits): (&[_], _) = match (condition, finding.metric().map(|m| m.measure))
        {
            (Some(Condition::Timeout), _) => (&["timeout", "deadline"], true),
            (Some(Condition::PoolExhausted), _) => {
                (&["pool", "connections", "conns", "workers"], true)
            }
            (Some(Condition::ConnectionLimit), _) => (&["connection", "conns", "pool"], false),
            (Some(Condition::OutOfMemory), _) => (&["memory", "heap", "xmx"], true),
            (Some(Condition::OutOfFiles), _) => (&["file limit", "nofile", "ulimit"], true),
            (Some(Condition::RateLimited), _) => (&["rate", "quota", "burst", "qps", "rps"], false),
            (Some(Condition::Refused | Condition::PortInUse), _) => (&["port"], false),
            (_, Some(Measure::Cpu)) => (&["cpu"], true),
            _ => return None,
        };
        Some(Self { words, are_limits })
    }

    fn are_in(&self, words: &BTreeSet<String>) -> bool {
        // Only a long word is safe to find inside another: `readtimeout`, but not `report`.
        let is = |word: &String, own: &str| {
            word == own || own.len() > TELLING_LETTERS && word.contains(own)
        };
        words.iter().any(|word| self.words.iter().any(|own| is(word, own)))
    }
}

/// What the findings say, in the forms that a changed line is compared with.
pub struct Clues<'a> {
    settings: Option<Settings>,
    quantities: Vec<Quantity<'a>>,
    names: Vec<&'a str>,
    words: BTreeSet<String>,
    /// The services that the trouble passes through, and all the others.
    involved: Vec<&'a str>,
    others: Vec<&'a str>,
}

impl<'a> Clues<'a> {
    pub fn new(finding: &'a Finding, involved: Vec<&'a str>, services: &'a [String]) -> Self {
        // `QUEUE_URL`, `db-2.internal:5433`. One before `=` is the key of a log's field.
        static NAME: LazyLock<Regex> =
            LazyLock::new(|| text::pattern(r"[A-Za-z][A-Za-z0-9]*(?:[_.:/-][A-Za-z0-9]+)+=?"));
        let error = finding.error();
        let of_error =
            error.into_iter().flat_map(|error| error.reason.iter().chain([&error.message]));
        let setting = finding.violation().map(|violation| &violation.setting.value);
        let said: Vec<&str> = of_error.chain(setting).map(String::as_str).collect();
        let names = said.iter().flat_map(|text| NAME.find_iter(text)).map(|name| name.as_str());
        let is_telling = |name: &&str| {
            !name.ends_with('=')
                && !error_words::is_alarming(name)
                && Condition::of(name).is_none()
                && !involved.contains(name)
        };
        let is_other = |name: &&str| {
            !involved.contains(name) && !said.iter().any(|text| text::mentions(text, name))
        };
        Self {
            settings: Settings::behind(finding),
            quantities: said.iter().flat_map(|text| Quantity::all_in(text)).collect(),
            names: names
                .chain(setting.map(String::as_str).filter(|value| value.len() >= TELLING_LETTERS))
                .filter(is_telling)
                .collect(),
            words: said.iter().flat_map(|text| words(text)).collect(),
            others: services.iter().map(String::as_str).filter(is_other).collect(),
            involved,
        }
    }

    /// The ties of a line and their weight, unless nothing in the line itself bears on the trouble.
    pub fn weigh(&self, line: &Line<'_>) -> Option<(i32, Vec<Tie>)> {
        let texts = line.parents.iter().copied().chain(line.before).chain(line.after);
        let own: BTreeSet<_> = texts.flat_map(words).collect();
        let setting = self.settings.as_ref().filter(|settings| settings.are_in(&own));
        let moved = setting.and_then(|settings| Some((settings, new_value(line, settings)?)));
        let name = self.name_in(line);
        // A line that is only added or removed may be new code that merely uses the same words.
        let mut weight = if line.before.is_some() && line.after.is_some() { 3 } else { 1 };
        let mut ties = Vec::from_iter(name.map(|name| Tie::Name(name.to_owned())));
        if let Some((settings, value)) = moved {
            ties.insert(0, Tie::Setting(settings.words[0].to_owned()));
            let mut stated = self.quantities.iter().filter(|one| one.has_unit());
            if let Some(reported) = self.quantities.iter().find(|one| one.reports(value)) {
                ties.push(Tie::Value(reported.written.to_owned()));
                weight += 3;
            } else if stated.clone().any(|one| one.compare(value).is_gt()) {
                // The errors state another limit, or the sum of several attempts.
                weight -= 3;
            } else if stated.next().is_some() {
                // The errors came before this limit was reached.
                return None;
            }
        }
        if ties.is_empty() {
            return None;
        }
        let path = words(line.file);
        let place = own.iter().chain(&path).cloned().collect();
        let service = self.involved.iter().find(|service| is_named(service, &place));
        let is_elsewhere = self.others.iter().any(|other| is_named(other, &path))
            && !self.involved.iter().any(|service| is_named(service, &path));
        let word = own.intersection(&self.words).find(|word| {
            word.len() >= TELLING_LETTERS
                && Condition::of(word).is_none()
                && !error_words::is_alarming(word)
                && name.iter().chain(service).all(|told| !words(told).contains(*word))
        });
        weight +=
            i32::from(service.is_some()) + i32::from(word.is_some()) - 3 * i32::from(is_elsewhere);
        ties.extend(service.map(|service| Tie::Service((*service).to_owned())));
        ties.extend(word.cloned().map(Tie::Word));
        Some((weight, ties))
    }

    fn name_in(&self, line: &Line<'_>) -> Option<&'a str> {
        let has = |side: Option<&str>, name| side.is_some_and(|text| text::mentions(text, name));
        self.names.iter().copied().find(|name| has(line.before, name) != has(line.after, name))
    }
}

/// The value that a line gives to a setting, if that could do harm.
fn new_value<'l>(line: &Line<'l>, settings: &Settings) -> Option<Quantity<'l>> {
    let after = Quantity::all_in(line.after.filter(|_| !line.is_in_new_file)?);
    let Some(before) = line.before.map(Quantity::all_in).filter(|old| !old.is_empty()) else {
        return after.last().copied();
    };
    let mut pairs = after.into_iter().zip(before);
    let harms = |(new, old): &(Quantity<'_>, Quantity<'_>)| match new.compare(*old) {
        Ordering::Less => true,
        Ordering::Equal => false,
        Ordering::Greater => !settings.are_limits,
    };
    pairs.find(harms).map(|(new, _)| new)
}

pub fn is_named(service: &str, place: &BTreeSet<String>) -> bool {
    let mut own = words(service);
    own.retain(|word| !GENERIC.contains(&word.as_str()));
    !own.is_empty() && own.is_subset(place)
}

/// In lower case, and split at `snake_case` and `camelCase`.
pub fn words(text: &str) -> BTreeSet<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| text::pattern("[A-Z]?[a-z]+|[A-Z]+"));
    WORD.find_iter(text).map(|word| word.as_str().to_ascii_lowercase()).collect()
}
