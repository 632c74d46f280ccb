//! What a log collector writes before each line: a time, the name of the writer, or both.
//!
//! Most prefixes are unmistakable on a single line. Those that are only bare words, such as
//! stern's `pod container`, count only where most lines of the file have them.

use std::collections::HashSet;

use super::stack;
use super::structured::workload;
use super::text::Layout;
use crate::record::Level;
use crate::scan;
use crate::time::{Stamp, Style};

/// The lines from which a file's prefix is learned.
const SAMPLE_LINES: usize = 200;
/// The first of those, on which each form of pod columns is tried.
const POD_SAMPLE_LINES: usize = 40;
/// With more names than this for each pod, a column holds the first word of the message.
const CONTAINERS_PER_POD: usize = 4;

/// A line, split into what the collector says and what the application wrote.
#[derive(Debug, Default)]
pub struct Prefixed<'a> {
    pub stamp: Option<Stamp>,
    pub level: Level,
    pub service: &'a str,
    pub instance: &'a str,
    pub namespace: &'a str,
    pub container: &'a str,
    /// `stdout`, `stderr` or empty.
    pub stream: &'a str,
    /// The line goes on in the writer's next entry.
    pub is_partial: bool,
    pub text: &'a str,
}

/// A prefix that can be recognized only from many lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Learned {
    Pod(PodColumns),
    /// `aws logs tail`: a time and the name of a log stream.
    LogStream,
    /// A time alone, before every line of a stack trace too.
    Time,
}

/// stern's and k9s's `[namespace] pod [container]`, which kubetail puts in brackets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PodColumns {
    namespace: bool,
    container: bool,
    bracketed: bool,
}

impl Learned {
    pub fn from_head(head: &str, layout: &Layout) -> Option<Self> {
        // stern and kubetail first list the pods that they follow.
        let is_entry = |line: &&str| line.contains(' ') && stern_notice(line).is_none();
        let mut sample: String = head.split_inclusive('\n').take(SAMPLE_LINES).collect();
        if sample.contains('\x1b') {
            sample = anstream::adapter::strip_str(&sample).to_string();
        }
        let lines: Vec<_> = sample.lines().filter(is_entry).collect();
        let most = |test: &dyn Fn(&str) -> bool| {
            lines.iter().filter(|line| test(line)).count() * 2 > lines.len()
        };
        let has_timed_frame = |line: &&str| {
            leading_time(line, layout).is_some_and(|(_, text)| stack::is_indented_frame(text))
        };
        if let Some(columns) =
            PodColumns::learn(&lines[..lines.len().min(POD_SAMPLE_LINES)], layout)
        {
            Some(Self::Pod(columns))
        } else if most(&|line| is_aws_tail(line, layout)) {
            Some(Self::LogStream)
        } else {
            (most(&has_nanoseconds) || lines.iter().any(has_timed_frame)).then_some(Self::Time)
        }
    }
}

/// A quick test that ordinary lines fail. Only a line that passes can be [`split`].
#[inline]
pub fn is_possible(line: &str, learned: Option<Learned>) -> bool {
    match line.as_bytes() {
        _ if learned.is_some() => true,
        [b'a'..=b'z', ..] => name(line).1.trim_ascii_start().starts_with(['|', '/', '@']),
        [b'[', b'p', ..] | [b'P', b'M', b'2', b' ', ..] | [_, b'|', ..] | [_, _, b'|', ..] => true,
        [_, _, b':', _, _, b':', _, _, b' ', b'a'..=b'z', ..] => true,
        [_, _, _, _, _, _, _, _, _, _, b'T', ..] => true,
        _ => false,
    }
}

pub fn split<'a>(line: &'a str, learned: Option<Learned>, layout: &Layout) -> Option<Prefixed<'a>> {
    let pod = match learned {
        Some(Learned::Pod(columns)) => stern_notice(line).or_else(|| columns.split(line)),
        _ => None,
    };
    let starts_with_date = matches!(line.as_bytes(), [b'0'..=b'9', _, _, _, b'-', ..]);
    let named = match pod {
        None if !starts_with_date => kubectl(line).or_else(|| kail(line)).or_else(|| barred(line)),
        pod => pod,
    };
    let Some(named) = named else { return timed(line, learned, layout) };
    // `--timestamps` gives nine digits, stern's short form no year, and pm2's `--time` a colon.
    let time = leading_time(named.text, layout).filter(|(stamp, _)| {
        let is_short = !stamp.has_year && stamp.len == "03-04 14:00:01".len();
        has_nanoseconds(named.text) || is_short || named.text[stamp.len..].starts_with(": ")
    });
    Some(match time {
        Some((stamp, text)) => Prefixed { stamp: Some(stamp), text, ..named },
        None => named,
    })
}

/// The prefixes that start with a time.
fn timed<'a>(line: &'a str, learned: Option<Learned>, layout: &Layout) -> Option<Prefixed<'a>> {
    let rest = scan::around(line, b' ').map_or("", |(_, rest)| rest);
    let mut named = None;
    if rest.starts_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit()) {
        named = cri(rest).or_else(|| platform(rest)).or_else(|| numbered_process(rest));
    }
    if named.is_none() && learned == Some(Learned::LogStream) {
        named = log_stream(rest);
    }
    if named.is_none() && learned != Some(Learned::Time) && !has_nanoseconds(line) {
        return None;
    }
    let (stamp, text) = leading_time(line, layout)?;
    let named = named.filter(|_| text.len() == rest.len());
    Some(Prefixed {
        stamp: Some(stamp),
        ..named.unwrap_or(Prefixed { text, ..Prefixed::default() })
    })
}

/// `TIME text`, `TIME: text` or `[TIME] text`. The text keeps its indentation.
fn leading_time<'a>(line: &'a str, layout: &Layout) -> Option<(Stamp, &'a str)> {
    let line = line.strip_prefix('[').unwrap_or(line);
    let stamp = layout.stamp(line).filter(|stamp| stamp.style != Style::Syslog)?;
    let rest = &line[stamp.len..];
    let rest = rest.strip_prefix([']', ':']).unwrap_or(rest);
    Some((stamp, rest.strip_prefix(' ').or(rest.is_empty().then_some(""))?))
}

/// Container runtimes write all nine digits of a time, and applications seldom do.
fn has_nanoseconds(line: &str) -> bool {
    let bytes = line.as_bytes();
    bytes.get(10) == Some(&b'T')
        && bytes.get(20..29).is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
}

/// The name with which `text` starts, and what follows it.
fn name(text: &str) -> (&str, &str) {
    scan::split(text, |lanes| {
        !(lanes.letters() | lanes.digits() | lanes.within(b'-', b'.') | lanes.is(b'_'))
    })
}

fn after_space(text: &str) -> &str {
    text.strip_prefix(' ').unwrap_or(text)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn of_pod<'a>(namespace: &'a str, pod: &'a str, container: &'a str, text: &'a str) -> Prefixed<'a> {
    let service = workload(pod);
    Prefixed { service, instance: pod, namespace, container, text, ..Prefixed::default() }
}

/// `stdout F text`
fn cri(text: &str) -> Option<Prefixed<'_>> {
    let (stream, rest) =
        text.split_at_checked(6).filter(|(stream, _)| matches!(*stream, "stdout" | "stderr"))?;
    let ([b' ', tag @ (b'F' | b'P')] | [b' ', tag @ (b'F' | b'P'), b' ', ..]) = rest.as_bytes()
    else {
        return None;
    };
    let text = rest.get(3..).unwrap_or_default();
    Some(Prefixed { stream, is_partial: *tag == b'P', text, ..Prefixed::default() })
}

/// `[pod/web-5d8f/app] text`
fn kubectl(line: &str) -> Option<Prefixed<'_>> {
    let (names, text) = line.strip_prefix("[pod/")?.split_once(']')?;
    let (pod, container) = names.split_once('/').unwrap_or((names, ""));
    Some(of_pod("", pod, container, after_space(text)))
}

/// `shop/web-5d8f[app]: text`
fn kail(line: &str) -> Option<Prefixed<'_>> {
    let (namespace, rest) = name(line);
    let (pod, rest) = name(rest.strip_prefix('/')?);
    let (container, rest) = name(rest.strip_prefix('[')?);
    let text = rest.strip_prefix("]:").filter(|_| !is_number(container))?;
    Some(of_pod(namespace, pod, container, after_space(text)))
}

/// `+ pod › container`, with which stern reports that it attached to a container, or `-` left it.
fn stern_notice(line: &str) -> Option<Prefixed<'_>> {
    let (names, container) = line.strip_prefix(['+', '-'])?.strip_prefix(' ')?.split_once(" › ")?;
    let (namespace, pod) = names.split_once(' ').unwrap_or(("", names));
    Some(of_pod(namespace, pod, container, line))
}

/// A name and a bar: Compose's `web-1  | `, Swarm's `web.1.x7k2@node | ` and pm2's `0|web | `.
fn barred(line: &str) -> Option<Prefixed<'_>> {
    let (first, rest) = name(line);
    let (process, rest) = match rest.strip_prefix('|').filter(|_| is_number(first)) {
        Some(rest) => name(rest),
        None if first == "PM2" || first.starts_with(char::is_lowercase) => (first, rest),
        None => return None,
    };
    let rest = rest.strip_prefix('@').map_or(rest, |node| name(node).1);
    let instance = &line[..line.len() - rest.len()];
    let text = rest.strip_prefix(' ')?.trim_ascii_start().strip_prefix('|')?;
    let service = match process.split_once('.') {
        Some((service, task)) if instance.contains('@') || is_number(task) => service,
        _ => process.trim_end_matches(char::is_numeric).strip_suffix(['-', '_']).unwrap_or(process),
    };
    // `error | text` is an application's own column.
    Level::from_word(process).is_none().then(|| Prefixed {
        service,
        instance,
        text: after_space(text),
        ..Prefixed::default()
    })
}

/// After a time: foreman's `web.1 | ` and `system | `, or Swarm's task.
fn numbered_process(text: &str) -> Option<Prefixed<'_>> {
    barred(text).filter(|named| {
        named.instance == "system" || named.instance[named.service.len()..].starts_with('.')
    })
}

/// After a time: Heroku's `app[web.1]: text` and Fly's `app[148e21ea] ord [info]text`.
fn platform(text: &str) -> Option<Prefixed<'_>> {
    let (source, rest) = name(text);
    let (instance, rest) = name(rest.strip_prefix('[')?);
    let named = Prefixed { instance, ..Prefixed::default() };
    if let Some(text) = rest.strip_prefix("]:") {
        let service = instance.split('.').next()?;
        let is_dyno = matches!(source, "app" | "heroku") && !is_number(service);
        return is_dyno.then(|| Prefixed { service, text: after_space(text), ..named });
    }
    let (_region, rest) = name(rest.strip_prefix("] ")?);
    let (level, text) = rest.strip_prefix(" [")?.split_once(']')?;
    let level = Level::from_word(level)?;
    // Some versions put a space before the text. More than one is the text's own indentation.
    let text = if text.starts_with("  ") { text } else { after_space(text) };
    Some(Prefixed { level, service: if source == "app" { "" } else { source }, text, ..named })
}

/// The AWS CLI prints CloudWatch's milliseconds with six digits and `+00:00`, or not at all.
fn is_aws_tail(line: &str, layout: &Layout) -> bool {
    leading_time(line, layout).is_some_and(|(stamp, text)| {
        let is_millis = stamp.time.0 % 1_000_000 == 0 && matches!(stamp.len, 25 | 32);
        is_millis && line[..stamp.len].ends_with("+00:00") && log_stream(text).is_some()
    })
}

/// `ecs/web/0f1e… text`. ECS names a stream after its container, and other names say nothing.
fn log_stream(text: &str) -> Option<Prefixed<'_>> {
    let (instance, text) = text.split_once(' ').unwrap_or((text, ""));
    let is_name = instance.starts_with(char::is_alphanumeric)
        && instance.contains(['/', '-'])
        && !instance.contains(['=', ':']);
    // After a host's name, `cron[77]:` is syslog's.
    let is_syslog = !instance.contains('/') && text.split(' ').next()?.ends_with("]:");
    let service = match instance.split('/').collect::<Vec<_>>()[..] {
        [_, container, _] => container,
        _ => "",
    };
    (is_name && !is_syslog).then(|| Prefixed { service, instance, text, ..Prefixed::default() })
}

impl PodColumns {
    /// The longest form that most lines have, if enough of them clearly name a pod in it.
    fn learn(lines: &[&str], layout: &Layout) -> Option<Self> {
        let forms = [(true, true), (false, true), (false, false)].into_iter();
        let mut forms = forms.flat_map(|(namespace, container)| {
            [false, true].map(|bracketed| Self { namespace, container, bracketed })
        });
        forms.find(|form| {
            let found: Vec<_> = lines.iter().filter_map(|line| form.split(line)).collect();
            let pods: HashSet<_> = found.iter().map(|line| line.instance).collect();
            let pairs: HashSet<_> =
                found.iter().map(|line| (line.instance, line.container)).collect();
            found.len() * 2 >= lines.len().max(1)
                && pairs.len() <= pods.len() * CONTAINERS_PER_POD
                && found.iter().filter(|line| form.is_evident(line, layout)).count() * 4
                    >= found.len()
        })
    }

    /// A name that Kubernetes generated is evidence by itself. `db-0` could be a host or a thread.
    fn is_evident(self, line: &Prefixed<'_>, layout: &Layout) -> bool {
        let suffix = line.instance[line.service.len()..].trim_start_matches('-');
        let is_generated = suffix.len() >= 5;
        let is_entry = || line.text.starts_with("{\"") || layout.opening_stamp(line.text).is_some();
        // A table of pods pads its columns.
        let is_padded = !self.container && !self.bracketed && line.text.starts_with(' ');
        let has_own_container = self.container && line.instance.starts_with(line.container);
        (is_generated && !is_padded)
            || (line.instance.contains('-')
                && (has_own_container || (self.container || self.bracketed) && is_entry()))
    }

    fn split(self, line: &str) -> Option<Prefixed<'_>> {
        let mut rest = if self.bracketed { line.strip_prefix('[')? } else { line };
        let mut names = [""; 3];
        let last = if self.container { 2 } else { 1 };
        for (column, name) in
            names[..=last].iter_mut().enumerate().skip(usize::from(!self.namespace))
        {
            (*name, rest) = scan::split(rest, |lanes| {
                !(lanes.within(b'a', b'z') | lanes.digits() | lanes.within(b'-', b'.'))
            });
            if column == last && self.bracketed {
                rest = rest.strip_prefix(']')?;
            }
            rest = rest.strip_prefix(' ').or((column == last && rest.is_empty()).then_some(""))?;
            if !name.contains(char::is_alphabetic) {
                return None;
            }
        }
        let [namespace, pod, container] = names;
        Some(of_pod(namespace, pod, container, rest))
    }
}
