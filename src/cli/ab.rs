//! `cairn ab`: matched runs that differ in one lever, judged on evidence first and cost second.

use std::io::{self, Write};

use super::bench::{Bench, Cases, Selection};
use super::console::UsageError;
use super::host::Host;
use super::options::{RunOptions, Subject};
use super::trust;
use crate::lab::{CLEAR_BYTES, Case, Contrast, Expected, OPEN_QUESTION, Scorecard};
use cairn_session::{State, Task};
use cairn_telemetry::read::is_stdin;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What is wrong, for runs on --from or --session
    #[arg(conflicts_with_all = ["scenario", "cases"])]
    question: Option<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    files: Subject,
    /// Run on the question and the sources of a stored session
    #[arg(long, value_name = "ID", group = "subject")]
    session: Option<String>,
    /// The faulted service, or `none`, for runs on --from or --session
    #[arg(long, value_name = "SERVICE", conflicts_with_all = ["scenario", "cases"])]
    expect: Option<String>,
    /// What differs between the arms
    #[arg(long, value_name = "LEVER", default_value_t)]
    lever: Contrast,
    /// The same as --lever threshold
    #[arg(long, conflicts_with = "lever")]
    sweep: bool,
    /// Print one JSON object, with every run
    #[arg(long)]
    json: bool,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    options: RunOptions,
}

pub async fn run(mut args: Args) -> anyhow::Result<()> {
    let host = Host::load(args.options.clone())?;
    args.files = host.settle(args.files).await?;
    let mut base = host.settings()?;
    let contrast = if args.sweep { Contrast::Threshold } else { args.lever };
    if contrast.is_about_clearing() && base.clear_bytes == 0 && args.options.clear_bytes.is_none() {
        base.clear_bytes = CLEAR_BYTES;
    }
    let arms = contrast.arms(&base);
    let (subject, cases) = choose(&args, &host, &base.model)?;

    let mut runs = vec![Vec::new(); arms.len()];
    let work = async |bench: &Bench| {
        for case in cases {
            let case = case?;
            for (arm, runs) in arms.iter().zip(&mut runs) {
                runs.push(bench.run(&case, &arm.settings, Some(arm)).await?);
            }
        }
        Ok(())
    };
    Bench::with(&host, args.selection.keep, work).await?;

    let names = arms.into_iter().map(|arm| arm.name);
    let scorecard = Scorecard::new(&subject, contrast, names.zip(runs).collect());
    let printed = match (args.json, args.markdown) {
        (true, _) => serde_json::to_string_pretty(&scorecard)?,
        (_, true) => scorecard.markdown(),
        _ => scorecard.text(),
    };
    Ok(writeln!(io::stdout(), "{printed}")?)
}

/// The cases to run on, and a description of them.
fn choose(args: &Args, host: &Host, model: &str) -> anyhow::Result<(String, Cases)> {
    let usage = |advice: &str| Err(UsageError(advice.to_owned()).into());
    let has_own_files = !args.selection.scenario.is_empty() || args.selection.cases.is_some();
    if has_own_files && (!args.files.from.is_empty() || args.files.at.is_some()) {
        return usage(
            "--scenario and --cases bring their own files and times; leave out --from and --at",
        );
    } else if has_own_files {
        return args.selection.cases();
    } else if args.files.from.iter().any(is_stdin) {
        return usage("each arm reads the telemetry anew; save standard input to a file first");
    }
    let (subject, task) = match (&args.session, &args.question) {
        (Some(id), _) => of_session(args, host, id, model)?,
        (None, None) if args.files.from.is_empty() => {
            return usage(
                "say what to run on: --scenario gateway-timeout, --from PATH, --cases DIR or --session ID",
            );
        }
        (None, question) => {
            let question = question.as_deref().unwrap_or(OPEN_QUESTION);
            (format!("{question:?}"), host.task(question.to_owned(), &args.files)?)
        }
    };
    let expected = args.expect.as_deref().map_or(Expected::Unknown, Expected::labelled);
    let cases = args.selection.repeated(vec![Case::new(&subject, task, expected)]);
    Ok((subject, cases))
}

/// Takes the question and the sources from a session, and the model and the servers from this command.
fn of_session(args: &Args, host: &Host, id: &str, model: &str) -> anyhow::Result<(String, Task)> {
    let folder = host.store.find(id)?;
    let recorded = State::fold(&folder.entries()?).task;
    let mut task = trust::task(&folder, &recorded, model, &[]);
    task.paths.retain(|path| !is_stdin(path));
    task.paths.extend(Some(folder.data_path()).filter(|kept| kept.exists()));
    task.paths
        .extend(args.files.from.iter().map(std::path::absolute).collect::<Result<Vec<_>, _>>()?);
    task.at = args.files.start().or(task.at);
    // What the live sources gave is among the kept files.
    task.sources.clear();
    task.question = args.question.clone().unwrap_or(task.question);
    Ok((format!("the sources of session {}", folder.id()), task))
}
