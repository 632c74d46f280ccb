//! Rows, and the groups in which the index keeps them: a template, a series, or one object.

use std::hash::BuildHasher;
use std::iter::{empty, once};

use foldhash::quality::FixedState;

use crate::{Database, Table};
use cairn_core::facts::Signal;
use cairn_core::time::{Nanos, TimeRange};
use cairn_kube::{Event, Object};
use cairn_telemetry::index::{Entry, EntryId, Index, Metric};

#[derive(Clone, Copy)]
pub enum Row<'a> {
    Record(Entry<'a>),
    Point(&'a Metric, &'a (Nanos, f64)),
    ClusterEvent(&'a Event),
    Object(&'a Object),
}

/// A row in a quarter of the room, for where millions are kept.
#[derive(Clone, Copy)]
pub enum Kept<'a> {
    Record(EntryId),
    Point(&'a Metric, &'a (Nanos, f64)),
    ClusterEvent(&'a Event),
    Object(&'a Object),
}

impl<'a> Kept<'a> {
    pub fn new(row: Row<'a>) -> Self {
        match row {
            Row::Record(entry) => Self::Record(entry.id()),
            Row::Point(metric, point) => Self::Point(metric, point),
            Row::ClusterEvent(event) => Self::ClusterEvent(event),
            Row::Object(object) => Self::Object(object),
        }
    }

    pub fn row(self, index: &'a Index) -> Row<'a> {
        match self {
            Self::Record(id) => Row::Record(index.entry(id)),
            Self::Point(metric, point) => Row::Point(metric, point),
            Self::ClusterEvent(event) => Row::ClusterEvent(event),
            Self::Object(object) => Row::Object(object),
        }
    }
}

pub type Rows<'a> = Box<dyn Iterator<Item = Row<'a>> + 'a>;
pub type Group<'a> = Box<dyn DoubleEndedIterator<Item = Row<'a>> + 'a>;

/// The first row of each group, which stands for the group.
pub fn group_heads(database: &Database, table: Table) -> Rows<'_> {
    let Database { index, cluster, .. } = database;
    match table.signal() {
        None => Box::new(cluster.objects().iter().map(Row::Object)),
        Some(Signal::Metrics) => Box::new(
            index.metrics().iter().filter_map(|one| Some(Row::Point(one, one.points.first()?))),
        ),
        // Where the index has events, those of the cluster are among them.
        Some(Signal::Events) if index.templates_of(Signal::Events, None).next().is_none() => {
            Box::new(cluster.events().map(Row::ClusterEvent))
        }
        Some(signal) => {
            let templates = index.templates_of(signal, None);
            Box::new(templates.filter_map(move |one| index.entries(one.id).get(0)).map(Row::Record))
        }
    }
}

impl<'a> Row<'a> {
    /// The rows of its group within a period, in time order.
    pub fn group(self, index: &'a Index, period: TimeRange) -> Group<'a> {
        match self {
            Self::Record(entry) => {
                Box::new(index.entries(entry.template().id).within(period).map(Self::Record))
            }
            Self::Point(metric, _) => {
                Box::new(metric.within(period).iter().map(move |point| Self::Point(metric, point)))
            }
            _ if period.contains(self.time().unwrap_or(TimeRange::ALL.from)) => {
                Box::new(once(self))
            }
            _ => Box::new(empty()),
        }
    }

    pub fn time(self) -> Option<Nanos> {
        match self {
            Self::Record(entry) => entry.time(),
            Self::Point(_, point) => Some(point.0),
            Self::ClusterEvent(event) => event.last.or(event.first),
            Self::Object(_) => None,
        }
    }

    /// Sorts by time, and the records of one instant as their file does.
    pub fn order(self) -> impl Ord + use<> {
        (self.time(), self.entry().map(Entry::order))
    }

    pub fn entry(self) -> Option<Entry<'a>> {
        match self {
            Self::Record(entry) => Some(entry),
            _ => None,
        }
    }

    /// The same in every scan, since SQLite joins the scans of an `OR` by it.
    pub fn id(self) -> i64 {
        match self {
            Self::Record(entry) => FixedState::default().hash_one(entry.pointer()) as i64,
            Self::Point(_, point) => std::ptr::from_ref(point).addr() as i64,
            Self::ClusterEvent(event) => std::ptr::from_ref(event).addr() as i64,
            Self::Object(object) => std::ptr::from_ref(object).addr() as i64,
        }
    }
}
