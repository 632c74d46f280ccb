//! The one shape that every format is read into.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize};

use cairn_core::time::Nanos;

use super::read::lookalikes::to_ascii;
use super::read::text::Layout;
use super::time::Calendar;

/// Takes what a reader finds.
pub trait Sink {
    fn record(&mut self, record: &Record<'_>);
    /// A line of text that came inside another format. `envelope.message` is that line, untouched,
    /// and the rest is what the other format says about it.
    fn wrapped(&mut self, envelope: &Record<'_>, calendar: Calendar) {
        Layout::new(calendar).open(envelope, |record| self.record(record));
    }
    fn series(&mut self, series: Series);
    /// Something was malformed, or was left out. Nothing is dropped without this call.
    fn problem(&mut self, place: Place, reason: &str);
    /// The input ended in the middle of a document, so records are missing after the last one.
    fn cut_off(&mut self) {}
}

/// A log entry, a span or an event. It borrows from the reader's buffer.
#[derive(Debug, Clone, Default)]
pub struct Record<'a> {
    pub place: Place,
    /// The text at `place`.
    pub raw: &'a str,
    pub kind: Kind<'a>,
    /// For a span, its start.
    pub time: Option<Nanos>,
    pub level: Level,
    /// Empty where the record does not say; the file's name then stands in.
    pub service: &'a str,
    pub namespace: Namespace<&'a str>,
    /// The pod or host, or empty.
    pub instance: &'a str,
    /// What is mined: the message without its header, or the span's name.
    pub message: &'a str,
    /// The stack trace or other lines that continue the message, or empty.
    pub detail: &'a str,
    pub trace: Option<TraceId>,
    /// A span's own id, or the span in which a log entry was written.
    pub span: Option<SpanId>,
    /// Structured fields other than the above, nested keys joined by dots.
    pub fields: &'a [Field<'a>],
}

/// What tells two services of one name apart. The name is empty where nothing says.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Namespace<S> {
    pub name: S,
    /// It is OpenTelemetry's `service.namespace`, which often differs from the Kubernetes one.
    pub is_logical: bool,
}

impl<S> Namespace<S> {
    pub fn kubernetes(name: S) -> Self {
        Self { name, is_logical: false }
    }

    pub fn map<T>(self, change: impl FnOnce(S) -> T) -> Namespace<T> {
        Namespace { name: change(self.name), is_logical: self.is_logical }
    }
}

/// A service as one source names it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ServiceName {
    pub name: String,
    pub namespace: Namespace<String>,
}

impl ServiceName {
    pub fn new(name: &str, namespace: Namespace<&str>) -> Self {
        Self { name: name.to_owned(), namespace: namespace.map(str::to_owned) }
    }

    pub fn bare(name: &str) -> Self {
        Self::new(name, Namespace::default())
    }
}

pub type Field<'a> = (Cow<'a, str>, Cow<'a, str>);

/// A field takes up to ten times its bytes in memory. Further ones stay in the raw record.
pub const MAX_FIELDS: usize = 4096;

pub fn add_field<'a>(fields: &mut Vec<Field<'a>>, field: Field<'a>) {
    if fields.len() < MAX_FIELDS {
        fields.push(field);
    }
}

/// Where a record lies in its decoded file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Place {
    /// The first line, from 1.
    pub line: u64,
    /// The record's number, from 1, where a line or a document holds several; otherwise 0.
    pub item: u32,
    /// The bytes to read again to get the record back.
    pub offset: u64,
    pub len: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Kind<'a> {
    #[default]
    Log,
    Span(Span<'a>),
    /// A deploy, a restart, a change of readiness.
    Event,
}

/// What only a span has. A span that failed has the level `Error`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Span<'a> {
    pub parent: Option<SpanId>,
    pub duration_nanos: u64,
    pub role: Role,
    /// What the span says it called, or empty. It is the only sign of a callee that never answered.
    pub peer: &'a str,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Unknown,
    Internal,
    Server,
    Client,
    Producer,
    Consumer,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum Level {
    #[default]
    Unknown,
    Debug,
    Info,
    Warn,
    Error,
    Fatal,
}

impl Level {
    /// The level that a logging library means by `word`, in any letter case.
    pub fn from_word(word: &str) -> Option<Self> {
        use Level::{Debug, Error, Fatal, Info, Warn};
        let names: &[(&str, Self)] = match word.as_bytes().first()? | 0x20 {
            b'i' => {
                &[("info", Info), ("inf", Info), ("information", Info), ("informational", Info)]
            }
            b'n' => &[("notice", Info)],
            b'w' => &[("warn", Warn), ("warning", Warn), ("wrn", Warn)],
            b'e' => &[
                ("error", Error),
                ("err", Error),
                ("erro", Error),
                ("eror", Error),
                ("emerg", Fatal),
                ("emergency", Fatal),
            ],
            b's' => &[("severe", Error)],
            b'd' => &[
                ("debug", Debug),
                ("dbg", Debug),
                ("dbug", Debug),
                ("debu", Debug),
                ("dpanic", Fatal),
            ],
            b't' => &[("trace", Debug), ("trc", Debug), ("trce", Debug)],
            b'v' => &[("verbose", Debug), ("vrb", Debug)],
            b'f' => &[
                ("fatal", Fatal),
                ("ftl", Fatal),
                ("fata", Fatal),
                ("fine", Debug),
                ("finer", Debug),
                ("finest", Debug),
            ],
            b'c' => &[("critical", Fatal), ("crit", Fatal)],
            b'p' => &[("panic", Fatal)],
            b'a' => &[("alert", Fatal)],
            _ => return None,
        };
        let spells = |name: &str| {
            name.len() == word.len() && name.bytes().zip(word.bytes()).all(|(a, b)| a == b | 0x20)
        };
        names.iter().find(|(name, _)| spells(name)).map(|&(_, level)| level)
    }

    /// The same for the value of a field, however it is dressed: `[warn]`, `INFO.`, `ＩＮＦＯ`.
    pub fn from_value(value: &str) -> Option<Self> {
        Self::from_word(to_ascii(value).trim_matches(|c: char| !c.is_alphanumeric()))
    }

    /// The level of one capital letter, as glog, logcat, Ruby and MongoDB write it.
    pub fn from_letter(letter: u8) -> Option<Self> {
        Some(match letter {
            b'V' | b'D' => Self::Debug,
            b'I' => Self::Info,
            b'W' => Self::Warn,
            b'E' => Self::Error,
            b'F' => Self::Fatal,
            _ => return None,
        })
    }

    /// The level of a syslog severity, from 0 (emergency) to 7 (debug).
    pub fn from_syslog(severity: u8) -> Self {
        match severity {
            0..=2 => Self::Fatal,
            3 => Self::Error,
            4 => Self::Warn,
            5 | 6 => Self::Info,
            _ => Self::Debug,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TraceId(pub u128);

impl TraceId {
    /// An id of zeros means that there is no trace.
    pub fn from_hex(text: &str) -> Option<Self> {
        u128::from_str_radix(text, 16).ok().filter(|&id| id != 0).map(Self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpanId(pub u64);

impl SpanId {
    pub fn from_hex(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().filter(|&id| id != 0).map(Self)
    }
}

/// What the source of a series says that it is. Most sources say nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Declared {
    #[default]
    Nothing,
    Gauge,
    /// The value only grows, so its rate is what matters.
    Counter,
}

/// What a series is about, as far as the series itself says.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Subject {
    #[default]
    Unknown,
    /// Its name is a column's title or a chart's legend, and may hold a service: `cart_cpu`.
    InName,
    Service(ServiceName),
    Node(String),
    /// The calls along one edge of a service graph. They measure the callee.
    Calls {
        caller: ServiceName,
        callee: ServiceName,
    },
}

/// Samples of one metric with one set of labels. A series may arrive in several parts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// Empty where the source gives none, as for the result of a query.
    pub name: String,
    pub subject: Subject,
    /// The unit to which values such as `1.2 GiB` were converted, or empty.
    #[serde(deserialize_with = "base_unit")]
    pub unit: BaseUnit,
    /// Sorted by name.
    pub labels: Vec<(String, String)>,
    pub declared: Declared,
    #[serde(with = "points")]
    pub points: Vec<(Nanos, f64)>,
}

pub type BaseUnit = &'static str;

fn base_unit<'de, D: Deserializer<'de>>(from: D) -> Result<BaseUnit, D::Error> {
    const ALL: [BaseUnit; 7] =
        ["", "percent", "seconds", "bits", "bytes", "bits_per_second", "bytes_per_second"];
    let name = String::deserialize(from)?;
    ALL.into_iter().find(|unit| *unit == name).ok_or_else(|| serde::de::Error::custom(name))
}

/// Stores the times of points as numbers, which is many times faster than as text.
pub(crate) mod points {
    use super::{Deserialize, Deserializer, Nanos};

    pub fn serialize<S: serde::Serializer>(all: &[(Nanos, f64)], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(all.iter().map(|&(time, value)| (time.0, value)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<(Nanos, f64)>, D::Error> {
        let all = Vec::<(i64, f64)>::deserialize(from)?;
        Ok(all.into_iter().map(|(time, value)| (Nanos(time), value)).collect())
    }
}
