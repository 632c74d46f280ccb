//! Splits a file into the outputs that were pasted or appended to it.

use super::{Form, table};
use crate::{kinds, pattern};

pub const LOG_START: &str = "==== START logs for container ";
pub const LOG_END: &str = "==== END logs for container ";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Output(Form),
    /// `No resources found in shop namespace.`
    NoResources,
    /// `Error from server (Forbidden): …`
    Refusal,
    ContainerLog,
    Other,
}

#[derive(Debug)]
pub struct Section<'t> {
    pub content: Content,
    pub text: &'t str,
    /// The number of its first line in the file.
    pub line: usize,
    pub command: Command<'t>,
}

/// What the command line above an output says about it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Command<'t> {
    /// `pods`, or `deploy,svc`.
    pub resource: Option<&'t str>,
    pub namespace: Option<&'t str>,
    pub all_namespaces: bool,
    /// It asks for some objects only: by name, by selector or through a pipe.
    pub is_filtered: bool,
}

impl<'t> Command<'t> {
    fn parse(line: &'t str) -> Option<Self> {
        if !line.contains("ctl ") && !line.contains(" k ") && !line.contains("oc ") {
            return None;
        }
        let prompt = pattern!(
            r"^(?:(?:\S.{0,100}?)?[$#%>❯➜] +|\++ )?(?:sudo )?(?:kubectl|k|oc|systemctl|journalctl) +([a-z-].*)"
        );
        let arguments = prompt.captures(line)?.get(1)?.as_str();
        let mut command = Self { is_filtered: arguments.contains('|'), ..Self::default() };
        let mut words = arguments.split(['|', '>']).next()?.split_whitespace();
        let mut operands = Vec::new();
        while let Some(word) = words.next() {
            let (flag, value) = word.split_once('=').map_or((word, None), |(f, v)| (f, Some(v)));
            match flag {
                "-n" | "--namespace" => command.namespace = value.or_else(|| words.next()),
                "-A" | "--all-namespaces" => command.all_namespaces = true,
                "-o" | "--output" | "--context" | "--kubeconfig" | "--sort-by" | "-L" => {
                    value.or_else(|| words.next());
                }
                _ if flag.starts_with("-l") || flag.ends_with("selector") || flag == "-f" => {
                    command.is_filtered = true;
                }
                _ if flag.starts_with('-') => {}
                _ => operands.push(word),
            }
        }
        command.resource = operands.get(1).copied();
        command.is_filtered |=
            operands.len() > 2 || command.resource.is_some_and(|name| name.contains('/'));
        Some(command)
    }
}

impl Section<'_> {
    /// The kind that the command, or else the name of the file, says it holds.
    pub fn named_kind(&self, path: &str) -> Option<&'static str> {
        let file = path.rsplit(['/', '\\']).next().unwrap_or_default();
        match self.command.resource {
            Some(resource) => kinds::from_resource(resource.split('/').next()?),
            None => file.split(['-', '_', '.', ' ']).find_map(kinds::from_resource),
        }
    }

    /// Whether `count` objects of a kind are all there are. A lone one may have been asked for
    /// by name, unless the command or the file's name asks for the kind.
    pub fn lists_all(&self, kind: &str, count: usize, path: &str) -> bool {
        let stem = path.rsplit_once('.').map_or(path, |(stem, _)| stem).to_lowercase();
        count > 1 || self.command.resource.is_some() || stem.ends_with(&kinds::plural(kind))
    }
}

pub fn starts_description(line: &str) -> bool {
    line.starts_with("Name:  ") || line.starts_with("Name:\t")
}

pub fn split(text: &str) -> Vec<Section<'_>> {
    let mut sections = Vec::new();
    let mut open = Section { content: Content::Other, text, line: 1, command: Command::default() };
    let mut splitter = Splitter { content: Content::Other, in_data: false, has_version: false };
    let (mut start, mut at) = (0, 0);
    for (index, whole) in text.split_inclusive('\n').enumerate() {
        let line = whole.trim_end();
        let is_indented = line.starts_with([' ', '\t']) || line.is_empty();
        let in_log = splitter.content == Content::ContainerLog;
        let command = if is_indented || in_log { None } else { Command::parse(line) };
        // A comment in a manifest may show how to apply it.
        let command = command.filter(|_| {
            !(line.starts_with('#') && splitter.content == Content::Output(Form::Yaml))
        });
        let next = match command {
            Some(_) => Some(Content::Other),
            None if is_indented => None,
            None => splitter.starts(line),
        };
        if let Some(content) = next {
            let following = Section {
                content,
                text,
                line: index + 1 + usize::from(command.is_some()),
                command: command.unwrap_or(open.command),
            };
            sections.push(Section {
                text: &text[start..at],
                ..std::mem::replace(&mut open, following)
            });
            start = if command.is_some() { at + whole.len() } else { at };
            splitter = Splitter { content, in_data: false, has_version: false };
        }
        splitter.note(line);
        at += whole.len();
    }
    sections.push(Section { text: &text[start..], ..open });
    sections.retain(|section| !section.text.trim().is_empty());
    sections
}

struct Splitter {
    content: Content,
    /// A described ConfigMap prints its files unindented, and they may look like anything.
    in_data: bool,
    has_version: bool,
}

impl Splitter {
    fn note(&mut self, line: &str) {
        self.has_version |= line.starts_with("apiVersion:");
        match self.content {
            Content::Output(Form::Describe) if line == "====" => self.in_data = true,
            Content::Output(Form::Describe) => {
                self.in_data &= !line.starts_with("Events:") && !starts_description(line);
            }
            Content::ContainerLog if line.contains(LOG_END) => self.content = Content::Other,
            Content::Output(Form::Json) if line == "}" || line == "]" => {
                self.content = Content::Other
            }
            Content::NoResources | Content::Refusal => self.content = Content::Other,
            _ => {}
        }
    }

    /// What an unindented line starts, if it does not continue the open section.
    fn starts(&self, line: &str) -> Option<Content> {
        let is = |form| self.content == Content::Output(form);
        let output = |form| Some(Content::Output(form));
        let is_yaml_key =
            ["apiVersion:", "kind:", "metadata:"].iter().any(|key| line.starts_with(key));
        match line {
            _ if self.content == Content::ContainerLog => None,
            _ if line.starts_with(LOG_START) => Some(Content::ContainerLog),
            _ if starts_description(line) => output(Form::Describe).filter(|_| !is(Form::Describe)),
            _ if table::is_header(line) => output(Form::Table),
            _ if self.in_data => None,
            _ if line.starts_with("No resources found") => Some(Content::NoResources),
            _ if line.starts_with("Error from server") => Some(Content::Refusal),
            _ if line == "{" || line == "[" => output(Form::Json),
            _ if line.starts_with("{\"") || line.starts_with("[{") => {
                output(Form::Json).filter(|_| !is(Form::Describe))
            }
            _ if is(Form::Yaml) => output(Form::Yaml).filter(|_| {
                line.starts_with("---") || (self.has_version && line.starts_with("apiVersion:"))
            }),
            _ if is_yaml_key => output(Form::Yaml),
            _ if is(Form::Describe) || is(Form::UnitStatus) => None,
            _ if super::units::is_title(line) => output(Form::UnitStatus),
            _ if is(Form::Journal) => None,
            _ if super::units::is_journal_line(line) => output(Form::Journal),
            _ if is(Form::Table) && !line.contains("  ") && !line.contains('\t') => {
                Some(Content::Other)
            }
            _ => None,
        }
    }
}
