//! The start screen: firing alerts, recent sessions, the demos, and a line to ask in.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::style::Style;
use ratatui::widgets::Widget;

use super::{Effect, Scene, View, split_foot};
use crate::tui::app::Reply;
use crate::tui::host::{Choice, Home, Opening};
use crate::tui::keys::{Action, Direction, Scope};
use crate::tui::line::{self, Meaning};
use crate::tui::theme::Theme;
use crate::tui::widgets::rows::{Row, cell, gap, row, span, spread, wrap};
use crate::tui::widgets::{Editor, Items, Motion, Viewport, draw_rows, frame};
use cairn_session::BUILTIN;

const MOST_WIDTH: u16 = 130;
const STONES: [&str; 4] = ["   ▄▆▄   ", "  ▄▆▆▆▄  ", " ▄▆▆▆▆▆▄ ", "▄▆▆▆▆▆▆▆▄"];
const NEXT_STEPS: [(&str, &str); 3] = [
    ("enter", "watch a demo; it needs no key"),
    ("cairn --from PATH", "investigate your own logs, traces and metrics"),
    ("cairn init", "name your live sources and your model"),
];

#[derive(Debug, Default)]
pub struct Start {
    home: Option<Home>,
    alerts: Vec<Choice>,
    entries: Vec<Entry>,
    viewport: Viewport,
    editor: Editor,
}

#[derive(Debug)]
enum Entry {
    Heading(&'static str),
    Choice(Choice),
}

struct Menu<'a>(&'a [Entry], &'a Theme);

impl Items for Menu<'_> {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn rows(&self, index: usize, width: usize) -> Vec<Row> {
        let Self(entries, theme) = self;
        match &entries[index] {
            Entry::Heading(title) => (index > 0)
                .then(Row::default)
                .into_iter()
                .chain([span(title, theme.accent).into()])
                .collect(),
            Entry::Choice(choice) => {
                let name = cell(&choice.name, (width / 4).clamp(20, 26), theme.title);
                let left = row([name, gap(2), span(&choice.about, Style::new())]);
                vec![spread(left, span(&choice.status, theme.dim).into(), width)]
            }
        }
    }
}

impl Start {
    /// Rebuilds the list with the cursor on the same choice: alerts arrive late, and must not
    /// change what Enter opens.
    fn list(&mut self) {
        let Some(home) = &self.home else { return };
        let chosen = self.chosen().cloned();
        let groups = [
            ("Firing alerts", &self.alerts),
            ("Recent sessions", &home.sessions),
            ("Demos", &home.demos),
        ];
        let entries = groups.into_iter().filter(|(_, choices)| !choices.is_empty()).flat_map(
            |(title, choices)| {
                [Entry::Heading(title)]
                    .into_iter()
                    .chain(choices.iter().cloned().map(Entry::Choice))
            },
        );
        self.entries = entries.collect();
        let same = |entry: &Entry| matches!(entry, Entry::Choice(choice) if Some(&choice.opening) == chosen.as_ref());
        self.viewport.jump(self.entries.iter().position(same).unwrap_or(1));
    }

    fn chosen(&self) -> Option<&Opening> {
        match self.entries.get(self.viewport.cursor)? {
            Entry::Choice(choice) => Some(&choice.opening),
            Entry::Heading(_) => None,
        }
    }

    fn navigate(&mut self, motion: Motion, theme: &Theme) {
        self.viewport.apply(motion, &Menu(&self.entries, theme));
        if self.chosen().is_none() {
            let up = motion == Motion::Item(Direction::Back) && self.viewport.cursor > 0;
            let on = Motion::Item(if up { Direction::Back } else { Direction::Forward });
            self.viewport.apply(on, &Menu(&self.entries, theme));
        }
    }

    /// The question stays in the input line, in case the session fails to start.
    fn submit(&mut self, scene: Scene) -> Effect {
        match line::interpret(&self.editor.text(), scene.watch) {
            Err(complaint) => Effect::ShowError(complaint),
            Ok(Meaning::Effect(effect)) => {
                self.editor.take();
                effect
            }
            Ok(Meaning::Words(_) | Meaning::Search(_)) => {
                let question = self.editor.text().trim().to_owned();
                Effect::Launch(Opening::Ask { question, service: None, at: None })
            }
        }
    }

    fn banner(&self, width: usize, theme: &Theme) -> Vec<Row> {
        let fact =
            |name, value: String| row([cell(name, 11, theme.dim), span(value, Style::new())]);
        let mut lines = vec![
            row([span("cairn", theme.accent), span("  finds the cause of an incident", theme.dim)]),
            Row::default(),
        ];
        if let Some(home) = &self.home {
            let telemetry = if home.telemetry.is_empty() {
                "none yet".to_owned()
            } else {
                home.telemetry.join(", ")
            };
            let model = if home.model == BUILTIN {
                "the built-in investigator (rule-driven)"
            } else {
                &home.model
            };
            lines.extend([fact("telemetry", telemetry), fact("model", model.to_owned())]);
        }
        lines.resize(STONES.len(), Row::default());
        let beside = |(stone, line): (&str, Row)| {
            [span(stone, theme.fixed), gap(3)].into_iter().chain(line).collect()
        };
        let mut rows = vec![Row::default()];
        rows.extend(STONES.into_iter().zip(lines).map(beside));
        if let Some(home) = self.home.as_ref().filter(|home| home.telemetry.is_empty()) {
            rows.push(Row::default());
            let steps = NEXT_STEPS.iter().skip(usize::from(!home.sessions.is_empty()));
            rows.extend(steps.flat_map(|(step, why)| {
                wrap(row([cell(step, 20, theme.title), span(why, theme.dim)]), width, 20)
            }));
        }
        rows.push(Row::default());
        rows
    }
}

impl View for Start {
    fn scopes(&self, _: Scene) -> Vec<Scope> {
        vec![if self.editor.is_empty() { Scope::Start } else { Scope::Typing }]
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, Scene { theme, .. }: Scene) {
        let [body, line] = split_foot(area, self.editor.height());
        let body = Rect { width: body.width.min(MOST_WIDTH), ..body };
        let banner = self.banner(usize::from(body.width.saturating_sub(4)), theme);
        let banner_rows = if body.height >= 16 { banner.len() as u16 } else { 0 };
        let [top, list] =
            Layout::vertical([Constraint::Length(banner_rows), Constraint::Fill(1)]).areas(body);
        draw_rows(banner, top.inner(Margin::new(2, 0)), buffer);
        frame("", list.width, theme).render(list, buffer);
        let menu = Menu(&self.entries, theme);
        self.viewport.draw(
            &menu,
            self.editor.is_empty(),
            list.inner(Margin::new(1, 1)),
            buffer,
            theme,
        );
        self.viewport.draw_thumb(menu.count(), buffer, theme);
        self.editor.draw("What is wrong? Ask here, or choose above", true, line, buffer, theme);
    }

    fn act(&mut self, action: Action, scene: Scene) -> Option<Effect> {
        match action {
            Action::Submit => return Some(self.submit(scene)),
            Action::Open => {
                return Some(match self.chosen()? {
                    Opening::Replay(id) if Some(id) == scene.watch.session.as_ref() => {
                        Effect::Close
                    }
                    opening => Effect::Launch(opening.clone()),
                });
            }
            Action::Replay => {
                return Some(match self.chosen()? {
                    Opening::Resume(id) | Opening::Replay(id) => {
                        Effect::Launch(Opening::Replay(id.clone()))
                    }
                    _ => Effect::ShowError("Only a session can be replayed.".to_owned()),
                });
            }
            Action::Close if self.editor.is_empty() => return Some(Effect::Close),
            Action::Close => drop(self.editor.take()),
            Action::Move(motion) => self.navigate(motion, scene.theme),
            _ => {}
        }
        None
    }

    fn editor(&mut self) -> &mut Editor {
        &mut self.editor
    }

    fn click(&mut self, at: Position, scene: Scene) -> Option<Effect> {
        let (index, _) = self
            .viewport
            .hit(at)
            .filter(|(index, _)| matches!(self.entries.get(*index), Some(Entry::Choice(_))))?;
        let again = std::mem::replace(&mut self.viewport.cursor, index) == index;
        again.then(|| self.act(Action::Open, scene))?
    }

    fn receive(&mut self, reply: &Reply) {
        match reply {
            Reply::Home(home) => {
                home.sessions.iter().rev().for_each(|session| self.editor.remember(&session.about));
                self.home = Some(home.clone());
            }
            Reply::Alerts(alerts) => self.alerts.clone_from(alerts),
            _ => return,
        }
        self.list();
    }
}
