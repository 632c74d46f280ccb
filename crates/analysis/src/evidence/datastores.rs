//! The servers that applications stand on: databases, caches, brokers and DNS.
//!
//! A client's error seldom names such a server: it has the name of the driver, or the port. And a
//! host in the server's own errors is one of its clients.

/// A service with one of these words in its name works with such a server, and is not one.
const COMPANIONS: [&str; 8] =
    ["external", "exporter", "operator", "consumer", "producer", "client", "worker", "backup"];

pub struct Datastore {
    /// A service is one if a word of its name starts with one of these.
    products: &'static [&'static str],
    /// What the errors of its clients hold.
    signatures: &'static [&'static str],
}

const RESOLVER: Datastore = Datastore {
    products: &["coredns", "dns"],
    signatures: &[":53: ", "name resolution", "eai_again", "server misbehaving"],
};

static KNOWN: [Datastore; 9] = [
    RESOLVER,
    Datastore {
        products: &["postgres"],
        signatures: &["postgres", "psycopg", "psql", "pq: ", "5432"],
    },
    Datastore { products: &["mysql", "mariadb"], signatures: &["mysql", "mariadb", "3306"] },
    Datastore {
        products: &["redis", "valkey"],
        signatures: &["redis", "jedis", "lettuce", "6379"],
    },
    Datastore { products: &["mongo"], signatures: &["mongo", "27017"] },
    Datastore { products: &["kafka"], signatures: &["kafka", "9092"] },
    Datastore { products: &["rabbitmq"], signatures: &["rabbit", "amqp", "5672"] },
    Datastore { products: &["memcache"], signatures: &["memcache", "11211"] },
    Datastore {
        products: &["elasticsearch", "opensearch"],
        signatures: &["elasticsearch", "opensearch", "9200"],
    },
];

impl Datastore {
    pub fn of(service: &str) -> Option<&'static Self> {
        let name = service.to_lowercase();
        let has = |stems: &[&str]| {
            let mut words = name.split(|c: char| !c.is_alphanumeric());
            words.any(|word| stems.iter().any(|stem| word.starts_with(stem)))
        };
        KNOWN.iter().find(|known| has(known.products)).filter(|_| !has(&COMPANIONS))
    }

    /// Whether a client's error, in lower case, is about such a server.
    pub fn shows_in(&self, text: &str) -> bool {
        let is_apart = |c: Option<char>| c.is_none_or(|c| !c.is_alphanumeric());
        self.signatures.iter().any(|signature| {
            let is_port = signature.bytes().all(|byte| byte.is_ascii_digit());
            text.match_indices(signature).any(|(at, _)| {
                let (before, after) = (&text[..at], &text[at + signature.len()..]);
                !is_port
                    || [":", "port ", "port="].iter().any(|sign| before.ends_with(sign))
                        && is_apart(after.chars().next())
            })
        })
    }

    pub fn any_shows_in(text: &str) -> bool {
        KNOWN.iter().any(|server| server.shows_in(text))
    }

    /// A failed lookup names the host that was looked up, which is not at fault.
    pub fn is_resolver(&self) -> bool {
        self.products == RESOLVER.products
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_told_from_what_works_with_it() {
        let is_one = |name| Datastore::of(name).is_some();
        assert!(["postgresql", "cart-redis", "kube-dns", "mysqld"].into_iter().all(is_one));
        assert!(!["postgres-exporter", "kafka-consumer", "credits"].into_iter().any(is_one));
    }

    #[test]
    fn a_port_counts_and_the_same_digits_elsewhere_do_not() {
        let shows = |text| Datastore::of("postgres").unwrap().shows_in(text);
        assert!(shows("connect 10.0.0.5:5432 refused") && shows("psycopg2.errors.diskfull"));
        assert!(!shows("order 5432 is lost") && !shows("from 10.0.0.5:54321"));
    }
}
