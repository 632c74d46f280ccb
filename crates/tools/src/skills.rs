//! `discover_skills`: runbooks in the `SKILL.md` form, and the tools that are not in the fixed list.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Output, ToolError, Toolset, schema};
use cairn_core::facts::Facts;
use cairn_core::text;
use cairn_session::{Origin, ToolSpec};

const SKILL_BYTES: u64 = 256 * 1024;
const FOLDER_DEPTH: usize = 4;
/// A search shows this many runbooks, and as many tools.
const SHOWN: usize = 10;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct DiscoverArgs {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// Load this one in full
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Runbook,
    Tool,
}

#[derive(Debug, Clone)]
struct Skill {
    kind: Kind,
    description: String,
    body: String,
}

#[derive(Debug, Default, Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
}

#[derive(Debug, Default)]
pub struct Skills {
    by_name: BTreeMap<String, Skill>,
    problems: Vec<String>,
}

impl Skills {
    /// The built-in runbooks, then those under `folders`; a later one replaces one of the same name.
    pub fn load(built_in: &[&str], folders: &[PathBuf], tools: Vec<ToolSpec>) -> Self {
        let mut skills = Self::default();
        skills.by_name.extend(built_in.iter().filter_map(|text| parse(text, "").ok()));
        for path in folders.iter().flat_map(|folder| skill_files(folder)) {
            let folder_name =
                path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
            match read(&path)
                .map_err(|error| error.to_string())
                .and_then(|text| parse(&text, &folder_name))
            {
                Ok((name, skill)) => drop(skills.by_name.insert(name, skill)),
                Err(reason) => skills
                    .problems
                    .push(format!("the runbook {} is left out: {reason}", path.display())),
            }
        }
        for ToolSpec { name, description, parameters } in tools {
            let body = format!("{description}\nArguments: {parameters}");
            skills.by_name.insert(name, Skill { kind: Kind::Tool, description, body });
        }
        skills
    }

    /// The runbooks that could not be read, for the operator.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    fn open(&self, name: &str) -> Result<Output, ToolError> {
        let found = self.by_name.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        let (name, skill) = found.ok_or_else(|| {
            ToolError(format!(
                "nothing is named {:?}. These come closest:\n{}",
                text::one_line(name, 60),
                self.search(name)
            ))
        })?;
        Ok(match skill.kind {
            Kind::Runbook => output(Origin::Skill, format!("runbook {name}"), &skill.body),
            Kind::Tool => output(Origin::Catalogue, format!("tool {name}"), &skill.body),
        })
    }

    fn search(&self, query: &str) -> String {
        let query = query.to_lowercase();
        let words: Vec<_> =
            query.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 2).collect();
        let hits =
            |text: &str| words.iter().filter(|word| text.to_lowercase().contains(**word)).count();
        let mut ranked: Vec<_> = self.by_name.iter().collect();
        ranked.sort_by_cached_key(|(name, skill)| {
            std::cmp::Reverse(2 * hits(name) + hits(&skill.description))
        });
        let mut lines = Vec::new();
        for (kind, noun) in [(Kind::Runbook, "runbook"), (Kind::Tool, "tool")] {
            let all: Vec<_> = ranked.iter().filter(|(_, skill)| skill.kind == kind).collect();
            let line = |(name, skill): &&(&String, &Skill)| {
                format!("{noun} {name}: {}", text::one_line(&skill.description, 160))
            };
            lines.extend(all.iter().take(SHOWN).map(line));
            if all.len() > SHOWN {
                lines.push(format!("… and {} more; narrow the query", all.len() - SHOWN));
            }
        }
        lines.join("\n")
    }
}

#[async_trait]
impl Toolset for Skills {
    fn specs(&self) -> Vec<ToolSpec> {
        vec![schema::spec::<DiscoverArgs>("discover_skills", "Find runbooks and further tools.")]
    }

    async fn call(&self, _name: &str, arguments: &str) -> Result<Output, ToolError> {
        let DiscoverArgs { query, name } = schema::parse(arguments)?;
        match name.filter(|name| !name.is_empty()) {
            Some(name) => self.open(&name),
            None => {
                let headline = "best match first; load one with discover_skills(name=…)".to_owned();
                Ok(output(Origin::Catalogue, headline, &self.search(&query.unwrap_or_default())))
            }
        }
    }
}

fn output(origin: Origin, headline: String, body: &str) -> Output {
    Output {
        origin,
        body: format!("{headline}\n{body}"),
        view: None,
        facts: Facts { headline, ..Facts::default() },
    }
}

fn skill_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .follow_links(true)
        .max_depth(Some(FOLDER_DEPTH))
        .sort_by_file_path(Path::cmp);
    walk.build()
        .flatten()
        .filter(|entry| entry.file_name().eq_ignore_ascii_case("SKILL.md"))
        .map(|entry| entry.into_path())
}

fn read(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    if file.metadata()?.len() > SKILL_BYTES {
        return Err(io::Error::other(format!("it is over {}", text::size(SKILL_BYTES))));
    }
    text::read(file.take(SKILL_BYTES))
}

/// Without front matter, the folder gives the name and the first line the description.
fn parse(text: &str, folder_name: &str) -> Result<(String, Skill), String> {
    let text = text.replace("\r\n", "\n");
    let (front, body) =
        match text.trim_start().strip_prefix("---\n").and_then(|rest| rest.split_once("\n---")) {
            Some((yaml, body)) => (
                serde_saphyr::from_str(yaml)
                    .map_err(|error| text::one_line(&error.to_string(), 160))?,
                body.trim(),
            ),
            None => (FrontMatter::default(), text.trim()),
        };
    let description =
        front.description.unwrap_or_else(|| body.lines().next().unwrap_or_default().to_owned());
    let name = text::one_line(front.name.as_deref().unwrap_or(folder_name), 64);
    Ok((name, Skill { kind: Kind::Runbook, description, body: body.to_owned() }))
}
