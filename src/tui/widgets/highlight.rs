//! Highlights telemetry with syntect.
//!
//! No stock grammar fits a view, which mixes log text, JSON and figures, so this is a small one of
//! our own. It carries no state from line to line: line 900,000 is coloured without the ones before.

use std::collections::HashMap;
use std::sync::LazyLock;

use ratatui::style::Style;
use ratatui::text::Span;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::syntax_definition::{Context, MatchOperation, MatchPattern, Pattern};
use syntect::parsing::{
    ParseState, Scope, ScopeStackOp, SyntaxDefinition, SyntaxSet, SyntaxSetBuilder,
};

use super::rows::Row;
use crate::tui::theme::Theme;
use cairn_core::error_words::ERROR_TOKEN;
use cairn_core::text;

type Ink = fn(&Theme) -> Style;

/// Where two rules match at one place, the first wins. None uses `\b` or looks around, which would
/// take the regex engine off its fast path.
const RULES: [(&str, &str, Ink); 10] = [
    ("entity.name.tag", r#""[A-Za-z_@][A-Za-z0-9_.@/-]*" ?:"#, |theme| theme.key),
    ("invalid", ERROR_TOKEN, |theme| theme.bad),
    ("markup.changed", r#""?(?:WARN(?:ING)?|NEW|GONE)"?"#, |theme| theme.warn),
    ("string.quoted", r#""(?:[^"\\]|\\.){0,200}""#, |theme| theme.string),
    ("variable.other", r"<[A-Za-z*_][A-Za-z0-9_.:-]*>", |theme| theme.clear),
    ("variable.parameter", r"[A-Za-z_][A-Za-z0-9_.]*=", |theme| theme.key),
    (
        "comment.time",
        r"(?:[0-9]{4}-[0-9]{2}-[0-9]{2}[T ])?[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?Z?",
        |theme| theme.dim,
    ),
    // Takes `k8s` and `9f3a2c` whole, so that the digits in them are not numbers.
    ("meta.word", r"[A-Za-z][A-Za-z_-]*[0-9][A-Za-z0-9_-]*|[0-9]+[a-f][0-9a-f]{3,}", |_| {
        Style::new()
    }),
    ("constant.numeric", r"(?:× ?)?[0-9]+(?:[.,][0-9]+)*[%×]?", |theme| theme.number),
    ("markup.other.chart", "[▁▂▃▄▅▆▇█]+", |theme| theme.results),
];

struct Grammar {
    syntaxes: SyntaxSet,
    inks: HashMap<Scope, Ink>,
}

static GRAMMAR: LazyLock<Grammar> = LazyLock::new(|| {
    let (mut main, mut inks) = (Context::new(false), HashMap::new());
    for (name, regex, ink) in RULES {
        let Ok(scope) = Scope::new(name) else { continue };
        let rule = MatchPattern::new(
            false,
            regex.to_owned(),
            vec![scope],
            None,
            MatchOperation::None,
            None,
        );
        main.patterns.push(Pattern::Match(rule));
        inks.insert(scope, ink);
    }
    let mut builder = SyntaxSetBuilder::new();
    builder.add(SyntaxDefinition {
        name: "Telemetry".to_owned(),
        file_extensions: Vec::new(),
        scope: Scope::default(),
        first_line_match: None,
        hidden: false,
        variables: HashMap::new(),
        // syntect's parser starts in the context of this name.
        contexts: HashMap::from([("__start".to_owned(), main)]),
    });
    Grammar { syntaxes: builder.build(), inks }
});

/// Compiles the grammar, so that no frame has to.
pub fn warm_up() {
    GRAMMAR.parse("level=ERROR");
}

impl Grammar {
    fn parse(&self, line: &str) -> Option<Vec<(usize, ScopeStackOp)>> {
        ParseState::new(self.syntaxes.syntaxes().first()?).parse_line(line, &self.syntaxes).ok()
    }
}

/// One line of outside text, made safe and coloured.
pub fn highlight(line: &str, theme: &Theme) -> Row {
    let line = text::sanitize(line);
    let changes = GRAMMAR.parse(&line).unwrap_or_default();
    let spans = ScopeRegionIterator::new(&changes, &line).filter(|(part, _)| !part.is_empty());
    let spans = spans.map(|(part, change)| {
        let ink = match change {
            ScopeStackOp::Push(scope) => GRAMMAR.inks.get(scope),
            _ => None,
        };
        Span::styled(part.to_owned(), ink.map(|ink| ink(theme)).unwrap_or_default())
    });
    spans.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::Themes;

    #[test]
    fn levels_keys_and_figures_stand_out_and_the_text_is_kept() {
        let theme = Themes::default().load("dark").unwrap();
        let line = r#"at 14:06:11 ERROR k8s pool=412 {"host": "db"} <ip>"#;
        let row = highlight(line, &theme);
        let style = |word| row.iter().find(|span| span.content.trim() == word).unwrap().style;
        assert_eq!(row.to_string(), line);
        assert_eq!(
            ["14:06:11", "ERROR", "k8s", "pool=", "412", "\"host\":", "\"db\""].map(style),
            [theme.dim, theme.bad, Style::new(), theme.key, theme.number, theme.key, theme.string]
        );
    }
}
