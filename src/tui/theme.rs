//! Themes: a style for each role, from an embedded file with the user's own laid over it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use ratatui::style::{Color, Modifier, Style};

use cairn_core::text;

const BUILT_IN: [(&str, &str); 3] = [
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
];

type Table = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq)]
pub struct Theme {
    pub base: Style,
    pub dim: Style,
    pub border: Style,
    pub title: Style,
    pub accent: Style,
    pub good: Style,
    pub warn: Style,
    pub bad: Style,
    pub pointer: Style,
    pub note: Style,
    pub clear: Style,
    pub selection: Style,
    pub found: Style,
    pub fixed: Style,
    pub talk: Style,
    pub results: Style,
    pub key: Style,
    pub number: Style,
    pub string: Style,
}

/// Where themes are found: built in, and in the user's folder.
#[derive(Debug, Clone, Default)]
pub struct Themes {
    pub folder: Option<PathBuf>,
}

impl Themes {
    /// A user's file patches the built-in theme that it `extends`, or else that of its own name,
    /// or else the dark one.
    pub fn load(&self, name: &str) -> Result<Theme> {
        let (mut patch, fallback) = match (self.users_own(name)?, built_in(name)) {
            (None, Err(unknown)) => return Err(unknown),
            (patch, known) => (patch.unwrap_or_default(), known.map_or("dark", |_| name)),
        };
        let mut table = built_in(patch.remove("extends").as_deref().unwrap_or(fallback))?;
        table.extend(patch);
        Theme::from_table(table).with_context(|| format!("in the theme {name}"))
    }

    fn users_own(&self, name: &str) -> Result<Option<Table>> {
        let Some(folder) = &self.folder else { return Ok(None) };
        let path = folder.join(format!("{name}.toml"));
        let table = match std::fs::File::open(&path).and_then(text::read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(anyhow::Error::from).and_then(|text| Ok(toml::from_str(&text)?)),
        };
        table.map(Some).with_context(|| format!("cannot read the theme {}", path.display()))
    }
}

fn built_in(name: &str) -> Result<Table> {
    let Some((_, text)) = BUILT_IN.iter().find(|(known, _)| *known == name) else {
        let names = BUILT_IN.map(|(name, _)| name).join(", ");
        bail!("there is no theme {name:?}; the built-in themes are {names}");
    };
    Ok(toml::from_str(text)?)
}

impl Theme {
    fn from_table(mut table: Table) -> Result<Self> {
        let mut roles = Vec::new();
        let mut take = |role: &'static str| {
            roles.push(role);
            style(&table.remove(role).unwrap_or_default()).context(role)
        };
        let theme = Self {
            base: take("base")?,
            dim: take("dim")?,
            border: take("border")?,
            title: take("title")?,
            accent: take("accent")?,
            good: take("good")?,
            warn: take("warn")?,
            bad: take("bad")?,
            pointer: take("pointer")?,
            note: take("note")?,
            clear: take("clear")?,
            selection: take("selection")?,
            found: take("found")?,
            fixed: take("fixed")?,
            talk: take("talk")?,
            results: take("results")?,
            key: take("key")?,
            number: take("number")?,
            string: take("string")?,
        };
        match table.keys().next() {
            Some(stray) => bail!("{stray:?} is not a role; the roles are {}", roles.join(", ")),
            None => Ok(theme),
        }
    }
}

/// `bold 203 on black`
fn style(text: &str) -> Result<Style> {
    let color = |word: &str| {
        word.parse::<Color>().map_err(|_| {
            anyhow!("{word:?} is not a colour; write a name, a number up to 255, or #rrggbb")
        })
    };
    let (mut style, mut words) = (Style::new(), text.split_whitespace());
    while let Some(word) = words.next() {
        style = match word {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underline" => style.add_modifier(Modifier::UNDERLINED),
            "reverse" => style.add_modifier(Modifier::REVERSED),
            "on" => style.bg(color(words.next().unwrap_or_default())?),
            _ => style.fg(color(word)?),
        };
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(name: &str, file: &str) -> Result<Theme> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(format!("{name}.toml")), file).unwrap();
        Themes { folder: Some(folder.path().to_owned()) }.load(name)
    }

    #[test]
    fn every_built_in_theme_sets_every_role() {
        let roles = |name| built_in(name).unwrap().into_keys().collect::<Vec<_>>();
        for (name, _) in BUILT_IN {
            assert_eq!(roles(name), roles("dark"));
            assert!(Themes::default().load(name).is_ok());
        }
    }

    #[test]
    fn a_partial_theme_changes_only_what_it_names() {
        let light = Themes::default().load("light").unwrap();
        let expected = Theme { bad: Style::new().bold().red().on_black(), ..light };
        assert_eq!(load("mine", "extends = 'light'\nbad = 'bold red on black'").unwrap(), expected);
        assert_eq!(load("light", "bad = 'bold red on black'").unwrap(), expected);
    }

    #[test]
    fn a_mistake_in_a_theme_is_named() {
        let complaint = |file| format!("{:#}", load("mine", file).unwrap_err());
        assert!(complaint("bad = 'redd'").contains("bad: \"redd\" is not a colour"));
        assert!(complaint("errors = 'red'").contains("\"errors\" is not a role"));
        assert!(complaint("extends = 'sepia'").contains("dark, light, high-contrast"));
    }
}
