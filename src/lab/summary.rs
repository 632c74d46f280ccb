//! One comparison of clearing off and on, in words for someone who has not read the manual.

use super::Trial;
use cairn_core::text;

pub fn in_plain_words(off: &Trial, on: &Trial) -> String {
    let found = |run: &Trial| run.suspects.first().filter(|_| run.names_a_cause()).cloned();
    let cause = match (found(off), found(on)) {
        (None, None) => "Neither run found a cause".to_owned(),
        (Some(off), Some(on)) if off == on => format!("Both runs found the same cause, {on}"),
        (off, on) => {
            let [off, on] = [off, on].map(|name| name.unwrap_or("nothing".to_owned()));
            format!("The runs disagree: without clearing it is {off}, and with it {on}")
        }
    };
    if on.clears == 0 {
        return format!("{cause}, and no result was large enough to clear.");
    }
    let [sent_off, sent_on] = [off, on].map(|run| run.usage.input_tokens as f64);
    let (text, bill) = (sent_on / sent_off - 1.0, on.cost() / off.cost() - 1.0);
    let change = |share: f64| {
        format!("{:.0}% {}", 100.0 * share.abs(), if share > 0.0 { "more" } else { "less" })
    };
    let mut words = format!(
        "{cause}; the run with clearing, which puts old results away once it has notes on them, \
         read {} text in its {} and would cost {}.",
        change(text),
        text::plural(on.steps.into(), "step"),
        change(bill),
    );
    if text < bill.min(0.0) {
        words += "\nThe cost gains less than the text, because a model's server charges little \
                  for text that it has just seen. The gain grows with the length of a run.";
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::Expected;
    use cairn_session::{Confidence, Usage};

    fn run(suspect: &str, clears: u32, input_tokens: u64) -> Trial {
        Trial {
            confidence: Confidence::Probable,
            suspects: vec![suspect.into()],
            clears,
            usage: Usage { input_tokens, ..Usage::default() },
            ..Trial::of(&[], &Expected::Unknown, None)
        }
    }

    #[test]
    fn the_words_follow_the_figures_also_where_clearing_lost() {
        let said = |on| in_plain_words(&run("db", 0, 1_000), &on);
        let won = said(run("db", 3, 700));
        assert!(won.contains("same cause, db") && won.contains("read 30% less text"), "{won}");
        let lost = said(run("gateway", 3, 1_100));
        assert!(
            lost.starts_with("The runs disagree") && lost.ends_with("cost 10% more."),
            "{lost}"
        );
        assert!(said(run("db", 0, 1_000)).ends_with("large enough to clear."));
    }
}
