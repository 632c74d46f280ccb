//! The other party that an error names: `connect to orders:8080 refused`.
//!
//! Such names are the call graph of a system that has only logs. Texts are given in lower case.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use cairn_core::entity::Entity;
use cairn_core::text;
use cairn_telemetry::index::ServiceId;
use regex::Regex;

use super::Evidence;
use super::vocabulary::Topic;

/// The raw text is read for this many lines that may announce a port.
const MOST_LISTENERS: usize = 60;

pub struct Hosts<'e, 'a> {
    evidence: &'e Evidence<'a>,
    known: BTreeMap<String, Vec<ServiceId>>,
    /// The ports that services say they listen on.
    listeners: Vec<(u16, ServiceId)>,
}

impl<'e, 'a> Hosts<'e, 'a> {
    pub fn of(evidence: &'e Evidence<'a>) -> Self {
        let index = evidence.index;
        let mut known = BTreeMap::<_, Vec<_>>::new();
        for service in index.services() {
            known.entry(index.entity(service).name.to_lowercase()).or_default().push(service);
        }
        let starts = index.templates().iter().filter(|template| Topic::Start.is_in(&template.text));
        let entries: Vec<_> =
            starts.filter_map(|t| index.entries(t.id).get(0)).take(MOST_LISTENERS).collect();
        let listeners = (entries.iter().zip(index.read(&entries)))
            .filter_map(|(entry, read)| Some((port(&read.ok()?.message)?, entry.service())));
        Self { evidence, known, listeners: listeners.collect() }
    }

    /// The known entity that an error says its writer called.
    pub fn callee(&self, writer: &Entity, text: &str) -> Option<Entity> {
        let cluster = self.evidence.cluster;
        let in_cluster = || {
            let found = cluster.resolve(&address(text)?.host, writer.namespace.as_deref())?;
            Some(cluster.workload_of(&found).unwrap_or(found))
        };
        let service = || self.named(writer, text).or_else(|| self.by_port(text));
        let callee = in_cluster().filter(|callee| callee != writer);
        callee.or_else(|| Some(self.evidence.entity(service()?))).filter(|callee| callee != writer)
    }

    /// The unit or process that a supervisor's line is about, which may have left no records.
    pub fn subject(&self, writer: &Entity, text: &str) -> Option<Entity> {
        static PROCESS: LazyLock<Regex> = LazyLock::new(|| {
            text::pattern(r"process [0-9]+ \(([\w.-]{1,80})\)|([\w@-]{1,80})\.service\b")
        });
        let services = words(text).filter_map(|(word, _)| self.service(writer, word));
        let known = services
            .map(|(_, service)| self.evidence.entity(service))
            .find(|entity| entity != writer);
        known.or_else(|| {
            Some(Entity::workload(
                None,
                PROCESS.captures(text)?.iter().skip(1).flatten().next()?.as_str(),
            ))
        })
    }

    /// The service that a host's name starts with. Of two with that name, it is the one in the
    /// namespace that the host or else the writer has.
    fn service<'t>(&self, writer: &Entity, host: &'t str) -> Option<(&'t str, ServiceId)> {
        let (name, services) =
            prefixes(host).find_map(|name| Some((name, self.known.get(name)?)))?;
        let is_in = |namespace: Option<&str>| {
            let namespace_of = |s: ServiceId| self.evidence.entities.get(s).namespace.as_deref();
            services.iter().find(|&&service| namespace_of(service) == namespace)
        };
        let chosen = is_in(host.split('.').nth(1)).or_else(|| is_in(writer.namespace.as_deref()));
        Some((name, *chosen.or(services.first())?))
    }

    /// The other service that a text names most plainly.
    fn named(&self, writer: &Entity, text: &str) -> Option<ServiceId> {
        let Evidence { index, traffic, entities, .. } = self.evidence;
        let own = entities.services(writer);
        let is_about_a_call = Topic::Call.is_in(text);
        let candidates = words(text).filter_map(|(word, form)| {
            let (service, is_distinct) = match self.service(writer, word) {
                Some((name, service)) => (service, !is_plain_word(name)),
                None => (index.service_at(word)?, true),
            };
            // A server names its clients too.
            let is_client = own.iter().any(|&own| {
                traffic.hops.contains_key(&(service, own))
                    && !traffic.hops.contains_key(&(own, service))
            });
            let plainness = match form {
                Form::Address => 3,
                Form::Word if is_distinct => 2,
                Form::Word if is_about_a_call => 1,
                _ => return None,
            };
            (!own.contains(&service) && !is_client).then_some((plainness, service))
        });
        candidates.max_by_key(|&(plainness, _)| plainness).map(|(_, service)| service)
    }

    /// Where services share a machine, an error about loopback names its callee by the port alone.
    fn by_port(&self, text: &str) -> Option<ServiceId> {
        let called = address(text).filter(Address::is_loopback)?.port?;
        let mut owners = self.listeners.iter().filter(|(port, _)| *port == called).map(|(_, s)| *s);
        owners.next().filter(|&first| owners.all(|other| other == first))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: Option<u16>,
}

impl Address {
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.starts_with("127.")
    }

    /// A name says which service it is. A bare address needs its port for that.
    pub fn entity(&self) -> Entity {
        let is_named = self.host.contains(char::is_alphabetic) && !self.is_loopback();
        Entity::host(&match self.port.filter(|_| !is_named) {
            Some(port) => format!("{}:{port}", self.host),
            None => self.host.clone(),
        })
    }
}

/// The address that an error says was called, in the spellings of common clients. A name is
/// preferred to the IP address that it resolved to.
pub fn address(text: &str) -> Option<Address> {
    static CALLED: LazyLock<Regex> = LazyLock::new(|| {
        let lead = r#"://(?:[^/@\s]*@)?|\b(?:lookup|enotfound|eai_again|unknownhostexception:|resolve host:?|host name|server (?:at|on)) ["']?|\bhost=["']"#;
        let host = r"[a-z0-9][a-z0-9_.-]{0,252}";
        let port = r#"(?::|["']?(?: \([0-9.]+\))?,? port[ =])([0-9]{2,5})\b"#;
        text::pattern(&format!(
            r"(?:{lead})({host})(?:{port})?|\b({host})(?:/[0-9.]+|/<unresolved>)?{port}"
        ))
    });
    let addresses = CALLED.captures_iter(text).filter_map(|found| {
        let (whole, host) = (found.get(0)?, found.get(1).or(found.get(3))?.as_str());
        let (before, after) = (&text[..whole.start()], &text[whole.end()..]);
        let is_ip = host.parse::<std::net::Ipv4Addr>().is_ok();
        let suffix = host.rsplit_once('.').map_or("", |(_, suffix)| suffix);
        let is_source_file =
            ["go", "py", "js", "ts", "java", "rs", "rb", "kt", "cs", "php", "cc", "c"]
                .contains(&suffix);
        // The near end of a connection, a client, a resolver, a path and a time are no callee.
        let is_other = after.starts_with("->")
            || ["from ", "client: ", "client ", " on ", "/"]
                .iter()
                .any(|end| before.ends_with(end))
                && found.get(1).is_none()
            || !is_ip
                && (!host.starts_with(char::is_alphabetic)
                    || is_source_file
                    || after.starts_with(':') && after[1..].starts_with(char::is_numeric));
        let port = found.get(2).or(found.get(4)).and_then(|port| port.as_str().parse().ok());
        (!is_other).then(|| (is_ip, Address { host: host.trim_end_matches('.').to_owned(), port }))
    });
    addresses.min_by_key(|&(is_ip, _)| is_ip).map(|(_, address)| address)
}

/// The first port in a text: `host:6432`, `port 6432` or `port=6432`.
fn port(text: &str) -> Option<u16> {
    static PORT: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r"(?::|\bport(?:\(s\):)?[ =])([0-9]{2,5})\b"));
    PORT.captures(text)?[1].parse().ok()
}

/// A service may be called `orders`, and so may the things that it keeps.
fn is_plain_word(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_lowercase()) && !name.ends_with("service")
}

#[derive(Debug, PartialEq, Eq)]
enum Form {
    /// After `//` or before a port.
    Address,
    /// A part of a path, which says what was asked for and not of whom.
    Segment,
    Word,
}

fn words(text: &str) -> impl Iterator<Item = (&str, Form)> {
    let is_break = |c: char| !c.is_alphanumeric() && !"-_.".contains(c);
    text.split_inclusive(is_break).scan(0, move |end, piece| {
        let (before, word) = (&text[..*end], piece.trim_end_matches(is_break));
        *end += piece.len();
        let has_port =
            piece.ends_with(':') && text[*end..].starts_with(|c: char| c.is_ascii_digit());
        let form = match before.ends_with('/') {
            _ if has_port || before.ends_with("//") => Form::Address,
            true => Form::Segment,
            false => Form::Word,
        };
        Some((word.trim_end_matches('.'), form))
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
        let form = |name: &str| words(text).find(|word| word.0 == name).map(|word| word.1);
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

    #[test]
    fn the_called_host_is_found_as_each_client_spells_it() {
        for (text, host) in [
            (
                "post \"https://tax.corp:8443/v1\": dial tcp 10.0.0.4:8443: refused",
                Some("tax.corp"),
            ),
            ("read tcp 10.0.0.1:41234->10.0.0.9:6379: i/o timeout", Some("10.0.0.9:6379")),
            ("dial tcp: lookup ledger on 10.96.0.10:53: no such host", Some("ledger")),
            ("connection refused: cache/10.0.0.3:11211", Some("cache")),
            ("connection to server at \"db1\" (10.0.0.5), port 5432 failed", Some("db1")),
            ("httpconnectionpool(host='geo', port=80): read timed out", Some("geo")),
            ("tls handshake error from 10.2.4.10:57792", None),
            ("timeout in handler.go:412 at 12:00:07", None),
        ] {
            assert_eq!(address(text).map(|found| found.entity().name).as_deref(), host, "{text}");
        }
    }
}
