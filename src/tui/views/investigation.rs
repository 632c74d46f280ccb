//! The main view, of a live run or a replay: transcript, panels and the input line.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::widgets::Widget;
use regex::Regex;

use super::panels::Panels;
use super::transcript::{self, Transcript};
use super::{Effect, Scene, View, header, link_in, search_for, split_foot};
use crate::tui::app::{Reply, Request};
use crate::tui::keys::{Action, Direction, Scope};
use crate::tui::line::{self, Meaning};
use crate::tui::sheets::gauge;
use crate::tui::story::{self, Block, Story, Tone};
use crate::tui::target::Target;
use crate::tui::watch::Watch;
use crate::tui::widgets::rows::{row, span};
use crate::tui::widgets::{Editor, Items, Motion, Viewport, draw_rows, frame, padded};
use cairn_session::{BUILTIN, Command, ResultId, State, StepStatus};
use cairn_tools::exhibit::Offer;
use cairn_tools::telemetry::browse::Browse;

/// The least size at which the panels stand beside the transcript.
const PANELS_FROM: (u16, u16) = (110, 14);

#[derive(Debug)]
pub struct Investigation {
    editor: Editor,
    viewport: Viewport,
    /// A block is selected, so letters are shortcuts and not text.
    selecting: bool,
    search: Option<(String, Regex)>,
    panels: Panels,
    /// The transcript's rows in the last frame.
    height: usize,
}

impl Investigation {
    pub fn new() -> Self {
        Self {
            editor: Editor::default(),
            viewport: Viewport::following(),
            selecting: false,
            search: None,
            panels: Panels::new(),
            height: 0,
        }
    }

    fn selected<'a>(&self, scene: Scene<'a>) -> Option<&'a Block> {
        scene.watch.story.blocks.get(self.viewport.cursor).filter(|_| self.selecting)
    }

    fn select(&mut self, index: usize) {
        self.selecting = true;
        self.viewport.jump(index);
    }

    fn follow(&mut self) {
        (self.selecting, self.search, self.viewport.following) = (false, None, true);
    }

    fn navigate(&mut self, motion: Motion, scene: Scene) {
        let items =
            Transcript { story: &scene.watch.story, scene, search: None, height: self.height };
        if matches!(motion, Motion::Item(_)) && !self.selecting {
            return self
                .select(self.viewport.cursor.min(items.story.blocks.len().saturating_sub(1)));
        }
        self.viewport.apply(motion, &items);
        // Following would scroll a long verdict back to its start.
        let stays = self.viewport.overflows(&items) && !matches!(motion, Motion::End(_));
        self.viewport.following = !self.selecting && !stays && self.viewport.is_at_end(&items);
    }

    /// Selects the next block in `direction` that is `wanted`, going around at the ends.
    fn seek(
        &mut self,
        direction: Direction,
        story: &Story,
        wanted: impl Fn(&Block) -> bool,
    ) -> bool {
        let from = self.viewport.cursor.min(story.blocks.len().saturating_sub(1));
        let found =
            direction.around(from, story.blocks.len()).find(|&index| wanted(&story.blocks[index]));
        found.map(|index| self.select(index)).is_some()
    }

    /// What the transcript does not have is searched for in the logs.
    fn find(&mut self, direction: Direction, story: &Story) -> Option<Effect> {
        let (sought, search) = self.search.clone()?;
        if self.seek(direction, story, |block| {
            search.is_match(&transcript::words(block, &story.state))
        }) {
            return None;
        }
        self.search = None;
        Some(Effect::Open(Target::Logs(Box::new(Browse::searching(&sought)))))
    }

    fn submit(&mut self, watch: &Watch) -> Option<Effect> {
        if let Some((pasted, words)) = self.editor.pasted() {
            let added = Effect::Add(
                Offer::Paste(pasted.to_owned()),
                Some(words).filter(|words| !words.is_empty()),
            );
            self.editor.take();
            return Some(added);
        }
        let meaning = match line::interpret(&self.editor.text(), watch) {
            Ok(Meaning::Words(_)) if !watch.is_live() => {
                return Some(Effect::ShowError(format!(
                    "Nothing runs here that could answer. :fork goes on in a new session, and `cairn resume {}` in this one.",
                    watch.session.as_deref().unwrap_or("last")
                )));
            }
            Ok(meaning) => meaning,
            Err(complaint) => return Some(Effect::ShowError(complaint)),
        };
        self.editor.take();
        match meaning {
            Meaning::Effect(effect) => Some(effect),
            Meaning::Words(words) => {
                self.follow();
                (!words.is_empty()).then_some(Effect::Send(Command::Say(words)))
            }
            Meaning::Search(sought) => {
                self.search = search_for(&sought).map(|search| (sought, search));
                self.find(Direction::Forward, &watch.story)
            }
        }
    }

    fn open(&self, scene: Scene) -> Option<Effect> {
        let sought = self.search.as_ref().map(|(sought, _)| sought.as_str());
        Some(Effect::Open(transcript::target(
            self.selected(scene)?,
            &scene.watch.story.state,
            sought,
        )))
    }

    fn draw_transcript(&mut self, title: &str, area: Rect, buffer: &mut Buffer, scene: Scene) {
        let (story, theme) = (&scene.watch.story, scene.theme);
        let settings = &story.state.settings;
        let model = match settings.model.as_str() {
            _ if story.entries.is_empty() || area.width < 48 => "",
            BUILTIN => "built-in, rule-driven",
            model => model,
        };
        let clearing =
            if story.entries.is_empty() { String::new() } else { story::clearing(settings) };
        let inner = if area.height < 5 { area } else { area.inner(Margin::new(1, 1)) };
        self.height = inner.height.into();
        let search = self.search.as_ref().map(|(_, search)| search);
        let items = Transcript { story, scene, search, height: self.height };
        self.viewport.draw(&items, self.selecting, inner, buffer, theme);
        let place = match self.viewport.following {
            false if self.selecting => span(progress(&story.state), theme.dim),
            _ if !self.viewport.is_at_end(&items) && story.state.is_settled() => {
                span("pgdn: more", theme.warn)
            }
            false if !story.state.is_settled() => span("not following", theme.warn),
            _ => span(progress(&story.state), theme.dim),
        };
        if inner != area {
            frame(title, area.width, theme)
                .title_top(padded(span(model, theme.dim).into()).right_aligned())
                .title_bottom(padded(span(clearing, theme.dim).into()))
                .title_bottom(padded(place.into()).right_aligned())
                .render(area, buffer);
        }
        if !self.viewport.following {
            self.viewport.draw_thumb(items.count(), buffer, theme);
        }
    }

    /// The run with clearing off on the left, and the watched one on the right.
    fn draw_comparison(&mut self, off: &Story, area: Rect, buffer: &mut Buffer, scene: Scene) {
        let [left, right] = Layout::horizontal([Constraint::Fill(1); 2]).areas(area);
        let left = draw_arm(off, left, buffer, scene);
        frame("Clearing off", left.width, scene.theme).render(left, buffer);
        let items = Transcript {
            story: off,
            scene,
            search: None,
            height: left.height.saturating_sub(2).into(),
        };
        Viewport::following().draw(
            &items,
            false,
            left.inner(Margin::new(1, 1)),
            buffer,
            scene.theme,
        );
        let right = draw_arm(&scene.watch.story, right, buffer, scene);
        self.draw_transcript("Clearing on", right, buffer, scene);
    }

    fn placeholder(&self, watch: &Watch) -> String {
        match watch.player() {
            Some(player) => {
                let played = watch.story.entries.len();
                let done = 20 * played / (played + player.remaining()).max(1);
                let doing = match (player.remaining(), player.playing) {
                    (0, true) if watch.story.state.ending.is_none() => "● following".to_owned(),
                    (0, _) => "■ the end".to_owned(),
                    (_, true) => format!("▶ {}×", player.speed),
                    (_, false) => "‖ paused".to_owned(),
                };
                format!(
                    "replay {}{} {doing}   a pointer such as r3 opens",
                    "━".repeat(done),
                    "─".repeat(20 - done)
                )
            }
            None if self.selecting && self.search.is_some() => {
                "Found in the investigation. L finds it in the logs".to_owned()
            }
            None if self.selecting => "Letters are keys now; tab goes back to typing".to_owned(),
            None if !watch.is_live() => "Open a pointer such as r3".to_owned(),
            None if watch.story.state.is_settled() && watch.has_cluster() => {
                "Ask a follow-up, or open a pointer (r3) or the cluster's objects (o)".to_owned()
            }
            None if watch.story.state.is_settled() => {
                "Ask a follow-up, open a pointer (r3), paste a stack trace or :add a file"
                    .to_owned()
            }
            None => "Ask or steer, or open a pointer such as r3".to_owned(),
        }
    }
}

/// `plan 2/4  checked 4/7`, since a narrow screen has no panels to show them.
fn progress(state: &State) -> String {
    let done = state.plan.iter().filter(|step| step.status == StepStatus::Done).count();
    let (steps, checks) = (state.plan.len(), state.checklist.0.len());
    let plan = (done < steps).then(|| format!("plan {done}/{steps}"));
    let checked = (checks > 0).then(|| format!("checked {}/{checks}", state.checklist.score()));
    plan.into_iter().chain(checked).collect::<Vec<_>>().join("  ")
}

/// Draws one compared run's gauge and totals, and returns the area between them.
fn draw_arm(story: &Story, area: Rect, buffer: &mut Buffer, Scene { theme, .. }: Scene) -> Rect {
    let chart = if area.height >= 28 { area.height / 5 } else { 0 };
    let heights = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(chart + 1)];
    let [top, middle, foot] = Layout::vertical(heights).areas(area);
    let [top, foot] = [top, foot].map(|part| part.inner(Margin::new(1, 0)));
    let width = usize::from(top.width);
    draw_rows([header::context(story, width, theme)], top, buffer);
    let sent = cairn_core::text::short(story.state.totals.usage.input_tokens);
    let figures = row([
        header::outcome(&story.state, theme),
        span(format!("   {sent} tokens sent"), theme.title),
    ]);
    draw_rows(
        [figures].into_iter().chain(gauge::history(&story.samples, width, chart.into(), theme)),
        foot,
        buffer,
    );
    middle
}

impl View for Investigation {
    fn scopes(&self, scene: Scene) -> Vec<Scope> {
        let watch = scene.watch;
        if !self.editor.is_empty() {
            return vec![Scope::Typing];
        }
        let (live, replay) = (watch.is_live(), watch.player().is_some());
        let letters = self.selecting || replay;
        let scopes = [
            (Scope::Found, letters && self.search.is_some()),
            (Scope::Selection, self.selecting),
            (Scope::Result, live && self.result(scene).is_some()),
            (Scope::Paused, watch.is_paused()),
            (Scope::Working, watch.is_working()),
            (Scope::Replay, replay),
            (Scope::Cluster, letters && watch.has_cluster()),
            (Scope::Steering, live && self.selecting),
            (Scope::Views, letters),
            (Scope::Moving, letters),
            (Scope::EmptyLine, !letters),
        ];
        scopes.into_iter().filter_map(|(scope, applies)| applies.then_some(scope)).collect()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: Scene) {
        let [body, line] = split_foot(header::draw(area, buffer, scene), self.editor.height());
        if let Some(compared) = &scene.watch.compared {
            self.draw_comparison(&compared.story, body, buffer, scene);
        } else if body.width >= PANELS_FROM.0 && body.height >= PANELS_FROM.1 {
            let side = Constraint::Length((body.width / 3 + 1).clamp(28, 68));
            let [main, side] = Layout::horizontal([Constraint::Fill(1), side]).areas(body);
            self.draw_transcript("Investigation", main, buffer, scene);
            self.panels.draw(side, buffer, scene);
        } else {
            self.draw_transcript("Investigation", body, buffer, scene);
        }
        let focused =
            !self.editor.is_empty() || (scene.watch.player().is_none() && !self.selecting);
        self.editor.draw(&self.placeholder(scene.watch), focused, line, buffer, scene.theme);
    }

    fn act(&mut self, action: Action, scene: Scene) -> Option<Effect> {
        let story = &scene.watch.story;
        match action {
            Action::Submit => return self.submit(scene.watch),
            Action::Open => return self.open(scene),
            Action::Find(direction) => return self.find(direction, story),
            Action::Logs => {
                let block = self.selected(scene)?;
                let sought = self.search.as_ref().map(|(sought, _)| Browse::searching(sought));
                let browse = sought.or_else(|| transcript::in_logs(block, &story.state))?;
                return Some(Effect::Open(Target::Logs(Box::new(browse))));
            }
            Action::Copy => {
                let words = transcript::words(self.selected(scene)?, &story.state);
                return Some(Effect::Request(Request::Copy(words)));
            }
            Action::Close if self.editor.is_empty() => self.follow(),
            Action::Close => drop(self.editor.take()),
            Action::Play(_) => self.follow(),
            Action::Select => self.navigate(Motion::Item(Direction::Back), scene),
            Action::Move(motion) => self.navigate(motion, scene),
            Action::Begin(start) => match self.result(scene).filter(|_| start.starts_with(":note"))
            {
                Some(cited) => self.editor.set(&format!("{start}{cited} ")),
                None => self.editor.set(start),
            },
            Action::Trouble(direction) => {
                self.seek(direction, story, |block| match block {
                    Block::Remark(tone, _) => *tone != Tone::Plain,
                    other => matches!(other, Block::Cleared { .. }),
                });
            }
            _ => {}
        }
        None
    }

    fn editor(&mut self) -> &mut Editor {
        &mut self.editor
    }

    fn takes_text(&mut self, _: Scene) -> bool {
        self.selecting &= !self.editor.is_empty();
        true
    }

    fn click(&mut self, at: Position, scene: Scene) -> Option<Effect> {
        let (index, word) = self.viewport.hit(at)?;
        if let Some(target) = link_in(word, scene) {
            return Some(Effect::Open(target));
        }
        if self.selecting && index == self.viewport.cursor {
            return self.open(scene);
        }
        (self.selecting, self.viewport.cursor, self.viewport.following) = (true, index, false);
        None
    }

    fn receive(&mut self, reply: &Reply) {
        if matches!(reply, Reply::Added { .. }) {
            self.follow();
        }
    }

    fn result(&self, scene: Scene) -> Option<ResultId> {
        match self.selected(scene)? {
            Block::Result(id) => Some(*id),
            Block::Quote(evidence) => Some(evidence.pointer),
            _ => None,
        }
    }
}
