//! Counts one group of lines by template, and fetches exemplars of each.
//!
//! Patterns are learned from a random draw, and then from draws of the lines that match none yet,
//! until those are few enough to read whole. That is how one line among millions is found. Each
//! pattern takes only the lines that no earlier one took, so nothing is counted twice.

use tokio::time::{Instant, timeout_at};

use super::learn::learn;
use super::{Class, Group, LogStore, Page, Pattern};
use crate::http::Failure;
use cairn_core::time::TimeRange;
use cairn_telemetry::index::{Grain, Histogram};

/// One a second for an hour.
pub const BUCKETS: u32 = 3_600;
/// It shows the templates that make up one line in fifty.
pub const DRAWN_TO_LEARN: u64 = 300;
const MAX_ROUNDS: usize = 8;
/// How often the longest lines are looked at again after they showed a new template.
const MAX_PROBES: usize = 3;
/// The exemplars of one template. With fewer than the least, a draw might come back empty.
const EXEMPLARS: u64 = 500;
const LEAST_EXEMPLARS: u64 = 16;
/// Up to this many lines are read whole, where the cap allows.
const WHOLE_ROUTINE: u64 = 2_000;
const WHOLE_SEVERE: u64 = 10_000;

pub enum Part {
    Whole(Page),
    /// Exemplars of lines that the store counted, and what all those lines share.
    Counted(Page, Histogram, Grain),
    /// A sample of this many lines.
    Estimated(Page, u64),
}

pub struct Survey<'a> {
    pub store: &'a dyn LogStore,
    pub group: Group,
    pub range: TimeRange,
    /// Its part of `max_records`.
    pub room: u64,
}

impl Survey<'_> {
    /// The parts that between them hold the group, and why they are not by template if they are not.
    pub async fn run(
        self,
        deadline: Instant,
    ) -> Result<(Group, Vec<Part>, Option<String>), Failure> {
        let (class, lines) = (self.group.class(), self.group.lines);
        if lines <= self.whole_limit(self.room) {
            let whole = self.whole(class, self.range, lines).await?;
            return Ok((self.group, vec![whole], None));
        }
        let in_time = match Instant::now() < deadline {
            true => timeout_at(deadline, self.by_template()).await.ok(),
            false => None,
        };
        let why = match in_time {
            Some(Ok(parts)) => return Ok((self.group, parts, None)),
            Some(Err(failure)) => failure.to_string(),
            None => "raise `timeout_seconds`, or narrow the source".to_owned(),
        };
        let sample = self.remainder(class, lines, self.room).await?;
        let gap = format!("some templates were not counted, and rare lines may be missing: {why}");
        Ok((self.group, vec![sample], Some(gap)))
    }

    fn whole_limit(&self, room: u64) -> u64 {
        let most = if self.group.is_severe() { WHOLE_SEVERE } else { WHOLE_ROUTINE };
        room.clamp(LEAST_EXEMPLARS, most)
    }

    async fn by_template(&self) -> Result<Vec<Part>, Failure> {
        let (patterns, rest) = self.patterns().await?;
        let room = if patterns.is_empty() { self.room } else { self.room / 2 };
        let class = Class { unlike: &patterns, ..self.group.class() };
        let mut parts = vec![match rest <= room.clamp(LEAST_EXEMPLARS, WHOLE_SEVERE) {
            true => self.whole(class, self.range, rest).await?,
            false => self.remainder(class, rest, room).await?,
        }];
        let each = (self.room - rest.min(room)) / patterns.len().max(1) as u64;
        for position in 0..patterns.len() {
            parts.extend(self.template(self.class_of(&patterns, position), each).await?);
        }
        Ok(parts)
    }

    fn class_of<'c>(&'c self, patterns: &'c [Pattern], position: usize) -> Class<'c> {
        Class { like: patterns.get(position), unlike: &patterns[..position], ..self.group.class() }
    }

    /// The patterns of the common templates, and the number of lines that match none.
    async fn patterns(&self) -> Result<(Vec<Pattern>, u64), Failure> {
        let (mut seen, mut patterns, mut rest) = (Page::default(), Vec::new(), self.group.lines);
        let few = (self.room / 2).clamp(LEAST_EXEMPLARS, 2 * DRAWN_TO_LEARN);
        for _ in 0..MAX_ROUNDS {
            let class = self.class_of(&patterns, patterns.len());
            seen.append(self.draw(class, self.range, rest, DRAWN_TO_LEARN).await?);
            if !self.relearn(&seen, &mut patterns, &mut rest).await? || rest <= few {
                break;
            }
        }
        for _ in 0..MAX_PROBES {
            let (known, lines) = (patterns.len(), seen.lines.len());
            for position in 0..known {
                seen.append(
                    self.store.longest(self.class_of(&patterns, position), self.range).await?,
                );
            }
            if seen.lines.len() > lines {
                self.relearn(&seen, &mut patterns, &mut rest).await?;
            }
            if patterns.len() <= known {
                break;
            }
        }
        Ok((patterns, rest))
    }

    /// Whether the patterns changed.
    async fn relearn(
        &self,
        seen: &Page,
        patterns: &mut Vec<Pattern>,
        rest: &mut u64,
    ) -> Result<bool, Failure> {
        let learned = learn(seen, self.store);
        if learned == *patterns {
            return Ok(false);
        }
        *rest = self.store.count(self.class_of(&learned, learned.len()), self.range).await?;
        *patterns = learned;
        Ok(true)
    }

    /// A draw would miss the few lines before a surge and after it, so those are read whole.
    async fn template(&self, class: Class<'_>, room: u64) -> Result<Vec<Part>, Failure> {
        let counts = self.histogram(class).await?;
        if counts.total() <= self.whole_limit(room) {
            return Ok(vec![self.whole(class, self.range, counts.total()).await?]);
        }
        let (wanted, buckets) = (room.clamp(LEAST_EXEMPLARS, EXEMPLARS), counts.counts().len());
        let start = quiet(counts.counts().iter(), wanted / 10);
        let end = buckets - quiet(counts.counts().iter().rev(), wanted / 10);
        let mut parts = Vec::new();
        for edge in [counts.part(0..start), counts.part(end..buckets)] {
            parts.push(self.whole(class, edge.range(), edge.total()).await?);
        }
        let counts = counts.part(start..end);
        let page = self.draw(class, counts.range(), counts.total(), wanted).await?;
        parts.push(self.counted(page, counts, Grain::Template));
        Ok(parts)
    }

    /// Lines of any template, which are counted only together.
    async fn remainder(&self, class: Class<'_>, lines: u64, room: u64) -> Result<Part, Failure> {
        let page = self.draw(class, self.range, lines, self.whole_limit(room)).await?;
        let grain = match (&self.group.service, self.group.level) {
            (None, _) => Grain::Source,
            (Some(_), None) => Grain::Service,
            (Some(_), Some(_)) => Grain::Level,
        };
        Ok(match self.histogram(class).await {
            Ok(counts) => self.counted(page, counts, grain),
            Err(failure) => {
                self.store.doubts().add(format!("counting over time failed: {failure}"));
                Part::Estimated(page, lines)
            }
        })
    }

    fn counted(&self, page: Page, counts: Histogram, grain: Grain) -> Part {
        if page.lines.is_empty() || page.lines.len() as u64 >= counts.total() {
            self.expect(&page, counts.total());
            return Part::Whole(page);
        }
        Part::Counted(page, counts, grain)
    }

    async fn histogram(&self, class: Class<'_>) -> Result<Histogram, Failure> {
        let mut counts = Histogram::new(self.range, BUCKETS);
        self.store.histogram(class, &mut counts).await?;
        Ok(counts)
    }

    async fn whole(&self, class: Class<'_>, range: TimeRange, lines: u64) -> Result<Part, Failure> {
        let page = self.draw(class, range, lines, lines).await?;
        self.expect(&page, lines);
        Ok(Part::Whole(page))
    }

    fn expect(&self, page: &Page, lines: u64) {
        if (page.lines.len() as u64) < lines {
            self.store.doubts().add("it gave fewer lines than it counts");
        }
    }

    /// About `wanted` of so many `lines`, each as likely as any other.
    async fn draw(
        &self,
        class: Class<'_>,
        range: TimeRange,
        lines: u64,
        wanted: u64,
    ) -> Result<Page, Failure> {
        let mut all = Page::default();
        if lines > 0 {
            // Stopping at `wanted` would cut off the end of the range.
            let (probability, limit) = (wanted as f64 / lines as f64, 2 * wanted + DRAWN_TO_LEARN);
            let mut keep = |page: Page| {
                all.append(page);
                std::io::Result::Ok(())
            };
            self.store.read(class, probability.min(1.0), range, limit, &mut keep).await?;
        }
        Ok(all)
    }
}

/// How many of the first buckets hold no more than `lines` in all, if that is a real stretch of time.
fn quiet<'a>(counts: impl ExactSizeIterator<Item = &'a u64>, lines: u64) -> usize {
    let (all, mut sum) = (counts.len(), 0_u64);
    let within = counts.take_while(|&&count| {
        sum = sum.saturating_add(count);
        sum <= lines
    });
    Some(within.count()).filter(|buckets| buckets * 20 >= all).unwrap_or(0)
}
