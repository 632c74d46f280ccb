//! Running a session without a screen: progress on standard error, the outcome on standard output.

use std::io::{self, Write};

use anyhow::{anyhow, bail};
use tokio::sync::mpsc::unbounded_channel;

use super::console::say;
use super::host::Host;
use super::outcome;
use super::privacy::Disclosure;
use cairn_core::text;
use cairn_platform::signals;
use cairn_redact::Redactor;
use cairn_session::{
    Answer, BUILTIN, Command, Ending, Entry, Event, Log, Note, SessionId, State, ToolResult, Update,
};

pub async fn investigate(
    host: &Host,
    log: Log,
    json: bool,
    disclosure: Disclosure,
) -> anyhow::Result<()> {
    let (folder, id) = (log.folder().clone(), log.folder().id().clone());
    let model = &log.state().settings.model;
    say(&format!(
        "session {id}, {}",
        if model == BUILTIN { "built-in investigator (rule-driven)" } else { model }
    ));
    let mut redactor = disclosure.redactor(log.entries())?;
    let mut entries = log.entries().to_vec();
    if !log.state().is_settled() {
        // Progress may quote a value that only an earlier event marks.
        if let Some(redactor) = &mut redactor {
            folder.redact(&entries, redactor)?;
        }
        entries = work(host, log, redactor.clone()).await?;
    }
    if let Some(redactor) = &mut redactor {
        entries = folder.redact(&entries, redactor)?;
    }
    let state = State::fold(&entries);
    match &state.ending {
        Some(Ending::Failed(reason)) => bail!(kept(&id, reason)),
        Some(Ending::Interrupted) => bail!(kept(&id, "interrupted")),
        _ => {}
    }
    let printed = if json {
        serde_json::to_string_pretty(&outcome::json(&id, &state))?
    } else {
        outcome::plain(&id, &state)
    };
    Ok(writeln!(io::stdout(), "{printed}")?)
}

/// Runs the loop, and gives all of the session's events.
async fn work(host: &Host, log: Log, mut redactor: Option<Redactor>) -> anyhow::Result<Vec<Entry>> {
    let id = log.folder().id().clone();
    let since = log.entries().len();
    let mut termination = Box::pin(signals::termination()?);
    let agent = tokio::select! {
        agent = host.agent(log) => agent?,
        () = &mut termination => bail!(kept(&id, "interrupted")),
    };
    let ((commands, inbox), (outbox, mut updates)) = (unbounded_channel(), unbounded_channel());
    let mut agent = agent.steered(inbox).watched(outbox);
    tokio::spawn(async move {
        termination.await;
        commands.send(Command::Interrupt)
    });
    let printer = tokio::spawn(async move {
        while let Some(update) = updates.recv().await {
            if let Update::Recorded(entry) = update {
                // The event is redacted, not the line, which may be cut inside a credential.
                let event = match &mut redactor {
                    Some(redactor) => entry.event.redacted(redactor).ok(),
                    None => Some(entry.event),
                };
                event.as_ref().and_then(progress).iter().for_each(|line| say(line));
            }
        }
    });
    let worked = agent.run().await;
    super::traces::send(host, agent.log().folder(), since).await;
    let entries = agent.log().entries().to_vec();
    drop(agent);
    printer.await?;
    worked.map_err(|error| anyhow!(kept(&id, &error.to_string())))?;
    Ok(entries)
}

fn kept(id: &SessionId, reason: &str) -> String {
    format!("{reason}\nThe session is kept: `cairn resume {id}` goes on with it.")
}

fn progress(event: &Event) -> Option<String> {
    let line = |text: &str| text::one_line(text, 160);
    let shown = |result: &ToolResult| {
        format!("  {:<4} {}  {}", result.id, result.label, line(&result.facts.headline))
    };
    let noted = |note: &Note| format!("  {:<4} {}", note.id, line(&note.text));
    Some(match event {
        Event::Surveyed { inventory, .. } => {
            let services = text::plural(inventory.services.len() as u64, "service");
            let gaps =
                inventory.gaps.iter().map(|gap| format!("\n  gap  {}", line(&gap.to_string())));
            format!(
                "  read {} of {services}{}",
                text::plural(inventory.records, "record"),
                gaps.collect::<String>()
            )
        }
        Event::Indexed { changes, .. } if !changes.is_empty() => {
            let lines: Vec<_> = changes.iter().map(|change| format!("  gap  {change}")).collect();
            lines.join("\n")
        }
        Event::Provided { result, .. } => shown(result),
        Event::Carried { note, .. } => noted(note),
        Event::Answered { answer, .. } => match answer {
            Answer::Result(result) => shown(result),
            Answer::Noted(note) => noted(note),
            Answer::Repeated { result, .. } => {
                format!("       a repeated call, answered with {result}")
            }
            Answer::Refused(reasons) | Answer::Error(reasons) => {
                format!("  !    {}", line(reasons))
            }
            Answer::Planned(_) | Answer::Notes(_) | Answer::Concluded(_) => return None,
        },
        Event::Cleared(markers) => {
            let pointers: Vec<_> = markers.iter().map(|marker| marker.result.to_string()).collect();
            format!("       cleared {}", pointers.join(", "))
        }
        Event::Compacted { through, .. } => format!("       compacted steps 1 to {through}"),
        Event::Notice(notice) => format!("  !    {}", text::one_line(notice, 400)),
        _ => return None,
    })
}
