//! `cairn patterns`: the templates of some files, with no session and no index.

mod survey;
mod table;
mod timeline;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::bail;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::cli::console::say;
use cairn_core::text;
use cairn_telemetry::mine::{Grouping, Templates};
use cairn_telemetry::read::{self, Cause, Input};
use survey::{Survey, id};
use timeline::Timeline;

/// A bar that shows for less than this is only a flicker.
const PATIENCE: Duration = Duration::from_millis(400);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files, folders, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// How readily different messages share a template
    #[arg(long, value_enum, default_value_t)]
    grouping: Grouping,
    /// Print one JSON object with every template
    #[arg(long, conflicts_with = "assign")]
    json: bool,
    /// Print a line for each record: its place, a tab, and its template's id
    #[arg(long)]
    assign: bool,
    /// Do not cut long templates to the width of the terminal
    #[arg(long)]
    wide: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (inputs, errors) = read::inputs(&args.paths);
    let missing = errors.iter().filter(|error| matches!(error.cause, Cause::Missing)).count();
    let mut survey = Survey::new(args.assign);
    survey.complaints.extend(errors.iter().map(ToString::to_string));
    read_all(&inputs, &mut survey);
    if survey.records == 0 && !survey.complaints.is_empty() {
        bail!("{}", survey.complaints.join("\ncairn: "));
    }
    let printed = print(args, &inputs, &survey);
    // After the table, where they are seen, and also when the pipe has closed.
    survey.complaints.iter().for_each(|complaint| say(&format!("cairn: {complaint}")));
    if survey.records == 0 && survey.has_metrics {
        say("cairn: metrics have no templates; see them with `cairn tool metrics --from PATH`");
    }
    if missing > 0 {
        bail!("the templates leave out {}", text::plural(missing as u64, "missing path"));
    }
    Ok(printed?)
}

fn read_all(inputs: &[Input], survey: &mut Survey) {
    let (started, progress, mut bar) = (Instant::now(), AtomicU64::new(0), None);
    let watched = io::stderr().is_terminal();
    for (number, input) in inputs.iter().enumerate() {
        survey.read(number, input, &progress, || {
            if watched && started.elapsed() > PATIENCE {
                bar.get_or_insert_with(|| progress_bar(inputs))
                    .set_position(progress.load(Relaxed));
            }
        });
    }
    bar.inspect(ProgressBar::finish_and_clear);
}

fn progress_bar(inputs: &[Input]) -> ProgressBar {
    let (bar, template) = match inputs.iter().map(Input::size).sum() {
        Some(total) => {
            (ProgressBar::new(total), "{wide_bar} {decimal_bytes} of {decimal_total_bytes}")
        }
        None => (ProgressBar::no_length(), "{spinner} {decimal_bytes}"),
    };
    bar.with_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
    )
}

fn print(args: &Args, inputs: &[Input], survey: &Survey) -> io::Result<()> {
    let templates = survey.miner.templates(args.grouping);
    let mut out = BufWriter::new(io::stdout().lock());
    if args.assign {
        assignments(inputs, survey, &templates, &mut out)?;
    } else if args.json {
        serde_json::to_writer(&mut out, &Report::new(survey, &templates))?;
        writeln!(out)?;
    } else {
        let cut = io::stdout().is_terminal() && !args.wide;
        let width =
            cut.then(crossterm::terminal::size).and_then(Result::ok).map(|(width, _)| width.into());
        let coloured = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        table::write(survey, &templates, table::TableStyle { width, coloured }, &mut out)?;
    }
    out.flush()
}

fn assignments(
    inputs: &[Input],
    survey: &Survey,
    templates: &Templates,
    out: &mut impl Write,
) -> io::Result<()> {
    let ids: Vec<_> = (0..templates.all().len()).map(id).collect();
    let names: Vec<_> =
        inputs.iter().map(|input| text::one_line(&input.name, usize::MAX)).collect();
    for record in survey.assigned.iter().flatten() {
        write!(out, "{}:{}", names[record.input as usize], record.line)?;
        if record.item > 0 {
            write!(out, ".{}", record.item)?;
        }
        writeln!(out, "\t{}", ids[templates.of(record.shape)])?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Report<'a> {
    records: u64,
    #[serde(flatten)]
    period: Period,
    templates: Vec<Entry<'a>>,
    problems: &'a [String],
}

#[derive(Serialize)]
struct Entry<'a> {
    id: String,
    template: &'a str,
    count: u64,
    level: Option<&'static str>,
    #[serde(flatten)]
    period: Period,
    example: &'a str,
}

#[derive(Serialize)]
struct Period {
    from: Option<String>,
    to: Option<String>,
}

impl Period {
    fn of<'a>(timelines: impl IntoIterator<Item = &'a Timeline>) -> Self {
        let (from, to) = timeline::period(timelines)
            .map(|(from, to)| (from.to_string(), to.to_string()))
            .unzip();
        Self { from, to }
    }
}

impl<'a> Report<'a> {
    fn new(survey: &'a Survey, templates: &'a Templates) -> Self {
        let entries = templates.all().iter().zip(survey.timelines_of(templates)).enumerate();
        let entries = entries.map(|(position, (template, timelines))| Entry {
            id: id(position),
            template: &template.text,
            count: template.count,
            level: table::level_name(template.level),
            period: Period::of(timelines),
            example: &template.example,
        });
        Self {
            records: survey.records,
            period: Period::of(&survey.timelines),
            templates: entries.collect(),
            problems: &survey.complaints,
        }
    }
}
