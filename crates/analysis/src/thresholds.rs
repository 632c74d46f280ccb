//! Every number that decides what counts as a change and who is blamed, each with its reason.
//!
//! A finding is judged by its *significance* (−log10 of the probability that chance alone produced
//! it) and its *effect* (from 0 to 1). Effects are read off scales and not cut at a threshold, so a
//! case near a boundary moves a score a little and does not flip a verdict.

/// A slope between two points, level beyond them.
pub struct Scale {
    from: (f64, f64),
    to: (f64, f64),
    logarithmic: bool,
}

const fn linear(from: (f64, f64), to: (f64, f64)) -> Scale {
    Scale { from, to, logarithmic: false }
}

const fn logarithmic(from: (f64, f64), to: (f64, f64)) -> Scale {
    Scale { from, to, logarithmic: true }
}

impl Scale {
    pub fn of(&self, value: f64) -> f64 {
        let axis = |x: f64| if self.logarithmic { x.max(f64::MIN_POSITIVE).ln() } else { x };
        let ((x0, y0), (x1, y1)) = (self.from, self.to);
        y0 + (y1 - y0) * ((axis(value) - axis(x0)) / (axis(x1) - axis(x0))).clamp(0.0, 1.0)
    }
}

// Significance.

/// Any large system shows a few changes this significant by chance.
pub const CHANCE: f64 = 1.5;
/// Each further this much significance removes about two thirds of the remaining doubt.
pub const DOUBT_DECAY: f64 = 3.0;
/// For what needs no statistics, because the platform or the program itself reports it.
pub const CERTAIN: f64 = 20.0;
/// The requests of one trace share their fate, so a trace is worth at most this much.
pub const PER_TRACE: f64 = 1.2;
/// This many records make no rate, and are judged by what they say.
pub const FEW: usize = 3;
/// It takes this many records to know a rhythm or a distribution.
pub const MANY: usize = 30;
/// A sample is abnormal this many robust standard deviations from its baseline's median.
pub const DEVIATIONS: f64 = 4.0;
/// A deviation is at least this share of the level, or the flattest series would always win.
pub const NOISE_FLOOR: f64 = 0.05;

// Time, in seconds.

/// Clocks differ by this much, and access logs keep whole seconds.
pub const MOMENT: f64 = 2.0;
/// One cause writes several lines at once, and scrapes closer than this repeat each other.
pub const RESOLUTION: f64 = 10.0;
/// Onsets in different signals lie this far apart by sampling alone.
pub const SAME_TIME: f64 = 60.0;
/// An alert's or a person's time may be this far off. A sound process has started within it.
pub const NEAR: f64 = 180.0;
/// A deploy this long before trouble may have caused it. Events further apart are separate, and a
/// time this far outside the data is a mistake, such as a wrong zone.
pub const RELATED: f64 = 1800.0;

/// By the seconds for which a change was over at the time asked about.
pub const OVER_BEFORE: Scale = logarithmic((120.0, 1.0), (7200.0, 0.0));
/// By the seconds from the time asked about to a change's onset.
pub const BEGINS_AFTER: Scale = logarithmic((NEAR, 1.0), (7200.0, 0.1));
/// Where no time is given: by the seconds from a change's end to the end of the data.
pub const AGE: Scale = logarithmic((7200.0, 1.0), (172_800.0, 0.1));
/// Records before a hole in the data were probably exported as the baseline.
pub const BEFORE_A_HOLE: f64 = 0.4;
/// By the seconds that a change has lasted so far. Every system has hiccups; a fault stays.
pub const LASTING: Scale = linear((2.0, 0.3), (40.0, 1.0));
/// By the seconds that a change lasted before it passed by itself.
pub const LASTED: Scale = linear((15.0, 0.25), (NEAR, 1.0));
/// By the seconds of records before a line's first occurrence: novelty needs a long history.
pub const UNSEEN_FOR: Scale = linear((120.0, 0.0), (600.0, 1.0));

// Effect sizes.

/// By the share of requests that fail. A small share of a busy service still counts, by `COUNT`.
pub const FAILING: Scale = linear((0.0, 0.3), (0.8, 1.0));
/// By the number of errors.
pub const COUNT: Scale = logarithmic((4.0, 0.0), (MANY as f64, 1.0));
/// By the share of the occurrences that the baseline's rate does not account for.
pub const NOVELTY: Scale = linear((0.5, 0.0), (0.92, 1.0));
/// By the share of a service's lines that are one error, where there is no baseline.
pub const DOMINANCE: Scale = linear((0.02, 0.1), (0.4, STRONG));
/// Without a baseline: the share of a log from which an error stands out, the share of requests
/// whose failure cannot be healthy, and the share that counts as all.
pub const PROMINENT: f64 = 0.15;
pub const MAJORITY: f64 = 0.5;
pub const NEARLY_ALL: f64 = 0.8;
/// By the share of the baseline's requests that took a step. Any less, and it is just a branch.
pub const USUAL_STEP: Scale = linear((0.85, 0.0), (0.98, 1.0));
/// By the share of requests that skip a usual step.
pub const SKIPPING: Scale = linear((0.15, 0.0), (0.9, 1.0));

/// A scheduler's jitter, in milliseconds.
pub const JITTER: f64 = 5.0;
/// A wait of this many milliseconds can make its caller fail.
pub const LONG_WAIT: f64 = 200.0;
/// By the milliseconds added to a request.
pub const ADDED_WAIT: Scale = logarithmic((JITTER, 0.0), (150.0, 1.0));
/// By the factor by which a duration or the use of CPU grew.
pub const GROWTH: Scale = logarithmic((1.5, 0.0), (5.0, 1.0));
/// The same for what moves less: memory, and latency averaged over all requests.
pub const SLIGHT_GROWTH: Scale = logarithmic((1.15, 0.0), (2.0, 1.0));
/// By the share of calls that are slow. Any network loses a packet now and then.
pub const SLOW_SHARE: Scale = linear((0.05, 0.1), (0.6, 1.0));
/// By the number of slow calls, which makes a thin tail count.
pub const SLOW_COUNT: Scale = logarithmic((10.0, 0.0), (100.0, STRONG));
/// By the milliseconds that a step usually takes, where there is no baseline.
pub const STALL: Scale = logarithmic((500.0, 0.0), (3000.0, STRONG));
/// By the share of all requests that newly fail, as a metric gives it.
pub const LOST_REQUESTS: Scale = logarithmic((0.002, 0.0), (0.02, 1.0));
/// At this share of its limit a resource is used up.
pub const FULL: f64 = 0.85;
/// From this share a resource cannot be healthy, even if it never was lower.
pub const EXHAUSTED: f64 = 0.97;
/// By the share of its limit that a resource reached.
pub const UTILIZATION: Scale = linear((0.05, 0.05), (0.7, 1.0));
/// By a rise over the level of the busier services: 20 times nearly nothing is still nothing.
pub const BESIDE_FLEET: Scale = logarithmic((0.05, 0.1), (1.0, 1.0));
/// By the bytes, or bytes a second, that a disk took on.
pub const DISK_BYTES: Scale = logarithmic((1e5, 0.1), (5e6, 1.0));
/// A share of requests varies by this much in health, even if its baseline shows no variation.
pub const SHARE_NOISE: f64 = 0.001;
/// By the share of one edge's slow calls that another edge has at the same time.
pub const ALIKE: Scale = linear((0.1, 0.0), (0.7, 1.0));
/// By the share of a service's edges on one side that are slow: how far a delay points at it.
pub const ONE_SIDED: Scale = linear((0.0, 0.5), (0.7, 1.0));
/// With nothing else to go by, a slow call is the callee's rather than the caller's.
pub const CALLERS_END: f64 = 0.9;
/// By the seconds for which callers complain of a service whose own telemetry shows nothing.
pub const COMPLAINED_FOR: Scale = linear((120.0, 0.2), (360.0, 0.7));
/// A spike has this many events at this many times their mean rate, which chance does not give.
pub const SPIKE_EVENTS: f64 = 8.0;
pub const SPIKE_DENSITY: f64 = 50.0;
/// A smaller share of the recorded time is too little to say that something never happened in it.
pub const LEAST_BASELINE: f64 = 0.1;
/// So large a share of failures is trouble even if it has always been so.
pub const ALWAYS_FAILING: f64 = 0.25;
/// A silence is this many times the longest pause before it.
pub const SILENCE_FACTOR: f64 = 5.0;
/// Calls, replicas or retries differ from their baseline or peers from this factor on.
pub const DISTINCT_FACTOR: f64 = 3.0;

// How much a sort of evidence says at best. Each analyzer gives the reason for its choice.

pub const CONCLUSIVE: f64 = 1.0;
pub const STRONG: f64 = 0.8;
pub const MODERATE: f64 = 0.6;
/// Alone it makes a lead and no suspect.
pub const SUGGESTIVE: f64 = 0.45;
pub const WEAK: f64 = 0.3;
pub const FAINT: f64 = 0.15;

// Ranking.

/// A finding of less severity cannot matter even beside others.
pub const NEGLIGIBLE: f64 = 0.05;
/// From this severity a finding is clear by itself: it can be a symptom, or account for another.
pub const CLEAR: f64 = 0.4;
/// A callee accounts for a caller's wait or failures if its own are at least this share of them.
pub const CONTRIBUTION: f64 = 1.0 / 3.0;
/// By a service's share of the most waiting or failing that the metrics show anywhere.
pub const SHARE_OF_HARM: Scale = logarithmic((0.02, 0.2), (1.0, 1.0));
/// A finding is an effect once this share of it is accounted for.
pub const EXPLAINED: f64 = 0.6;
/// By a smaller share that is accounted for: how much of the finding still accuses its entity.
pub const REMAINDER: Scale = linear((0.3, 1.0), (0.8, 0.1));
/// The weights of an entity's best finding of each sort. Several sorts confirm each other, but
/// many faint findings must not add up to a culprit.
pub const CORROBORATION: [f64; 4] = [0.95, 0.57, 0.38, 0.19];
/// The scores from which an entity is a lead, a suspect, and may be confirmed.
pub const LEAD: f64 = 0.35;
pub const SUSPECT: f64 = 0.5;
pub const CONFIRMED: f64 = 0.8;
/// A confirmed suspect leads the next by this much.
pub const MARGIN: f64 = 0.25;
/// Suspects within this much of each other cannot be told apart.
pub const TIE: f64 = 0.1;
