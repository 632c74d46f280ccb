//! A verdict in the transcript: its cause, chain, fix and next step, on one screen.

use ratatui::style::Style;

use super::transcript::lines;
use crate::tui::theme::Theme;
use crate::tui::widgets::rows::{Row, hung, row, span, spread};
use cairn_session::{Confidence, Verdict};

const WHOLE: usize = usize::MAX;
/// Without an accepted verdict, the symptom is the operator's own question.
const SYMPTOM_ROWS: usize = 6;

/// What gives way where the screen is small. The cause, the fix and the next steps never do.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fit {
    Roomy,
    NoBlankRows,
    /// A chain ends in the symptom, and so can stand for it.
    NoSymptom,
    /// The chain loses so many rows, from its end. Each link keeps one.
    Cut(usize),
}

/// The fullest form that has at most `height` rows, or else the shortest.
pub fn card(verdict: &Verdict, width: usize, height: usize, theme: &Theme) -> Vec<Row> {
    let lay_out = |fit| lay_out(verdict, width.saturating_sub(2), fit, theme);
    let mut whole = [Fit::Roomy, Fit::NoBlankRows, Fit::NoSymptom].into_iter().map(lay_out);
    let rows = whole.find(|rows| rows.len() <= height);
    let rows = rows.unwrap_or_else(|| lay_out(Fit::Cut(lay_out(Fit::NoSymptom).len() - height)));
    ruled(rows, theme)
}

fn lay_out(verdict: &Verdict, width: usize, fit: Fit, theme: &Theme) -> Vec<Row> {
    let suspect = verdict.suspects.first().map_or("no suspect".to_owned(), ToString::to_string);
    let sure = if verdict.confidence == Confidence::Undetermined { theme.warn } else { theme.good };
    let title = row([span("Verdict  ", theme.accent), span(suspect, theme.title)]);
    let part = |mark: &str, text: &str, style: Style, most: usize| {
        hung(span(mark, theme.accent).into(), lines(text, style), width, most)
    };
    let mut cause = part("", &verdict.cause, theme.title, WHOLE);
    if fit < Fit::NoSymptom || verdict.chain.is_empty() {
        cause.extend(part("", &format!("Symptom: {}", verdict.symptom), theme.dim, SYMPTOM_ROWS));
    }
    let mut excess = if let Fit::Cut(rows) = fit { rows } else { 0 };
    let mut chain = Vec::new();
    for (index, link) in links(verdict).collect::<Vec<_>>().iter().enumerate().rev() {
        let rows = |most| part(&format!("{}. ", index + 1), link, Style::new(), most);
        let whole = rows(WHOLE).len();
        let cut = excess.min(whole.saturating_sub(1));
        excess -= cut;
        chain.splice(0..0, rows(whole - cut));
    }
    let fix = verdict.fix.iter().map(|fix| ("Fix   ", fix));
    let advice = fix.chain(verdict.next.iter().map(|step| ("Next  ", step)));
    let advice = advice.flat_map(|(mark, text)| part(mark, text, Style::new(), WHOLE));

    let mut rows = vec![spread(title, span(verdict.confidence.to_string(), sure).into(), width)];
    for passage in [cause, chain, advice.collect()].into_iter().filter(|rows| !rows.is_empty()) {
        rows.extend((fit == Fit::Roomy).then(Row::default));
        rows.extend(passage);
    }
    rows.extend((fit == Fit::Roomy).then(Row::default));
    rows
}

/// An error travels up a chain unchanged, and is quoted only once.
fn links(verdict: &Verdict) -> impl Iterator<Item = String> {
    let mut last_error = None;
    verdict.chain.iter().map(move |link| {
        let (finding, error) = link.finding.split_once(", saying ").unzip();
        let is_same = std::mem::replace(&mut last_error, error) == error;
        match finding.filter(|_| is_same) {
            Some(finding) => format!("{}: {finding}, with the same error", link.entity),
            None => link.to_string(),
        }
    })
}

pub fn ruled(rows: Vec<Row>, theme: &Theme) -> Vec<Row> {
    rows.into_iter()
        .map(|row| [span("┃ ", theme.accent)].into_iter().chain(row).collect())
        .collect()
}
