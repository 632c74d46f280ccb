//! How each kind of process words its errors and lays out its log.

use jiff::Timestamp;
use serde_json::json;

use super::phrases;
use super::simulation::Line;
use super::world::Service;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    /// Spring Boot's plain text.
    Java,
    /// zap's JSON.
    Go,
    /// pino's JSON.
    Node,
    /// The `logging` module's plain text.
    Python,
    /// PgBouncer.
    Pooler,
}

/// An error as a program holds it.
#[derive(Clone)]
pub struct Thrown {
    pub kind: String,
    pub message: String,
    /// Java's frames, where the place of the error matters; otherwise the usual ones are written.
    pub frames: &'static [&'static str],
}

/// Why a connection was not made.
#[derive(Clone, Copy)]
pub enum ConnectFailure {
    Refused,
    TimedOut,
}

impl Thrown {
    pub fn new(kind: &str, message: impl Into<String>) -> Self {
        Self { kind: kind.to_owned(), message: message.into(), frames: &[] }
    }

    /// The type without its package, as the `error.type` of a span.
    pub fn short_kind(&self) -> &str {
        self.kind.rsplit('.').next().unwrap_or(&self.kind)
    }
}

impl Runtime {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Go | Self::Node => "jsonl",
            Self::Java | Self::Python | Self::Pooler => "log",
        }
    }

    pub fn startup(self) -> &'static [&'static str] {
        match self {
            Self::Pooler => {
                &["INFO listening on 0.0.0.0:6432", "INFO process up: PgBouncer 1.22.1"]
            }
            _ => &phrases::STARTUP,
        }
    }

    pub fn connect_error(self, why: ConnectFailure, method: &str, url: &str, ip: &str) -> Thrown {
        let (words, go, code) = match why {
            ConnectFailure::Refused => ("Connection refused", "connection refused", "ECONNREFUSED"),
            ConnectFailure::TimedOut => ("Connect timed out", "i/o timeout", "ETIMEDOUT"),
        };
        match self {
            Self::Java | Self::Pooler => Thrown::new(
                "org.springframework.web.client.ResourceAccessException",
                format!("I/O error on {method} request for \"{url}\": {words}"),
            ),
            Self::Go => Thrown::new("*net.OpError", format!("{url}: dial tcp {ip}:8080: {go}")),
            Self::Node => Thrown::new("AxiosError", format!("connect {code} {ip}:8080")),
            Self::Python => Thrown::new("httpx.ConnectError", format!("{words} for url '{url}'")),
        }
    }

    pub fn bad_status(self, status: u16, method: &str, url: &str) -> Thrown {
        match self {
            Self::Java | Self::Pooler => Thrown::new(
                "org.springframework.web.client.HttpServerErrorException",
                format!("{status} on {method} request for \"{url}\""),
            ),
            Self::Go => Thrown::new("*client.StatusError", format!("{url}: status {status}")),
            Self::Node => {
                Thrown::new("AxiosError", format!("Request failed with status code {status}"))
            }
            Self::Python => Thrown::new(
                "httpx.HTTPStatusError",
                format!("Server error '{status}' for url '{url}'"),
            ),
        }
    }

    pub fn no_database(self, pooler: &Service) -> Thrown {
        let Service { name, ip, .. } = pooler;
        match self {
            Self::Java | Self::Pooler => Thrown::new(
                "org.postgresql.util.PSQLException",
                format!("Connection to {name}:6432 refused"),
            ),
            Self::Go => Thrown::new(
                "*pgconn.ConnectError",
                format!("failed to connect to host={name}: dial tcp {ip}:6432: connection refused"),
            ),
            Self::Node => Thrown::new("DatabaseError", format!("connect ECONNREFUSED {name}:6432")),
            Self::Python => Thrown::new(
                "psycopg.OperationalError",
                format!("connection to server at \"{name}\" ({ip}), port 6432 failed: refused"),
            ),
        }
    }
}

/// One entry of the service's log file, without the last line break.
pub fn format(line: &Line, time: Timestamp, service: &Service, pod: &str) -> String {
    match service.runtime {
        Runtime::Java => java(line, time, service),
        Runtime::Go => go(line, time, service, pod),
        Runtime::Node => node(line, time, service, pod),
        Runtime::Python => python(line, time, service),
        Runtime::Pooler => {
            let level = match line.level.as_str() {
                "INFO" => "LOG",
                "WARN" => "WARNING",
                other => other,
            };
            format!("{} UTC [1] {level} {}", time.strftime("%F %T%.3f"), line.message)
        }
    }
}

fn trace_suffix(line: &Line) -> String {
    line.context.map(|context| format!(" trace_id={:032x}", context.trace)).unwrap_or_default()
}

fn java(line: &Line, time: Timestamp, service: &Service) -> String {
    let Line { level, message, .. } = line;
    let domain = service.domain;
    let (thread, class) = match line.context {
        Some(context) => (format!("nio-8080-exec-{}", 1 + context.span % 9), "RequestHandler"),
        None => ("scheduling-1".to_owned(), "Application"),
    };
    let mut text = format!(
        "{time:.3} {level:>5} 1 --- [{thread}] com.shop.{domain}.{class} : {message}{}",
        trace_suffix(line)
    );
    if let Some(thrown) = &line.thrown {
        text += &format!("\n{}: {}", thrown.kind, thrown.message);
        let usual = [
            "at com.shop.{domain}.RequestHandler.handle(RequestHandler.java:88)",
            "at org.springframework.web.servlet.FrameworkServlet.service(FrameworkServlet.java:885)",
            "at java.base/java.lang.Thread.run(Thread.java:1583)",
        ];
        for frame in if thrown.frames.is_empty() { &usual } else { thrown.frames } {
            text += if frame.starts_with("Caused by") { "\n" } else { "\n\t" };
            text += &frame.replace("{domain}", domain);
        }
    }
    text
}

fn python(line: &Line, time: Timestamp, service: &Service) -> String {
    let level = if line.level == "WARN" { "WARNING" } else { &line.level };
    let domain = service.domain;
    let module = if line.context.is_some() { "views" } else { "tasks" };
    let stamp = time.strftime("%F %T,%3f");
    let mut text =
        format!("{stamp} {level} [{domain}.{module}] {}{}", line.message, trace_suffix(line));
    if let Some(Thrown { kind, message, .. }) = &line.thrown {
        text += &format!(
            "\nTraceback (most recent call last):\n  File \"/app/{domain}/{module}.py\", line 88, \
             in handle\n    reply = await step.run(request)\n{kind}: {message}"
        );
    }
    text
}

fn go(line: &Line, time: Timestamp, service: &Service, pod: &str) -> String {
    let mut entry = json!({
        "level": line.level.to_lowercase(),
        "ts": format!("{time:.3}"),
        "msg": line.message,
        "service": service.name,
        "pod": pod,
    });
    if let Some(thrown) = &line.thrown {
        entry["error"] = json!(thrown.message);
    }
    with_context(entry, line)
}

fn node(line: &Line, time: Timestamp, service: &Service, pod: &str) -> String {
    let level = match line.level.as_str() {
        "DEBUG" => 20,
        "INFO" => 30,
        "WARN" => 40,
        _ => 50,
    };
    let mut entry = json!({
        "level": level,
        "time": time.as_millisecond(),
        "hostname": pod,
        "service": service.name,
        "msg": line.message,
    });
    if let Some(Thrown { kind, message, .. }) = &line.thrown {
        let stack = format!("{kind}: {message}\n    at async handle (/app/src/routes.js:88:17)");
        entry["err"] = json!({"type": kind, "message": message, "stack": stack});
    }
    with_context(entry, line)
}

fn with_context(mut entry: serde_json::Value, line: &Line) -> String {
    if let Some(context) = line.context {
        entry["trace_id"] = json!(format!("{:032x}", context.trace));
        entry["span_id"] = json!(format!("{:016x}", context.span));
    }
    entry.to_string()
}
