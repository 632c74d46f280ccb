//! The columns between a line's time and its message: level, process, thread, logger.
//!
//! A word that could as well be the first of the message counts as a column only when something
//! unmistakable follows it, such as a level or a logger's name.

use super::words::{self, column, is_plain, is_separator, unbracket};
use super::{Header, ids};
use crate::record::Level;
use crate::scan::{self, Lanes};

/// How many columns may stand before the level, and after it.
const BEFORE_LEVEL: usize = 7;
const AFTER_LEVEL: usize = 8;
/// A longer stretch between two delimiters is the message.
const COLUMN_BYTES: usize = 80;

impl<'a> Header<'a, '_> {
    pub(super) fn columns(&mut self) {
        let delimiter = match self.rest.as_bytes() {
            [b'|', ..] | [b' ', b'|', ..] => "|",
            [b'\t', ..] => "\t",
            [b':', b':', ..] => "::",
            [b':', b'A'..=b'Z' | b'a'..=b'z', ..] if self.has_level_between(':') => ":",
            [b';', ..] if self.has_level_between(';') => ";",
            _ => "",
        };
        self.rest = self.rest.trim_ascii_start();
        if delimiter.is_empty() {
            self.rest = self.rest.strip_prefix(": ").unwrap_or(self.rest);
            if !self.dotnet() {
                self.level(BEFORE_LEVEL);
                self.origin();
            }
        } else {
            self.rest = &self.rest[if delimiter == "\t" { 0 } else { delimiter.len() }..];
            self.delimited(delimiter);
        }
    }

    fn has_level_between(&self, delimiter: char) -> bool {
        self.rest
            .split(delimiter)
            .take(BEFORE_LEVEL)
            .any(|cell| words::uppercase_level(cell).is_some())
    }

    /// `|INFO|app|1234|message`
    fn delimited(&mut self, delimiter: &str) {
        let mark = delimiter.as_bytes()[0];
        loop {
            let (cell, rest) = scan::split(self.rest, |lanes| lanes.is(mark));
            if cell.len() > COLUMN_BYTES || rest.as_bytes().get(delimiter.len() - 1) != Some(&mark)
            {
                break;
            }
            let (cell, rest) = (cell.trim_ascii(), &rest[delimiter.len()..]);
            let attributes =
                mark == b'\t' && (rest.starts_with('{') || words::split(rest).0.contains('='));
            match Level::from_word(cell.strip_suffix('.').unwrap_or(cell)) {
                Some(level) => self.record.level = level,
                None if attributes || cell.bytes().any(|byte| byte == b' ') => break,
                None if words::is_number(cell) => self.field("pid", cell),
                None => self.logger(cell),
            }
            self.rest = rest;
        }
        if self.record.level != Level::Unknown && mark != b'\t' {
            self.rest = self.rest.trim_ascii_start();
            self.origin();
        }
    }

    /// The level of a line that has no time: `INFO message`, `[warn] message`, `INFO:root:message`.
    pub(super) fn leading_level(&mut self) -> bool {
        let word = words::letters(self.rest);
        // `ALERT exited abnormally` and `LOG rotated` are sentences.
        let marked = !matches!(word, "ALERT" | "LOG") && !is_plain(word);
        marked && self.level(1)
    }

    /// Looks for the level in the next `columns` columns, and takes all of them up to it.
    pub(super) fn level(&mut self, columns: usize) -> bool {
        let (mut rest, mut plain, mut numbers) = (self.rest, 0, 0);
        for index in 0..columns {
            let (word, after) = column(rest);
            let found = marked_level(word).or_else(|| match word.as_bytes() {
                [letter] if index == 2 && numbers == 2 => Level::from_letter(*letter),
                [b'#'] if index == 0 && !self.fields.is_empty() => Some(Level::Warn),
                [b'*'] if index == 0 && !self.fields.is_empty() => Some(Level::Info),
                _ if index == 0 => opening_level(word, &rest[word.len()..]),
                _ => None,
            });
            if let Some(level) = found {
                self.record.level = level;
                self.claim(rest, after);
                if word.len() == 1 && index == 2 {
                    self.tag();
                }
                return true;
            }
            if let Some((level, logger, message)) = attached_level(word, rest) {
                self.record.level = level;
                self.claim(rest, message);
                self.logger(logger);
                return true;
            }
            // One word in small letters may name a host or a service; more are a sentence.
            if is_plain(word) && !is_separator(words::split(after).0) {
                plain += if word.starts_with(char::is_lowercase) { 1 } else { 2 };
            }
            if plain > 1 || after.is_empty() {
                break;
            }
            numbers += usize::from(words::is_number(word));
            rest = after;
        }
        false
    }

    /// The `Tag:` that follows a level of one letter.
    fn tag(&mut self) {
        if let Some((tag, message)) = self.rest.split_once(": ")
            && !tag.trim_ascii_end().contains(' ')
        {
            self.logger(tag.trim_ascii_end());
            self.rest = message;
        }
    }

    /// Takes the process, thread, logger and trace ids that follow the level.
    pub(super) fn origin(&mut self) {
        let (mut rest, mut logger, mut bracket) = (self.rest, false, false);
        for _ in 0..AFTER_LEVEL {
            let (word, mut after) = column(rest);
            let gap = rest.len() - word.len() - after.len();
            if after.is_empty() {
                return;
            }
            if is_separator(word) {
                self.claim(rest, after);
                if logger {
                    return;
                }
                bracket = false;
            } else if let Some(inside) = unbracket(word) {
                let is_thread = is_thread_or_request(inside, logger);
                if logger && !(is_thread && gap > 0) {
                    return;
                }
                if is_thread && (gap > 0 || after.starts_with(':')) {
                    self.has_read_a_number |= ids::in_bracket(inside, self.record);
                    self.claim(rest, after);
                    self.field("thread", inside);
                } else if gap > 0 && inside.contains('.') && !inside.contains(' ') {
                    self.claim(rest, after);
                    self.logger(inside);
                }
                bracket = true;
            } else if let Some(end) = ids::skip(word, after) {
                after = end;
                self.claim(rest, after);
            } else if logger {
                return;
            } else if is_logger(rest, word, after, bracket) {
                self.claim(rest, after);
                self.logger(word.strip_suffix(':').unwrap_or(word));
                if word.ends_with(':') {
                    return;
                }
                logger = true;
            } else if is_nginx_worker(word) {
                if after.starts_with('*') {
                    after = words::split(after).1;
                }
                self.claim(after, after);
                return;
            } else if !words::is_number(word) {
                return;
            }
            rest = after;
        }
    }

    /// Ends the header at `after`. The columns before `from` become the fields `pid` and `context`.
    #[inline]
    fn claim(&mut self, from: &'a str, after: &'a str) {
        let passed = &self.rest[..self.rest.len() - from.len()];
        let passed = words::trim(passed, |byte| matches!(byte, b' ' | b'-' | b'[' | b']'));
        let digits = passed.bytes().take_while(u8::is_ascii_digit).count();
        // PostgreSQL writes `[pid] user@database`.
        let (pid, context) = match passed.split_at(digits) {
            (pid, "") => (pid, ""),
            (pid, rest) if let Some(context) = rest.strip_prefix("] ") => (pid, context),
            _ => ("", passed),
        };
        self.field("pid", pid);
        self.field("context", context);
        self.rest = after;
    }

    fn logger(&mut self, name: &'a str) {
        self.field(if has_line_number(name) { "caller" } else { "logger" }, name);
    }
}

/// `ERROR`, `LOG:`, `[warn]`, `[ssl:error]`, `<info>`
#[inline]
fn marked_level(word: &str) -> Option<Level> {
    match word.as_bytes() {
        [b'[', letter, b']'] => Level::from_letter(*letter),
        [b'[', .., b']'] | [b'<', .., b'>'] => {
            let inside = word[1..word.len() - 1].trim_ascii();
            let name = inside.bytes().rev().take_while(u8::is_ascii_alphabetic).count();
            let (module, name) = inside.split_at(inside.len() - name);
            Level::from_word(name).filter(|_| module.is_empty() || module.ends_with(':'))
        }
        [b'A'..=b'Z', .., b':' | b',' | b'.'] => words::uppercase_level(&word[..word.len() - 1]),
        [b'A'..=b'Z', ..] => words::uppercase_level(word),
        // Monolog writes `channel.ERROR:`.
        [.., b'A'..=b'Z', b':'] => {
            words::uppercase_level(word[..word.len() - 1].rsplit_once('.')?.1)
        }
        _ => None,
    }
}

/// A level in small letters or with a full stop, right after the time. `error reading file` keeps
/// its first word.
fn opening_level(word: &str, after: &str) -> Option<Level> {
    let bare = word.strip_suffix([':', '.', ';']);
    let level = Level::from_word(bare.unwrap_or(word))?;
    let apart = bare.is_some() || ["  ", "\t", " [", " -"].iter().any(|gap| after.starts_with(gap));
    (apart || level < Level::Error).then_some(level)
}

/// The level, the logger and the message of Python's `ERROR:root:message` or `ERROR:message`.
/// A comma may stand for the colon. `word` is the first word of `text`.
#[inline]
fn attached_level<'a>(word: &str, text: &'a str) -> Option<(Level, &'a str, &'a str)> {
    let [b'A'..=b'Z', b'A'..=b'Z', ..] = word.as_bytes() else { return None };
    let (level, rest) = text.split_at(words::letters(word).len());
    let separator = rest.chars().next().filter(|c| matches!(c, ':' | ','))?;
    let (rest, level) = (&rest[1..], words::uppercase_level(level)?);
    let named = rest.split_once(separator).filter(|(logger, _)| !logger.contains(' '));
    let (logger, message) = named.unwrap_or(("", rest));
    Some((level, logger, message))
}

/// nginx's `29060#29060:`, a process and a thread. The connection may follow, as `*2191`.
fn is_nginx_worker(word: &str) -> bool {
    let ids = word.strip_suffix(':').and_then(|ids| ids.split_once('#'));
    ids.is_some_and(|(process, thread)| words::is_number(process) && words::is_number(thread))
}

/// Whether a bracket names a thread or a request, and is not a label such as `[Step 1]`.
fn is_thread_or_request(inside: &str, after_logger: bool) -> bool {
    if matches!(inside, "-" | "main") {
        return true;
    }
    let first = words::split(inside).0;
    let labelled = is_plain(first) && !matches!(first, "pid" | "client" | "None");
    !labelled
        && scan::until(inside.as_bytes(), Lanes::digits) < inside.len()
        && !(after_logger && scan::around(first, b'=').is_some())
}

/// Whether `word`, with which `text` starts and which `after` follows, names the code that logged.
fn is_logger(text: &str, word: &str, after: &str, after_bracket: bool) -> bool {
    let name = word.strip_suffix(':').unwrap_or(word);
    let fits = |lanes: Lanes| {
        lanes.letters()
            | lanes.within(b'-', b':')
            | lanes.within(b'#', b'$')
            | lanes.is(b'_')
            | lanes.is(b'@')
    };
    let misfit = scan::until(text.as_bytes(), |lanes| !fits(lanes));
    // Tomcat's loggers read `o.a.c.[.[/].[servlet]`.
    if misfit < name.len() && !(text[misfit..].starts_with('[') && text[..misfit].ends_with('.')) {
        return false;
    }
    let last = name.bytes().rposition(|byte| matches!(byte, b'.' | b':'));
    let (dotted, last) = (last.is_some(), &name[last.map_or(0, |at| at + 1)..]);
    if !name.bytes().any(|byte| byte.is_ascii_alphabetic())
        || name.starts_with('/')
        || last.is_empty()
        || last.ends_with("Exception")
        || last.ends_with("Error")
    {
        return false;
    }
    let gap = text.len() - word.len() - after.len();
    // In `app:Payment declined`, a message follows the colon without a space.
    let before_last = &name[..name.len() - last.len()];
    let ends_in_message =
        before_last.ends_with(':') && !before_last.ends_with("::") && is_plain(last);
    let capital = last.starts_with(|c: char| c.is_ascii_uppercase());
    let separated = || match after.as_bytes() {
        [b'-' | b':' | b'|' | b'>', b' ', ..] => true,
        [b'*', ..] => words::split(after).1.starts_with("- "),
        _ => false,
    };
    if dotted {
        let class = !ends_in_message
            && (capital || (after_bracket && name.bytes().any(|b| b.is_ascii_uppercase())));
        class
            || word.ends_with(':')
            || after.starts_with('[')
            || separated()
            || has_line_number(name)
    } else {
        !word.ends_with(':') && (capital || after_bracket) && (gap > 2 || separated())
    }
}

/// `OrderService#365`, `server.go:128`, but not `db.internal:5432`.
fn has_line_number(name: &str) -> bool {
    let digits = name.bytes().rev().take_while(u8::is_ascii_digit).count();
    let stem = &name[..name.len() - digits];
    let in_file = || {
        let ending = stem.strip_suffix(':').and_then(|file| file.rsplit_once('.'));
        matches!(
            ending,
            Some((_, "go" | "py" | "rs" | "java" | "js" | "ts" | "rb" | "c" | "cc" | "cpp"))
        )
    };
    digits > 0 && (stem.ends_with('#') || in_file())
}
