//! Answers in prose: to a follow-up after the verdict, and to the probe that offers only notes.

use super::agenda::{self, Phase, Stage};
use super::case::Case;
use super::look::{Look, View};
use super::memory::{Memory, Note};
use super::verdict;
use cairn_core::text;
use cairn_session::ResultId;

/// The title of the note that holds the conclusion.
pub const CONCLUSION: &str = "Conclusion";

const NEEDS_A_MODEL: &str = "That question needs a model: name one with --model. I follow fixed \
    rules, and can answer `why?`, `why not SERVICE?`, `show SERVICE`, `show r7` and `what next?`.";

/// The looks that an answer needs.
pub fn stages(memory: &Memory, question: &str) -> Vec<Stage> {
    let stage = |why: String, looks: Vec<Look>| Stage::new(Phase::Conclude, why, looks);
    let of_service = |service: String| match asks_to_see(question) {
        true => {
            stage(format!("I fetch what there is of {service}."), shown(memory, question, &service))
        }
        false => stage(
            format!("I look at {service} before I answer."),
            agenda::examine(memory, &service),
        ),
    };
    let pointed = pointer(question).map(|look| stage("I bring it back.".to_owned(), vec![look]));
    pointed.into_iter().chain(agenda::named(memory, question).into_iter().map(of_service)).collect()
}

pub fn answer(memory: &Memory, case: &Case, question: &str) -> String {
    let noted = |look: &Look| memory.note(look).map(cited);
    let about = |service: &String| {
        if asks_to_see(question) {
            return shown(memory, question, service)
                .iter()
                .filter_map(noted)
                .collect::<Vec<_>>()
                .join("\n\n");
        }
        let opinion = match case.culprit() {
            Some(culprit) if culprit.service == *service => {
                return verdict::write(memory, case).cause;
            }
            Some(culprit) => format!(
                "{} The case against {} is stronger: {}.",
                verdict::standing(memory, case, service),
                culprit.service,
                culprit.signs.first().map_or("see the verdict", |sign| &sign.text),
            ),
            None => verdict::standing(memory, case, service),
        };
        let own = agenda::examine(memory, service).last().and_then(noted);
        [opinion].into_iter().chain(own).collect::<Vec<_>>().join("\n\n")
    };
    let pointed = pointer(question).as_ref().and_then(noted);
    let parts: Vec<_> =
        pointed.into_iter().chain(agenda::named(memory, question).iter().map(about)).collect();
    let plain = question.trim().trim_end_matches('?').to_lowercase();
    match plain.as_str() {
        _ if !parts.is_empty() => parts.join("\n\n"),
        "why" => verdict::write(memory, case).cause,
        "next" | "what next" | "what now" => verdict::write(memory, case).next.join("\n"),
        _ if plain.starts_with("why not ") || asks_to_see(question) => {
            format!("I know no service or result by that name. {NEEDS_A_MODEL}")
        }
        _ => NEEDS_A_MODEL.to_owned(),
    }
}

fn cited(note: &Note) -> String {
    note.result.map_or(note.text.clone(), |id| format!("[{id}] {}", note.text))
}

fn asks_to_see(question: &str) -> bool {
    ["show", "open", "list"].iter().any(|verb| text::mentions(question, verb))
}

/// The views of a service that a question asks for; if it does not say, the usual three.
fn shown(memory: &Memory, question: &str, service: &str) -> Vec<Look> {
    let is_asked = |view: &View| text::mentions(question, view.signal());
    let mut views: Vec<_> = View::ALL.into_iter().filter(is_asked).collect();
    if views.is_empty() {
        views = vec![View::Logs, View::Edges, View::Metrics];
    }
    let looks = views.into_iter().map(|view| view.of(service));
    looks.filter(|look| agenda::is_possible(memory, look)).collect()
}

fn pointer(question: &str) -> Option<Look> {
    let mut words = question.split_whitespace().map(|word| word.trim_end_matches(['?', '.', ',']));
    let found = words.find(|word| {
        word.parse::<ResultId>().is_ok() || word.starts_with('f') && word.contains('~')
    });
    found.map(|word| Look::Pointer(word.to_owned()))
}

/// Symptom and cause, from nothing but the notes.
pub fn restate(notes: &[Note]) -> String {
    let titled = |title: &str| notes.iter().rfind(|note| note.is_titled(title));
    match (titled(CONCLUSION), titled(&Look::Changes.title())) {
        (Some(conclusion), _) => conclusion.gist().to_owned(),
        (_, Some(changes)) => format!("The notes reach no conclusion. {}", changes.text),
        _ => "The notes hold neither a symptom nor a cause.".to_owned(),
    }
}
