//! Gives every series a service and a name. What its own labels do not say comes from the other
//! series of its file, and last from the file's name.

use std::collections::{BTreeMap, BTreeSet};

use super::columns;
use super::original::Source;
use super::services::Mentions;
use crate::read::structured::workload;
use crate::record::{Series, ServiceName, Subject};

/// Labels that split one thing's metric into parts, or that many things share.
const DIMENSIONS: [&str; 25] = [
    "area",
    "cluster",
    "code",
    "cpu",
    "device",
    "direction",
    "endpoint",
    "env",
    "environment",
    "handler",
    "le",
    "level",
    "method",
    "mode",
    "path",
    "quantile",
    "region",
    "result",
    "route",
    "state",
    "statistic",
    "status",
    "type",
    "unit",
    "zone",
];

/// Each series with the number of its mention. `series` have the position of their file.
pub fn attribute(
    mut series: Vec<(Series, usize)>,
    sources: &[Source],
    mentions: &mut Mentions,
) -> Vec<(Series, u32)> {
    let labelled = series.iter().filter_map(|(series, _)| match &series.subject {
        Subject::Service(service) | Subject::Calls { callee: service, .. } => Some(service),
        _ => None,
    });
    let known: BTreeSet<String> =
        mentions.services().chain(labelled).map(|service| service.name.clone()).collect();
    for of_file in series.chunk_by_mut(|a, b| a.1 == b.1) {
        let title = title(&sources[of_file[0].1].input.service);
        let mut open: Vec<&mut Series> = of_file.iter_mut().map(|(series, _)| series).collect();
        open.retain(|series| matches!(series.subject, Subject::Unknown | Subject::InName));
        by_label(&mut open);
        open.retain(|series| series.subject == Subject::InName);
        by_name(&mut open, title, &known);
    }
    let mention = |(mut series, file): (Series, usize)| {
        let file = title(&sources[file].input.service);
        if series.name.is_empty() {
            file.clone_into(&mut series.name);
        }
        if !series.name.to_lowercase().contains(series.unit) {
            series.name = format!("{}_{}", series.name, series.unit);
        }
        let mention = match &series.subject {
            Subject::Unknown | Subject::InName => mentions.service(&ServiceName::bare(file)),
            Subject::Service(service) => mentions.service(service),
            Subject::Node(node) => mentions.node(node),
            Subject::Calls { caller, callee } => {
                mentions.call(caller, callee);
                mentions.service(callee)
            }
        };
        (series, mention)
    };
    series.into_iter().map(mention).collect()
}

/// Grafana saves a panel as `<title>-data-<time>.csv`.
fn title(file: &str) -> &str {
    file.split_once("-data-").map_or(file.trim_end_matches("-data"), |(title, _)| title)
}

/// Takes the label that all these series have and that has the most values, if it has several.
fn by_label(series: &mut [&mut Series]) {
    let mut values = BTreeMap::<&str, Vec<&str>>::new();
    for (key, value) in series.iter().flat_map(|series| &series.labels) {
        let last_word = key.rsplit(['_', '.']).next().unwrap_or(key).to_lowercase();
        if !DIMENSIONS.contains(&&*last_word) && !value.is_empty() {
            values.entry(key).or_default().push(value);
        }
    }
    let on_all = values.into_values().filter(|values| values.len() == series.len());
    let counted = on_all.map(|values| (values.iter().collect::<BTreeSet<_>>().len(), values));
    let Some((2.., names)) = counted.max() else { return };
    let names: Vec<_> = names.into_iter().map(ServiceName::bare).collect();
    for (series, name) in series.iter_mut().zip(names) {
        series.subject = Subject::Service(name);
    }
}

fn by_name(series: &mut [&mut Series], title: &str, known: &BTreeSet<String>) {
    /// The length of the random end of a pod's name.
    const POD_SUFFIX: usize = 5;
    let names: BTreeSet<String> = series.iter().map(|series| series.name.clone()).collect();
    let split = columns::split(&names, title, known);
    for series in series {
        let Some((entity, measure)) = split.get(series.name.as_str()) else { continue };
        // `db-1` and `db-2` may be two machines, so a number alone does not make a replica.
        let owner = workload(entity);
        let is_pod = owner != *entity
            && !known.contains(*entity)
            && (known.contains(owner) || entity.len() > owner.len() + POD_SUFFIX);
        if is_pod {
            series.labels.push(("pod".to_owned(), (*entity).to_owned()));
            series.labels.sort();
        }
        series.subject = Subject::Service(ServiceName::bare(if is_pod { owner } else { entity }));
        series.name.clone_from(measure);
    }
}
