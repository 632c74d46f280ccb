//! Once everything is read: groups the variants into templates.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::budget::Budget;
use super::part::StreamKey;
use super::row::{NONE, Stream};
use super::summary::Summary;
use super::template::Family;
use super::values::{Found, Occurrences};
use super::variant::{Key, Variant};
use super::{Index, ServiceId, Template, TemplateId, metric, subjects};
use crate::mine::{Grouping, Miner, ShapeId, Templates, Value};
use cairn_core::facts::Signal;
use cairn_core::text;

/// The text of the records for whose kind there was no room.
const CATCH_ALL: &str = "<records of further kinds>";
/// With fewer records, chance alone may put all of them on one instance.
const ONE_INSTANCE_RECORDS: u32 = 10;

/// The texts of the miner's templates under one grouping.
struct Mined {
    texts: Vec<Arc<str>>,
    /// The position in `texts` for each variant.
    of_variant: Vec<usize>,
}

impl Mined {
    fn new(templates: &Templates, keys: &[Key]) -> Self {
        // Nearly every line has a placeholder for its trace id, which only lengthens the text.
        static IDS: LazyLock<Regex> =
            LazyLock::new(|| text::pattern(r"(?i) (?:trace|span)[_.]?id[=:] ?<id>"));
        let texts = templates.all().iter().map(|template| &*template.text).chain([CATCH_ALL]);
        let of = |key: &Key| {
            if key.shape == NONE { templates.all().len() } else { templates.of(ShapeId(key.shape)) }
        };
        Self {
            texts: texts.map(|text| Arc::from(IDS.replace_all(text, ""))).collect(),
            of_variant: keys.iter().map(of).collect(),
        }
    }

    fn text(&self, variant: usize) -> Arc<str> {
        self.texts[self.of_variant[variant]].clone()
    }
}

struct Groupings {
    broad: Mined,
    normal: Mined,
    detailed: Mined,
    words: Vec<Vec<Found<Box<str>>>>,
}

impl Groupings {
    /// Also counts the words that grouping has turned into values.
    fn new(miner: Miner, keys: &[Key], variants: &mut [Variant]) -> Self {
        const WORD_BYTES: usize = 8 << 20;
        let [broad, detailed] = [Grouping::Broad, Grouping::Detailed]
            .map(|grouping| Mined::new(&miner.templates(grouping), keys));
        let (normal, mut budget) = (miner.templates(Grouping::Normal), Budget::new(WORD_BYTES));
        drop(miner);
        let mut words = vec![Vec::new(); keys.len()];
        let all = keys.iter().zip(variants).zip(&mut words);
        for ((key, variant), words) in all.filter(|((key, _), _)| key.shape != NONE) {
            budget.severe = key.is_severe();
            for word in normal.words(ShapeId(key.shape)) {
                let word = Found::new(Value { nth: variant.slots.named(word.name), ..word });
                variant.slots.add(&word, &variant.seen, &mut budget);
                if budget.take(size_of_val(&word) + word.name.len() + word.text.len(), false) {
                    words.reserve_exact(1);
                    words.push(word.map(Box::from));
                }
            }
        }
        Self { broad, normal: Mined::new(&normal, keys), detailed, words }
    }
}

impl Index {
    pub(super) fn assemble(&mut self, summary: Summary) {
        let Summary { miner, names, mut mentions, keys, mut variants, streams, metrics, .. } =
            summary;
        let series = subjects::attribute(metrics.into_series(), &self.sources, &mut mentions);
        let services = self.add_services(mentions);
        let mut keys = keys.into_vec();
        keys.iter_mut().for_each(|key| key.service = services[key.service as usize].0);
        let groupings = Groupings::new(miner, &keys, &mut variants);
        self.names = names.into_vec();
        let series =
            series.into_iter().map(|(series, mention)| (series, services[mention as usize]));
        self.metrics = metric::metrics(series);

        // Numbered by first appearance, so that reading one more file seldom renames a template.
        let mut groups = BTreeMap::<_, Vec<(usize, Variant)>>::new();
        for (number, (key, variant)) in keys.iter().zip(variants).enumerate() {
            let group = groups.entry((
                key.service,
                key.signal,
                key.level,
                key.outgoing,
                groupings.normal.of_variant[number],
            ));
            group.or_insert_with(|| Vec::with_capacity(1)).push((number, variant));
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| group[0].0);
        let mut template_of = vec![TemplateId::at(0); keys.len()];
        self.templates.reserve_exact(groups.len());
        for (group, id) in groups.into_iter().zip((0..).map(TemplateId::at)) {
            group.iter().for_each(|&(variant, _)| template_of[variant] = id);
            self.templates.extend(template(id, group, &keys, &groupings, &self.names));
        }

        let stream = |stream: StreamKey| {
            let Key { service, signal, error_type, .. } = keys[stream.variant as usize];
            let (template, service) = (template_of[stream.variant as usize], ServiceId(service));
            let (file, instance, address, role) =
                (stream.file, stream.instance, stream.address, stream.role);
            Stream {
                template,
                variant: stream.variant,
                service,
                signal,
                file,
                instance,
                error_type,
                address,
                role,
                peer: None,
            }
        };
        self.streams = streams.into_vec().into_iter().map(stream).collect();
        self.detailed_texts =
            (0..keys.len()).map(|variant| groupings.detailed.text(variant)).collect();
        self.words = groupings.words;
    }
}

fn template(
    id: TemplateId,
    group: Vec<(usize, Variant)>,
    keys: &[Key],
    groupings: &Groupings,
    names: &[String],
) -> Option<Template> {
    let first = group.first()?.0;
    let mut errors = BTreeMap::<&str, Occurrences>::new();
    for (number, variant) in &group {
        if let Some(name) =
            Some(&*names[keys[*number].error_type as usize]).filter(|name| !name.is_empty())
        {
            errors.entry(name).and_modify(|seen| seen.add(&variant.seen)).or_insert(variant.seen);
        }
    }
    let mut errors: Vec<_> = errors.into_iter().collect();
    errors.sort_by_key(|(_, seen)| Reverse(seen.count));
    // Where this service always has the same word in a slot, the finer text says more.
    let finer = groupings.detailed.text(first);
    let is_uniform = group.iter().all(|(number, _)| groupings.detailed.text(*number) == finer);
    let text = if is_uniform { finer } else { groupings.normal.text(first) };
    let all = group.into_iter().map(|(_, variant)| variant).reduce(|mut all, variant| {
        all.merge(variant);
        all
    })?;
    Some(Template {
        id,
        service: ServiceId(keys[first].service),
        signal: keys[first].signal,
        level: keys[first].level,
        text: text.to_string(),
        error_types: errors.iter().map(|(name, _)| (*name).to_owned()).collect(),
        errors_seen: errors.iter().map(|&(_, seen)| seen).collect(),
        failed: 0,
        parent: None,
        edges: Vec::new(),
        lost_values: all.slots.lost,
        slots: all.slots.finish(),
        stack: all.stack,
        family: Family {
            number: groupings.broad.of_variant[first],
            text: groupings.broad.text(first),
        },
        only_instance: None,
        message: all.message,
        count: 0,
    })
}

impl Index {
    pub(super) fn note_signals(&mut self) {
        let of_templates =
            self.templates.iter().map(|template| (template.service, template.signal));
        let of_metrics = self.metrics.iter().map(|metric| (metric.service, Signal::Metrics));
        for (service, signal) in of_templates.chain(of_metrics) {
            self.services[service.position()].signals[signal as usize] = true;
        }
    }

    pub(super) fn note_instances(&mut self) {
        /// The one instance seen so far, or `NONE` once there have been two.
        fn see(seen: &mut Option<u32>, instance: u32) {
            *seen = Some(if seen.is_none_or(|seen| seen == instance) { instance } else { NONE });
        }
        let (mut of_service, mut of_template) = (BTreeMap::new(), vec![None; self.templates.len()]);
        for stream in self.streams.iter().filter(|stream| stream.instance != 0) {
            see(of_service.entry((stream.service, stream.signal)).or_default(), stream.instance);
            see(&mut of_template[stream.template.position()], stream.instance);
            self.hosts
                .entry(self.names[stream.instance as usize].clone())
                .or_insert(stream.service);
        }
        for (template, instance) in self.templates.iter_mut().zip(of_template) {
            let has_several =
                of_service.get(&(template.service, template.signal)) == Some(&Some(NONE));
            let instance =
                instance.filter(|_| has_several && template.count >= ONE_INSTANCE_RECORDS);
            template.only_instance =
                instance.and_then(|instance| self.names.get(instance as usize)).cloned();
        }
    }
}
