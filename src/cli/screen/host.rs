//! Carries out the screen's requests with the store, the agent and the sources.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use clap::ValueEnum;
use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinSet, block_in_place};

use super::demo;
use super::pace::Pace;
use crate::cli::host::Host;
use crate::cli::options::{RunOptions, Subject};
use crate::cli::sources::stored_toolset;
use crate::cli::when::When;
use crate::cli::{sessions, traces};
use crate::tui::{self, Choice, Comparison, Home, Link, Opening, Source};
use cairn_core::text;
use cairn_scenario::Scenario;
use cairn_session::{
    Activity, BUILTIN, Command, Ending, Entry, Event, Folder, Follower, Listed, Log, State,
    ToolResult, Update,
};
use cairn_sources::{Alert, firing_alerts};
use cairn_tools::Output;
use cairn_tools::telemetry::{Query, TelemetryTools};

const RECENT_SESSIONS: usize = 8;
/// How often a replay looks for what another process has added to its session.
const FOLLOW_POLL: Duration = Duration::from_millis(200);
/// How long the exit waits for a loop to record its end and to close its servers.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

pub struct ScreenHost {
    pub host: Host,
    subject: Subject,
    /// The demo's speed factor.
    pub speed: f64,
    /// The running agent loops. Each returns its session and the index of its first new event.
    loops: Mutex<JoinSet<(Folder, usize)>>,
    telemetry: OpenTelemetry,
}

/// The telemetry tools of the session that was last run or looked into, under its id.
type OpenTelemetry = Arc<tokio::sync::Mutex<Option<(String, Arc<dyn TelemetryTools>)>>>;

impl ScreenHost {
    pub fn new(host: Host, subject: Subject) -> Self {
        Self { host, subject, speed: 1.0, loops: Mutex::default(), telemetry: Arc::default() }
    }

    /// Starts the loop of a session.
    pub fn serve(&self, log: Log) -> Link {
        self.serve_at(log, None)
    }

    /// Plays a stored session, and follows it if another process writes to it.
    pub fn replay(&self, folder: Folder, comparison: Option<Comparison>) -> Result<Link> {
        let (session, entries) = (folder.id().to_string(), folder.entries()?);
        let running = folder.is_running() && State::fold(&entries).ending.is_none();
        let (sender, updates) = unbounded_channel();
        tokio::spawn(follow(Follower::new(folder), entries.len(), sender));
        Ok(Link { session, updates, source: Source::Recording { entries, running, comparison } })
    }

    /// Waits for the loops, which end when the screen drops their command channel.
    pub async fn finish(&self) {
        let mut loops = std::mem::take(&mut *self.loops());
        while let Ok(Some(ended)) = tokio::time::timeout(SHUTDOWN_TIMEOUT, loops.join_next()).await
        {
            if let Ok((folder, since)) = ended {
                traces::send(&self.host, &folder, since).await;
            }
        }
    }

    /// A replay opens its sources only when the operator first looks into them.
    async fn telemetry_of(&self, session: &str) -> Result<Arc<dyn TelemetryTools>> {
        let mut open = self.telemetry.lock().await;
        if let Some((_, tools)) = open.as_ref().filter(|(id, _)| id == session) {
            return Ok(Arc::clone(tools));
        }
        let folder = self.host.store.find(session)?;
        let state = State::fold(&block_in_place(|| folder.entries())?);
        let tools = stored_toolset(&state, &folder, self.host.cache()).await?;
        let tools = tools.context("this session has no telemetry of its own")?;
        *open = Some((session.to_owned(), Arc::clone(&tools)));
        Ok(tools)
    }

    fn loops(&self) -> MutexGuard<'_, JoinSet<(Folder, usize)>> {
        self.loops.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve_at(&self, log: Log, pace: Option<Pace>) -> Link {
        let ((commands, inbox), (outbox, mut updates)) = (unbounded_channel(), unbounded_channel());
        let (session, served) =
            (log.folder().id().to_string(), (log.folder().clone(), log.entries().len()));
        if let Some(pace) = &pace {
            updates = pace.updates(updates);
        }
        let work =
            work(self.host.clone(), log, pace, inbox, outbox.clone(), self.telemetry.clone());
        self.loops().spawn(async move {
            if let Err(error) = work.await {
                let event =
                    Event::Ended { ending: Ending::Failed(format!("{error:#}")), verdict: None };
                let _ = outbox.send(Update::Recorded(Entry { at: Timestamp::now(), event }));
            }
            served
        });
        Link { session, updates, source: Source::Live(commands) }
    }

    fn open_now(&self, opening: Opening) -> Result<Link> {
        let (host, store) = (&self.host, &self.host.store);
        match opening {
            Opening::Ask { question, service, at } => {
                let at = at.map(When::Instant).or_else(|| self.subject.at.clone());
                let mut task = host.task(question, &Subject { at, ..self.subject.clone() })?;
                task.service = service.or(task.service);
                Ok(self.serve(store.create(task)?))
            }
            Opening::Demo(name) => {
                let scenario = Scenario::from_str(&name, true).map_err(anyhow::Error::msg)?;
                let (log, _) = demo::session(host, scenario, demo::settings(host)?, |truth| {
                    truth.question.clone()
                })?;
                let pace = (log.state().settings.model == BUILTIN).then(|| Pace::new(self.speed));
                Ok(self.serve_at(log, pace))
            }
            Opening::Resume(id) => Ok(self.serve(host.reopen(store.find(&id)?)?)),
            Opening::Replay(id) => self.replay(store.find(&id)?, None),
            Opening::Fork { session, steps, clear_bytes, model } => {
                let options = host.options.clone();
                let options = RunOptions {
                    clear_bytes: clear_bytes.or(options.clear_bytes),
                    model: model.or(options.model),
                    ..options
                };
                let mut log = store.fork(&store.find(&session)?, steps)?;
                Host { options, ..host.clone() }.apply_flags(&mut log)?;
                log.append(Event::Notice(format!(
                    "Forked from session {session} after step {steps}"
                )))?;
                Ok(self.serve(log))
            }
        }
    }
}

/// Opens the sources, then serves the operator until the command channel closes.
async fn work(
    host: Host,
    log: Log,
    pace: Option<Pace>,
    mut inbox: UnboundedReceiver<Command>,
    outbox: UnboundedSender<Update>,
    telemetry: OpenTelemetry,
) -> Result<()> {
    let tell = |entries: &[Entry]| {
        entries.iter().for_each(|entry| drop(outbox.send(Update::Recorded(entry.clone()))))
    };
    let (session, told) = (log.folder().id().to_string(), log.entries().len());
    tell(log.entries());
    outbox.send(Update::Activity(Activity::Opening))?;
    // A look at the records waits for this index, and builds no second one.
    let mut open = telemetry.lock().await;
    // The address is good for one sign-in, so it is shown and not stored.
    let notices = outbox.downgrade();
    let sign_ins = host.sign_ins.clone().announced(move |request| {
        let entry = Entry { at: Timestamp::now(), event: Event::Notice(request) };
        if let Some(notices) = notices.upgrade() {
            drop(notices.send(Update::Recorded(entry)));
        }
    });
    let host = Host { sign_ins, ..host };
    // Commands are relayed here so that an interrupt also works while the sources are still opening.
    let (forward, commands) = unbounded_channel();
    let mut opening = Box::pin(host.agent_with(log, |model| match &pace {
        Some(pace) => pace.model(model),
        None => model,
    }));
    let agent = loop {
        tokio::select! {
            agent = &mut opening => break agent?,
            command = inbox.recv() => match command {
                None | Some(Command::Interrupt) => return Ok(()),
                Some(command) => forward.send(command)?,
            },
        }
    };
    tokio::spawn(async move {
        while inbox.recv().await.is_some_and(|command| forward.send(command).is_ok()) {}
    });
    tell(&agent.log().entries()[told..]);
    *open = agent.toolbox().telemetry().map(|tools| (session, Arc::clone(tools)));
    drop(open);
    let followed = agent.toolbox().telemetry().filter(|_| host.follows).cloned();
    // It is stopped when this is dropped.
    let mut following = JoinSet::new();
    following.spawn(super::follow::keep_up(followed, outbox.clone()));
    Ok(agent.watched(outbox.clone()).steered(commands).serve().await?)
}

/// Sends what is added to a session after its first `known` entries, while somebody listens.
async fn follow(
    mut follower: Follower,
    mut known: usize,
    updates: UnboundedSender<Update>,
) -> Result<()> {
    while !updates.is_closed() {
        tokio::time::sleep(FOLLOW_POLL).await;
        for entry in block_in_place(|| follower.poll())? {
            match known.checked_sub(1) {
                Some(fewer) => known = fewer,
                None => updates.send(Update::Recorded(entry))?,
            }
        }
    }
    Ok(())
}

fn session_choice(listed: &Listed) -> Option<Choice> {
    let (id, summary) = (listed.folder.id().to_string(), listed.summary.as_ref().ok()?);
    let age = match Timestamp::now().duration_since(summary.updated).as_mins() {
        minutes @ ..120 => format!("{} min", minutes.max(0)),
        minutes @ ..2_880 => format!("{} h", minutes / 60),
        minutes => format!("{} days", minutes / 1_440),
    };
    let suspect = summary.verdict.iter().flat_map(|verdict| &verdict.suspects).next();
    let suspect = suspect
        .map(|suspect| format!("{}, ", text::one_line(&suspect.service, 24)))
        .unwrap_or_default();
    Some(Choice {
        name: format!("{id} {age:>7} ago"),
        about: summary.question.clone(),
        status: format!("{suspect}{}", sessions::status(listed)),
        opening: if listed.folder.is_running() { Opening::Replay(id) } else { Opening::Resume(id) },
    })
}

fn alert_choice(alert: Alert) -> Choice {
    let age = |started| text::duration(Timestamp::now().duration_since(started).as_secs_f64());
    let since = alert.started.map(|started| format!("for {}", age(started)));
    Choice {
        opening: Opening::Ask {
            question: alert.question(),
            service: alert.service.clone(),
            at: alert.started,
        },
        status: [alert.service, since].into_iter().flatten().collect::<Vec<_>>().join(", "),
        name: alert.name,
        about: alert.summary,
    }
}

fn demo_choice(scenario: &Scenario) -> Choice {
    let about =
        scenario.to_possible_value().and_then(|value| value.get_help().map(ToString::to_string));
    let name = scenario.to_string();
    Choice {
        opening: Opening::Demo(name.clone()),
        name,
        about: about.unwrap_or_default(),
        status: String::new(),
    }
}

#[async_trait]
impl tui::Host for ScreenHost {
    async fn home(&self) -> Result<Home> {
        let sessions = block_in_place(|| self.host.store.list())?;
        let task =
            self.subject.task(String::new(), self.host.options.settings(&self.host.config)?)?;
        let files = self.subject.from.iter().chain(&self.host.options.mcp_config);
        Ok(Home {
            telemetry: files
                .map(|path| path.display().to_string())
                .chain(self.host.source_names(&self.subject)?)
                .chain(task.kube.map(|kube| format!("cluster {}", kube.context)))
                .collect(),
            model: task.settings.model,
            sessions: sessions.iter().filter_map(session_choice).take(RECENT_SESSIONS).collect(),
            demos: (Scenario::value_variants().iter())
                .filter(|&&scenario| scenario <= Scenario::Calm)
                .map(demo_choice)
                .collect(),
        })
    }

    async fn alerts(&self) -> Result<Vec<Choice>> {
        Ok(firing_alerts(&self.host.config.sources).await?.into_iter().map(alert_choice).collect())
    }

    async fn open(&self, opening: Opening) -> Result<Link> {
        block_in_place(|| self.open_now(opening))
    }

    async fn body(&self, session: &str, result: Arc<ToolResult>) -> Result<String> {
        block_in_place(|| Ok(self.host.store.find(session)?.body(&result)?.into_owned()))
    }

    async fn query(&self, session: &str, query: Query) -> Result<Output> {
        Ok(self.telemetry_of(session).await?.answer(query.into()).await?)
    }

    async fn telemetry(&self, session: &str) -> Result<Arc<dyn TelemetryTools>> {
        self.telemetry_of(session).await
    }
}
