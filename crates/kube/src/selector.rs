//! Label selectors, node selector terms and tolerations: what each matches, and how it is written.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelector, Taint, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::{list, text};

pub type Labels = BTreeMap<String, String>;

pub fn has_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

pub fn matches(selector: &LabelSelector, labels: &Labels) -> bool {
    selector.match_labels.as_ref().is_none_or(|wanted| has_all(labels, wanted))
        && list(&selector.match_expressions)
            .iter()
            .all(|term| holds(labels.get(&term.key), &term.operator, list(&term.values)))
}

pub fn matches_node(selector: &NodeSelector, name: &str, labels: &Labels) -> bool {
    let name = name.to_owned();
    selector.node_selector_terms.iter().any(|term| {
        let (on_labels, on_name) = (list(&term.match_expressions), list(&term.match_fields));
        on_labels.iter().all(|on| holds(labels.get(&on.key), &on.operator, list(&on.values)))
            && on_name.iter().all(|on| holds(Some(&name), &on.operator, list(&on.values)))
    })
}

fn holds(value: Option<&String>, operator: &str, values: &[String]) -> bool {
    let number = |digits: Option<&String>| digits?.parse::<i64>().ok();
    let numbers = number(value).zip(number(values.first()));
    match operator {
        "In" => value.is_some_and(|value| values.contains(value)),
        "NotIn" => value.is_none_or(|value| !values.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(own, bound)| own > bound),
        "Lt" => numbers.is_some_and(|(own, bound)| own < bound),
        _ => false,
    }
}

pub fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let (key, effect) = (text(&toleration.key), text(&toleration.effect));
    (key.is_empty() || key == taint.key)
        && (effect.is_empty() || effect == taint.effect)
        && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
}

pub fn show_labels<'l>(labels: impl IntoIterator<Item = (&'l String, &'l String)>) -> String {
    let pairs: Vec<_> = labels.into_iter().map(|(key, value)| format!("{key}={value}")).collect();
    pairs.join(",")
}

pub fn show(selector: &LabelSelector) -> String {
    let equal = selector.match_labels.iter().map(show_labels);
    let terms = list(&selector.match_expressions).iter();
    let terms = terms.map(|term| show_term(&term.key, &term.operator, list(&term.values)));
    equal.chain(terms).collect::<Vec<_>>().join(",")
}

pub fn show_node_selector(selector: &NodeSelector) -> String {
    let terms = selector.node_selector_terms.iter().map(|term| {
        let all = list(&term.match_expressions).iter().chain(list(&term.match_fields));
        let all = all.map(|on| show_term(&on.key, &on.operator, list(&on.values)));
        all.collect::<Vec<_>>().join(" and ")
    });
    terms.collect::<Vec<_>>().join(" or ")
}

fn show_term(key: &str, operator: &str, values: &[String]) -> String {
    let values = if values.is_empty() { String::new() } else { format!(" ({})", values.join(",")) };
    format!("{key} {}{values}", operator.to_lowercase())
}

pub fn show_taint(taint: &Taint) -> String {
    match text(&taint.value) {
        "" => format!("{}:{}", taint.key, taint.effect),
        value => format!("{}={value}:{}", taint.key, taint.effect),
    }
}
