//! The servers that applications stand on: databases, caches, brokers and DNS.
//!
//! An error seldom names them. It has the name of their driver, or their port. And whatever they
//! name in their own errors is a client.

/// A service with one of these words in its name works with such a server, and is not one.
const COMPANIONS: [&str; 7] =
    ["exporter", "operator", "consumer", "producer", "client", "worker", "backup"];

pub struct Backing {
    /// A service is one if a word of its name starts with one of these.
    products: &'static [&'static str],
    /// What the errors of its clients hold.
    marks: &'static [&'static str],
}

const RESOLVER: Backing = Backing {
    products: &["coredns", "dns"],
    marks: &[":53: ", "name resolution", "eai_again", "server misbehaving"],
};

static KNOWN: [Backing; 9] = [
    RESOLVER,
    Backing { products: &["postgres"], marks: &["postgres", "psycopg", "psql", "pq: ", "5432"] },
    Backing { products: &["mysql", "mariadb"], marks: &["mysql", "mariadb", "3306"] },
    Backing { products: &["redis", "valkey"], marks: &["redis", "jedis", "lettuce", "6379"] },
    Backing { products: &["mongo"], marks: &["mongo", "27017"] },
    Backing { products: &["kafka"], marks: &["kafka", "9092"] },
    Backing { products: &["rabbitmq"], marks: &["rabbit", "amqp", "5672"] },
    Backing { products: &["memcache"], marks: &["memcache", "11211"] },
    Backing {
        products: &["elasticsearch", "opensearch"],
        marks: &["elasticsearch", "opensearch", "9200"],
    },
];

impl Backing {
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
        self.marks.iter().any(|mark| {
            let is_port = mark.bytes().all(|byte| byte.is_ascii_digit());
            text.match_indices(mark).any(|(at, _)| {
                let (before, after) = (&text[..at], &text[at + mark.len()..]);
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
        let is_one = |name| Backing::of(name).is_some();
        assert!(["postgresql", "cart-redis", "kube-dns", "mysqld"].into_iter().all(is_one));
        assert!(!["postgres-exporter", "kafka-consumer", "credits"].into_iter().any(is_one));
    }

    #[test]
    fn a_port_counts_and_the_same_digits_elsewhere_do_not() {
        let shows = |text| Backing::of("postgres").unwrap().shows_in(text);
        assert!(shows("connect 10.0.0.5:5432 refused") && shows("psycopg2.errors.diskfull"));
        assert!(!shows("order 5432 is lost") && !shows("from 10.0.0.5:54321"));
    }
}
