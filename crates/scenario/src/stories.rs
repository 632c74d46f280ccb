//! The eight scenarios. Each says only what goes wrong at its origin; the symptoms in other
//! services follow from the traffic.

use super::Scenario;
use super::metrics::{Metric, Shift};
use super::runtime::{Runtime, Thrown, Unanswered};
use super::stage::{Effect, Stage};
use super::world::{DEEP, END, FRONT, HOUR, MIDDLE, MINUTE, POOLER, READ, SECOND, ServiceId};

pub struct Plot {
    pub question: String,
    pub culprit: Option<ServiceId>,
}

pub fn tell(scenario: Scenario, stage: &mut Stage) -> Plot {
    match scenario {
        Scenario::GatewayTimeout => gateway_timeout(stage, FRONT[0]),
        Scenario::PoolerShutdown => pooler_shutdown(stage),
        Scenario::MemoryLeak => memory_leak(stage, MIDDLE[0]),
        Scenario::RetryStorm => retry_storm(stage, DEEP[0]),
        Scenario::DependencyFailure => dependency_failure(stage, DEEP[1]),
        Scenario::DeepLatency => deep_latency(stage, DEEP[0]),
        Scenario::SingleError => single_error(stage, MIDDLE[1]),
        Scenario::Calm => Plot {
            question: "A customer says that the site felt odd. Is anything wrong?".to_owned(),
            culprit: None,
        },
    }
}

fn caused_by(culprit: ServiceId, question: &str) -> Plot {
    Plot { question: question.to_owned(), culprit: Some(culprit) }
}

/// The origin runs out of file descriptors. Connections time out in its backlog, the liveness probe
/// gets it killed, connections are refused while it starts, and then it all happens again.
fn gateway_timeout(stage: &mut Stage, origin: ServiceId) -> Plot {
    stage.world.services[origin].runtime = Runtime::Java;
    let ip = stage.world.services[origin].ip.clone();
    let probe = |kind| format!("{kind} probe failed: dial tcp {ip}:8080: i/o timeout");
    let thrown = Thrown {
        frames: &[
            "at java.base/sun.nio.ch.Net.accept(Native Method)",
            "at org.apache.tomcat.util.net.NioEndpoint.serverSocketAccept(NioEndpoint.java:519)",
            "at org.apache.tomcat.util.net.Acceptor.run(Acceptor.java:128)",
        ],
        ..Thrown::new("java.io.IOException", "Too many open files")
    };
    let mut from = stage.onset;
    while from < END {
        let (killed, back) = (from + 100.0 * SECOND, from + 145.0 * SECOND);
        stage.fault(origin, from..killed, 0.7, Effect::Unreachable(Unanswered::TimedOut));
        stage.repeat(
            origin,
            from..killed,
            2.0 * SECOND,
            "ERROR Socket accept failed",
            Some(&thrown),
        );
        stage.shifts.push(Shift::level(origin, Metric::OpenFiles, from..killed, 22.0));
        stage.pod_event(origin, from + 15.0 * SECOND, "Unhealthy", &probe("Readiness"));
        stage.pod_event(origin, killed - 10.0 * SECOND, "Unhealthy", &probe("Liveness"));
        let killing = "Container {name} failed liveness probe, will be restarted";
        stage.pod_event(origin, killed, "Killing", killing);
        stage.restart(origin, killed..back);
        from = back + 25.0 * SECOND;
    }
    let route = stage.world.services[origin].endpoints[READ].route.replace("{id}", "…");
    caused_by(origin, &format!("Tenant TENANT-UAT gets 504s on GET {route}. Why?"))
}

/// The pooler is evicted, drops its connections at once, and is away for about a minute.
fn pooler_shutdown(stage: &mut Stage) -> Plot {
    let at = stage.onset;
    stage.pod_event(POOLER, at - 0.4 * SECOND, "Killing", "Stopping container {name}");
    stage.say(POOLER, at - 2.0, "INFO got SIGTERM, fast exit");
    let dropped = "ERROR C-0x55{hex}: shop/app@{ip}:{port} pooler error: server conn crashed?";
    stage.burst(POOLER, at..at + 300.0, 28, dropped);
    stage.restart(POOLER, at..at + 70.0 * SECOND);
    caused_by(POOLER, "Requests failed all over the site for about a minute. What happened?")
}

/// A release leaks for seven hours. The collector's pauses come first, then the kernel's kill.
fn memory_leak(stage: &mut Stage, leaking: ServiceId) -> Plot {
    stage.world.services[leaking].runtime = Runtime::Java;
    let (released, killed) = (-7.0 * HOUR, END - 2.0 * MINUTE);
    stage.deploy(leaking, released);
    stage.shifts.push(Shift::ramp(leaking, Metric::Memory, released..killed, 3.6));
    let pausing = stage.onset..killed;
    stage.fault(leaking, pausing.clone(), 0.45, Effect::Slow(1.4 * SECOND));
    stage.shifts.push(Shift::level(leaking, Metric::Cpu, pausing.clone(), 2.5));
    let pause = "WARN Full GC paused the application for 1{few}{few}0 ms and freed only {few} MB";
    stage.repeat(leaking, pausing, 9.0 * SECOND, pause, None);
    stage.pod_event(leaking, killed, "OOMKilled", "Container {name} exceeded its memory limit");
    stage.restart(leaking, killed..killed + 25.0 * SECOND);
    // Another service swells every night for a batch job, and gives the memory back.
    for day in 1..14 {
        let night = -f64::from(day) * 24.0 * HOUR + 9.0 * HOUR;
        stage.shifts.push(Shift::ramp(DEEP[1], Metric::Memory, night..night + 2.0 * HOUR, 2.2));
    }
    caused_by(leaking, "Some pages take seconds to load, and it is getting worse. Why?")
}

/// A reload shrinks a worker pool. Each tier above tries three times, which multiplies the load.
fn retry_storm(stage: &mut Stage, shedding: ServiceId) -> Plot {
    stage.attempts = 3;
    let reloaded = "INFO Configuration reloaded: workers.max changed from 64 to 4";
    stage.say(shedding, stage.onset - 2.0 * SECOND, reloaded);
    let phrase = "WARN All 4 workers are busy and the queue is full, request rejected";
    let rejects = Effect::Fails { status: 503, phrase, thrown: None };
    stage.fault(shedding, stage.incident(), 1.0, Effect::Slow(120.0));
    stage.fault(shedding, stage.incident(), 0.85, rejects);
    caused_by(shedding, "Internal traffic and errors jumped, but visitors did not. Why?")
}

/// A volume fills up three calls deep, in a system that has only log files.
fn dependency_failure(stage: &mut Stage, full: ServiceId) -> Plot {
    stage.logs_only = true;
    stage.world.services[full].runtime = Runtime::Python;
    let thrown = Some(Thrown::new("OSError", "[Errno 28] No space left on device: '/var/spool'"));
    let phrase = "ERROR Could not write the journal for {item} {id}";
    stage.fault(full, stage.incident(), 0.9, Effect::Fails { status: 500, phrase, thrown });
    caused_by(full, "The site answers 502 on several pages. Where does it start?")
}

/// A service three calls deep is starved of processor time. It logs nothing about that.
fn deep_latency(stage: &mut Stage, starved: ServiceId) -> Plot {
    stage.fault(starved, stage.incident(), 0.95, Effect::Slow(0.9 * SECOND));
    stage.shifts.push(Shift::level(starved, Metric::Cpu, stage.incident(), 4.0));
    stage.shifts.push(Shift::level(starved, Metric::Throttled, stage.incident(), 60.0));
    caused_by(starved, "The site is slow, but nothing fails. Why?")
}

/// A background thread dies of one bad row. Requests go on succeeding.
fn single_error(stage: &mut Stage, stalled: ServiceId) -> Plot {
    stage.world.services[stalled].runtime = Runtime::Java;
    let relayed = "INFO Outbox relay published {few} notifications up to offset {id}";
    stage.repeat(stalled, 0.0..stage.onset, 5.0 * SECOND, relayed, None);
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
    stage.say(stalled, stage.onset, died).thrown = Some(thrown);
    caused_by(stalled, "Customers stopped getting confirmation emails, yet pages load. Why?")
}
