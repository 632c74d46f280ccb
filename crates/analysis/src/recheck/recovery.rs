//! Whether a series of trials ends healthy.
//!
//! A fix comes some time after the verdict, so only the end of the series matters. Wald's sequential
//! test reads it from the newest trial back, weighing the incident's rate against the healthy one.

use cairn_core::finding::{Basis, Finding};
use cairn_core::recheck::Status;
use cairn_core::text;
use cairn_core::time::{Nanos, TimeRange};

use super::trials::{Trial, Trials};
use super::{Judgement, cannot_tell};

/// The likelihood ratio that shows a recovery, and the one that shows that there was none.
const RECOVERED_ODDS: f64 = 1_000.0;
const FAILING_ODDS: f64 = 100.0;
/// Even a total outage needs three good trials.
const HIGHEST_RATE: f64 = 0.95;
/// Where nothing went wrong before the incident, the healthy rate is this share of the incident's.
const HEALTHY_SHARE: f64 = 1e-3;
/// A recovery must last this long, and twice the longest lull within the incident.
const LEAST_QUIET_SECONDS: f64 = 60.0;
/// With less than this share of the incident's traffic, the quiet proves nothing.
const LEAST_TRAFFIC_SHARE: f64 = 0.1;

/// `since` is where the verdict's data ended, and `end` where the fresh data do.
pub fn judge(trials: &Trials, finding: &Finding, since: Nanos, end: Nanos) -> Judgement {
    let (noun, all) = (trials.noun, &trials.all[..]);
    let (old, fresh) = all.split_at(all.partition_point(|trial| trial.time <= since));
    if fresh.is_empty() {
        return cannot_tell(&format!("no traffic: not one {noun} since the verdict"));
    }
    let period = finding.when.map_or(TimeRange::ALL, |when| when.range);
    let (before, rest) = old.split_at(old.partition_point(|trial| trial.time < period.from));
    let is_ongoing = finding.when.is_none_or(|when| when.ongoing);
    let incident = &rest[..rest.partition_point(|trial| is_ongoing || trial.time <= period.to)];
    let hits: Vec<_> = incident.iter().filter(|trial| trial.is_bad).map(|one| one.time).collect();
    if hits.is_empty() {
        return cannot_tell(
            "the incident is no longer in the data, so there is nothing to compare",
        );
    }
    let failing = rate(incident).min(HIGHEST_RATE);
    let usual = if finding.basis == Basis::Change { rate(before) } else { 0.0 };
    let healthy = usual.max(trials.noise).clamp(failing * HEALTHY_SHARE, failing / 2.0);
    let lull = hits.windows(2).map(|pair| pair[0].seconds_until(pair[1])).fold(0.0, f64::max);
    let needed_seconds = LEAST_QUIET_SECONDS.max(2.0 * lull);

    // The log of the odds of a recovery. Falling far below its peak means that the trouble is reached.
    let (mut odds, mut peak) = (0.0, 0.0_f64);
    for (position, trial) in fresh.iter().enumerate().rev() {
        let tail = &fresh[position..];
        odds += match trial.is_bad {
            true => (healthy / failing).ln(),
            false => ((1.0 - healthy) / (1.0 - failing)).ln(),
        };
        peak = peak.max(odds);
        let seconds = trial.time.seconds_until(fresh[fresh.len() - 1].time);
        if peak - odds >= FAILING_ODDS.ln() {
            let last = tail.iter().rfind(|trial| trial.is_bad).unwrap_or(trial).time;
            let quiet = last.seconds_until(end);
            if peak < RECOVERED_ODDS.ln() || quiet <= lull {
                let share = share(fresh, noun);
                let reason = format!("{share} since the verdict, last at {}", last.clock());
                return (Status::StillThere, reason);
            }
            let (quiet, needed) = (text::duration(quiet), text::duration(needed_seconds));
            return cannot_tell(&format!("too early: quiet for {quiet} of the {needed} needed"));
        }
        if odds >= RECOVERED_ODDS.ln() && seconds >= needed_seconds {
            let pace = |trials: &[Trial], to: Nanos| {
                trials.len() as f64 / trials[0].time.seconds_until(to).max(1.0)
            };
            let then = pace(incident, incident[incident.len() - 1].time.plus(needed_seconds));
            if pace(tail, end) < LEAST_TRAFFIC_SHARE * then {
                return cannot_tell("almost no traffic: under a tenth of that in the incident");
            }
            let (now, then) = (share(tail, noun), text::percent(rate(incident)));
            let from = trial.time.clock();
            return (Status::Gone, format!("{now} since {from}, against {then} in the incident"));
        }
    }
    cannot_tell(&format!("too little data: {} since the verdict", share(fresh, noun)))
}

fn bad(trials: &[Trial]) -> usize {
    trials.iter().filter(|trial| trial.is_bad).count()
}

fn rate(trials: &[Trial]) -> f64 {
    bad(trials) as f64 / trials.len().max(1) as f64
}

/// `in 3 of 200 requests`
fn share(trials: &[Trial], noun: &str) -> String {
    format!("in {} of {}", text::count(bad(trials) as u64), text::plural(trials.len() as u64, noun))
}

#[cfg(test)]
mod tests {
    use cairn_core::entity::Entity;
    use cairn_core::finding::{Pointers, Problem};
    use cairn_core::time::Interval;

    use super::*;

    /// A trial a second. The incident runs from 600 to the verdict at 1,200.
    fn status(end: i64, is_bad: impl Fn(i64) -> bool) -> Status {
        let at = |second: i64| Nanos(second * 1_000_000_000);
        let all = (0..=end).map(|n| Trial { time: at(n), is_bad: is_bad(n) }).collect();
        let finding = Finding {
            entity: Entity::workload(None, "cart"),
            problem: Problem::Changed { message: String::new(), count: 1 },
            basis: Basis::Change,
            when: Some(Interval {
                range: TimeRange { from: at(600), to: at(1_200) },
                ongoing: true,
            }),
            pointers: Pointers::default(),
        };
        judge(&Trials { noun: "request", all, noise: 0.0 }, &finding, at(1_200), at(end)).0
    }

    #[test]
    fn only_the_end_counts() {
        assert_eq!(status(2_000, |n| (600..1_800).contains(&n)), Status::Gone);
        assert_eq!(status(2_000, |n| (600..1_990).contains(&n)), Status::CannotTell);
        assert_eq!(status(2_000, |n| (600..1_300).contains(&n) || n > 1_995), Status::StillThere);
    }

    #[test]
    fn the_lull_between_two_bursts_is_no_recovery() {
        let bursts = |n: i64| n >= 600 && n % 200 < 20;
        assert_eq!(status(1_590, bursts), Status::StillThere);
        assert_eq!(status(1_900, |n| n < 1_500 && bursts(n)), Status::Gone);
    }

    #[test]
    fn errors_at_their_usual_rate_do_not_hide_a_recovery() {
        assert_eq!(status(2_001, |n| n % 50 == 0 || (600..1_500).contains(&n)), Status::Gone);
    }
}
