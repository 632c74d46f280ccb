//! What a person should do next, by the sort of fault.

use super::Diagnosis;
use crate::finding::{Condition, Finding, Measure, Problem, Rule};

impl Diagnosis {
    /// The most useful first.
    pub fn next_steps(&self) -> Vec<String> {
        let Some(root) = self.culprit().and_then(|culprit| culprit.findings.first()) else {
            let lead = self
                .suspects
                .first()
                .map(|lead| format!("Look at {} first, and at what it depends on.", lead.service));
            let more = "Say what users see and since when, or add the telemetry of the services \
                        involved and a healthy stretch before the trouble.";
            return lead.into_iter().chain([more.to_owned()]).collect();
        };
        let change = self.preceding.iter().find_map(|earlier| match &earlier.problem {
            Problem::Changed { .. } => Some(format!(
                "Review the change to {}{}, and roll it back if in doubt.",
                earlier.entity,
                earlier.since().map(|since| format!(" at {}", since.clock())).unwrap_or_default(),
            )),
            _ => None,
        });
        [for_the_fault(root)].into_iter().chain(change).collect()
    }
}

fn for_the_fault(root: &Finding) -> String {
    let it = &root.entity;
    let is_callee =
        matches!(root.problem, Problem::NamedInErrors { .. } | Problem::FailedCalls { .. });
    if let Some(condition) = root.error().and_then(|error| error.condition) {
        return match condition {
            Condition::DiskFull => {
                format!("Free or add disk space on {it}; `df -h` and `du` show what filled it.")
            }
            Condition::ReadOnlyDisk => {
                format!("Check the volume of {it}: `dmesg` says why it was remounted read-only.")
            }
            Condition::OutOfMemory => format!(
                "Compare the memory of {it} with its limit, and take a heap profile before raising it."
            ),
            Condition::OutOfFiles => format!(
                "List what {it} holds open (`lsof`), and compare the count with `ulimit -n`."
            ),
            Condition::ConnectionLimit => format!(
                "See who holds the connections of {it}, and compare their pools' sizes with its limit."
            ),
            Condition::PoolExhausted => {
                format!("Find what keeps the pool of {it} busy: slow queries, or a leak.")
            }
            Condition::PortInUse => format!(
                "Find what holds the port of {it} (`ss -ltnp`), and stop it or move one of them."
            ),
            Condition::CertificateExpired => format!(
                "Renew the certificate and reload {it}; then find out why it was not renewed in time."
            ),
            Condition::CredentialsRejected => format!(
                "Compare the credentials in use at {it} with the current ones: a rotation may have missed one side."
            ),
            Condition::MissingSetting => format!(
                "Set the missing value in the environment or configuration of {it}, and start it again."
            ),
            Condition::PermissionDenied => format!(
                "Check the user or role of {it} against the permissions on what it was denied."
            ),
            Condition::SchemaMismatch => {
                format!("Check that the migrations match the version of {it} that runs.")
            }
            Condition::LockWait => format!(
                "Find the transaction that holds the lock in {it}, and end it if that is safe."
            ),
            Condition::RateLimited => format!(
                "Lower the rate of calls or raise the quota, and check that retries at {it} back off."
            ),
            Condition::TlsFailure => format!(
                "Compare the certificate chain at {it} with what its peer trusts (`openssl s_client`)."
            ),
            Condition::NameNotResolved => format!(
                "Look the name up from the caller, and check its spelling and the resolver; start at {it}."
            ),
            Condition::Timeout if is_callee => format!(
                "Check that {it} runs and how fast it answers. If it is as fast as ever, check its caller's timeout and the network path."
            ),
            _ if is_callee => {
                format!("Check that {it} runs and listens, then the network path to it.")
            }
            _ => format!(
                "Check the address that {it} is set to call, and whether anything listens there."
            ),
        };
    }
    match &root.problem {
        Problem::Violation(violation) if violation.rule == Rule::Ready => {
            format!("Read the events and the previous container's log of {it}.")
        }
        Problem::Violation(violation) => {
            format!("Change {} of {}.", violation.setting.field, violation.setting.object)
        }
        Problem::Edited(edit) => {
            format!("Check that {it} runs {}, then undo it and deploy again.", edit.change)
        }
        Problem::HoldsLock(holder) if holder.pid == 0 => {
            "Find it in pg_prepared_xacts, then COMMIT PREPARED or ROLLBACK PREPARED.".to_owned()
        }
        Problem::HoldsLock(holder) if holder.is_idle() => format!(
            "Ending pid {} rolls its transaction back. Then find why its client did not commit, \
             and set idle_in_transaction_session_timeout.",
            holder.pid
        ),
        Problem::HoldsLock(holder) => format!(
            "See whether pid {} is about to finish: ending it rolls its work back.",
            holder.pid
        ),
        _ if is_callee => format!("Check the state of {it} and its own logs."),
        Problem::Stopped { error, .. } if error.reason.is_some() || error.error_type.is_some() => {
            format!("Fix the error with which {it} ended, or roll back the change that brought it.")
        }
        Problem::Stopped { .. } | Problem::Silence { .. } => {
            format!(
                "Find out what ended {it}: its last lines, its supervisor and the kernel's log."
            )
        }
        Problem::MissingStep { operation, .. } => {
            format!("Look for an early return or a swallowed exception in {operation} of {it}.")
        }
        Problem::Delay { .. } | Problem::SharedNode { .. } => {
            format!("Check the network, the proxy and the queues in front of {it}.")
        }
        Problem::Metric(shift) if shift.measure.is_resource() => {
            let resource: &str = shift.measure.into();
            format!("Find what drives the {resource} of {it}, and compare it with its limit.")
        }
        Problem::Metric(shift) if shift.measure != Measure::Latency => {
            format!("Read the logs of {it} from the onset: metrics say where, and not why.")
        }
        Problem::Metric(_) | Problem::SelfTime { .. } | Problem::LoggedDuration { .. } => {
            format!("Profile {it}, and check its CPU, its locks and what it waits for.")
        }
        _ => format!("Read the first errors of {it} in full, and what changed in it just before."),
    }
}
