//! One program and the commands that may be run with it, as TOML declares them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::run::TIMEOUT;
use super::template::{Placeholder, Template};
use super::{Invocation, Parameter};
use cairn_core::text;

pub(crate) const SHIPPED: [(&str, &str); 8] = [
    ("aws", include_str!("../sets/aws.toml")),
    ("docker", include_str!("../sets/docker.toml")),
    ("git", include_str!("../sets/git.toml")),
    ("helm", include_str!("../sets/helm.toml")),
    ("journalctl", include_str!("../sets/journalctl.toml")),
    ("kubectl", include_str!("../sets/kubectl.toml")),
    ("psql", include_str!("../sets/psql.toml")),
    ("systemctl", include_str!("../sets/systemctl.toml")),
];
/// Every set's tool has these arguments already.
const RESERVED: [&str; 2] = ["command", "note"];

/// By the name of their parameter.
pub type Values = BTreeMap<String, String>;
/// The `[commands]` table of the configuration.
pub type Declarations = BTreeMap<String, Declaration>;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Declaration {
    description: Option<String>,
    /// The set's own name, unless this says otherwise.
    program: Option<String>,
    /// These come before those of every command.
    args: Vec<Template>,
    env: BTreeMap<String, String>,
    directory: Option<PathBuf>,
    timeout_seconds: Option<u64>,
    /// The command that `cairn doctor` runs.
    check: Option<String>,
    pub(crate) parameters: BTreeMap<String, Parameter>,
    pub(crate) run: BTreeMap<String, Command>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Command {
    args: Vec<Template>,
    #[serde(default)]
    output: Reading,
    /// Only cairn itself runs it.
    #[serde(default)]
    internal: bool,
}

/// How a command's output is read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    #[default]
    Text,
    /// As a log, which is shown as templates.
    Records,
    /// As the sessions of a database that wait for locks or hold them.
    LockWaits,
}

impl Declaration {
    fn extended(mut self, own: Self) -> Self {
        self.args.extend(own.args);
        self.env.extend(own.env);
        self.parameters.extend(own.parameters);
        self.run.extend(own.run);
        Self {
            description: own.description.or(self.description),
            program: own.program.or(self.program),
            directory: own.directory.or(self.directory),
            timeout_seconds: own.timeout_seconds.or(self.timeout_seconds),
            check: own.check.or(self.check),
            ..self
        }
    }
}

/// A declaration whose templates and parameters agree.
#[derive(Debug, Clone)]
pub struct Set {
    pub name: String,
    pub(crate) declared: Declaration,
}

impl Set {
    /// A shipped set with what the user adds to it, or a set of the user's alone.
    pub fn named(name: &str, own: &Declarations) -> Result<Self, String> {
        let shipped = SHIPPED.iter().find(|(known, _)| *known == name);
        if shipped.is_none() && !own.contains_key(name) {
            let known = SHIPPED.iter().map(|(name, _)| *name).chain(own.keys().map(String::as_str));
            let known = Vec::from_iter(known.collect::<BTreeSet<_>>()).join(", ");
            return Err(format!("there is no command set {name:?}. There are {known}"));
        }
        let wrong = |fault: String| format!("[commands.{name}]: {fault}");
        let base: Declaration = toml::from_str(shipped.map_or("", |(_, source)| source))
            .map_err(|error| wrong(error.to_string()))?;
        let declared = base.extended(own.get(name).cloned().unwrap_or_default());
        let set = Self { name: name.to_owned(), declared };
        set.fault().map_or(Ok(set), |fault| Err(wrong(fault)))
    }

    fn fault(&self) -> Option<String> {
        let Declaration { parameters, run, check, .. } = &self.declared;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        let mut used = run.values().flat_map(|command| self.placeholders(command));
        if self.name.is_empty() || !self.name.chars().all(is_plain) {
            Some("name it with letters, digits, _ and -".to_owned())
        } else if run.is_empty() {
            Some("it has no command. Add run.NAME.args = [...]".to_owned())
        } else if let Some(one) = used.find(|one| !parameters.contains_key(one.name)) {
            Some(format!("{{{0}}} is not declared. Add parameters.{0}.type = \"name\"", one.name))
        } else if let Some(name) = RESERVED.iter().find(|name| parameters.contains_key(**name)) {
            Some(format!("a parameter cannot be named {name}"))
        } else if let Some(check) = check.as_ref().filter(|check| !run.contains_key(*check)) {
            Some(format!("check names {check:?}, which is not under run"))
        } else {
            parameters.iter().find_map(|(name, parameter)| {
                let fault = parameter.render(&parameter.default_value()?).err()?;
                Some(format!("the default of {name} must be {fault}"))
            })
        }
    }

    /// Gives a parameter a default, if the set has it and the user gave it none.
    pub fn preset(&mut self, parameter: &str, value: &str) {
        if let Some(parameter) = self.declared.parameters.get_mut(parameter) {
            parameter.default.get_or_insert_with(|| value.into());
        }
    }

    /// Where it runs, unless the user named a directory.
    pub fn preset_directory(&mut self, directory: &Path) {
        self.declared.directory.get_or_insert_with(|| directory.to_owned());
    }

    pub fn check(&self) -> Option<&str> {
        self.declared.check.as_deref()
    }

    /// What it is for, then each command with its own parameters: `log(path?), show(rev)`.
    pub fn description(&self) -> String {
        let signature = |(name, command): (&String, &Command)| {
            let mut own = Vec::new();
            for Placeholder { name, is_optional } in
                command.args.iter().flat_map(Template::placeholders)
            {
                let parameter = self.declared.parameters.get(name).filter(|one| !one.internal);
                let Some(parameter) = parameter else { continue };
                let mark = if is_optional || parameter.default.is_some() { "?" } else { "" };
                own.push(format!("{name}{mark}"));
            }
            own.dedup();
            if own.is_empty() { name.clone() } else { format!("{name}({})", own.join(" ")) }
        };
        let commands: Vec<_> = self.offered().map(signature).collect();
        let purpose = self.declared.description.as_deref().unwrap_or("Read-only.");
        format!("{purpose} command: {}", commands.join(", "))
    }

    /// The parameters that a model may set.
    pub fn parameters(&self) -> impl Iterator<Item = (&String, &Parameter)> {
        self.declared.parameters.iter().filter(|(name, parameter)| {
            let mut used = self.offered().flat_map(|(_, command)| self.placeholders(command));
            !parameter.internal && used.any(|one| one.name == *name)
        })
    }

    /// What a model asks for. It reaches no internal command or parameter.
    pub fn request(&self, command: &str, values: &Values) -> Result<(Invocation, Reading), String> {
        let Some((_, declared)) = self.offered().find(|(name, _)| *name == command) else {
            let command = text::one_line(command, 40);
            return Err(format!(
                "{} has no command {command:?}. {}",
                self.name,
                self.description()
            ));
        };
        let is_taken = |name: &String| {
            self.parameters().any(|(offered, _)| offered == name)
                && self.placeholders(declared).any(|one| one.name == name)
        };
        if let Some(unknown) = values.keys().find(|name| !is_taken(name)) {
            let unknown = text::one_line(unknown, 40);
            return Err(format!("{command} takes no {unknown:?}. {}", self.description()));
        }
        Ok((self.invocation(command, values)?, declared.output))
    }

    /// What cairn itself asks for. The values come from outside all the same, and are checked.
    pub fn invocation(&self, name: &str, given: &Values) -> Result<Invocation, String> {
        let Declaration { program, args, env, directory, timeout_seconds, parameters, run, .. } =
            &self.declared;
        let command = run.get(name).ok_or(format!("{} has no command {name:?}", self.name))?;
        let mut values = Values::new();
        for Placeholder { name: key, is_optional } in self.placeholders(command) {
            let Some(parameter) = parameters.get(key) else { continue };
            let value = given.get(key).filter(|value| !value.trim().is_empty()).cloned();
            match value.or_else(|| parameter.default_value()).map(|one| parameter.render(&one)) {
                Some(Ok(value)) => drop(values.insert(key.to_owned(), value)),
                Some(Err(fault)) => return Err(format!("{key} must be {fault}")),
                None if is_optional => {}
                None => return Err(format!("{name} needs {key}")),
            }
        }
        Ok(Invocation {
            program: program.as_ref().unwrap_or(&self.name).clone(),
            args: args.iter().chain(&command.args).flat_map(|one| one.fill(&values)).collect(),
            env: env.clone(),
            directory: directory.clone(),
            timeout: timeout_seconds.map_or(TIMEOUT, Duration::from_secs),
        })
    }

    fn offered(&self) -> impl Iterator<Item = (&String, &Command)> {
        self.declared.run.iter().filter(|(_, command)| !command.internal)
    }

    pub(crate) fn placeholders<'a>(
        &'a self,
        command: &'a Command,
    ) -> impl Iterator<Item = Placeholder<'a>> {
        self.declared.args.iter().chain(&command.args).flat_map(Template::placeholders)
    }
}
