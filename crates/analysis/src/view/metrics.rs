//! `metrics`: whole series as levels, trends and change points, the changed ones first.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::axis::{Axis, BARS, sparkline};
use super::trend::{self, Change};
use super::words::{self, Clock};
use super::{Scope, View, Writer};
use crate::detect::Timeline;
use crate::quantile::median;
use cairn_core::facts::{Curve, Facts, Figure, Highlight, Lead, Signal};
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};
use cairn_telemetry::index::{Metric, ServiceId};

const CURVE_POINTS: usize = 100;
const MOST_CURVES: usize = 6;
/// Series are shown one by one up to this many. Beyond, steady ones are summed up by name.
const LISTED: usize = 24;
/// With less room than this, only the series that changed get a line.
const ROOM_FOR_STEADY: usize = 600;

type Label = (String, String);

struct Series<'a> {
    metric: &'a Metric,
    points: &'a [(Nanos, f64)],
    change: Option<Change>,
    score: f64,
}

/// What all lines of the view have in common.
struct Shared<'a> {
    service: Option<ServiceId>,
    /// For each name and service, the labels that tell its series apart.
    distinguishing: BTreeMap<(&'a str, ServiceId), BTreeSet<&'a str>>,
    clock: Clock,
}

impl<'a> Series<'a> {
    fn of(scope: &Scope<'_>, timeline: &Timeline, metric: &'a Metric) -> Self {
        let change = trend::change(timeline, &metric.points, scope.period);
        let score = change.as_ref().map_or(-1.0, |change| change.score);
        Self { metric, points: metric.within(scope.period), change, score }
    }

    fn values(&self) -> impl Iterator<Item = f64> + Clone {
        self.points.iter().map(|point| point.1)
    }

    fn period(&self) -> TimeRange {
        self.points
            .iter()
            .map(|point| TimeRange::at(point.0))
            .reduce(TimeRange::join)
            .unwrap_or(TimeRange::ALL)
    }

    fn number(&self, value: f64) -> String {
        format!("{}{}", text::number(value), if self.metric.rate { "/s" } else { "" })
    }

    fn name(&self, scope: &Scope<'_>, shared: &Shared<'_>) -> String {
        let Metric { name, service, labels, .. } = self.metric;
        let distinguishing = shared.distinguishing.get(&(name.as_str(), *service));
        let labels = labels
            .iter()
            .filter(|label| distinguishing.is_some_and(|keys| keys.contains(label.0.as_str())));
        let labels: Vec<String> = labels.map(write_label).collect();
        let labels = if labels.is_empty() {
            String::new()
        } else {
            format!("{{{}}}", words::some(labels, 5))
        };
        format!("{}{}{labels}", scope.label(*service, shared.service), text::one_line(name, 100))
    }

    fn finding(&self, clock: Clock) -> String {
        let (low, high) = range(self.values());
        let Some(Change { shape, interval, usual, level, .. }) = self.change else {
            return match self.points.len() {
                1 => self.number(low),
                _ if low == high => format!("constant at {}", self.number(low)),
                _ => {
                    let level = self.number(median(self.values()));
                    let is_steady = high - low <= low.abs().max(high.abs()) / 2.0;
                    let word = if is_steady { "steady at" } else { "about" };
                    format!("{word} {level} ({}..{})", text::number(low), text::number(high))
                }
            };
        };
        let when = clock.interval(interval);
        let mut finding =
            format!("{shape} {when} from {} to {}", self.number(usual), self.number(level));
        let extreme = if level > usual { high } else { low };
        if (extreme - usual).abs() > 1.25 * (level - usual).abs() {
            finding += &format!("; reached {}", self.number(extreme));
        }
        let is_as_far = |point: &&(Nanos, f64)| {
            !interval.range.contains(point.0) && (point.1 - usual) / (level - usual) >= 1.0
        };
        let mut others = self.points.iter().filter(is_as_far);
        if let Some(first) = others.next() {
            let others = text::plural(1 + others.count() as u64, "other point");
            finding += &format!("; as far at {others}, first at {}", clock.second(first.0));
        }
        if self.metric.rate && usual == 0.0 {
            let steps = self
                .points
                .windows(2)
                .map(|pair| pair[1].1 * TimeRange { from: pair[0].0, to: pair[1].0 }.seconds());
            finding += &format!("; +{} in all", text::number(steps.sum()));
        }
        finding
    }

    fn line(&self, scope: &Scope<'_>, shared: &Shared<'_>) -> String {
        let mut name = self.name(scope, shared);
        if self.change.is_some() {
            let floor = range(self.values()).0.min(0.0);
            let bars: Vec<f64> = self.thinned(BARS).map(|(_, value)| value - floor).collect();
            name = format!("{name} {}", sparkline(&bars));
        }
        format!("{name} | {}", self.finding(shared.clock))
    }

    /// At most `count` points. Each is the furthest from the usual level, so spikes survive.
    fn thinned(&self, count: usize) -> impl Iterator<Item = (Nanos, f64)> {
        let usual = self.change.as_ref().map_or(0.0, |change| change.usual);
        let axis = Axis::new(&[self.period()], TimeRange::ALL, count);
        let parts = self.points.chunk_by(move |a, b| axis.cell(a.0) == axis.cell(b.0));
        parts.filter_map(move |part| {
            part.iter().copied().max_by(|a, b| (a.1 - usual).abs().total_cmp(&(b.1 - usual).abs()))
        })
    }
}

/// `query` keeps the series that have the most of its words in their name, service or labels.
pub fn metrics(scope: &Scope<'_>, query: Option<&str>) -> View {
    let index = scope.index;
    let found = select(scope, query);
    if found.is_empty() {
        let names: BTreeSet<String> =
            select(scope, None).iter().map(|metric| text::one_line(&metric.name, 60)).collect();
        let what = if names.is_empty() {
            "series".to_owned()
        } else {
            format!("series with these words (there are {})", words::some(names, 12))
        };
        return scope.nothing("metrics", Signal::Metrics, &what);
    }
    let timeline = scope.timeline();
    let mut series: Vec<Series<'_>> =
        found.par_iter().map(|metric| Series::of(scope, &timeline, metric)).collect();
    series.sort_by(|a, b| b.score.total_cmp(&a.score));
    let changed = series.iter().filter(|series| series.change.is_some()).count();
    let headline = format!(
        "{}{} series → {changed} changed",
        scope.all_of(),
        text::count(series.len() as u64)
    );
    let service = scope.shared(found.iter().map(|metric| metric.service));
    let shared = Shared {
        service,
        distinguishing: distinguishing_labels(&found),
        clock: scope.clock(Signal::Metrics),
    };
    let (mut writer, facts) = scope.open("metrics", Signal::Metrics, service, headline);
    let common = found[0]
        .labels
        .iter()
        .filter(|label| found.iter().all(|metric| metric.labels.contains(label)));
    let common: Vec<String> = common.map(write_label).collect();
    if !common.is_empty() && writer.room() > ROOM_FOR_STEADY {
        writer.offer(&format!("Labels on all: {}", words::some(common, 6)));
    }

    let listed = if series.len() <= LISTED || query.is_some() { series.len() } else { changed };
    let kept_back = if listed < series.len() && writer.room() > ROOM_FOR_STEADY {
        writer.room() / 5
    } else {
        0
    };
    let lines = Writer::within(
        writer.room() - kept_back,
        series[..listed].iter().map(|series| series.line(scope, &shared)),
    );
    lines.iter().for_each(|line| writer.line(line));
    let (shown, rest) = series.split_at(lines.len());
    summarize(scope, &mut writer, rest);

    let curves = shown.iter().take(MOST_CURVES).map(|series| Curve {
        name: series.name(scope, &shared),
        points: series
            .thinned(CURVE_POINTS)
            .map(|(time, value)| (time.0 as f64 / 1e9, value))
            .collect(),
    });
    let leads = shown.iter().filter(|series| series.change.is_some()).map(|series| Lead {
        service: Some(index.name(series.metric.service).to_owned()),
        key: text::one_line(&series.metric.name, 100),
        text: format!("{} {}", series.name(scope, &shared), series.finding(shared.clock)),
    });
    let changed = shown.iter().zip(&lines).filter(|(series, _)| series.change.is_some());
    writer.finish(Facts {
        highlights: changed.map(|(_, line)| Highlight::new(line, true)).collect(),
        leads: leads.collect(),
        figures: vec![Figure::Curves(curves.collect())],
        ..facts
    })
}

/// Models write PromQL even over files, so its functions and punctuation are passed over.
pub fn select<'a>(scope: &Scope<'a>, query: Option<&str>) -> Vec<&'a Metric> {
    let wanted = |metric: &&Metric| {
        scope.service.is_none_or(|service| metric.service == service)
            && !metric.within(scope.period).is_empty()
    };
    let metrics: Vec<&Metric> = scope.index.metrics().iter().filter(wanted).collect();
    // The result of a PromQL query has the query for its name.
    let is_named = |metric: &Metric| Some(&*metric.name) == query.map(str::trim);
    if scope.index.metrics().iter().any(is_named) {
        return metrics.into_iter().filter(|metric| is_named(metric)).collect();
    }
    let query = query.unwrap_or_default().to_lowercase();
    let words: Vec<&str> = query
        .split(|c: char| !c.is_alphanumeric() && !"_-.:".contains(c))
        .map(|word| word.trim_matches('.'))
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() {
        return metrics;
    }
    let describe = |metric: &Metric| {
        let service = scope.index.name(metric.service);
        let labels: Vec<String> =
            metric.labels.iter().map(|(key, value)| format!("{key} {value}")).collect();
        format!("{} {service} {}", metric.name, labels.join(" ")).to_lowercase()
    };
    let hits = |metric: &&Metric| {
        let (text, name) = (describe(metric), metric.name.to_lowercase());
        // A whole name outweighs any number of other words.
        words
            .iter()
            .map(|word| if *word == name { words.len() } else { usize::from(text.contains(word)) })
            .sum()
    };
    let hits: Vec<usize> = metrics.iter().map(hits).collect();
    let most = hits.iter().copied().max().unwrap_or(0).max(1);
    metrics.iter().zip(hits).filter(|&(_, hits)| hits == most).map(|(&metric, _)| metric).collect()
}

fn distinguishing_labels<'a>(
    metrics: &[&'a Metric],
) -> BTreeMap<(&'a str, ServiceId), BTreeSet<&'a str>> {
    let mut firsts = BTreeMap::new();
    let mut distinguishing = BTreeMap::<_, BTreeSet<&str>>::new();
    for &metric in metrics {
        let key = (metric.name.as_str(), metric.service);
        let first: &Metric = firsts.entry(key).or_insert(metric);
        let differing = [(metric, first), (first, metric)].into_iter().flat_map(|(one, other)| {
            one.labels.iter().filter(|label| !other.labels.contains(label))
        });
        distinguishing.entry(key).or_default().extend(differing.map(|label| label.0.as_str()));
    }
    distinguishing
}

/// One line for each name among the series that got no line of their own.
fn summarize(scope: &Scope<'_>, writer: &mut Writer, rest: &[Series<'_>]) {
    let mut steady = BTreeMap::<&str, Vec<f64>>::new();
    for series in rest.iter().filter(|series| series.change.is_none()) {
        steady.entry(&series.metric.name).or_default().push(median(series.values()));
    }
    for (name, levels) in &steady {
        let (low, high) = range(levels.iter().copied());
        let at = if low == high {
            text::number(low)
        } else {
            format!("{}..{}", text::number(low), text::number(high))
        };
        if !writer.offer(&format!(
            "Level of {} | {} series at {at}",
            text::one_line(name, 100),
            levels.len()
        )) {
            break;
        }
    }
    let Some(next) = rest.first() else { return };
    let call = match scope.service {
        None => format!("\"service\":{:?}", scope.index.name(next.metric.service)),
        Some(_) => format!("\"query\":{:?}", text::one_line(&next.metric.name, 100)),
    };
    let (count, changed) = (
        text::count(rest.len() as u64),
        rest.iter().filter(|series| series.change.is_some()).count(),
    );
    writer.line(&format!(
        "Folded: {count} series, {changed} changed; metrics {{{call}}} opens the next"
    ));
}

fn write_label((key, value): &Label) -> String {
    format!("{}={}", text::one_line(key, 40), text::one_line(value, 60))
}

fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| {
        (low.min(value), high.max(value))
    })
}
