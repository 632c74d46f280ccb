//! What a program wrote, as a result.

use std::io;

use crate::{Output, ToolError, mcp};
use cairn_commands::{Captured, Ending, Invocation};
use cairn_core::facts::Gap;
use cairn_core::text;

/// The most of a program's complaint that a gap quotes.
const REASON_CHARS: usize = 300;

pub fn not_started(invocation: &Invocation, error: &io::Error) -> String {
    let program = text::one_line(&invocation.program, 80);
    match (&invocation.directory, error.kind()) {
        (Some(gone), _) if !gone.is_dir() => {
            format!("cannot run {program} in {}, which is gone", gone.display())
        }
        (_, io::ErrorKind::NotFound) => format!("{program} is not installed, or not on PATH"),
        _ => format!("cannot run {program}: {error}"),
    }
}

/// With a view of the records, where the output holds any.
pub async fn compressed(
    source: String,
    captured: Captured,
    view_tokens: usize,
) -> Result<Output, ToolError> {
    let mine = move || {
        let output = mcp::result::output(&source, &source, written(&captured), view_tokens);
        with_ending(output, &source, &captured)
    };
    let mined = tokio::task::spawn_blocking(mine).await;
    mined.map_err(|error| ToolError(format!("the tool failed: {error}")))
}

fn written(Captured { stdout, stderr, .. }: &Captured) -> String {
    let parts = [stdout.trim_end(), stderr.trim_end()].into_iter().filter(|part| !part.is_empty());
    let written = parts.collect::<Vec<_>>().join("\n");
    if written.is_empty() { "There was no output.".to_owned() } else { written }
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
    let reason = match ending {
        // A status can be the answer: `grep` found nothing, or a unit is not running.
        Ending::Exited(_) if !stdout.trim().is_empty() || stderr.trim().is_empty() => {
            return output;
        }
        Ending::Exited(_) => format!("failed: {}", text::one_line(stderr, REASON_CHARS)),
        stopped => stopped.to_string(),
    };
    output.facts.headline = format!("{source} {reason}");
    output.facts.gaps.push(Gap { source: source.to_owned(), reason });
    output
}

#[cfg(all(test, unix))]
mod tests {
    use crate::commands::run_for_operator;

    async fn script(text: &str) -> crate::Output {
        run_for_operator(["sh", "-c", text].map(String::from).into()).await.unwrap()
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
        let missing = run_for_operator(vec!["no-such-program".to_owned()]).await.unwrap_err();
        assert_eq!(missing.0, "no-such-program is not installed, or not on PATH");
    }
}
