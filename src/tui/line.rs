//! What a line that the operator typed means: a pointer, a search, a command, evidence, or words.

use std::path::PathBuf;

use super::host::Opening;
use super::keys::{self, Action};
use super::sheets::Topic;
use super::target::{self, Target};
use super::views::Effect;
use super::watch::Watch;
use cairn_session::{ClearPolicy, Command, ResultId};
use cairn_tools::exhibit::Offer;
use cairn_tools::telemetry::ObjectsArgs;
use cairn_tools::telemetry::browse::Browse;

#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Meaning {
    Words(String),
    Search(String),
    Effect(Effect),
}

type Parsed<T> = Result<T, String>;

pub struct LineCommand {
    pub name: &'static str,
    pub arguments: &'static str,
    pub help: &'static str,
    effect: fn(&str, &Watch) -> Parsed<Effect>,
}

const fn command(
    name: &'static str,
    arguments: &'static str,
    help: &'static str,
    effect: fn(&str, &Watch) -> Parsed<Effect>,
) -> LineCommand {
    LineCommand { name, arguments, help, effect }
}

#[rustfmt::skip]
pub const COMMANDS: &[LineCommand] = &[
    command("logs", "[TEXT]", "Every record in time order, or a search", logs),
    command("add", "FILE", "Add a file as evidence", add),
    command("notes", "", "The notes", |_, _| show(Topic::Notes)),
    command("context", "[STEP]", "What the model is sent, now or at a step", context),
    command("map", "", "The service map", |_, _| show(Topic::Map)),
    command("objects", "[KIND/NAME]", "Kubernetes objects, broken ones first", |name, watch| Ok(objects(name, watch))),
    command("timeline", "", "The incident's timeline", |_, _| show(Topic::Timeline)),
    command("verdict", "", "The verdict, the checklist and the plan", |_, _| show(Topic::Verdict)),
    command("recheck", "", "Did the fix work? Check the verdict against fresh data", |_, _| Ok(Effect::Act(Action::Recheck))),
    command("note", "TEXT", "Write a note; it cites the results that it names", note),
    command("pin", "POINTER", "Pin or unpin a result", |id, watch| Ok(pin(result(id, watch)?, watch))),
    command("clear", "POINTER", "Clear a result now; it needs a note", |id, watch| Ok(Effect::Send(Command::Clear(result(id, watch)?)))),
    command("restore", "POINTER", "Put a result back into the window", |id, watch| Ok(Effect::Send(Command::Restore(result(id, watch)?)))),
    command("clearing", "SIZE|off [eager|lazy]", "Change the threshold, as in 8k", clearing),
    command("step", "", "Take one step, then pause", |_, _| Ok(Effect::Act(Action::Step))),
    command("fork", "[SIZE|off] [MODEL]", "Go on from this step in a new session", fork),
    command("replay", "", "Replay this session", |_, watch| Ok(Effect::Launch(Opening::Replay(session(watch)?)))),
    command("sessions", "", "The start screen", |_, _| Ok(Effect::Home)),
    command("theme", "NAME", "dark, light, high-contrast or your own", |name, _| Ok(Effect::Theme(name.to_owned()))),
    command("help", "", "The keys", |_, _| show(Topic::Help)),
    command("quit", "", "Quit; the session can be resumed", |_, _| Ok(Effect::Act(Action::Quit))),
];

pub fn interpret(line: &str, watch: &Watch) -> Parsed<Meaning> {
    let line = line.trim();
    // Other programs take these words as commands, so they are not sent to the model.
    match line {
        "quit" | "exit" | ":exit" | "/quit" | "/exit" => return interpret(":quit", watch),
        "help" | "/help" => return interpret(":help", watch),
        _ => {}
    }
    if let Some(binding) = keys::lone_letter(line) {
        return Ok(Meaning::Effect(Effect::Act(binding.action)));
    }
    if let Some(target) = Target::parse(line.strip_prefix(':').unwrap_or(line)) {
        return target
            .missing(&watch.story.state)
            .map_or(Ok(Meaning::Effect(Effect::Open(target))), Err);
    }
    if let Some(sought) = line.strip_prefix('/').filter(|sought| !sought.contains('\n')) {
        return Ok(Meaning::Search(sought.to_owned()));
    }
    if let Some(command) = line.strip_prefix('!') {
        return Ok(Meaning::Effect(Effect::Add(Offer::Command(arguments_of(command)?), None)));
    }
    if let Some(sql) = line.strip_prefix(';') {
        return Ok(Meaning::Effect(Effect::Open(Target::Sql(sql.trim().to_owned()))));
    }
    let Some(typed) = line.strip_prefix(':') else { return Ok(Meaning::Words(line.to_owned())) };
    let (name, arguments) = typed.split_once(char::is_whitespace).unwrap_or((typed, ""));
    match candidates(&format!(":{name} "))[..] {
        [command] => (command.effect)(arguments.trim(), watch).map(Meaning::Effect),
        [] => Err(format!("There is no command :{name}. A colon alone lists them.")),
        _ => Err("Several commands start like that. Type more of the name.".to_owned()),
    }
}

/// What Enter does with `line`, where that is not to send it.
pub fn verb(line: &str) -> Option<&'static str> {
    match keys::lone_letter(line) {
        Some(binding) => Some(binding.hint),
        None if Target::parse(line).is_some() => Some("open"),
        None if line.starts_with('/') => Some("search"),
        None if line.starts_with('!') => Some("run, and add as evidence"),
        None if line.starts_with(';') => Some("run the SQL"),
        None => line.starts_with(':').then_some("run"),
    }
}

/// The commands that a line could be the start of. A full name and a space match only that command.
pub fn candidates(line: &str) -> Vec<&'static LineCommand> {
    let Some(typed) = line.strip_prefix(':') else { return Vec::new() };
    let (name, finished) = typed.split_once(' ').map_or((typed, false), |(name, _)| (name, true));
    match COMMANDS.iter().find(|command| finished && command.name == name) {
        Some(command) => vec![command],
        None => COMMANDS.iter().filter(|command| command.name.starts_with(name)).collect(),
    }
}

pub fn pin(result: ResultId, watch: &Watch) -> Effect {
    let pinned = !watch.story.state.result(result).is_some_and(|tracked| tracked.pinned);
    Effect::Send(Command::Pin { result, pinned })
}

/// Opens the objects that match `name`, or all of them.
pub fn objects(name: &str, watch: &Watch) -> Effect {
    if !watch.has_cluster() {
        let advice =
            "This session has no cluster. Start one with --kube, or --from saved kubectl output.";
        return Effect::ShowError(advice.to_owned());
    }
    let name = Some(name.to_owned()).filter(|name| !name.is_empty());
    Effect::Open(Target::Objects(ObjectsArgs { name, ..ObjectsArgs::default() }))
}

/// The words of a command, as a shell would split them. Nothing else of a shell is there.
fn arguments_of(command: &str) -> Parsed<Vec<String>> {
    const SHELL_SIGNS: [&str; 9] = ["|", "||", "&", "&&", ";", "<", ">", ">>", "2>&1"];
    let words = shlex::split(command).ok_or("A quote in the command is not closed.")?;
    match words.iter().find(|word| SHELL_SIGNS.contains(&word.as_str())) {
        Some(sign) => {
            Err(format!("No shell runs this, so {sign} has no meaning. Write !sh -c '…' for one."))
        }
        None if words.is_empty() => Err("Name a command, as in !kubectl get pods".to_owned()),
        None => Ok(words),
    }
}

fn logs(sought: &str, _: &Watch) -> Parsed<Effect> {
    Ok(match sought {
        "" => Effect::Act(Action::Logs),
        _ => Effect::Open(Target::Logs(Box::new(Browse::searching(sought)))),
    })
}

/// A terminal quotes the path of a file that is dropped on it.
fn add(path: &str, _: &Watch) -> Parsed<Effect> {
    let path = match shlex::split(path).as_deref() {
        Some([]) => return Err("Name a file, as in :add deploy.diff".to_owned()),
        Some([unquoted]) if cfg!(unix) => unquoted.clone(),
        _ => path.to_owned(),
    };
    let at_home = path.strip_prefix("~/").zip(std::env::home_dir());
    let path = at_home.map_or_else(|| PathBuf::from(&path), |(rest, home)| home.join(rest));
    Ok(Effect::Add(Offer::File(path), None))
}

fn show(topic: Topic) -> Parsed<Effect> {
    Ok(Effect::Act(Action::Show(topic)))
}

fn session(watch: &Watch) -> Parsed<String> {
    watch.session.clone().ok_or("No session is open.".to_owned())
}

fn result(pointer: &str, watch: &Watch) -> Parsed<ResultId> {
    let id = pointer.parse().map_err(|error| format!("{error}."))?;
    Target::result(id).missing(&watch.story.state).map_or(Ok(id), Err)
}

fn context(step: &str, watch: &Watch) -> Parsed<Effect> {
    let steps = watch.story.state.totals.steps;
    match step.parse() {
        Ok(step) if (1..=steps).contains(&step) => show(Topic::Context(Some(step))),
        _ if step.is_empty() => show(Topic::Context(None)),
        _ => Err(format!("There is no step {step}: {steps} were taken so far.")),
    }
}

fn note(text: &str, watch: &Watch) -> Parsed<Effect> {
    if text.is_empty() || Target::parse(text).is_some() {
        return Err("A note needs words, as in :note r3 only one pod is affected".to_owned());
    }
    let links = target::links(text, &watch.story.state).into_iter();
    let mut results: Vec<_> = links
        .filter_map(|(_, target)| match target {
            Target::Result { id, .. } => Some(id),
            _ => None,
        })
        .collect();
    results.sort_unstable();
    results.dedup();
    Ok(Effect::Send(Command::Note { text: text.to_owned(), results }))
}

fn clearing(arguments: &str, watch: &Watch) -> Parsed<Effect> {
    let settings = &watch.story.state.settings;
    let (mut bytes, mut policy) = (settings.clear_bytes, settings.clear_policy);
    for word in arguments.split(' ') {
        match word {
            "eager" => policy = ClearPolicy::Eager,
            "lazy" => policy = ClearPolicy::Lazy,
            "payback" => policy = ClearPolicy::Payback,
            _ => {
                bytes = size(word)
                    .ok_or("Give a size such as 8000 or 8k, or off, and eager, lazy or payback.")?
            }
        }
    }
    Ok(Effect::Send(Command::Clearing { bytes, policy }))
}

fn fork(arguments: &str, watch: &Watch) -> Parsed<Effect> {
    let (mut clear_bytes, mut model) = (None, None);
    for word in arguments.split_whitespace() {
        match size(word) {
            Some(bytes) => clear_bytes = Some(bytes),
            None if model.is_none() => model = Some(word.to_owned()),
            None => {
                return Err("Give at most a size and a model, as in :fork 8k builtin".to_owned());
            }
        }
    }
    let steps = watch.story.state.totals.steps;
    Ok(Effect::Launch(Opening::Fork { session: session(watch)?, steps, clear_bytes, model }))
}

/// `8000`, `8k`, `8KB`, `off`
fn size(word: &str) -> Option<usize> {
    let word = word.to_ascii_lowercase();
    match word.trim_end_matches('b').strip_suffix('k') {
        _ if word == "off" => Some(0),
        Some(thousands) => thousands.parse::<usize>().ok()?.checked_mul(1_000),
        None => word.parse().ok(),
    }
}
