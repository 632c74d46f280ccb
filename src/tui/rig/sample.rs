//! Sessions that are written out by hand, so that a change to the agent moves no snapshot.

use std::sync::Arc;

use jiff::Timestamp;

use cairn_context::{Window, clearing};
use cairn_core::facts::{Edge, Facts, Inventory};
use cairn_session::{
    Answer, Blob, Briefing, Call, Entry, Event, Note, Origin, PlanStep, Settings, State,
    StepStatus, Task, ToolResult, Turn,
};

pub const SESSION: &str = "5ca1ab1e";
/// Measuring every request of a long session would take longer than the benchmark itself.
const MEASURED_STEPS: u32 = 100;

pub struct Script {
    pub entries: Vec<Entry>,
    state: State,
}

impl Script {
    pub fn new(question: &str) -> Self {
        let settings =
            Settings { context_tokens: 8_000, clear_bytes: 1_000, ..Settings::default() };
        let mut script = Self { entries: Vec::new(), state: State::default() };
        script.record(Event::Started(Box::new(Task {
            question: question.to_owned(),
            settings,
            ..Task::default()
        })));
        let edges = [("gateway", "orders"), ("gateway", "search"), ("orders", "postgres")];
        let inventory = Inventory {
            records: 48_112,
            services: ["gateway", "orders", "search"]
                .map(|name| (name.to_owned(), [].into()))
                .into(),
            edges: edges.map(|(caller, callee)| edge(caller, callee, 0)).into(),
            ..Inventory::default()
        };
        let briefing = Briefing { system: "Find the cause. ".repeat(200), ..Briefing::default() };
        script.record(Event::Surveyed { inventory, briefing });
        script
    }

    pub fn record(&mut self, event: Event) {
        self.state.apply(&event);
        self.entries.push(Entry { at: Timestamp::UNIX_EPOCH, event });
    }

    /// One turn with one call, and its answer.
    pub fn step(&mut self, text: &str, tool: &str, answer: Answer) {
        let gauge = match self.state.steps().next_back() {
            Some(last) if last.number >= MEASURED_STEPS => last.turn.gauge,
            _ => Window::of(&self.state).gauge(&self.state),
        };
        let id = format!("call{}", self.entries.len());
        let call = Call {
            id: id.clone(),
            name: tool.to_owned(),
            arguments: "{}".to_owned(),
            ..Call::default()
        };
        self.record(Event::Replied(Turn {
            text: text.to_owned(),
            calls: vec![call],
            gauge,
            estimated: true,
            ..Turn::default()
        }));
        self.record(Event::Answered { call: id, answer });
    }

    pub fn plan(&mut self, done: usize) {
        let steps = ["Anchor the window", "Follow the failing calls", "Read the origin's logs"]
            .into_iter()
            .enumerate();
        let status = |index: usize| match index.cmp(&done) {
            std::cmp::Ordering::Less => StepStatus::Done,
            std::cmp::Ordering::Equal => StepStatus::InProgress,
            std::cmp::Ordering::Greater => StepStatus::Pending,
        };
        let steps =
            steps.map(|(index, text)| PlanStep { text: text.to_owned(), status: status(index) });
        self.step("", "plan", Answer::Planned(steps.collect()));
    }

    /// A view of a service's logs. The session's first result is too long to be shown whole.
    pub fn logs(&mut self, text: &str, service: &str, first_line: &str, facts: Facts) {
        let (id, headline) =
            (self.state.next_result(), "all 9,400 records → 30 templates".to_owned());
        let rest = (2..=30).map(|n| {
            format!("t{n} ×{} ▃▃▄▃▃▃▄▃ INFO stored item <id> in <ms> ms | steady\n", 9_000 / n)
        });
        let shown = format!("log_patterns: {headline}\n{first_line}\n{}", rest.collect::<String>());
        let result = ToolResult {
            id,
            label: format!("log_patterns(service={service})"),
            origin: Origin::Telemetry,
            summarized: false,
            shown,
            spilled: (id.0 == 1).then(|| Blob { sha256: String::new(), len: 90_000 }),
            facts: Facts { headline, ..facts },
        };
        self.step(text, "log_patterns", Answer::Result(Arc::new(result)));
    }

    /// Notes the newest result, and clears what that allows.
    pub fn note(&mut self, text: &str) {
        let results =
            self.state.results.last().map(|tracked| tracked.result.id).into_iter().collect();
        let note =
            Note { id: self.state.next_note(), text: text.to_owned(), results, supersedes: None };
        self.step("", "note", Answer::Noted(note));
        self.record(Event::Cleared(clearing::due(&self.state)));
    }
}

pub fn edge(caller: &str, callee: &str, errors: u64) -> Edge {
    let (caller, callee) = (caller.to_owned(), callee.to_owned());
    Edge { caller, callee, calls: 1_000, errors, median_ms: 12.0, troubled: errors > 0 }
}

pub fn long(events: usize) -> Vec<Entry> {
    let mut script = Script::new("Why is the site slow?");
    script.plan(1);
    while script.entries.len() < events {
        let line = "t1 ×412 ▁▁█▂▇▁▁▁ ERROR connect to <addr> failed | NEW since 14:06:11; first f1:1204~k3x9a";
        script.logs("The **next** service may say more.", "orders", line, Facts::default());
        script.note(
            "orders cannot connect to its database from 14:06:11, 412 times in three minutes.",
        );
    }
    script.entries
}
