//! A small shop: a gateway, three tiers of services behind it, and a database pooler.

use jiff::{SignedDuration, Timestamp};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;

use super::phrases;
use super::runtime::Runtime;

/// Milliseconds since the logs and traces begin.
pub type Ms = f64;
pub const SECOND: Ms = 1_000.0;
pub const MINUTE: Ms = 60.0 * SECOND;
pub const HOUR: Ms = 60.0 * MINUTE;
pub const DAY: Ms = 24.0 * HOUR;
/// Where the telemetry of most scenarios ends.
pub const END: Ms = 20.0 * MINUTE;

/// An index into [`World::services`]. Each index has a fixed tier, and the seed chooses its name.
pub type ServiceId = usize;
pub const GATEWAY: ServiceId = 0;
pub const FRONT: [ServiceId; 3] = [1, 2, 3];
pub const MIDDLE: [ServiceId; 3] = [4, 5, 6];
pub const DEEP: [ServiceId; 2] = [7, 8];
pub const POOLER: ServiceId = 9;
/// The services between the gateway and the pooler.
pub const APPLICATIONS: std::ops::Range<ServiceId> = GATEWAY + 1..POOLER;

/// The endpoints of an application.
pub const READ: usize = 0;
const WRITE: usize = 1;

/// 2025-03-04T13:56:00Z, where the demo begins.
const DEMO_START: SignedDuration = SignedDuration::from_secs(1_741_096_560);

/// What a service is named after, and the thing that it keeps.
const DOMAINS: [(&str, &str); 16] = [
    ("catalog", "asset"),
    ("checkout", "order"),
    ("account", "profile"),
    ("pricing", "quote"),
    ("inventory", "reservation"),
    ("loyalty", "voucher"),
    ("ledger", "posting"),
    ("media", "rendition"),
    ("shipping", "parcel"),
    ("billing", "invoice"),
    ("search", "suggestion"),
    ("review", "rating"),
    ("cart", "basket"),
    ("tax", "assessment"),
    ("booking", "slot"),
    ("partner", "contract"),
];

pub struct World {
    start: Timestamp,
    pub services: Vec<Service>,
}

pub struct Service {
    pub name: String,
    pub domain: &'static str,
    pub item: &'static str,
    pub runtime: Runtime,
    pub pod: String,
    pub ip: String,
    pub endpoints: Vec<Endpoint>,
}

#[derive(Clone)]
pub struct Endpoint {
    pub method: &'static str,
    pub route: String,
    /// The median of its own work.
    pub work: Ms,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub enum Step {
    Log { phrase: &'static str, chance: f64 },
    Cache,
    Query { verb: &'static str },
    Call { service: ServiceId, endpoint: usize },
}

impl World {
    /// Seed 0 keeps the names and the date of the demo.
    pub fn new(seed: u64, rng: &mut ChaCha8Rng) -> Self {
        let mut domains = DOMAINS;
        let mut gateways = ["edge-gateway", "api-gateway", "public-proxy", "storefront-edge"];
        let mut poolers = ["pg-pool", "pgbouncer", "db-proxy"];
        let mut suffixes = ["-service", "-api", "-svc", ""];
        let mut start = Timestamp::UNIX_EPOCH + DEMO_START;
        if seed != 0 {
            domains.shuffle(rng);
            gateways.shuffle(rng);
            poolers.shuffle(rng);
            suffixes.shuffle(rng);
            start += SignedDuration::from_mins(rng.random_range(0..200 * 24 * 60));
        }
        let mut runtimes = [Runtime::Java, Runtime::Go, Runtime::Node, Runtime::Python].repeat(2);
        runtimes.shuffle(rng);

        let mut services =
            vec![Service::new(gateways[0], ("gateway", "route"), Runtime::Java, rng)];
        for (domain, runtime) in domains.into_iter().zip(runtimes) {
            let name = format!("{}{}", domain.0, suffixes[0]);
            let mut service = Service::new(&name, domain, runtime, rng);
            service.endpoints = endpoints(&service, rng);
            services.push(service);
        }
        services.push(Service::new(poolers[0], ("pooler", "client"), Runtime::Pooler, rng));
        let mut world = Self { start, services };
        world.connect(rng);
        world
    }

    pub fn time(&self, at: Ms) -> Timestamp {
        self.start + SignedDuration::from_micros((at * 1e3) as i64)
    }

    /// Moves the start, so that `at` falls on this hour of its day, in UTC.
    pub fn align(&mut self, at: Ms, hour: i64) {
        let second_of_day = self.time(at).as_second().rem_euclid(86_400);
        self.start += SignedDuration::from_secs(hour * 3_600 - second_of_day);
    }

    /// Ids in the order of the names, so that the order in a file does not reveal the tiers.
    pub fn by_name(&self) -> Vec<ServiceId> {
        let mut ids: Vec<_> = (0..self.services.len()).collect();
        ids.sort_by_key(|&id| &self.services[id].name);
        ids
    }

    /// Every read runs through all three tiers; writes take other, partly shorter ways.
    fn connect(&mut self, rng: &mut ChaCha8Rng) {
        let mut middle = MIDDLE;
        middle.shuffle(rng);
        for (place, front) in FRONT.into_iter().enumerate() {
            self.link(front, middle[place], READ);
            self.link(front, middle[rng.random_range(0..middle.len())], WRITE);
            for endpoint in [READ, WRITE] {
                let behind = self.services[front].endpoints[endpoint].clone();
                let steps = vec![Step::Call { service: front, endpoint }];
                self.services[GATEWAY].endpoints.push(Endpoint { work: 2.0, steps, ..behind });
            }
        }
        let turn = rng.random_range(0..DEEP.len());
        for (place, service) in middle.into_iter().enumerate() {
            self.link(service, DEEP[(place + turn) % DEEP.len()], READ);
            if rng.random_bool(0.6) {
                self.link(service, DEEP[rng.random_range(0..DEEP.len())], WRITE);
            }
        }
    }

    /// The call goes before the endpoint's closing log line.
    fn link(&mut self, caller: ServiceId, service: ServiceId, endpoint: usize) {
        let steps = &mut self.services[caller].endpoints[endpoint].steps;
        steps.insert(steps.len() - 1, Step::Call { service, endpoint });
    }
}

impl Service {
    fn new(
        name: &str,
        (domain, item): (&'static str, &'static str),
        runtime: Runtime,
        rng: &mut ChaCha8Rng,
    ) -> Self {
        let ip = format!("10.42.{}.{}", rng.random_range(0..8), rng.random_range(2..250));
        let pod = pod_name(name, rng);
        Self { name: name.to_owned(), domain, item, runtime, pod, ip, endpoints: Vec::new() }
    }
}

/// `checkout-7d9fc6b58d-x2k4q`, from the alphabet that Kubernetes uses.
pub fn pod_name(service: &str, rng: &mut ChaCha8Rng) -> String {
    let mut part = |alphabet: &[u8], length| -> String {
        (0..length).map(|_| char::from(alphabet[rng.random_range(0..alphabet.len())])).collect()
    };
    format!("{service}-{}-{}", part(b"456789bcdf", 10), part(b"bcdfghjklmnpqrstvwxz2456789", 5))
}

fn endpoints(service: &Service, rng: &mut ChaCha8Rng) -> Vec<Endpoint> {
    let route = format!("/api/{}/v2/{{id}}/{}s", service.domain, service.item);
    let kinds = [("GET", "SELECT", &phrases::READING), ("POST", "INSERT", &phrases::WRITING)];
    let endpoint = |(method, verb, lines): (_, _, &phrases::Handler)| {
        let always = |phrases: &[&'static str], rng: &mut ChaCha8Rng| Step::Log {
            phrase: phrases[rng.random_range(0..phrases.len())],
            chance: 1.0,
        };
        let mut steps = vec![always(lines.opening, rng)];
        steps.extend((method == "GET" && rng.random_bool(0.5)).then_some(Step::Cache));
        steps.push(Step::Query { verb });
        for &phrase in lines.occasional.sample(rng, 5) {
            steps.push(Step::Log { phrase, chance: rng.random_range(0.08..0.3) });
        }
        steps.push(always(lines.closing, rng));
        Endpoint { method, route: route.clone(), work: rng.random_range(4.0..22.0), steps }
    };
    kinds.into_iter().map(endpoint).collect()
}
