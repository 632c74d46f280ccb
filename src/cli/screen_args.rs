//! How the screen looks: flags over `[screen]` in the configuration over what the terminal says.

use std::path::Path;

use serde::Deserialize;

use crate::tui::{Colors, Display, Options, Themes};

#[derive(Debug, Clone, Default, clap::Args, Deserialize)]
#[command(next_help_heading = "Screen options", about = None, long_about = None)]
#[serde(default, deny_unknown_fields)]
pub struct ScreenArgs {
    /// dark, light, high-contrast, or a file in the configuration's themes folder [default: dark]
    #[arg(long, value_name = "NAME")]
    theme: Option<String>,
    /// The colours that the terminal has [default: by NO_COLOR, COLORTERM and TERM]
    #[arg(long, value_name = "COLORS")]
    colors: Option<Colors>,
    /// Draw with ASCII alone
    #[arg(long)]
    ascii: bool,
    /// Leave the mouse to the terminal
    #[arg(long)]
    no_mouse: bool,
}

impl ScreenArgs {
    pub fn resolve(&self, configured: &Self, config_folder: &Path) -> anyhow::Result<Options> {
        let detected = Display::detect(|name| std::env::var(name).ok());
        let themes = Themes { folder: Some(config_folder.join("themes")) };
        let name = self.theme.as_deref().or(configured.theme.as_deref());
        Ok(Options {
            theme: themes.load(name.unwrap_or("dark"))?,
            themes,
            display: Display {
                colors: self.colors.or(configured.colors).unwrap_or(detected.colors),
                ascii: self.ascii || configured.ascii || detected.ascii,
            },
            mouse: !(self.no_mouse || configured.no_mouse),
        })
    }
}
