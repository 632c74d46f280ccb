//! The common reasons that errors give, as operating systems, runtimes and servers word them.

use std::sync::LazyLock;

use regex::RegexSet;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::text;

/// From the most specific to the least: an error that fits several has the first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    DiskFull,
    ReadOnlyDisk,
    OutOfMemory,
    OutOfFiles,
    ConnectionLimit,
    PoolExhausted,
    PortInUse,
    CertificateExpired,
    CredentialsRejected,
    MissingSetting,
    PermissionDenied,
    SchemaMismatch,
    LockWait,
    RateLimited,
    TlsFailure,
    NameNotResolved,
    Refused,
    Unreachable,
    Timeout,
}

impl Condition {
    pub fn of(error: &str) -> Option<Self> {
        static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
            let patterns = Condition::VARIANTS.iter().map(|c| format!("(?i-u){}", c.pattern()));
            text::patterns(patterns)
        });
        PATTERNS.matches(error).iter().next().map(|position| Self::VARIANTS[position])
    }

    fn pattern(self) -> &'static str {
        match self {
            Self::DiskFull => {
                "no space left|enospc|disk (is )?full|disk quota exceeded|flood[ _.-]?stage|\
                 (out of|not enough|insufficient) disk"
            }
            Self::ReadOnlyDisk => "read-only file ?system|\\berofs\\b",
            Self::OutOfMemory => {
                "out ?of ?memory|oom-?kill|cannot allocate memory|memoryerror|enomem|\
                 oom command not allowed|allowed memory size of"
            }
            Self::OutOfFiles => "too many open files|\\be[mn]file\\b",
            Self::ConnectionLimit => {
                "too many (connections|clients)|remaining connection slots|max number of clients|\
                 worker_connections are not enough|no more connections allowed|\
                 (exceeded|reached|more than) [ -~]{0,24}max_(user_)?connections"
            }
            Self::PoolExhausted => {
                "pool (is )?exhausted|connection is not available|queuepool limit|\
                 (obtain|obtaining|acquiring|waiting for) an? (free |idle )?connection|\
                 reached (pm[ _.-])?max_children|rejectedexecution"
            }
            Self::PortInUse => {
                "(address already|connection) in use|eaddrinuse|port [0-9]+ (is|was) already in use"
            }
            Self::CertificateExpired => {
                "cert(ificate)?[ _]?(has[ _]|is )?expired|expired certificate"
            }
            Self::CredentialsRejected => {
                "access denied for|authentication failed|login failed for|wrongpass|\\bnoauth\\b|\
                 (invalid|bad|incorrect) (password|credentials|api key)"
            }
            Self::MissingSetting => {
                "keyerror: '(?-i:[A-Z0-9]+_[A-Z0-9_]+)'|could not resolve placeholder|\
                 (?-i:[A-Z0-9]+_[A-Z0-9_]+)['\"]? (is )?(not set|required|must be set)|\
                 missing (required )?(env|config)"
            }
            Self::PermissionDenied => "permission denied|eacces|accessdenied|not authorized to",
            Self::SchemaMismatch => {
                "no such (column|table)|unknown column|(column|relation) [ -~]{1,80} does not exist"
            }
            Self::LockWait => "deadlock|lock wait timeout|waiting for [ -~]{0,24}lock|lock timeout",
            Self::RateLimited => {
                "too many requests|rate[ _.-]?limit(ed| exceeded)|throttlingexception"
            }
            Self::TlsFailure => {
                "x509|certificate[ _.-]verify[ _.-]failed|bad certificate|pkix|handshake (error|fail)"
            }
            Self::NameNotResolved => {
                "no such host|name resolution|enotfound|eai_again|unknownhost|server misbehaving|\
                 service not known|could not (resolve|translate) host|lookup [!-~]+ on [!-~]+:53"
            }
            Self::Refused => "connection ?refused|econnrefused|actively refused",
            Self::Unreachable => {
                "no route to host|unreachable|connection reset|econnreset|no (healthy|live) upstream"
            }
            Self::Timeout => "timeout|timed ?out|deadline[ _.-]exceeded",
        }
    }

    /// It names a cause. The others only say that a call did not get through.
    pub fn is_definite(self) -> bool {
        !matches!(
            self,
            Self::TlsFailure
                | Self::NameNotResolved
                | Self::Refused
                | Self::Unreachable
                | Self::Timeout
        )
    }

    /// Something is used up or has run out, which no healthy system reports.
    pub fn is_exhaustion(self) -> bool {
        self.is_local()
            || matches!(
                self,
                Self::ConnectionLimit
                    | Self::PoolExhausted
                    | Self::PortInUse
                    | Self::CertificateExpired
            )
    }

    /// A limit of the machine or the process, which no dependency brings about.
    pub fn is_local(self) -> bool {
        matches!(self, Self::DiskFull | Self::ReadOnlyDisk | Self::OutOfMemory | Self::OutOfFiles)
    }

    /// In the error of a call, it is about the callee or the way there, and not about the caller.
    pub fn is_about_the_callee(self) -> bool {
        !self.is_definite()
            || matches!(self, Self::ConnectionLimit | Self::CertificateExpired | Self::RateLimited)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_condition_wins_and_ordinary_errors_have_none() {
        for (error, condition) in [
            ("write /data/1.log: No space left on device", Some(Condition::DiskFull)),
            ("Connection is not available, request timed out", Some(Condition::PoolExhausted)),
            ("x509: certificate has expired", Some(Condition::CertificateExpired)),
            ("x509: certificate signed by unknown authority", Some(Condition::TlsFailure)),
            ("KeyError: 'QUEUE_URL'", Some(Condition::MissingSetting)),
            ("KeyError: 'price'", None),
            ("order 7 has no items", None),
        ] {
            assert_eq!(Condition::of(error), condition, "{error}");
        }
    }
}
