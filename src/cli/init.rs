//! `cairn init`: a commented configuration to start from.

use std::io::{self, Write};

use anyhow::{Context, bail};

use super::config::Home;

/// A line that starts with `#` and no space is a setting; one with a space is a comment.
const TEMPLATE: &str = include_str!("config.toml");

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print the configuration instead of writing it
    #[arg(long)]
    print: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    if args.print {
        return Ok(write!(io::stdout(), "{TEMPLATE}")?);
    }
    let home = Home::locate()?;
    let path = home.config_file();
    let create = || {
        std::fs::create_dir_all(&home.config)?;
        std::fs::File::create_new(&path)?.write_all(TEMPLATE.as_bytes())
    };
    match create() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_file() => {
            bail!(
                "{} exists and is unchanged. `cairn init --print` shows every setting",
                path.display()
            )
        }
        outcome => outcome.with_context(|| format!("cannot write {}", path.display()))?,
    }
    Ok(writeln!(
        io::stdout(),
        "Wrote {}\nUncomment what you need, then run `cairn doctor`.",
        path.display()
    )?)
}

#[cfg(test)]
mod tests {
    use super::super::config::Config;
    use super::*;

    #[test]
    fn the_template_parses_as_it_is_and_with_every_setting_switched_on() {
        assert!(toml::from_str::<Config>(TEMPLATE).unwrap().sources.is_empty());
        let uncomment = |line: &'static str| {
            line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line)
        };
        let all: Vec<_> = TEMPLATE.lines().map(uncomment).collect();
        let config: Config = toml::from_str(&all.join("\n")).unwrap();
        assert_eq!((config.sources.len(), config.mcp.len()), (9, 2));
    }
}
