//! The scenarios with a fault. Each sets only what goes wrong at its origin; the symptoms in other
//! services follow from the traffic.

use super::Setup;
use super::metrics::{Metric, Shift};
use super::runtime::{ConnectFailure, Runtime, Thrown};
use super::simulation::{Effect, Signals, Simulation};
use super::world::{DEEP, END, HOUR, MINUTE, POOLER, READ, SECOND, ServiceId};

fn caused_by(culprit: ServiceId, question: &str) -> Setup {
    Setup { question: question.to_owned(), culprit: Some(culprit) }
}

/// The origin runs out of file descriptors. Connections time out in its backlog, the liveness probe
/// gets it killed, connections are refused while it starts, and then it all happens again.
pub fn gateway_timeout(sim: &mut Simulation, origin: ServiceId) -> Setup {
    sim.world.services[origin].runtime = Runtime::Java;
    let ip = sim.world.services[origin].ip.clone();
    let probe = |kind| format!("{kind} probe failed: dial tcp {ip}:8080: i/o timeout");
    let thrown = Thrown {
        frames: &[
            "at java.base/sun.nio.ch.Net.accept(Native Method)",
            "at org.apache.tomcat.util.net.NioEndpoint.serverSocketAccept(NioEndpoint.java:519)",
            "at org.apache.tomcat.util.net.Acceptor.run(Acceptor.java:128)",
        ],
        ..Thrown::new("java.io.IOException", "Too many open files")
    };
    let mut from = sim.onset;
    while from < END {
        let (killed, back) = (from + 100.0 * SECOND, from + 145.0 * SECOND);
        sim.fault(origin, from..killed, 0.7, Effect::Unreachable(ConnectFailure::TimedOut));
        sim.repeat(origin, from..killed, 2.0 * SECOND, "ERROR Socket accept failed", Some(&thrown));
        sim.shifts.push(Shift::level(origin, Metric::OpenFiles, from..killed, 22.0));
        sim.pod_event(origin, from + 15.0 * SECOND, "Unhealthy", &probe("Readiness"));
        sim.pod_event(origin, killed - 10.0 * SECOND, "Unhealthy", &probe("Liveness"));
        let killing = "Container {name} failed liveness probe, will be restarted";
        sim.pod_event(origin, killed, "Killing", killing);
        sim.restart(origin, killed..back);
        from = back + 25.0 * SECOND;
    }
    let route = sim.world.services[origin].endpoints[READ].route.replace("{id}", "…");
    caused_by(origin, &format!("Tenant TENANT-UAT gets 504s on GET {route}. Why?"))
}

/// The pooler is evicted, drops its connections at once, and is away for about a minute.
pub fn pooler_shutdown(sim: &mut Simulation) -> Setup {
    let at = sim.onset;
    sim.pod_event(POOLER, at - 0.4 * SECOND, "Killing", "Stopping container {name}");
    sim.log(POOLER, at - 2.0, "INFO got SIGTERM, fast exit");
    let dropped = "ERROR C-0x55{hex}: shop/app@{ip}:{port} pooler error: server conn crashed?";
    sim.burst(POOLER, at..at + 300.0, 28, dropped);
    sim.restart(POOLER, at..at + 70.0 * SECOND);
    caused_by(POOLER, "Requests failed all over the site for about a minute. What happened?")
}

/// A release leaks for seven hours. The collector's pauses come first, then the kernel's kill.
pub fn memory_leak(sim: &mut Simulation, leaking: ServiceId) -> Setup {
    sim.world.services[leaking].runtime = Runtime::Java;
    let (released, killed) = (-7.0 * HOUR, END - 2.0 * MINUTE);
    sim.deploy(leaking, released);
    sim.shifts.push(Shift::ramp(leaking, Metric::Memory, released..killed, 3.6));
    let pausing = sim.onset..killed;
    sim.fault(leaking, pausing.clone(), 0.45, Effect::Slow(1.4 * SECOND));
    sim.shifts.push(Shift::level(leaking, Metric::Cpu, pausing.clone(), 2.5));
    let pause = "WARN Full GC paused the application for 1{few}{few}0 ms and freed only {few} MB";
    sim.repeat(leaking, pausing, 9.0 * SECOND, pause, None);
    sim.pod_event(leaking, killed, "OOMKilled", "Container {name} exceeded its memory limit");
    sim.restart(leaking, killed..killed + 25.0 * SECOND);
    // Another service swells every night for a batch job, and gives the memory back.
    for day in 1..14 {
        let night = -f64::from(day) * 24.0 * HOUR + 9.0 * HOUR;
        sim.shifts.push(Shift::ramp(DEEP[1], Metric::Memory, night..night + 2.0 * HOUR, 2.2));
    }
    caused_by(leaking, "Some pages take seconds to load, and it is getting worse. Why?")
}

/// A reload shrinks a worker pool. Each tier above tries three times, which multiplies the load.
pub fn retry_storm(sim: &mut Simulation, shedding: ServiceId) -> Setup {
    sim.attempts = 3;
    let reloaded = "INFO Configuration reloaded: workers.max changed from 64 to 4";
    sim.log(shedding, sim.onset - 2.0 * SECOND, reloaded);
    let phrase = "WARN All 4 workers are busy and the queue is full, request rejected";
    let rejects = Effect::Fails { status: 503, phrase, thrown: None };
    sim.fault(shedding, sim.incident(), 1.0, Effect::Slow(120.0));
    sim.fault(shedding, sim.incident(), 0.85, rejects);
    caused_by(shedding, "Internal traffic and errors jumped, but visitors did not. Why?")
}

/// A volume fills up three calls deep, in a system that has only log files.
pub fn dependency_failure(sim: &mut Simulation, full: ServiceId) -> Setup {
    sim.signals = Signals::Logs;
    // Without spans, twice the requests still make small files.
    sim.requests *= 2;
    sim.world.services[full].runtime = Runtime::Python;
    let thrown = Some(Thrown::new("OSError", "[Errno 28] No space left on device: '/var/spool'"));
    let phrase = "ERROR Could not write the journal for {item} {id}";
    sim.fault(full, sim.incident(), 0.9, Effect::Fails { status: 500, phrase, thrown });
    caused_by(full, "The site answers 502 on several pages. Where does it start?")
}

/// A service three calls deep is starved of processor time. It logs nothing about that.
pub fn deep_latency(sim: &mut Simulation, starved: ServiceId) -> Setup {
    sim.fault(starved, sim.incident(), 0.95, Effect::Slow(0.9 * SECOND));
    sim.shifts.push(Shift::level(starved, Metric::Cpu, sim.incident(), 4.0));
    sim.shifts.push(Shift::level(starved, Metric::Throttled, sim.incident(), 60.0));
    caused_by(starved, "The site is slow, but nothing fails. Why?")
}

/// A background thread dies of one bad row. Requests go on succeeding.
pub fn single_error(sim: &mut Simulation, stalled: ServiceId) -> Setup {
    sim.world.services[stalled].runtime = Runtime::Java;
    let relayed = "INFO Outbox relay published {few} notifications up to offset {id}";
    sim.repeat(stalled, 0.0..sim.onset, 5.0 * SECOND, relayed, None);
    let thrown = Thrown {
        frames: &[
            "at com.shop.{domain}.outbox.Relay.publish(Relay.java:141)",
            "at com.shop.{domain}.outbox.Relay.run(Relay.java:67)",
            "at java.base/java.lang.Thread.run(Thread.java:1583)",
            "Caused by: java.lang.NumberFormatException: For input string: \"12,50\"",
            "at java.base/java.lang.Double.parseDouble(Double.java:792)",
            "at com.shop.{domain}.outbox.Payload.amount(Payload.java:33)",
            "... 3 more",
        ],
        ..Thrown::new("java.lang.IllegalStateException", "Cannot encode outbox row 88213")
    };
    let died = "ERROR Uncaught exception in thread outbox-relay, the thread has ended";
    sim.log(stalled, sim.onset, died).thrown = Some(thrown);
    caused_by(stalled, "Customers stopped getting confirmation emails, yet pages load. Why?")
}
