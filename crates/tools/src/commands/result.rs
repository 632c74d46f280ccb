//! What a program wrote, as a result.

use std::future::pending;
use std::io;

use crate::masking::masked;
use crate::{Output, ToolError, mcp};
use cairn_commands::{Captured, Ending, Invocation};
use cairn_core::facts::{Facts, Gap};
use cairn_core::text;

use cairn_session::Origin;

/// The most of a program's complaint that a gap quotes.
const REASON_CHARS: usize = 300;

pub fn not_started(invocation: &Invocation, error: &io::Error) -> String {
    let program = text::one_line(&invocation.program, 80);
    match (&invocation.directory, error.kind()) {
        (Some(gone), _) if !gone.is_dir() => {
            format!("cannot run {program} in {}, which is no folder", gone.display())
        }
        (_, io::ErrorKind::NotFound) => format!("{program} is not installed, or not on PATH"),
        _ => format!("cannot run {program}: {error}"),
    }
}

/// A program that cannot be started is a gap, like any source that fails.
pub async fn capture(source: &str, invocation: &Invocation) -> Result<Captured, Gap> {
    let gap = |error| Gap { source: source.to_owned(), reason: not_started(invocation, &error) };
    invocation.run(pending()).await.map_err(gap)
}

/// Runs a program for its result.
pub async fn of(
    source: &str,
    invocation: &Invocation,
    view_tokens: Option<usize>,
) -> Result<Output, ToolError> {
    match capture(source, invocation).await {
        Ok(captured) => output(source.to_owned(), captured, view_tokens).await,
        Err(gap) => Ok(failure(gap)),
    }
}

pub fn failure(gap: Gap) -> Output {
    let body = format!("Gap: {gap}");
    plain(body, Facts { headline: gap.reason.clone(), gaps: vec![gap], ..Facts::default() })
}

pub fn plain(body: String, facts: Facts) -> Output {
    Output { origin: Origin::External, body, view: None, facts }
}

/// With `view_tokens`, any records in the output get a view.
pub async fn output(
    source: String,
    captured: Captured,
    view_tokens: Option<usize>,
) -> Result<Output, ToolError> {
    let read = move || {
        let body = written(&captured);
        let output = match view_tokens {
            Some(tokens) => mcp::result::output(&source, &source, &body, tokens),
            None => {
                let lines = text::plural(body.lines().count() as u64, "line");
                plain(
                    masked(&body),
                    Facts { headline: format!("{lines} from {source}"), ..Facts::default() },
                )
            }
        };
        with_ending(output, &source, &captured)
    };
    let output = tokio::task::spawn_blocking(read).await;
    output.map_err(|error| ToolError(format!("the tool failed: {error}")))
}

fn written(Captured { stdout, stderr, .. }: &Captured) -> String {
    let parts = [stdout.trim_end(), stderr.trim_end()].into_iter().filter(|part| !part.is_empty());
    let written = parts.collect::<Vec<_>>().join("\n");
    if written.is_empty() { "There was no output.".to_owned() } else { written }
}

/// What a program that did not succeed leaves unseen.
pub fn gap(source: &str, Captured { stderr, ending, .. }: &Captured) -> Gap {
    let reason = match ending {
        Ending::Exited(_) if !stderr.trim().is_empty() => {
            format!("failed: {}", text::one_line(stderr, REASON_CHARS))
        }
        _ => ending.to_string(),
    };
    Gap { source: source.to_owned(), reason }
}

/// Says how the program ended in the first line, which no excerpt leaves out.
fn with_ending(mut output: Output, source: &str, captured: &Captured) -> Output {
    let Captured { stdout, stderr, ending } = captured;
    if ending.is_success() {
        return output;
    }
    let notice = format!("{source} {ending}.\n");
    for text in output.view.iter_mut().chain([&mut output.body]) {
        text.insert_str(0, &notice);
    }
    // A status can be the answer: `grep` found nothing, or a unit is not running.
    let has_answered = !stdout.trim().is_empty() || stderr.trim().is_empty();
    if !(matches!(ending, Ending::Exited(_)) && has_answered) {
        let gap = gap(source, captured);
        output.facts.headline = format!("{source} {}", gap.reason);
        output.facts.gaps.push(gap);
    }
    output
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use crate::commands::run_for_operator;

    async fn script(text: &str) -> crate::Output {
        run_for_operator(["sh", "-c", text].map(String::from).into(), std::future::pending())
            .await
            .unwrap()
    }

    #[tokio::test]
    async fn a_long_log_is_kept_whole_and_shown_as_templates() {
        let output = script("seq -f '2025-03-04T14:00:00Z ERROR job %g failed' 500").await;
        assert_eq!(output.body.lines().count(), 500);
        assert!(output.view.unwrap().contains("500"));
    }

    #[tokio::test]
    async fn a_failure_is_a_gap_and_a_status_with_an_answer_is_not() {
        let failed = script("echo refused >&2; exit 2").await;
        assert_eq!(failed.facts.gaps[0].to_string(), "sh: failed: refused");
        let answered = script("echo inactive; exit 3").await;
        assert_eq!(answered.body, "sh ended with exit status: 3.\ninactive");
        assert!(answered.facts.gaps.is_empty());
        let missing = run_for_operator(vec!["no-such-program".to_owned()], std::future::pending())
            .await
            .unwrap_err();
        assert_eq!(missing.0, "no-such-program is not installed, or not on PATH");
    }
}
