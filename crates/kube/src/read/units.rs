//! The state of a node's agents, from `systemctl status` or from its journal.

use cairn_core::text::one_line;

use super::Batch;
use super::sections::Section;
use crate::pattern;

const AGENTS: &str = "kubelet containerd crio docker cri-docker kube-proxy kube-scheduler \
    kube-controller-manager kube-apiserver etcd flanneld k3s k3s-agent rke2-server rke2-agent";

/// A systemd service that Kubernetes needs.
#[derive(Debug, Clone)]
pub struct Unit {
    pub name: String,
    /// As systemd words it: `active (running)`, `inactive (dead)`, `failed (Result: exit-code)`.
    pub state: String,
    /// It is neither enabled nor has it run since boot, so the node may not be meant to have it.
    pub is_unused: bool,
    pub last_error: Option<String>,
    /// Names that its node may have, the most likely first.
    pub hosts: Vec<String>,
    /// The state is inferred from the journal, so `systemctl status` overrides it.
    pub from_journal: bool,
}

impl Unit {
    pub fn is_running(&self) -> bool {
        self.state.starts_with("active") || self.state.starts_with("reloading")
    }
}

fn is_agent(name: &str) -> bool {
    AGENTS.split_whitespace().any(|agent| agent == name)
}

fn title(line: &str) -> Option<&str> {
    let found = pattern!(r"^(?:[●○×↻*x] )?([\w@.-]+)\.service(?: - |$)").captures(line)?;
    Some(found.get(1)?.as_str())
}

/// The host, the process and the message, in journalctl's short and ISO formats.
fn journal_line(line: &str) -> Option<[&str; 3]> {
    let format = pattern!(r"^(?:\S+ +\d+ [\d:.]{8,}|\d{4}-\d\d-\d\dT\S+) (\S+) ([\w.-]+)\[\d+\]: ");
    let (prefix, [host, process]) = format.captures(line)?.extract();
    Some([host, process, &line[prefix.len()..]])
}

pub fn is_title(line: &str) -> bool {
    line.contains(".service") && title(line).is_some()
}

pub fn is_journal_line(line: &str) -> bool {
    line.contains("]: ") && journal_line(line).is_some()
}

/// Any host may run a container runtime or etcd; only a node runs these.
pub fn has_node_agent(text: &str) -> bool {
    text.lines().any(|line| match (title(line), journal_line(line)) {
        (Some(unit), _) => is_agent(unit) && !matches!(unit, "docker" | "etcd"),
        (_, Some([_, process, _])) => is_agent(process) && process.starts_with("kube"),
        _ => false,
    })
}

pub fn read(section: &Section, batch: &mut Batch) {
    let mut units: Vec<Unit> = Vec::new();
    let (mut host, mut titled) = (None, None);
    let mut in_status = false;
    for line in section.text.lines() {
        let field = |name: &str| line.trim_start().strip_prefix(name).map(str::trim);
        if let Some(name) = title(line) {
            in_status = true;
            titled = is_agent(name).then(|| position(&mut units, name, false));
        } else if let Some([own_host, process, message]) = journal_line(line) {
            host = Some(own_host);
            note_journal(&mut units, process, message, in_status);
        } else if let Some(unit) = titled.map(|at| &mut units[at]) {
            if let Some(loaded) = field("Loaded:") {
                unit.is_unused = !loaded.contains("; enabled") && !loaded.starts_with("masked");
            } else if let Some(active) = field("Active:") {
                unit.state = one_line(active.split(" since ").next().unwrap_or_default(), 60);
                unit.is_unused &= !active.contains(" since ");
            }
        }
    }
    let path = batch.source.rsplit_once('.').map_or(batch.source.as_str(), |(stem, _)| stem);
    let mut folders: Vec<_> = path.rsplit(['/', '\\']).take(3).collect();
    // The folder is more often named after the node than the file is.
    folders.rotate_left(1);
    let hosts: Vec<_> = host.into_iter().chain(folders).map(|name| one_line(name, 253)).collect();
    for unit in units {
        if !unit.state.is_empty() {
            batch.units.push(Unit { hosts: hosts.clone(), ..unit });
        } else if !unit.from_journal {
            batch.problems.push(format!("the status of {} is cut off", unit.name));
        }
    }
}

fn position(units: &mut Vec<Unit>, name: &str, from_journal: bool) -> usize {
    units.iter().position(|unit| unit.name == name).unwrap_or_else(|| {
        let (name, state, hosts) = (name.to_owned(), String::new(), Vec::new());
        units.push(Unit { name, state, is_unused: false, last_error: None, hosts, from_journal });
        units.len() - 1
    })
}

/// In a journal a unit runs if it wrote a line after systemd last saw it end.
fn note_journal(units: &mut Vec<Unit>, process: &str, message: &str, in_status: bool) {
    let (name, state) = match message.split_once(".service: ") {
        _ if process != "systemd" => (process, "active (running)"),
        Some((name, news)) if news.starts_with("Failed with") => (name, "failed"),
        Some((name, news)) if news.starts_with("Deactivated") || news.starts_with("Succeeded") => {
            (name, "inactive (dead)")
        }
        _ => {
            let started = message.strip_prefix("Started ").unwrap_or_default().to_lowercase();
            let named = |unit: &&mut Unit| unit.from_journal && started.contains(&unit.name);
            return units
                .iter_mut()
                .filter(named)
                .for_each(|unit| unit.state = "active (running)".into());
        }
    };
    if !is_agent(name) {
        return;
    }
    let at = position(units, name, true);
    let unit = &mut units[at];
    if unit.from_journal && !in_status {
        state.clone_into(&mut unit.state);
    }
    if pattern!(r"^[EF]\d{4} |level=(error|fatal)|^Error: ").is_match(message) {
        unit.last_error =
            Some(one_line(message.split_once("] ").map_or(message, |line| line.1), 300));
    }
}
