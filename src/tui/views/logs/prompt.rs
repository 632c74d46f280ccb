//! What the log view asks for in its input line, and what it does with the answer.

use super::Logs;
use crate::tui::keys::Prompt;
use crate::tui::line::{self, Meaning};
use crate::tui::target::Target;
use crate::tui::views::{Effect, Scene};
use cairn_tools::telemetry::browse::{Browse, Jump, Place, pattern};

impl Prompt {
    /// Its name, and what to type.
    pub(super) fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Search => ("search", "text in any case, or ~ and a regular expression"),
            Self::Only => ("only", "lines with this text; enter alone for lines like this one"),
            Self::Hide => ("hide", "lines with this text; enter alone for lines like this one"),
            Self::Service => ("service", "one or more names; enter alone for this line's, or all"),
            Self::Time => ("time", "14:05 goes there (UTC); 14:05..14:10 shows only that"),
            Self::Sql => ("sql", "select service, count(*) from logs group by 1"),
            Self::Command => (":", "a pointer or a command"),
        }
    }
}

impl Logs {
    /// Each key of a search starts anew from where the cursor was before the first.
    pub(super) fn search_as_typed(&mut self) {
        let Some((Prompt::Search, before)) = &self.prompt else { return };
        let typed = Some(self.editor.text()).filter(|typed| !typed.is_empty());
        let is_valid = typed.as_deref().is_none_or(|typed| pattern(typed).is_ok());
        if is_valid && !self.stalled && typed != self.latest().search {
            let jump = typed.is_some().then_some(Jump::Matches(0));
            self.go(Browse { search: typed, jump, ..before.clone() });
        }
    }

    pub(super) fn cancel(&mut self) {
        self.editor.take();
        if let Some((Prompt::Search, before)) = self.prompt.take() {
            self.go(before);
        }
    }

    pub(super) fn submit(&mut self, scene: Scene) -> Option<Effect> {
        let (prompt, _) = *self.prompt.as_ref()?;
        if let (Prompt::Search | Prompt::Only | Prompt::Hide, Err(wrong)) =
            (prompt, pattern(&self.editor.text()))
        {
            return Some(Effect::ShowError(format!("{wrong}.")));
        }
        self.search_as_typed();
        self.prompt = None;
        let typed = self.editor.take();
        let (service, template) =
            self.line().map(|line| (line.service.clone(), line.template.clone())).unzip();
        match (prompt, typed.trim()) {
            (Prompt::Search, _) | (Prompt::Sql | Prompt::Command | Prompt::Time, "") => {}
            (Prompt::Only, "") => self.refilter(|filter| filter.template = template),
            (Prompt::Only, _) => self.refilter(|filter| filter.only.push(typed.clone())),
            (Prompt::Hide, "") => self.refilter(|filter| filter.hidden_templates.extend(template)),
            (Prompt::Hide, _) => self.refilter(|filter| filter.hidden.push(typed.clone())),
            (Prompt::Service, "") => self.refilter(|filter| {
                filter.services = Vec::from_iter(service.filter(|_| filter.services.is_empty()));
            }),
            (Prompt::Service, names) => {
                let names = names.split([' ', ',']).filter(|name| !name.is_empty());
                self.refilter(|filter| filter.services = names.map(str::to_owned).collect());
            }
            (Prompt::Time, time) => self.go_in_time(time),
            (Prompt::Sql, sql) => return Some(Effect::Open(Target::Sql(sql.to_owned()))),
            (Prompt::Command, command) => {
                match line::interpret(&format!(":{command}"), scene.watch) {
                    Ok(Meaning::Effect(effect)) => return Some(effect),
                    Ok(Meaning::Words(_) | Meaning::Search(_)) => {}
                    Err(complaint) => return Some(Effect::ShowError(complaint)),
                }
            }
        }
        None
    }

    fn go_in_time(&mut self, typed: &str) {
        let bound = |time: &str| Some(time.trim().to_owned()).filter(|time| !time.is_empty());
        match typed.split_once("..") {
            Some((from, to)) => {
                self.refilter(|filter| (filter.from, filter.to) = (bound(from), bound(to)))
            }
            None => self.go(Browse {
                place: Place::Time(typed.to_owned()),
                jump: None,
                ..self.latest()
            }),
        }
    }
}
