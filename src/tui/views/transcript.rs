//! The transcript: each block of the story as rows, and what it opens.

use ratatui::style::Style;
use regex::Regex;

use super::card::{card, ruled};
use super::{Scene, header, mark_up};
use crate::tui::locate;
use crate::tui::sheets::Topic;
use crate::tui::story::{Block, Story, Tone};
use crate::tui::target::Target;
use crate::tui::theme::Theme;
use crate::tui::widgets::highlight::highlight;
use crate::tui::widgets::rows::{Row, cell, clip, gap, hung, row, span, spread};
use crate::tui::widgets::{Items, markdown};
use cairn_context::payback::Gain;
use cairn_context::render;
use cairn_core::text;
use cairn_session::{Activity, Note, Origin, Speaker, State, Tracked, Verdict};
use cairn_tools::telemetry::browse::Browse;

/// A block shows at most this many rows, made from at most this many bytes. Enter shows the rest.
const REMARK_ROWS: usize = 6;
const NOTE_ROWS: usize = 3;
const THOUGHT_ROWS: usize = 40;
const BLOCK_BYTES: usize = 6_000;
/// The width of the left margin, which holds a block's mark and pointer.
const INDENT: usize = 6;

/// Calls that are answered at once, and have blocks of their own.
const BOOKKEEPING: [&str; 3] = ["plan", "note", "conclude"];

pub struct Transcript<'a> {
    pub story: &'a Story,
    pub scene: Scene<'a>,
    pub search: Option<&'a Regex>,
    /// The rows that a verdict may take.
    pub height: usize,
}

impl Items for Transcript<'_> {
    fn count(&self) -> usize {
        self.story.blocks.len() + usize::from(self.scene.watch.is_working())
    }

    fn rows(&self, index: usize, width: usize) -> Vec<Row> {
        let block = self.story.blocks.get(index);
        let rows = match block {
            Some(block) => self.block(block, width),
            None => self.in_flight(width).into_iter().chain(self.queued(width)).collect(),
        };
        let starts_passage = match block {
            None => !self.scene.watch.draft.trim().is_empty(),
            Some(block) => matches!(block, Block::Asked(_) | Block::Thought(_) | Block::Verdict(_)),
        };
        let space = ((starts_passage && index > 0) || rows.is_empty()).then(Row::default);
        space
            .into_iter()
            .chain(rows.into_iter().map(|row| mark_up(row, self.search, self.scene)))
            .collect()
    }

    /// The title of a verdict that nothing has followed yet. A blank row comes before it.
    fn headline(&self) -> Option<(usize, usize)> {
        let blocks = &self.story.blocks;
        let last =
            blocks.iter().rposition(|block| !matches!(block, Block::Quote(_) | Block::Rest(_)))?;
        matches!(blocks[last], Block::Verdict(_)).then_some((last, 1))
    }
}

impl Transcript<'_> {
    fn block(&self, block: &Block, width: usize) -> Vec<Row> {
        let (theme, state) = (self.scene.theme, &self.story.state);
        let plain =
            |mark: Row, text: &str, style| hung(mark, lines(text, style), width, REMARK_ROWS);
        match block {
            Block::Asked(text) => plain(span("› ", theme.accent).into(), text, theme.title),
            Block::Thought(text) => thought(text, width, theme),
            Block::Result(id) => state
                .result(*id)
                .map(|one| result(one, self.search, width, theme))
                .unwrap_or_default(),
            Block::Note(id) => {
                state.note(*id).map(|one| note(one, width, theme)).unwrap_or_default()
            }
            Block::Cleared { .. } => {
                plain(cell("✂", INDENT, theme.clear).into(), &words(block, state), theme.clear)
            }
            Block::Remark(tone, text) => {
                let (mark, style) = match tone {
                    Tone::Plain => ("· ", theme.dim),
                    Tone::Warning => ("! ", theme.warn),
                    Tone::Failure => ("✗ ", theme.bad),
                    Tone::Compaction => ("≡ ", theme.clear),
                };
                plain(span(mark, style).into(), text, style)
            }
            Block::Verdict(verdict) => card(verdict, width, self.height, theme),
            Block::Quote(evidence) => {
                let mark = span(format!("{:<3} ", evidence.pointer), theme.pointer);
                let quote = highlight(&text::one_line(&evidence.quote, 2 * width), theme);
                let quote = if width > 100 { quote } else { clip(quote, width.saturating_sub(6)) };
                ruled(hung(mark.into(), [quote], width.saturating_sub(2), 2), theme)
            }
            Block::Rest(rest) => {
                let rest = span(format!("{rest}; :verdict shows all"), theme.dim);
                ruled(vec![clip(rest.into(), width.saturating_sub(2))], theme)
            }
        }
    }

    fn queued(&self, width: usize) -> impl Iterator<Item = Row> {
        let Scene { watch, theme } = self.scene;
        watch.queued.iter().map(move |wish| {
            let wish = row([span("› ", theme.dim), span(text::one_line(wish, width), theme.title)]);
            spread(wish, span("after this step", theme.dim).into(), width)
        })
    }

    /// The reply that is being written, or the calls that are running.
    fn in_flight(&self, width: usize) -> Vec<Row> {
        let Scene { watch, theme } = self.scene;
        let draft = &watch.draft
            [watch.draft.ceil_char_boundary(watch.draft.len().saturating_sub(BLOCK_BYTES))..];
        if !draft.trim().is_empty() {
            return hung(Row::default(), markdown::paragraphs(draft, theme), width, usize::MAX);
        }
        let mut doing = match watch.activity {
            Activity::Opening => vec!["Reading the telemetry".to_owned()],
            _ => {
                let calls = self.story.state.unanswered();
                let looks = calls.iter().filter(|call| !BOOKKEEPING.contains(&call.name.as_str()));
                looks.take(REMARK_ROWS).map(|call| call.label()).collect()
            }
        };
        if doing.is_empty() {
            doing.push(String::new());
        }
        let waited = Some(watch.busy_for.as_secs()).filter(|&seconds| seconds >= 3);
        let waited =
            span(waited.map(|seconds| format!("{seconds} s")).unwrap_or_default(), theme.dim);
        let line =
            |what| row([cell(header::spinner(watch), INDENT, theme.accent), span(what, theme.dim)]);
        doing.into_iter().map(|what| spread(line(what), waited.clone().into(), width)).collect()
    }
}

pub fn lines(text: &str, style: Style) -> impl Iterator<Item = Row> {
    let lines = text::prefix(text, BLOCK_BYTES).lines().filter(|line| !line.trim().is_empty());
    lines.map(move |line| span(line, style).into())
}

fn thought(text: &str, width: usize, theme: &Theme) -> Vec<Row> {
    hung(
        Row::default(),
        markdown::paragraphs(text::prefix(text, BLOCK_BYTES), theme),
        width,
        THOUGHT_ROWS,
    )
}

/// A note's first line is its gist. Further lines are dimmed, one row each.
fn note(note: &Note, width: usize, theme: &Theme) -> Vec<Row> {
    let (gist, rest) = note.text.trim().split_once('\n').unwrap_or((&note.text, ""));
    let rest = lines(rest, theme.dim).map(|line| clip(line, width.saturating_sub(INDENT)));
    let mark = span(format!("✎ {:<3} ", note.id), theme.note);
    hung(mark.into(), lines(gist, theme.note).chain(rest), width, NOTE_ROWS)
}

/// A result in the window shows its first lines. A cleared one folds to its call. A search shows its match.
fn result(tracked: &Tracked, search: Option<&Regex>, width: usize, theme: &Theme) -> Vec<Row> {
    let result = &tracked.result;
    let size = text::size(result.size() as u64);
    let (fold, standing) = match &tracked.marker {
        Some(_) if width < 70 => ("▸", span("cleared", theme.clear)),
        Some(marker) => {
            let left = text::size(marker.text.len() as u64);
            ("▸", span(format!("cleared {size} → {left}  {}", marker.note), theme.clear))
        }
        None if tracked.pinned => ("▾", span(format!("pinned {size}"), theme.warn)),
        None if tracked.provided_by == Some(Speaker::Operator) => {
            ("▾", span(format!("yours, {size}"), theme.warn))
        }
        None => ("▾", span(size, theme.dim)),
    };
    let fold = if matches!(result.origin, Origin::Recall(_)) { "↺" } else { fold };
    let (tool, arguments) = result.label.split_once('(').unwrap_or((&result.label, ""));
    let call = row([
        span(format!("{fold} {:<3} ", result.id), theme.dim),
        span(tool, theme.title),
        span(format!(" {}", arguments.strip_suffix(')').unwrap_or(arguments)), theme.dim),
    ]);
    let mut rows = vec![spread(call, standing.into(), width)];
    let indented = |line: Row| clip([gap(INDENT)].into_iter().chain(line).collect(), width);
    let headline = &result.facts.headline;
    if !headline.is_empty() {
        rows.push(indented(span(text::one_line(headline, width), theme.dim).into()));
    }
    let found = search.and_then(|search| {
        result.shown.lines().find_map(|line| Some((line, search.find(line)?.start())))
    });
    if let Some((line, at)) = found {
        let from = line.floor_char_boundary(at.saturating_sub(width / 2));
        rows.push(indented(highlight(text::prefix(line[from..].trim_start(), 3 * width), theme)));
    } else if tracked.marker.is_none() {
        // A view's first line repeats its headline.
        let body = result.shown.lines().skip(usize::from(!headline.is_empty()));
        let preview = body.take((width / 24).clamp(2, 5));
        rows.extend(preview.map(|line| indented(highlight(text::prefix(line, 3 * width), theme))));
    }
    rows
}

/// A block as plain text, to copy and to search.
pub fn words(block: &Block, state: &State) -> String {
    match block {
        Block::Asked(text) | Block::Thought(text) | Block::Remark(_, text) | Block::Rest(text) => {
            text.clone()
        }
        Block::Result(id) => (state.result(*id))
            .map(|tracked| format!("{}\n{}", tracked.result.label, render::result(&tracked.result)))
            .unwrap_or_default(),
        Block::Note(id) => state.note(*id).map(render::note).unwrap_or_default(),
        Block::Cleared { results, gain } => {
            let results: Vec<_> = results.iter().map(ToString::to_string).collect();
            format!("cleared {}: {}", results.join(", "), gained(gain))
        }
        Block::Verdict(verdict) => {
            let Verdict { confidence, cause, symptom, suspects, chain, fix, next, .. } = &**verdict;
            let suspects: Vec<_> = suspects.iter().map(ToString::to_string).collect();
            let head = format!("Verdict ({confidence}): {}", suspects.join(", "));
            let lines = [head, cause.clone(), format!("Symptom: {symptom}")].into_iter();
            let lines = lines.chain((1..).zip(chain).map(|(n, link)| format!("{n}. {link}")));
            let lines = lines.chain(fix.iter().map(|fix| format!("Fix: {fix}")));
            lines
                .chain(next.iter().map(|step| format!("Next: {step}")))
                .collect::<Vec<_>>()
                .join("\n")
        }
        Block::Quote(evidence) => evidence.quote.clone(),
    }
}

/// What Enter opens. A result opens at the first match of `sought`.
pub fn target(block: &Block, state: &State, sought: Option<&str>) -> Target {
    let text = |title: &str, text| Target::Text { title: title.to_owned(), text };
    match block {
        Block::Result(id) => Target::Result { id: *id, find: sought.map(str::to_owned) },
        Block::Quote(evidence) => {
            Target::Result { id: evidence.pointer, find: Some(evidence.quote.clone()) }
        }
        Block::Note(id) => Target::Topic(Topic::Note(*id)),
        Block::Verdict(_) | Block::Rest(_) => Target::Topic(Topic::Verdict),
        Block::Cleared { results, .. } => {
            let markers = results.iter().filter_map(|id| state.result(*id)?.marker.as_ref());
            let markers: Vec<_> = markers.map(|marker| marker.text.as_str()).collect();
            text("The markers that the model reads in their place", markers.join("\n\n"))
        }
        Block::Asked(said) => text("The operator", said.clone()),
        Block::Thought(said) => text("The model", said.clone()),
        Block::Remark(_, said) => text("cairn", said.clone()),
    }
}

/// Where in the logs a block's evidence stands.
pub fn in_logs(block: &Block, state: &State) -> Option<Browse> {
    match block {
        Block::Quote(evidence) => Some(locate::quote(evidence, state)),
        Block::Verdict(verdict) => locate::line(&verdict.chain.first()?.to_string(), state),
        Block::Result(id) => {
            let result = &state.result(*id)?.result;
            let observed = result.facts.observation.iter().map(|seen| &seen.quote);
            let notable = result.facts.highlights.iter().map(|highlight| &highlight.quote);
            observed
                .chain(notable)
                .chain([&result.label])
                .find_map(|line| locate::line(line, state))
        }
        other => locate::line(&words(other, state), state),
    }
}

/// `6.9k tokens freed; the bill drops by 690 a step`, where the saving is in fresh input tokens.
fn gained(gain: &Gain) -> String {
    let freed = format!("{} tokens freed", text::short(gain.freed as u64));
    let saving = text::short(gain.per_step as u64);
    match gain.steps_to_repay() {
        None => freed,
        Some(0) => format!("{freed}; the bill drops by {saving} a step"),
        Some(steps) => {
            let steps = text::plural(steps.into(), "step");
            format!("{freed}; the lost cache is repaid in {steps}, at {saving} a step")
        }
    }
}
