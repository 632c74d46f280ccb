//! Telemetry files.

use std::collections::HashSet;
use std::sync::atomic::AtomicU64;

use super::assert_plain;
use cairn_analysis::view::{self, Page, Scope, Selection};
use cairn_core::text;
use cairn_telemetry::index::Index;
use cairn_telemetry::mine::{Grouping, Miner, Shapes};
use cairn_telemetry::read::Input;
use cairn_telemetry::record::{Place, Record, Series, Sink};

const VIEW_TOKENS: usize = 1_000;

#[derive(Default)]
struct Found {
    places: Vec<Place>,
    raw: Vec<Option<String>>,
    shapes: Shapes,
}

impl Sink for Found {
    fn record(&mut self, record: &Record<'_>) {
        self.places.push(record.place);
        self.raw.push(Some(record.raw.to_owned()));
        self.shapes.add(record);
    }

    fn series(&mut self, _: Series) {}

    fn problem(&mut self, _: Place, _: &str) {}
}

/// Each record has a place of its own, is found there again, and counts in exactly one template.
pub fn records(bytes: &[u8]) {
    let input = Input::memory("input", bytes.into());
    let (mut places, mut raw, mut miner) = (Vec::new(), Vec::new(), Miner::default());
    let merge = |part: Found| {
        miner.absorb(&part.shapes);
        places.extend(part.places);
        raw.extend(part.raw);
    };
    if let Ok(dialect) = input.read(&AtomicU64::new(0), Found::default, merge) {
        assert_eq!(input.fetch(&dialect, &places).unwrap(), raw);
    }
    let pointers: HashSet<_> = places.iter().map(|place| (place.line, place.item)).collect();
    assert_eq!(pointers.len(), places.len());
    let templates = miner.templates(Grouping::default());
    let counted: u64 = templates.all().iter().map(|template| template.count).sum();
    assert_eq!(counted, places.len() as u64);
}

/// Every view of any file is plain text within its budget.
pub fn views(bytes: &[u8]) {
    let index = Index::build(vec![Input::memory("input", bytes.into())], Vec::new(), None);
    let scope = Scope::whole(&index, None, VIEW_TOKENS);
    let views = [
        view::overview(&scope),
        view::changes::changes(&scope),
        view::log_patterns(&scope, Grouping::default(), None),
        view::span_patterns(&scope, Grouping::default(), None),
        view::service_edges(&scope),
        view::metrics(&scope, None),
        view::events(&scope, None),
        view::records(&scope, "records", Selection::default(), Page { offset: 0, limit: 5 }),
    ];
    let trace = index.traces().next().map(|trace| view::trace(&scope, trace));
    for view in views.into_iter().chain(trace) {
        assert_plain(&view.text);
        assert!(text::tokens(&view.text) <= VIEW_TOKENS, "{}", view.text);
    }
}
