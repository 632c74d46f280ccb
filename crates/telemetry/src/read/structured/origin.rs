//! Which service and instance a record comes from.
//!
//! Logs, spans and metrics only join if they arrive at one name for a service, so every format
//! gets the name from here.

use std::borrow::Cow;

use super::names::{self, Meaning, Rank};
use crate::record::Namespace;

/// Names that say what a container is within its pod, and nothing about the service.
const GENERIC_CONTAINERS: [&str; 10] = [
    "app",
    "application",
    "container",
    "default",
    "istio-proxy",
    "linkerd-proxy",
    "main",
    "POD",
    "server",
    "service",
];

/// Kubernetes draws the random parts of names from these, so that no word can form.
const RANDOM_ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";

/// The value of the best-ranked field so far.
#[derive(Debug, Clone)]
pub struct Best<T>(Option<(Rank, T)>);

impl<T> Default for Best<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Best<T> {
    /// Keeps `value` if it outranks the one held, and returns the loser.
    pub fn offer(&mut self, rank: Rank, value: T) -> Option<T> {
        match &self.0 {
            Some((held, _)) if *held <= rank => Some(value),
            _ => self.0.replace((rank, value)).map(|(_, loser)| loser),
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }

    pub fn take(&mut self) -> Option<T> {
        self.0.take().map(|(_, value)| value)
    }

    pub fn get(&self) -> Option<&T> {
        self.0.as_ref().map(|(_, value)| value)
    }
}

/// What the labels of a record say about where it comes from.
#[derive(Debug, Clone, Default)]
pub struct Origin<'a> {
    service: Best<Cow<'a, str>>,
    namespace: Best<Cow<'a, str>>,
    group: Best<Cow<'a, str>>,
    pod: Best<Cow<'a, str>>,
    container: Best<Cow<'a, str>>,
    program: Best<Cow<'a, str>>,
    host: Best<Cow<'a, str>>,
}

impl<'a> Origin<'a> {
    pub fn of<K: AsRef<str>>(labels: impl IntoIterator<Item = (K, Cow<'a, str>)>) -> Self {
        let mut origin = Self::default();
        origin.extend(labels);
        origin
    }

    pub fn extend<K: AsRef<str>>(&mut self, labels: impl IntoIterator<Item = (K, Cow<'a, str>)>) {
        for (key, value) in labels {
            if let Some((meaning, rank)) = names::meaning(key.as_ref()) {
                self.offer(meaning, rank, value);
            }
        }
    }

    pub fn offer(&mut self, meaning: Meaning, rank: Rank, value: Cow<'a, str>) {
        if matches!(&*value, "" | "undefined") || value.starts_with("unknown_service") {
            return;
        }
        let best = match meaning {
            Meaning::Service => &mut self.service,
            Meaning::Namespace if is_dns_label(&value) => &mut self.namespace,
            Meaning::ServiceGroup => &mut self.group,
            Meaning::Pod => &mut self.pod,
            Meaning::Container if !GENERIC_CONTAINERS.contains(&&*value) => &mut self.container,
            Meaning::Program => &mut self.program,
            Meaning::Host => &mut self.host,
            _ => return,
        };
        best.offer(rank, value);
    }

    pub fn or(self, other: Self) -> Self {
        // The namespace in a controller's own fields is that of the object which it works on.
        let is_named = !self.service().is_empty();
        Self {
            namespace: if is_named { self.namespace } else { self.namespace.or(other.namespace) },
            group: self.group.or(other.group),
            service: self.service.or(other.service),
            pod: self.pod.or(other.pod),
            container: self.container.or(other.container),
            program: self.program.or(other.program),
            host: self.host.or(other.host),
        }
    }

    pub fn service(&self) -> &str {
        let named = self.service.get().map(|name| &**name);
        // Inside a pod, the host's name is the pod's.
        let hosted = || self.host.get().and_then(|host| deployment(host));
        named
            .or_else(|| self.pod.get().map(|pod| workload(pod)))
            .or_else(|| self.container.get().map(|name| name.trim_start_matches('/')))
            .or_else(|| self.program.get().map(|name| program(name)))
            .or_else(hosted)
            .unwrap_or_default()
    }

    pub fn namespace(&self) -> Namespace<&str> {
        match (self.namespace.get(), self.group.get()) {
            (Some(name), _) => Namespace::kubernetes(name),
            (None, Some(name)) => Namespace { name, is_logical: true },
            (None, None) => Namespace::default(),
        }
    }

    pub fn instance(&self) -> &str {
        self.pod.get().or(self.host.get()).map_or("", |name| name)
    }
}

/// Tells a Kubernetes namespace from CloudWatch's `AWS/EC2` or a class's `Shop.Cart`.
fn is_dns_label(name: &str) -> bool {
    name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// `checkout` for the job `shop/checkout` and for the unit `checkout.service`.
fn program(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name).trim_end_matches(".service")
}

/// The Deployment, DaemonSet, StatefulSet or CronJob that a pod's name comes from.
pub fn workload(pod: &str) -> &str {
    let is_ordinal = |part: &str| part.len() <= 3 && part.bytes().all(|b| b.is_ascii_digit());
    deployment(pod).unwrap_or_else(|| match pod.rsplit_once('-') {
        Some((name, last)) if is_ordinal(last) || last.len() == 5 && is_random(last) => name,
        _ => pod,
    })
}

fn deployment(pod: &str) -> Option<&str> {
    let (set, last) = pod.rsplit_once('-')?;
    let is_suffix = last.len() == 5 && last.bytes().all(|byte| byte.is_ascii_alphanumeric());
    owner(set).filter(|_| is_suffix)
}

/// The Deployment behind a ReplicaSet's name, or the CronJob behind a Job's.
pub fn owner(set: &str) -> Option<&str> {
    let (name, hash) = set.rsplit_once('-')?;
    let is_hex = hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    ((6..=10).contains(&hash.len()) && (is_random(hash) || is_hex && hash.len() > 6))
        .then_some(name)
}

fn is_random(part: &str) -> bool {
    part.bytes().all(|byte| RANDOM_ALPHABET.as_bytes().contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_named_after_its_workload() {
        for (pod, expected) in [
            ("cart-v2-5c66d57d58-6mp2b", "cart-v2"),
            ("log-agent-5dkdh", "log-agent"),
            ("postgres-0", "postgres"),
            ("backup-28391040-x7k2p", "backup"),
            ("payment-gateway-proxy", "payment-gateway-proxy"),
            ("redis", "redis"),
        ] {
            assert_eq!(workload(pod), expected);
        }
    }

    #[test]
    fn a_generic_container_is_no_service() {
        let service = |labels: &[(&str, &'static str)]| {
            Origin::of(labels.iter().map(|&(key, value)| (key, value.into()))).service().to_owned()
        };
        assert_eq!(service(&[("container", "server")]), "");
        assert_eq!(service(&[("container", "server"), ("job", "shop/cart")]), "cart");
        assert_eq!(service(&[("container", "sidecar"), ("pod", "cart-0")]), "cart");
        assert_eq!(service(&[("service_name", "unknown_service:java"), ("app", "cart")]), "cart");
    }
}
