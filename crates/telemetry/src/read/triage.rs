//! Tells a document from telemetry. What is in doubt is a log, since a log may have any form.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::structured;
use crate::time::Calendar;
use cairn_core::text;

const LOG_ENDINGS: [&str; 5] = ["log", "out", "err", "jsonl", "ndjson"];
/// Endings and whole names of notes, configs, diffs and source code.
const DOCUMENT_ENDINGS: &str = "md markdown rst adoc html xml yaml yml toml ini conf cfg cnf \
    config properties env tf tfvars hcl tpl j2 diff patch sql sh bash ps1 py rb js ts tsx go \
    rs java kt scala cs c h cc cpp php lua proto readme dockerfile makefile";
/// The lines by which a text is judged.
const SAMPLE_LINES: usize = 200;

/// Whether the file with this name and this start is a document.
pub fn is_document(path: &Path, head: &str) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let ending = name.trim_end_matches(".gz").rsplit('.').next().unwrap_or_default();
    let head = head.trim_start_matches('\u{feff}').trim();
    // A file that is one fenced block was pasted, and its content says what it is.
    let is_pasted = head.starts_with("```") && head.matches("```").count() <= 2;
    if name.split('.').skip(1).any(|part| LOG_ENDINGS.contains(&part)) && ending != "md" {
        return false;
    }
    // The Collector's output is often named after its format, like a schema.
    if ending == "proto" && head.starts_with('{') {
        return false;
    }
    if !is_pasted && DOCUMENT_ENDINGS.split(' ').any(|known| known == ending) {
        return true;
    }
    if let Some(is_telemetry) = structured::is_telemetry(head, Calendar::ANY) {
        return !is_telemetry;
    }
    let lines = head.lines().filter(|line| !line.trim().is_empty() && !structured::is_fence(line));
    let lines: Vec<&str> = lines.take(SAMPLE_LINES).collect();
    !lines.is_empty() && reads_as_document(&lines)
}

fn reads_as_document(lines: &[&str]) -> bool {
    static MARKED: LazyLock<Regex> = LazyLock::new(|| {
        // A diff, a script, XML, or the ruled table of a database's shell.
        text::pattern(
            r"^(?:diff --git |@@ -[0-9]|#!/|<\?xml|[-+]*--\+--[-+]*\s*$|\([0-9]+ rows?\))",
        )
    });
    static CRASH: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(r"^(?:Traceback \(|\s+at \S+ ?\(|goroutine [0-9]|panic: |thread '.*panicked)")
    });
    static HEADED: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(concat!(
            r"[0-9]:[0-9]{2}:[0-9]{2}|^\[?[0-9]{10}|(?-u:\b(?:INFO|WARN|WARNING|ERROR|FATAL|DEBUG)\b)",
            r"|(?i:^\[?(?:info|warn|warning|error|fatal)[:\]] \S+ )|(?:^| )(?:level|msg)=",
        ))
    });
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(concat!(
            r"^\s*(?:[#;]|\[[\w. -]+\]\s*$|//|- |---|(?:export )?[\w./-]+\s*(?:=\s*[^=]*|:(?:\s+\S+){0,2}\s*)$)",
            r"|[;{}]\s*$",
        ))
    });
    let share = |pattern: &Regex| {
        lines.iter().filter(|line| pattern.is_match(line)).count() as f64 / lines.len() as f64
    };
    let is_markdown =
        lines[0].starts_with("# ") && lines.iter().any(|line| line.starts_with("## "));
    if share(&HEADED) >= 0.5 {
        return lines.iter().take(5).any(|line| MARKED.is_match(line));
    }
    if is_markdown || lines.iter().take(10).any(|line| MARKED.is_match(line)) {
        return true;
    }
    let is_log = share(&CRASH) > 0.0 || share(&HEADED) >= 0.25;
    let openings: HashSet<_> = lines.iter().map(|line| text::prefix(line, 16)).collect();
    let repeats = openings.len() * 2 < lines.len();
    !is_log && (is_table(lines) || !repeats && (share(&SETTING) >= 0.8 || is_prose(lines)))
}

/// A header of short titles, and as many cells in each row.
fn is_table(lines: &[&str]) -> bool {
    let [header, rows @ ..] = lines else { return false };
    let is_title = |cell: &str| {
        let cell = cell.trim_matches([' ', '"']);
        cell.starts_with(char::is_alphabetic) && cell.split(' ').count() <= 3 && !cell.contains('=')
    };
    let separated = [',', '\t', ';', '|'].into_iter().any(|separator| {
        let cells = header.split(separator).count();
        let fitting = rows.iter().filter(|row| row.split(separator).count() >= cells).count();
        cells > 1 && header.split(separator).all(is_title) && fitting * 10 >= rows.len() * 9
    });
    let aligned = header.contains("  ") && header.split_whitespace().count() > 2;
    let aligned =
        aligned && !header.contains(char::is_lowercase) && header.starts_with(char::is_alphabetic);
    rows.first().is_some_and(|first| first != header) && (separated || aligned)
}

/// People write whole sentences with articles and pronouns, and programs leave those out.
fn is_prose(lines: &[&str]) -> bool {
    const FUNCTION_WORDS: &str = "a an the i we you it they our this that is are was were has have \
        had and but or if so of in on at after before when";
    const FEWEST_WORDS: usize = 10;
    let words: Vec<&str> = lines.iter().flat_map(|line| line.split_whitespace()).collect();
    let is_function = |word: &str| FUNCTION_WORDS.split(' ').any(|w| w.eq_ignore_ascii_case(word));
    let function_words = words.iter().filter(|word| is_function(word)).count();
    let sentences = words.iter().filter(|word| word.ends_with(['.', '?', '!'])).count();
    words.len() >= FEWEST_WORDS && function_words * 5 >= words.len() && sentences * 4 >= lines.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_configs_diffs_code_and_query_results_are_documents() {
        for (name, text) in [
            ("NOTES.md", "2025-03-04 14:00:00 ERROR seen in the ticket\n"),
            ("values.yaml", "level: ERROR\n"),
            (
                "notes.txt",
                "We think the cache failed after the deploy.\nIt was slow before that.\n",
            ),
            ("settings", "[pool]\n; per worker\nsize = 10\ntimeout = 30s\n"),
            ("values.txt", "image:\n  tag: v2\nports:\n  - 80\n"),
            ("change.txt", "diff --git a/x b/x\n@@ -1 +1 @@\n-a\n+log(ERROR)\n"),
            ("main", "int main() {\n  return 1;\n}\n"),
            (
                "locks.txt",
                " pid | since\n-----+---------\n 7 | 14:00:01\n 8 | 14:00:02\n(2 rows)\n",
            ),
            ("owners.csv", "service,team\ncart,shop\n"),
            ("top.txt", "NAME   CPU   MEMORY\ncart   5m    20Mi\n"),
            ("flags.json", "{\n  \"retries\": 3,\n  \"date\": \"2025-03-04\"\n}"),
            ("flags.json", r#"{"retries": 3}"#),
            ("hosts.json", r#"[{"name": "a"}, {"name": "b"}]"#),
        ] {
            assert!(is_document(Path::new(name), text), "{name}: {text}");
        }
    }

    #[test]
    fn logs_without_times_crashes_and_empty_replies_are_telemetry() {
        for (name, text) in [
            ("worker.log.1", "size = 10\n"),
            ("worker.txt", "starting worker\nconnected to queue\nlost the connection\n"),
            ("worker.txt", "INFO: up\nERROR: down\n"),
            ("worker.txt", "job=7 state=done\njob=8 state=failed\n"),
            (
                "crash.txt",
                "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'a'\n",
            ),
            ("pasted.md", "```\n2025-03-04 14:00:00 ERROR down\n```\n"),
            ("export.csv", "level,message\nerror,down\n"),
            ("export.csv", "created,what\n2025-03-04 14:00:00,down\n"),
            ("lines.json", "{\"job\": 7}\n{\"job\": 8}\n"),
            ("one.json", "{\n  \"level\": \"error\",\n  \"msg\": \"down\"\n}"),
            ("reply.json", r#"{"status": "success", "data": {"result": []}}"#),
            ("empty.txt", ""),
        ] {
            assert!(!is_document(Path::new(name), text), "{name}: {text}");
        }
    }
}
