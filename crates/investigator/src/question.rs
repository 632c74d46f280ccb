//! The plain questions that a search answers. Any other question is about a cause.

use std::sync::LazyLock;

use regex::Regex;

use cairn_core::text;

/// Words that ask for a judgement, which no count gives.
const OPEN_ENDED: &str = r"(?i)\b(why|caus\w*|reasons?|explain\w*|blame|wrong|problems?|issues?|incidents?|outages?|trouble|anomal\w*|unusual|odd|\w*thing|slow\w*|latency|down|degrad\w*|broken|affected|impact\w*|related|relation|correlat\w*|involved|spikes?|faults?)\b";
/// Words of a question that say nothing about the records sought.
const FILLER: &str = "a an any the there is are was were be been being has have had do does did \
    we i you it they that this these those of in on at by for from to with and so far now still \
    since after before until between around about all total today get gets got getting see saw seen \
    happen happened happening occur occurred appear appeared appearing start started begin began \
    first return returned returning answer answered log logs logged logging line lines record records \
    entry entries message messages mention mentions time times request requests response responses \
    service status code http sign signs data throw throwing thrown threw";
const ERRORS: &str = "error errors erroring failure failures fail fails failed failing 5xx";
const WARNINGS: &str = "warning warnings";

#[derive(Debug, PartialEq, Eq)]
pub enum Question {
    Search(Asked, Search),
    /// What changed before this time, or before the trouble began.
    Changes(Option<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    Whether,
    HowMany,
    SinceWhen,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Search {
    /// What stood in quotes.
    pub phrase: Option<String>,
    /// As written. One of them may name a service.
    pub words: Vec<String>,
    pub severity: Option<Severity>,
    pub from: Option<String>,
    pub to: Option<String>,
    /// The question is about so many seconds at the end of the data.
    pub last_seconds: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Warning,
    Error,
}

impl Question {
    pub fn parse(question: &str) -> Option<Self> {
        static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
            text::pattern(r#"(?:^|\s)(?:"([^"]+)"|`([^`]+)`|“([^”]+)”|'([^']+)')"#)
        });
        static OPEN: LazyLock<Regex> = LazyLock::new(|| text::pattern(OPEN_ENDED));
        static OPENING: LazyLock<Regex> = LazyLock::new(|| {
            text::pattern(
                r"(?ix) ^ (?:
                    (?<whether> (?:is|are|was|were)\ there | any | (?:do|did)\ (?:we|you)\ (?:have|see|get)
                        | (?:do|does)\ the\ logs?\ (?:show|contain|have|mention) )
                  | (?<count> how\ (?:many|often) | count )
                  | (?<since> since\ when | when\ (?:did|was)  )
                  | what\ (?:has\ |was\ )?(?:changed|deployed)\ (?:just\ |right\ |shortly\ )?before
                ) \b",
            )
        });
        let phrase =
            QUOTED.captures(question).and_then(|found| found.iter().skip(1).flatten().next());
        let unquoted = QUOTED.replace(question, " ");
        let sentence = unquoted.trim().trim_end_matches(['?', '.', '!', ' ']);
        let opening = OPENING.captures(sentence)?;
        let rest = &sentence[opening.get_match().end()..];
        if rest.contains(['?', '\n']) || rest.contains(". ") {
            return None;
        }
        let kinds =
            [("whether", Asked::Whether), ("count", Asked::HowMany), ("since", Asked::SinceWhen)];
        let Some((_, asked)) = kinds.into_iter().find(|(name, _)| opening.name(name).is_some())
        else {
            return Some(Self::Changes(
                text::times_in(rest).next().map(|at| at.as_str().to_owned()),
            ));
        };
        let search = Search::of(rest, phrase.map(|phrase| phrase.as_str()));
        let is_empty =
            search.phrase.is_none() && search.severity.is_none() && search.words.is_empty();
        (!OPEN.is_match(rest) && (!is_empty || asked == Asked::HowMany))
            .then_some(Self::Search(asked, search))
    }
}

impl Search {
    fn of(subject: &str, phrase: Option<&str>) -> Self {
        static LAST: LazyLock<Regex> = LazyLock::new(|| {
            text::pattern(r"(?i)\b(?:last|past) (\d+)? ?(s|m|h|d)(?:ec|econd|in|inute|our|ay)?s?\b")
        });
        let mut search = Self { phrase: phrase.map(str::to_owned), ..Self::default() };
        search.last_seconds = LAST.captures(subject).map(|found| {
            let number: u32 = found.get(1).and_then(|n| n.as_str().parse().ok()).unwrap_or(1);
            let units = [("s", 1), ("m", 60), ("h", 3_600)];
            let unit = units.into_iter().find(|unit| found[2].eq_ignore_ascii_case(unit.0));
            number.saturating_mul(unit.map_or(86_400, |unit| unit.1))
        });
        let subject = LAST.replace(subject, " ");
        let mut rest = subject.to_string();
        for time in text::times_in(&subject) {
            let before = subject[..time.start()].split_whitespace().next_back().unwrap_or_default();
            search.bound(&before.to_lowercase(), time.as_str());
            rest = rest.replacen(time.as_str(), " ", 1);
        }
        for word in rest.split_whitespace().map(|word| word.trim_matches([',', ';', '(', ')'])) {
            let is_in = |list: &str| list.split(' ').any(|known| known.eq_ignore_ascii_case(word));
            if is_in(ERRORS) {
                search.severity.get_or_insert(Severity::Error);
            } else if is_in(WARNINGS) {
                search.severity = Some(Severity::Warning);
            } else if !is_in(FILLER) && word.contains(char::is_alphanumeric) {
                search.words.push(word.to_owned());
            }
        }
        search
    }

    /// Takes a time as the start, the end or the whole of the range, by the word before it.
    fn bound(&mut self, preposition: &str, time: &str) {
        match preposition {
            "before" | "until" | "by" | "to" => self.to = Some(time.to_owned()),
            _ if self.from.is_some() => self.to = Some(time.to_owned()),
            "at" | "around" => {
                let is_minute = time.len() <= "14:05".len();
                self.from = Some(time.to_owned());
                self.to = Some(if is_minute { format!("{time}:59") } else { time.to_owned() });
            }
            _ => self.from = Some(time.to_owned()),
        }
    }
}

/// What the singular and the plural of a word share: `timeout`, `500`, `retr`.
pub fn stem(word: &str) -> &str {
    let has_es = ["shes", "ches", "sses", "xes"].iter().any(|end| word.ends_with(end));
    let keeps_s = word.len() < 4 || ["ss", "us", "is"].iter().any(|end| word.ends_with(end));
    let ending = match word {
        _ if word.len() > 5 && word.ends_with("ies") => "ies",
        _ if has_es => "es",
        _ if keeps_s => "",
        _ => "s",
    };
    word.strip_suffix(ending).unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(question: &str) -> (Asked, Search) {
        match Question::parse(question) {
            Some(Question::Search(asked, search)) => (asked, search),
            other => unreachable!("{question}: {other:?}"),
        }
    }

    #[test]
    fn a_question_about_a_cause_is_not_plain() {
        for question in [
            "Why are there 500s?",
            "Is there a problem?",
            "Is there anything wrong with cart?",
            "Are there errors in cart? What is the cause?",
            "How many users see the site down, and why?",
            "Since when?",
            "What changed?",
            "Anyone know what broke?",
        ] {
            assert_eq!(Question::parse(question), None, "{question}");
        }
    }

    #[test]
    fn the_subject_the_severity_and_the_range_are_told_apart() {
        let (asked, found) = search("How many timeout errors in cart between 14:00 and 14:05:30?");
        assert_eq!((asked, found.severity), (Asked::HowMany, Some(Severity::Error)));
        assert_eq!(found.words, ["timeout", "cart"]);
        assert_eq!((found.from.unwrap(), found.to.unwrap()), ("14:00".into(), "14:05:30".into()));

        let (asked, found) = search("is there any \"why not. down\" in the last 10 minutes");
        assert_eq!((asked, found.last_seconds), (Asked::Whether, Some(600)));
        assert_eq!((found.phrase.as_deref(), found.words.len()), (Some("why not. down"), 0));

        assert_eq!(search("When did the 502s start?").1.words, ["502s"]);
        let before = Question::parse("What changed before the outage at 14:05?");
        assert_eq!(before, Some(Question::Changes(Some("14:05".into()))));
    }

    #[test]
    fn a_plural_finds_its_singular() {
        let stems = ["timeouts", "502s", "retries", "crashes", "redis", "dns"].map(stem);
        assert_eq!(stems, ["timeout", "502", "retr", "crash", "redis", "dns"]);
    }
}
