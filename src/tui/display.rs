//! Fits a finished frame to what the terminal can show, so that no view has to care.

use ratatui::buffer::Buffer;
use ratatui::style::Color;
use serde::Deserialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Colors {
    #[default]
    Full,
    #[value(name = "16")]
    #[serde(rename = "16")]
    Sixteen,
    None,
}

/// What the terminal can show.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Display {
    pub colors: Colors,
    pub ascii: bool,
}

impl Display {
    /// What the environment's variables say about the terminal.
    pub fn detect(variable: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty());
        let term = set("TERM").unwrap_or_default();
        let basic = ["linux", "ansi", "xterm", "screen", "xterm-color"].contains(&term.as_str())
            || term.starts_with("vt")
            || term.ends_with("-16color");
        let colors = match (set("NO_COLOR"), set("COLORTERM")) {
            (Some(_), _) => Colors::None,
            (None, None) if basic => Colors::Sixteen,
            (None, _) => Colors::Full,
        };
        // Containers set no locale, or "C", behind terminals that show Unicode well. So only a
        // locale that names another encoding turns Unicode off.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        let other_encoding = locale.contains('.') && !locale.to_lowercase().contains(".utf");
        Self { colors, ascii: other_encoding || term == "linux" || term.starts_with("vt") }
    }

    pub fn fit(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            (cell.fg, cell.bg) = match self.colors {
                Colors::Full => (cell.fg, cell.bg),
                Colors::Sixteen => (basic(cell.fg, false), basic(cell.bg, true)),
                Colors::None => (Color::Reset, Color::Reset),
            };
            if self.ascii && !cell.symbol().is_ascii() {
                let plain = cell.symbol().chars().next().map_or('?', ascii);
                cell.set_char(plain);
            }
        }
    }
}

/// The one of 16 colours with the same hue. The nearest by distance would turn pastels grey.
fn basic(color: Color, background: bool) -> Color {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let rgb = match color {
        Color::Rgb(red, green, blue) => [red, green, blue],
        Color::Indexed(index @ 232..) => [8 + 10 * (index - 232); 3],
        Color::Indexed(index @ 16..) => [36, 6, 1].map(|place| level((index - 16) / place % 6)),
        Color::Indexed(index) => return SIXTEEN[usize::from(index)],
        named => return named,
    };
    let (low, high) = rgb.iter().fold((u8::MAX, 0), |(low, high), &c| (c.min(low), c.max(high)));
    if high - low < 30 {
        return match high {
            ..128 if background => Color::Black,
            _ if background => Color::White,
            ..70 => Color::Black,
            70..170 => Color::DarkGray,
            170..230 => Color::Gray,
            230.. => Color::White,
        };
    }
    let [red, green, blue] = rgb.map(|channel| usize::from(channel >= low.midpoint(high)));
    SIXTEEN[red + 2 * green + 4 * blue + 8 * usize::from(high > 215)]
}

const SIXTEEN: [Color; 16] = {
    use Color::*;
    [
        Black,
        Red,
        Green,
        Yellow,
        Blue,
        Magenta,
        Cyan,
        Gray,
        DarkGray,
        LightRed,
        LightGreen,
        LightYellow,
        LightBlue,
        LightMagenta,
        LightCyan,
        White,
    ]
};

/// The ASCII form of a symbol. Symbols that appear together get different characters.
fn ascii(glyph: char) -> char {
    match glyph {
        '─' | '–' | '—' | '−' | '▂' | '▃' => '-',
        '━' | '▓' | '▄' | '▅' | '≡' | '‖' => '=',
        '│' | '▏' => '|',
        '┃' | '█' | '▆' | '▇' => '#',
        '╭' | '╮' | '╰' | '╯' | '├' | '┤' | '└' | '┣' | '┗' | '✓' | '±' => '+',
        '▁' => '_',
        '▒' | '✂' => '%',
        '░' => ':',
        '·' | '…' => '.',
        '▸' | '▶' | '›' | '→' | '≥' | '▌' => '>',
        '←' | '◀' | '≤' | '↺' => '<',
        '▾' | '↓' => 'v',
        '↑' => '^',
        '×' | '✗' => 'x',
        '●' | '◆' | '•' | '✎' | '▚' | '■' => '*',
        '○' | '◐' | '◓' | '◑' | '◒' => 'o',
        '≈' => '~',
        'µ' => 'u',
        '“' | '”' => '"',
        _ => '?',
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(variables: &[(&str, &str)]) -> Display {
        Display::detect(|name| {
            variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn the_environment_decides_colours_and_glyphs() {
        assert_eq!(detect(&[("TERM", "xterm-256color"), ("NO_COLOR", "")]), Display::default());
        assert_eq!(detect(&[("NO_COLOR", "1"), ("COLORTERM", "truecolor")]).colors, Colors::None);
        assert_eq!(detect(&[("TERM", "xterm")]).colors, Colors::Sixteen);
        assert!(detect(&[("LANG", "de_DE.ISO-8859-1")]).ascii);
        assert!(!detect(&[("LC_ALL", "C.utf8"), ("LANG", "de_DE.ISO-8859-1")]).ascii);
    }

    #[test]
    fn sixteen_colours_keep_the_hue() {
        let fitted = [203, 114, 186, 245].map(|index| basic(Color::Indexed(index), false));
        assert_eq!(fitted, [Color::LightRed, Color::Green, Color::Yellow, Color::DarkGray]);
        assert_eq!(basic(Color::Indexed(237), true), Color::Black);
    }
}
