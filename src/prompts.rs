//! The prompts: files embedded at build time, which files in the config folder can replace.

use std::io;
use std::path::Path;

use cairn_agent::Prompts;
use cairn_core::text;

/// The runbooks that ship with cairn.
pub const RUNBOOKS: [&str; 5] = [
    include_str!("../prompts/skills/connection-pool/SKILL.md"),
    include_str!("../prompts/skills/gateway-errors/SKILL.md"),
    include_str!("../prompts/skills/memory-growth/SKILL.md"),
    include_str!("../prompts/skills/retry-storm/SKILL.md"),
    include_str!("../prompts/skills/slow-requests/SKILL.md"),
];

/// Takes each prompt from `folder` where it has the file.
pub fn load(folder: &Path) -> io::Result<Prompts> {
    macro_rules! prompt {
        ($file:literal) => {
            read(&folder.join($file), include_str!(concat!("../prompts/", $file)))?
        };
    }
    Ok(Prompts {
        system: prompt!("system.md"),
        quick: prompt!("quick.md"),
        nudge: prompt!("nudge.md"),
        summary: prompt!("summary.md"),
        probe: prompt!("probe.md"),
    })
}

fn read(path: &Path, built_in: &str) -> io::Result<String> {
    match std::fs::File::open(path).and_then(text::read) {
        Ok(text) => Ok(text.trim().to_owned()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(built_in.trim().to_owned()),
        Err(error) => {
            Err(io::Error::other(format!("cannot read the prompt {}: {error}", path.display())))
        }
    }
}
