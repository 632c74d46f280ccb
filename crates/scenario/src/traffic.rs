//! Requests, followed from the gateway through every service that they touch. Faults act here, and
//! their symptoms travel back up the calls.

use rand::prelude::*;
use rand_distr::StandardNormal;

use super::phrases::TENANTS;
use super::runtime::{ConnectFailure, Thrown};
use super::simulation::{AccessLine, Context, Effect, Simulation, Span};
use super::world::{Endpoint, GATEWAY, Ms, POOLER, SECOND, ServiceId, Step};

const CONNECT_TIMEOUT: Ms = 3.0 * SECOND;
/// A service warns of a call that takes longer.
const SLOW_CALL: Ms = SECOND;
/// The share of visitors that the gateway answers with a 4xx of its own.
const REJECTED_AT_GATEWAY: f64 = 0.03;

pub fn simulate(sim: &mut Simulation) {
    for _ in 0..sim.requests {
        let at = sim.rng.random_range(0.0..sim.end - 10.0 * SECOND);
        let load = sim.load(at);
        if load >= 1.0 || sim.rng.random_bool(load) {
            visit(sim, at);
        }
    }
}

fn visit(sim: &mut Simulation, at: Ms) {
    let rng = &mut sim.rng;
    let routes = &sim.world.services[GATEWAY].endpoints;
    // Routes come in pairs, a read and a write.
    let route = 2 * rng.random_range(0..routes.len() / 2) + usize::from(rng.random_bool(0.25));
    let id = rng.random_range(1_000..10_000);
    let request = format!("{} {}", routes[route].method, path(&routes[route], id));
    let tenant = TENANTS[rng.random_range(0..TENANTS.len())];
    let client = format!("203.0.113.{}", rng.random_range(1..255));
    let size = rng.random_range(400..9_000);

    let (status, end) = if rng.random_bool(REJECTED_AT_GATEWAY) {
        ([401, 404, 429][rng.random_range(0..3)], at + 1.0)
    } else {
        let trace = rng.random();
        let mut request = Request { sim, trace, tenant, id, now: at };
        (request.serve(GATEWAY, route, None, None), request.now)
    };
    let bytes = if status < 400 { size } else { 162 };
    sim.access_log.push(AccessLine {
        at: end,
        client,
        tenant,
        request,
        status,
        bytes,
        took: end - at,
    });
}

fn path(endpoint: &Endpoint, id: u32) -> String {
    endpoint.route.replace("{id}", &id.to_string())
}

/// One request on its way, with its own clock.
struct Request<'a> {
    sim: &'a mut Simulation,
    trace: u128,
    tenant: &'static str,
    id: u32,
    now: Ms,
}

/// A step that failed: what its service answers, and why.
struct Failure {
    status: u16,
    thrown: Option<Thrown>,
}

impl Request<'_> {
    /// Runs an endpoint, and gives the status that it answers with.
    fn serve(
        &mut self,
        service: ServiceId,
        endpoint: usize,
        parent: Option<u64>,
        effect: Option<Effect>,
    ) -> u16 {
        let endpoint = self.sim.world.services[service].endpoints[endpoint].clone();
        let mut span =
            self.open(service, parent, format!("{} {}", endpoint.method, endpoint.route));
        let outcome = self.handle(&span, &endpoint, effect);
        self.spend(endpoint.work / 2.0);
        let status = outcome.as_ref().map_or_else(|failure| failure.status, |()| 200);
        span.served = true;
        span.status = Some(status);
        span.attributes = vec![
            ("http.request.method", endpoint.method.to_owned()),
            ("http.route", endpoint.route),
            ("tenant.id", self.tenant.to_owned()),
        ];
        let unnamed = || Thrown::new(&status.to_string(), "");
        self.close(span, outcome.err().map(|failure| failure.thrown.unwrap_or_else(unnamed)));
        status
    }

    fn handle(
        &mut self,
        span: &Span,
        endpoint: &Endpoint,
        effect: Option<Effect>,
    ) -> Result<(), Failure> {
        self.spend(endpoint.work / 2.0);
        match effect {
            Some(Effect::Slow(delay)) => self.spend(delay),
            Some(Effect::Fails { status, phrase, thrown }) => {
                self.log(span, phrase, thrown.clone());
                return Err(Failure { status, thrown });
            }
            Some(Effect::Unreachable(_)) | None => {}
        }
        for step in &endpoint.steps {
            match *step {
                Step::Log { phrase, chance } if self.sim.rng.random_bool(chance) => {
                    self.log(span, phrase, None);
                }
                Step::Log { .. } => {}
                Step::Cache => self.read_cache(span),
                Step::Query { verb } => self.query(span, verb)?,
                Step::Call { service, endpoint } => self.call(span, service, endpoint)?,
            }
        }
        Ok(())
    }

    fn read_cache(&mut self, parent: &Span) {
        let mut span = self.open(parent.service, Some(parent.context.span), "GET".to_owned());
        span.attributes = vec![("db.system", "redis".into()), ("server.address", "redis".into())];
        self.spend(0.6);
        self.close(span, None);
    }

    fn query(&mut self, parent: &Span, verb: &str) -> Result<(), Failure> {
        let services = &self.sim.world.services;
        let (caller, pooler) = (&services[parent.service], &services[POOLER]);
        let thrown = self.sim.is_down(POOLER, self.now).then(|| caller.runtime.no_database(pooler));
        let attributes =
            vec![("db.system", "postgresql".to_owned()), ("server.address", pooler.name.clone())];
        let name = format!("{verb} shop.{}s", caller.item);
        let span =
            Span { attributes, ..self.open(parent.service, Some(parent.context.span), name) };
        self.spend(if thrown.is_some() { 1.0 } else { 4.0 });
        self.close(span, thrown.clone());
        if thrown.is_none() {
            return Ok(());
        }
        self.log(parent, "ERROR Query on {item}s failed", thrown.clone());
        Err(Failure { status: 500, thrown })
    }

    /// Calls another service, as often as the policy allows. The gateway never retries.
    fn call(&mut self, parent: &Span, callee: ServiceId, endpoint: usize) -> Result<(), Failure> {
        let name = self.sim.world.services[callee].name.clone();
        let attempts = if parent.service == GATEWAY { 1 } else { self.sim.attempts };
        let mut attempt = 1;
        loop {
            let began = self.now;
            let Err(failure) = self.attempt(parent, callee, endpoint) else {
                let took = self.now - began;
                if took > SLOW_CALL {
                    self.log(parent, &format!("WARN Slow call to {name} took {took:.0} ms"), None);
                }
                return Ok(());
            };
            if attempt == attempts {
                let phrase = format!("ERROR Call to {name} failed for tenant {{tenant}}");
                self.log(parent, &phrase, failure.thrown.clone());
                return Err(failure);
            }
            attempt += 1;
            let phrase = format!("WARN Retrying call to {name}, attempt {attempt} of {attempts}");
            self.log(parent, &phrase, None);
            self.spend(50.0);
        }
    }

    fn attempt(&mut self, parent: &Span, callee: ServiceId, index: usize) -> Result<(), Failure> {
        let runtime = self.sim.world.services[parent.service].runtime;
        let target = &self.sim.world.services[callee];
        let (name, ip, endpoint) =
            (target.name.clone(), target.ip.clone(), &target.endpoints[index]);
        let (method, label) = (endpoint.method, format!("{} {}", endpoint.method, endpoint.route));
        let url = format!("http://{name}:8080{}", path(endpoint, self.id));
        let mut span = self.open(parent.service, Some(parent.context.span), label);
        span.attributes = vec![("server.address", name), ("url.full", url.clone())];

        self.spend(0.5);
        let (thrown, at_gateway) = match self.sim.effect(callee, self.now) {
            Some(Effect::Unreachable(why)) => {
                self.now +=
                    if matches!(why, ConnectFailure::TimedOut) { CONNECT_TIMEOUT } else { 0.4 };
                (Some(runtime.connect_error(why, method, &url, &ip)), 504)
            }
            effect => {
                let status = self.serve(callee, index, Some(span.context.span), effect);
                span.status = Some(status);
                ((status >= 500).then(|| runtime.bad_status(status, method, &url)), 502)
            }
        };
        self.spend(0.5);
        self.close(span, thrown.clone());
        let status = if parent.service == GATEWAY { at_gateway } else { 500 };
        thrown.map_or(Ok(()), |thrown| Err(Failure { status, thrown: Some(thrown) }))
    }

    /// Lets time pass: log-normally about the median, as latencies are.
    fn spend(&mut self, median: Ms) {
        self.now += median * (0.35 * self.sim.rng.sample::<f64, _>(StandardNormal)).exp();
    }

    fn log(&mut self, span: &Span, phrase: &str, thrown: Option<Thrown>) {
        let line = self.sim.log(span.service, self.now, &phrase.replace("{tenant}", self.tenant));
        line.context = Some(span.context);
        line.thrown = thrown;
    }

    fn open(&mut self, service: ServiceId, parent: Option<u64>, name: String) -> Span {
        Span {
            context: Context { trace: self.trace, span: self.sim.rng.random() },
            parent,
            service,
            name,
            during: self.now..self.now,
            served: false,
            status: None,
            error: None,
            attributes: Vec::new(),
        }
    }

    fn close(&mut self, span: Span, error: Option<Thrown>) {
        self.sim.spans.push(Span { during: span.during.start..self.now, error, ..span });
    }
}
