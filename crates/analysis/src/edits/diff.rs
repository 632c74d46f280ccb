//! The changed lines of a unified diff, each beside the line that it replaces.

use super::Source;

/// Longer lines are generated: bundles, hashes, embedded files.
const LINE_BYTES: usize = 400;
/// In a longer run of changed lines a file was rewritten, and no line replaces another.
const RUN_LINES: usize = 100;
/// Folders and words of a file's name that mark what never runs in production.
const NOT_DEPLOYED: [&str; 11] = [
    "doc", "docs", "test", "tests", "testdata", "example", "examples", "github", "ci", "md", "rst",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line<'a> {
    pub file: &'a str,
    /// The keys and the section that it stands under, as far as the diff shows them.
    pub parents: Vec<&'a str>,
    pub before: Option<&'a str>,
    pub after: Option<&'a str>,
    pub is_in_new_file: bool,
}

/// Without comments, nor a repository's documents and tests.
pub fn changed_lines(diff: &str, source: Source) -> Vec<Line<'_>> {
    let (mut found, mut file, mut is_in_new_file) = (Vec::new(), "", false);
    let (mut is_header, mut above, mut run) = (true, Vec::new(), Vec::new());
    for line in diff.lines().chain([""]) {
        if !is_header && line.starts_with(['+', '-', '\\']) {
            run.extend(
                line.split_at_checked(1).filter(|(sign, text)| *sign != "\\" && is_code(text)),
            );
            continue;
        }
        if source != Source::Git || is_deployed(file) {
            found.extend(paired(&run).into_iter().map(|(before, after)| Line {
                file,
                parents: parents(&above, after.or(before).unwrap_or_default()),
                before: before.map(str::trim),
                after: after.map(str::trim),
                is_in_new_file,
            }));
        }
        above.extend(run.drain(..).filter(|(sign, _)| *sign == "+").map(|(_, text)| text));
        if line.starts_with("diff ") {
            (is_header, is_in_new_file) = (true, false);
        } else if let Some(hunk) = line.strip_prefix("@@") {
            is_header = false;
            above = Vec::from_iter(hunk.split_once("@@ ").map(|(_, heading)| heading));
        } else if !is_header {
            above.extend(line.strip_prefix(' '));
        } else if let Some(path) = line.strip_prefix("--- a/").or(line.strip_prefix("+++ b/")) {
            file = path.trim_end();
        } else {
            is_in_new_file |= line == "--- /dev/null";
        }
    }
    found
}

fn is_deployed(file: &str) -> bool {
    let mut words = file.split(['/', '.', '_', '-']);
    !words.any(|word| NOT_DEPLOYED.iter().any(|other| word.eq_ignore_ascii_case(other)))
}

fn is_code(line: &str) -> bool {
    let line = line.trim_start();
    let is_comment =
        ["#", "//", "/*", "* ", "-- ", ";", "<!--"].iter().any(|s| line.starts_with(s));
    !line.is_empty() && line.len() <= LINE_BYTES && (!is_comment || line.starts_with("#define"))
}

/// Each added line with the removed one that starts most like it. Lines that only moved are left out.
fn paired<'a>(run: &[(&str, &'a str)]) -> Vec<(Option<&'a str>, Option<&'a str>)> {
    if run.len() > 2 * RUN_LINES {
        return Vec::new();
    }
    let side = |own: &str| -> Vec<&'a str> {
        let is_moved =
            |text: &str| run.iter().any(|(s, other)| *s != own && other.trim() == text.trim());
        run.iter().filter(|(sign, text)| *sign == own && !is_moved(text)).map(|one| one.1).collect()
    };
    let (mut removed, added) = (side("-"), side("+"));
    let shared = |a: &str, b: &str| {
        a.trim().bytes().zip(b.trim().bytes()).take_while(|(a, b)| a == b).count()
    };
    let mut pairs = Vec::new();
    for &line in &added {
        let is_its = |old: &str| {
            shared(old, line) > 0
                && added.iter().all(|other| shared(old, other) <= shared(old, line))
        };
        let candidates = (0..removed.len()).filter(|&at| is_its(removed[at]));
        let old = candidates.max_by_key(|&at| shared(removed[at], line));
        pairs.push((old.map(|at| removed.remove(at)), Some(line)));
    }
    pairs.extend(removed.into_iter().map(|old| (Some(old), None)));
    pairs
}

fn parents<'a>(above: &[&'a str], line: &str) -> Vec<&'a str> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let (mut found, mut depth) = (Vec::new(), indent(line));
    for other in above.iter().rev().take(RUN_LINES).filter(|other| is_code(other)) {
        if other.starts_with('[') {
            found.push(other.trim());
            break;
        }
        // A function's name says little about each line of its body.
        if indent(other) < depth && !other.contains('(') {
            found.push(other.trim());
        }
        depth = depth.min(indent(other));
    }
    found
}
