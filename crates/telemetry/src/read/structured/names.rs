//! What the usual field names mean, so that no format needs configuring.
//!
//! Names are compared without case or separators: `trace_id`, `TraceId` and `trace.id` are one.

/// What a field tells about its record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Message,
    /// A whole line of some other program, header and all, that a shipper wrapped.
    Line,
    Stack,
    Trace,
    Span,
    Service,
    Namespace,
    /// OpenTelemetry's `service.namespace`.
    ServiceGroup,
    Pod,
    Container,
    /// The program, the unit or the scrape job: the last resort for a service's name.
    Program,
    Host,
    Time,
    /// The fraction of a time that is given in whole seconds.
    Nanosecond,
    Level,
    /// A level in Datadog's logs, an HTTP status in most others.
    Status,
    /// A shipper's bookkeeping. It stays in the raw record.
    Noise,
}

/// Where several fields have one meaning, the lowest rank is believed.
pub type Rank = u8;

/// Objects in which shippers and loggers put the fields of the program.
const WRAPPERS: [&str; 17] = [
    "attributes.",
    "body.flattened.",
    "body.structured.",
    "body.",
    "content.",
    "data.",
    "fields.",
    "json.",
    "jsonPayload.",
    "labels.",
    "log.",
    "log_processed.",
    "message.",
    "Properties.",
    "record.",
    "resource.",
    "Resource.",
];
/// Added to the rank of a field in a wrapper, so that any field outside is believed first.
const WRAPPED: Rank = 10;

pub fn meaning(mut key: &str) -> Option<(Meaning, Rank)> {
    let mut penalty: Rank = 0;
    loop {
        if let Some((meaning, rank)) = known(&Folded::new(key)) {
            return Some((meaning, rank.saturating_add(penalty)));
        }
        if key.starts_with("kubernetes.") || key.starts_with("__") && key != "__name__" {
            return Some((Meaning::Noise, 0));
        }
        key = WRAPPERS.iter().find_map(|wrapper| key.strip_prefix(wrapper))?;
        penalty = penalty.saturating_add(WRAPPED);
    }
}

/// The field says where its record comes from.
pub fn is_origin(key: &str) -> bool {
    use Meaning::*;
    matches!(meaning(key), Some((Service | Namespace | Pod | Container | Program | Host, _)))
}

/// Whether an unknown name could be that of a record's time: `logged_at`, `meta.eventTs`.
pub fn suggests_time(key: &str) -> bool {
    const ENDINGS: [&str; 9] =
        ["time", "stamp", "date", "ts", "at", "created", "when", "millis", "nanos"];
    let key = key.to_ascii_lowercase();
    (key.contains("time") || ENDINGS.iter().any(|end| key.ends_with(end))) && !key.contains("expir")
}

/// Whether an unknown name could be that of a record's level: `meta.level`, `logType`.
pub fn suggests_level(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["level", "lvl", "sever", "prio"].iter().any(|part| key.contains(part)) || key.ends_with("type")
}

/// A name in lower case and without separators. One that is too long to be known is empty.
pub struct Folded([u8; 48], usize);

impl Folded {
    pub fn new(name: &str) -> Self {
        let mut folded = Self([0; 48], 0);
        if name.len() <= folded.0.len() {
            for byte in name.bytes().filter(|b| b.is_ascii_alphanumeric() || *b == b'@' || *b > 127)
            {
                folded.0[folded.1] = byte.to_ascii_lowercase();
                folded.1 += 1;
            }
        }
        folded
    }
}

impl std::ops::Deref for Folded {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

fn known(name: &[u8]) -> Option<(Meaning, Rank)> {
    use Meaning::*;
    Some(match name {
        b"@timestamp" | b"timestamp" | b"@t" | b"timeunixnano" | b"sourcerealtimetimestamp" => {
            (Time, 0)
        }
        b"time" | b"ts" | b"tdate" | b"datetime" | b"asctime" | b"realtimetimestamp" => (Time, 1),
        b"eventtime" | b"logtime" | b"timegenerated" | b"timemillis" | b"timeiso8601" => (Time, 2),
        b"timeutc" | b"timestamputc" | b"timestampms" | b"timems" | b"epoch" | b"t" => (Time, 2),
        b"timelocal"
        | b"starttime"
        | b"starttimeunixnano"
        | b"startutc"
        | b"instantepochsecond"
        | b"timestampseconds"
        | b"timeseconds"
        | b"tdatenumberlong"
        | b"date" => (Time, 3),
        b"instantnanoofsecond" | b"timestampnanos" | b"timenanos" => (Nanosecond, 0),
        b"observedtimestamp" | b"observedtimeunixnano" | b"receivetimestamp" => (Time, 4),

        b"level" | b"loglevel" | b"levelname" | b"severity" | b"severitytext" | b"@l" => (Level, 0),
        b"lvl" | b"@level" | b"l" | b"errorseverity" | b"sev" => (Level, 1),
        b"levelno" | b"levelvalue" | b"severitynumber" | b"severitylevel" => (Level, 1),
        b"priority" | b"detectedlevel" | b"syslogseverity" | b"syslogseveritycode" => (Level, 2),
        b"pri" | b"syslogpri" | b"s" => (Level, 2),
        b"status" | b"statuscode" | b"httpstatus" | b"httpstatuscode" | b"responsecode" => {
            (Status, 3)
        }
        b"httpresponsestatuscode" | b"httprequeststatus" | b"resstatuscode" => (Status, 3),
        b"responsestatus" | b"downstreamstatus" => (Status, 3),

        b"message" | b"msg" | b"@m" | b"@message" | b"renderedmessage" => (Message, 0),
        b"@mt" | b"messagetemplate" | b"shortmessage" | b"logmessage" | b"m" => (Message, 1),
        b"body" | b"bodytext" | b"content" | b"text" | b"event" => (Message, 2),
        b"log" | b"textpayload" | b"raw" | b"logline" => (Line, 0),
        b"line" | b"eventoriginal" => (Line, 1),

        b"stacktrace" | b"stack" | b"errorstacktrace" | b"exceptionstacktrace" => (Stack, 0),
        b"errstack" | b"errorstack" | b"traceback" | b"excinfo" | b"@x" => (Stack, 0),
        b"exception" | b"errorverbose" | b"backtrace" | b"throwable" | b"fullmessage" => (Stack, 1),

        b"traceid" | b"@tr" | b"oteltraceid" | b"logginggoogleapiscomtrace" => (Trace, 0),
        b"ddtraceid" | b"xb3traceid" | b"mdctraceid" | b"trace" => (Trace, 1),
        b"spanid" | b"@sp" | b"otelspanid" | b"logginggoogleapiscomspanid" => (Span, 0),
        b"ddspanid" | b"xb3spanid" | b"mdcspanid" => (Span, 1),

        b"servicename" | b"service" | b"ddservice" | b"servicecontextservice" => (Service, 0),
        b"svc" | b"app" | b"appname" | b"application" | b"applicationname" => (Service, 1),
        b"appkubernetesioname" | b"kuberneteslabelsappkubernetesioname" => (Service, 2),
        b"kuberneteslabelsapp" | b"k8spodapp" | b"k8sdeploymentname" | b"deployment" => {
            (Service, 3)
        }
        b"statefulset" | b"daemonset" | b"workload" | b"kubedeployment" => (Service, 3),
        b"destinationworkload" | b"functionname" | b"faasname" => (Service, 4),
        b"k8snamespacename" | b"kubernetesnamespacename" | b"kubernetesnamespace" => (Namespace, 0),
        b"kubenamespace" | b"kubernetespodnamespace" | b"podnamespace" => (Namespace, 0),
        b"namespace" | b"namespacename" => (Namespace, 1),
        b"servicenamespace" => (ServiceGroup, 0),
        b"pod" | b"podname" | b"k8spodname" | b"kubernetespodname" => (Pod, 0),
        b"container" | b"containername" | b"k8scontainername" | b"kubernetescontainername" => {
            (Container, 0)
        }
        b"syslogidentifier" | b"program" | b"ident" | b"composeservice" => (Program, 0),
        b"systemdunit" | b"job" | b"loggroupname" => (Program, 1),
        b"hostname" | b"host" | b"instance" => (Host, 0),
        b"serviceinstanceid" | b"kuberneteshost" | b"nodename" | b"k8snodename" => (Host, 1),

        b"bootid" | b"machineid" | b"streamid" | b"capeffective" | b"systemdinvocationid" => {
            (Noise, 0)
        }
        b"systemdcgroup" | b"systemdslice" | b"selinuxcontext" | b"traceflags" => (Noise, 0),
        b"ecsversion" | b"@version" | b"insertid" | b"dockercontainerid" => (Noise, 0),
        _ => return None,
    })
}
