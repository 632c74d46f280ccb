//! A tool that may change something asks for approval. The prompt can appear while the operator is
//! typing, so no single key answers it: only a whole word and Enter do.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::widgets::Widget;

use super::page::{Content, Format, Lines};
use super::{Effect, Scene, View, header, split_foot};
use crate::tui::keys::{Action, Scope};
use crate::tui::watch::Watch;
use crate::tui::widgets::body::Body;
use crate::tui::widgets::rows::span;
use crate::tui::widgets::{Editor, Viewport, frame, padded};
use cairn_core::text;
use cairn_session::Activity;

#[derive(Debug)]
pub struct Approval {
    asking: Activity,
    content: Content,
    viewport: Viewport,
    editor: Editor,
}

impl Approval {
    pub fn of(asking: &Activity) -> Option<Self> {
        let Activity::Asking { tool, arguments } = asking else { return None };
        // Escaped rather than stripped: the operator must see all that the tool would be given.
        let visible = |c: char| match text::sanitize(c.encode_utf8(&mut [0; 4])).is_empty() {
            true => c.escape_unicode().to_string(),
            false => c.to_string(),
        };
        let pretty =
            serde_json::from_str::<serde_json::Value>(arguments).map(|value| format!("{value:#}"));
        let arguments: String = pretty.as_ref().unwrap_or(arguments).chars().map(visible).collect();
        let tool = text::one_line(tool, 200);
        let said = format!(
            "The model wants to call {tool}, which is not known to be read-only.\n\n{arguments}"
        );
        let content = Content::Text(Body::new(said));
        Some(Self {
            asking: asking.clone(),
            content,
            viewport: Viewport::default(),
            editor: Editor::default(),
        })
    }
}

impl View for Approval {
    fn scopes(&self, _: Scene) -> Vec<Scope> {
        vec![Scope::Approval]
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: Scene) {
        let theme = scene.theme;
        let [body, line] = split_foot(header::draw(area, buffer, scene), 1);
        let lines =
            Lines { content: &self.content, format: &Format::default(), cursor: None, scene };
        self.viewport.draw(&lines, false, body.inner(Margin::new(1, 1)), buffer, theme);
        let more = if self.viewport.is_at_end(&lines) { "" } else { "↓ more below" };
        frame("Approve this call?", body.width, theme)
            .border_style(theme.warn)
            .title_bottom(padded(span("Type approve or deny, then enter", theme.title).into()))
            .title_bottom(padded(span(more, theme.warn).into()).right_aligned())
            .render(body, buffer);
        self.editor.draw("approve or deny", true, line, buffer, theme);
    }

    fn act(&mut self, action: Action, scene: Scene) -> Option<Effect> {
        match action {
            Action::Submit => Some(match self.editor.take().trim().to_lowercase().as_str() {
                "approve" => Effect::Decide(true),
                "deny" => Effect::Decide(false),
                _ => Effect::ShowError(
                    "Nothing was answered. Type approve or deny, then enter.".to_owned(),
                ),
            }),
            Action::Move(motion) => {
                let lines = Lines {
                    content: &self.content,
                    format: &Format::default(),
                    cursor: None,
                    scene,
                };
                self.viewport.apply(motion, &lines);
                None
            }
            _ => None,
        }
    }

    fn editor(&mut self) -> &mut Editor {
        &mut self.editor
    }

    fn is_stale(&self, watch: &Watch) -> bool {
        !watch.is_live() || watch.activity != self.asking
    }
}
