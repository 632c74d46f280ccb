//! What `cairn patterns` keeps while it reads: nothing for each record, unless asked to assign.

use std::sync::atomic::AtomicU64;

use super::timeline::Timeline;
use cairn_core::text;
use cairn_core::time::Nanos;
use cairn_telemetry::mine::{Miner, ShapeId, Shapes, Templates};
use cairn_telemetry::read::Input;
use cairn_telemetry::record::{Place, Record, Series, Sink};

/// The problems of one input that are spelled out. The others are counted.
const PROBLEMS_SHOWN: usize = 3;
/// About as many records as a part holds.
const PART_RECORDS: usize = 4096;

#[derive(Default)]
pub struct Survey {
    pub miner: Miner,
    pub records: u64,
    pub has_metrics: bool,
    /// By shape.
    pub timelines: Vec<Timeline>,
    pub assigned: Option<Vec<Assigned>>,
    pub complaints: Vec<String>,
}

pub struct Assigned {
    pub line: u64,
    pub item: u32,
    pub input: u32,
    pub shape: ShapeId,
}

struct Part {
    shapes: Shapes,
    rows: Vec<Row>,
    has_metrics: bool,
    problems: Problems,
}

struct Row {
    time: Option<Nanos>,
    line: u64,
    item: u32,
    shape: u32,
}

#[derive(Default)]
struct Problems {
    first: Vec<(u64, String)>,
    count: u64,
}

impl Sink for Part {
    fn record(&mut self, record: &Record<'_>) {
        let Place { line, item, .. } = record.place;
        self.rows.push(Row { time: record.time, line, item, shape: self.shapes.add(record) });
    }

    fn series(&mut self, _: Series) {
        self.has_metrics = true;
    }

    fn problem(&mut self, place: Place, reason: &str) {
        self.problems.count += 1;
        if self.problems.first.len() < PROBLEMS_SHOWN {
            self.problems.first.push((place.line, reason.to_owned()));
        }
    }
}

impl Survey {
    pub fn new(assign: bool) -> Self {
        Self { assigned: assign.then(Vec::new), ..Self::default() }
    }

    /// Reads the input with this `number`, and calls `tick` after each part of it.
    pub fn read(
        &mut self,
        number: usize,
        input: &Input,
        progress: &AtomicU64,
        mut tick: impl FnMut() + Send,
    ) {
        let new_part = || Part {
            shapes: Shapes::default(),
            rows: Vec::with_capacity(PART_RECORDS),
            has_metrics: false,
            problems: Problems::default(),
        };
        let mut problems = Problems::default();
        let outcome = input.read(progress, new_part, |part| {
            self.merge(number as u32, &part);
            problems.count += part.problems.count;
            problems.first.extend(part.problems.first);
            problems.first.truncate(PROBLEMS_SHOWN);
            tick();
        });
        let (name, more) = (&input.name, problems.count - problems.first.len() as u64);
        self.complaints.extend(input.assumptions.iter().map(|what| format!("{name}: {what}")));
        self.complaints
            .extend(problems.first.iter().map(|(line, why)| format!("{name}:{line}: {why}")));
        if more > 0 {
            self.complaints.push(format!("{name}: {}", text::plural(more, "more problem")));
        }
        self.complaints.extend(outcome.err().map(|error| error.to_string()));
    }

    fn merge(&mut self, input: u32, part: &Part) {
        let ids = self.miner.absorb(&part.shapes);
        let shapes = ids.iter().map(|id| id.0 as usize + 1).max().unwrap_or(0);
        self.timelines.resize_with(self.timelines.len().max(shapes), Timeline::default);
        for &Row { time, line, item, shape } in &part.rows {
            let shape = ids[shape as usize];
            if let Some(time) = time {
                self.timelines[shape.0 as usize].add(time);
            }
            if let Some(assigned) = &mut self.assigned {
                assigned.push(Assigned { line, item, input, shape });
            }
        }
        self.records += part.rows.len() as u64;
        self.has_metrics |= part.has_metrics;
    }

    /// The timelines of each template's shapes.
    pub fn timelines_of(&self, templates: &Templates) -> Vec<Vec<&Timeline>> {
        let mut timelines = vec![Vec::new(); templates.all().len()];
        for (shape, timeline) in (0..).zip(&self.timelines) {
            timelines[templates.of(ShapeId(shape))].push(timeline);
        }
        timelines
    }
}

/// The id of the template at this position.
pub fn id(position: usize) -> String {
    format!("t{}", position + 1)
}
