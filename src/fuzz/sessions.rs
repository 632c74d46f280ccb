//! Somebody else's session.

use super::assert_plain;
use crate::report;
use crate::tui::rig::Rig;
use cairn_context::{Window, clearing, compaction};
use cairn_investigator::Investigator;
use cairn_model::Model;
use cairn_session::{State, Store};

/// Opens the first result, and then the notes, the verdict, the map, the timeline and the context.
const TOUR: &str = "r1\n⎋⎋↑n⎋v⎋m⎋t⎋i";

/// A file is refused and leaves nothing behind, or else it can be shown, reported and resumed.
pub fn sessions(bytes: &[u8]) {
    let root = tempfile::tempdir().unwrap();
    let Ok(folder) = Store::new(root.path()).import(bytes, None) else {
        return assert_eq!(root.path().read_dir().unwrap().count(), 0);
    };
    let entries = folder.entries().unwrap();
    assert_plain(&report::markdown("id", &entries));
    assert!(!report::html("id", &entries).contains("<script"));
    report::otlp::export("id", &entries, 0, true);

    let state = State::fold(&entries);
    let (window, gauge) = Window::measured(&state);
    let _ = (clearing::due(&state), compaction::due(&state, gauge.total()));
    futures::executor::block_on(Investigator.reply(&window, &|_| {})).unwrap();

    let mut rig = Rig::showing(entries, 100, 30).unwrap();
    TOUR.chars().for_each(|key| assert_plain(&rig.after(&key.to_string())));
}
