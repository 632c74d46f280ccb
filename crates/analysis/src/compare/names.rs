//! The other service that an error names: `connect to orders:8080 refused`.
//!
//! Such names are the call graph of a system that has only logs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::scene::Scene;
use super::words;
use cairn_core::text;
use cairn_telemetry::index::ServiceId;

/// The raw text is read for this many lines that announce a port.
const MOST_LISTENERS: usize = 60;

/// What the services are known by. Texts are given in lower case.
pub struct Names<'s, 'a> {
    scene: &'s Scene<'a>,
    known: BTreeMap<String, ServiceId>,
    listeners: Vec<(u16, ServiceId)>,
}

impl<'s, 'a> Names<'s, 'a> {
    pub fn of(scene: &'s Scene<'a>) -> Self {
        let known = scene.index.services().map(|id| (scene.index.name(id).to_lowercase(), id));
        Self { scene, known: known.collect(), listeners: listeners(scene) }
    }

    /// The service that an error says its writer called.
    pub fn callee(&self, writer: ServiceId, text: &str) -> Option<ServiceId> {
        named(self.scene, &self.known, writer, text)
            .or_else(|| by_port(&self.listeners, text).filter(|&owner| owner != writer))
    }

    /// The first other service that stands in a text in any form, as in `orders.service`.
    pub fn subject(&self, writer: ServiceId, text: &str) -> Option<ServiceId> {
        let names = hosts(text).flat_map(|host| prefixes(host.name));
        names.filter_map(|name| self.known.get(name).copied()).find(|&service| service != writer)
    }
}

/// The ports that services say they listen on.
fn listeners(scene: &Scene) -> Vec<(u16, ServiceId)> {
    let templates = scene.index.templates().iter();
    let announcing = templates.filter(|template| words::tells_of_a_port(&template.text));
    let entries: Vec<_> =
        announcing.filter_map(|t| scene.index.entries(t.id).get(0)).take(MOST_LISTENERS).collect();
    let originals = entries.iter().zip(scene.index.read(&entries));
    originals
        .filter_map(|(entry, original)| {
            Some((port(&original.ok()?.message)?, entry.template().service))
        })
        .collect()
}

/// Where services share a machine, an error about loopback names its callee by the port alone.
fn by_port(listeners: &[(u16, ServiceId)], text: &str) -> Option<ServiceId> {
    let local = text.find("127.0.0.1").or(text.find("localhost"));
    let called = port(&text[local.filter(|_| words::tells_of_a_call(text))?..])?;
    let mut owners = listeners.iter().filter(|(port, _)| *port == called).map(|(_, owner)| *owner);
    owners.next().filter(|&first| owners.all(|other| other == first))
}

/// The first port in a text: `host:6432`, `port 6432` or `port=6432`.
fn port(text: &str) -> Option<u16> {
    static PORT: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r"(?::|\bport(?:\(s\):)?[ =])([0-9]{2,5})\b"));
    PORT.captures(text)?[1].parse().ok()
}

/// The other service that a text names most plainly.
fn named(
    scene: &Scene,
    known: &BTreeMap<String, ServiceId>,
    writer: ServiceId,
    text: &str,
) -> Option<ServiceId> {
    let calls = |link| scene.traffic.hops.contains_key(&link);
    let tells_of_a_call = words::tells_of_a_call(text);
    let candidates = hosts(text).filter_map(|host| {
        let by_name = prefixes(host.name).find_map(|name| known.get_key_value(name));
        let (service, is_distinct) = match by_name {
            Some((name, &service)) => (service, !is_plain_word(name)),
            None => (scene.index.service_at(host.name)?, true),
        };
        // A server names its clients too.
        let is_client = calls((service, writer)) && !calls((writer, service));
        let plainness = match host.form {
            Form::Address => 3,
            Form::Word if is_distinct => 2,
            Form::Word if tells_of_a_call => 1,
            _ => return None,
        };
        (service != writer && !is_client).then_some((plainness, service))
    });
    candidates.max_by_key(|&(plainness, _)| plainness).map(|(_, service)| service)
}

/// A service may be called `orders`, and so may the things that it keeps.
fn is_plain_word(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_lowercase()) && !name.ends_with("service")
}

#[derive(Debug, PartialEq, Eq)]
struct Host<'t> {
    name: &'t str,
    form: Form,
}

#[derive(Debug, PartialEq, Eq)]
enum Form {
    /// After `//` or before a port.
    Address,
    /// A part of a path, which says what was asked for and not of whom.
    Segment,
    Word,
}

fn hosts(text: &str) -> impl Iterator<Item = Host<'_>> {
    let is_break = |c: char| !c.is_alphanumeric() && !"-_.".contains(c);
    text.split_inclusive(is_break).scan(0, move |end, piece| {
        let (before, name) = (&text[..*end], piece.trim_end_matches(is_break));
        *end += piece.len();
        let has_port =
            piece.ends_with(':') && text[*end..].starts_with(|c: char| c.is_ascii_digit());
        let form = match before.ends_with('/') {
            _ if has_port || before.ends_with("//") => Form::Address,
            true => Form::Segment,
            false => Form::Word,
        };
        Some(Host { name: name.trim_end_matches('.'), form })
    })
}

/// A host's name, and then the same without its domain or its pod's suffixes.
fn prefixes(host: &str) -> impl Iterator<Item = &str> {
    let has_suffix = |&(at, mark): &(usize, &str)| {
        mark == "." || host[at..].contains(|c: char| c.is_ascii_digit())
    };
    let cuts = host.rmatch_indices(['.', '-']).filter(has_suffix);
    [host].into_iter().chain(cuts.map(|(at, _)| &host[..at]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_told_from_a_path_and_a_word() {
        let text = "get http://cart.shop.svc/api/orders via pool:6432 from stock.";
        let form = |name: &str| hosts(text).find(|host| host.name == name).map(|host| host.form);
        assert_eq!(form("cart.shop.svc"), Some(Form::Address));
        assert_eq!(form("pool"), Some(Form::Address));
        assert_eq!(form("orders"), Some(Form::Segment));
        assert_eq!(form("stock"), Some(Form::Word));
    }

    #[test]
    fn a_domain_or_a_pods_suffix_is_cut_but_a_longer_name_is_not() {
        assert!(prefixes("cart.shop.svc").any(|name| name == "cart"));
        assert!(prefixes("cart-7d9f8-x2k").any(|name| name == "cart"));
        assert!(prefixes("cart-archive").all(|name| name != "cart"));
    }
}
