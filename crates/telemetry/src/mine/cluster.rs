//! The second stage: which shapes come from one statement.
//!
//! Shapes with one skeleton do. Beyond that, a word becomes a gap (a variable part) where enough
//! other words are seen in its position. The more it looks like a value, the fewer are needed.
//! Every step groups by hash, so the time is linear in the number of shapes.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hasher};

use foldhash::{HashMap, HashSet};

use super::Grouping;
use super::shapes::{Category, Shape, hash_of};
use super::skeleton::{self, GAP, Item, Role};

/// Each round masks at most one word of a cluster, and few messages have more words that vary.
const ROUNDS: usize = 4;
/// A word is rare if the median word of its message occurs in this many times as many clusters.
const RARITY: usize = 3;
/// How many first words two messages from one line of code must share to be merged.
const OPENING_WORDS: usize = 3;

const NEVER: usize = usize::MAX;

/// For each [`Role`], how many different words must be seen in one position to count as values.
struct Thresholds {
    named: usize,
    plain: usize,
    identifier: usize,
    event: usize,
}

impl Thresholds {
    fn new(grouping: Grouping, category: Category) -> Self {
        match (grouping, category) {
            (Grouping::Broad, Category::Span) => {
                Self { named: 4, plain: 4, identifier: 4, event: 24 }
            }
            // A service has many routes that differ in one word.
            (_, Category::Span) | (Grouping::Detailed, _) => {
                Self { named: 32, plain: 32, identifier: NEVER, event: 64 }
            }
            (Grouping::Broad, _) => Self { named: 2, plain: 2, identifier: 2, event: 2 },
            (Grouping::Normal, _) => Self { named: 2, plain: 4, identifier: 8, event: 24 },
        }
    }

    fn of(&self, role: Role) -> usize {
        match role {
            Role::Failure => NEVER,
            Role::Event => self.event,
            Role::Identifier => self.identifier,
            Role::Plain => self.plain,
            Role::Named | Role::Symbol | Role::Gap => self.named,
        }
    }
}

struct Cluster {
    category: Category,
    caller: u64,
    items: Vec<Item>,
    shapes: Vec<usize>,
}

impl Cluster {
    /// A hash of the skeleton as it would be with gaps where `is_gap` says.
    fn key(&self, is_gap: impl Fn(usize) -> bool) -> u64 {
        let mut hasher =
            foldhash::quality::FixedState::with_seed(hash_of(self.category)).build_hasher();
        let mut last = 1;
        for (index, item) in self.items.iter().enumerate() {
            let word = if is_gap(index) { 0 } else { item.word };
            if word != 0 || last != 0 {
                hasher.write_u64(word);
            }
            last = word;
        }
        hasher.finish()
    }

    fn words(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.word != 0)
    }

    fn failures(&self) -> Vec<u64> {
        self.words().filter(|item| item.role == Role::Failure).map(|item| item.word).collect()
    }

    fn borders_gap(&self, index: usize) -> bool {
        [index.wrapping_sub(1), index + 1]
            .iter()
            .any(|&at| self.items.get(at).is_some_and(|i| i.word == 0))
    }
}

/// The shapes of each template, by position, in the order in which they were first seen.
pub fn groups(shapes: &[Shape], grouping: Grouping) -> Vec<Vec<usize>> {
    let cluster = |(index, shape): (usize, &Shape)| Cluster {
        category: shape.category,
        caller: shape.caller,
        items: skeleton::of(shape, grouping),
        shapes: vec![index],
    };
    let mut clusters = merge_equal(shapes.iter().enumerate().map(cluster).collect());
    for _ in 0..ROUNDS {
        let before = clusters.len();
        mask_single_words(&mut clusters, grouping);
        clusters = merge_equal(clusters);
        mask_rare_words(&mut clusters, grouping);
        clusters = merge_equal(clusters);
        if clusters.len() == before {
            break;
        }
    }
    if grouping != Grouping::Detailed {
        clusters = merge_by(clusters, |cluster| opening_key(cluster, grouping));
    }
    let sorted = |mut cluster: Cluster| {
        cluster.shapes.sort_unstable();
        cluster.shapes
    };
    clusters.into_iter().map(sorted).collect()
}

/// Messages of one line of code that start alike are one statement, whatever they go on to dump.
/// Broad grouping asks only for the start.
fn opening_key(cluster: &Cluster, grouping: Grouping) -> Option<u64> {
    let opening: Vec<_> = cluster.words().take(OPENING_WORDS).map(|item| item.word).collect();
    let caller = if grouping == Grouping::Broad { 1 } else { cluster.caller };
    (caller != 0 && cluster.category != Category::Span)
        .then(|| hash_of((cluster.category, caller, opening, cluster.failures())))
}

fn merge_equal(mut clusters: Vec<Cluster>) -> Vec<Cluster> {
    clusters.iter_mut().for_each(|cluster| skeleton::close_gaps(&mut cluster.items));
    merge_by(clusters, |cluster| Some(cluster.key(|_| false)))
}

fn merge_by(clusters: Vec<Cluster>, key: impl Fn(&Cluster) -> Option<u64>) -> Vec<Cluster> {
    let (mut merged, mut places) = (Vec::<Cluster>::new(), HashMap::default());
    for cluster in clusters {
        let place =
            key(&cluster).map_or(merged.len(), |key| *places.entry(key).or_insert(merged.len()));
        match merged.get_mut(place) {
            Some(first) => first.shapes.extend(cluster.shapes),
            None => merged.push(cluster),
        }
    }
    merged
}

/// Replaces a word with a gap where enough clusters differ in that word alone.
fn mask_single_words(clusters: &mut [Cluster], grouping: Grouping) {
    let whole: HashSet<_> = clusters.iter().map(|c| (c.key(|_| false), c.caller)).collect();
    let mut places = Vec::new();
    for (number, cluster) in clusters.iter().enumerate() {
        let words = cluster.items.iter().enumerate().filter(|(_, item)| item.word != 0);
        places
            .extend(words.map(|(index, _)| {
                ((cluster.key(|at| at == index), cluster.caller), number, index)
            }));
    }
    places.sort_unstable();
    let mut candidates: Vec<_> = places
        .chunk_by(|a, b| a.0 == b.0)
        .filter(|candidates| candidates.len() > 1 || whole.contains(&candidates[0].0))
        .collect();
    candidates
        .sort_by_key(|candidates| (Reverse(candidates.len()), candidates[0].1, candidates[0].2));
    let mut changed = vec![false; clusters.len()];
    for candidates in candidates {
        let free = candidates.iter().filter(|candidate| !changed[candidate.1]);
        let free: Vec<_> = free.map(|&(_, number, index)| (number, index)).collect();
        for (number, index) in
            values_among(&free, whole.contains(&candidates[0].0), clusters, grouping)
        {
            if !std::mem::replace(&mut changed[number], true) {
                clusters[number].items[index] = GAP;
            }
        }
    }
}

/// Which of the words seen in one position are values. Each is given by its cluster and its index.
/// `gap` says that another cluster already has a value there, which counts as two words.
fn values_among(
    candidates: &[(usize, usize)],
    gap: bool,
    clusters: &[Cluster],
    grouping: Grouping,
) -> Vec<(usize, usize)> {
    let Some(&(first, _)) = candidates.first() else { return Vec::new() };
    let thresholds = Thresholds::new(grouping, clusters[first].category);
    let context = clusters[first].words().count() - 1;
    if context == 0 {
        return Vec::new();
    }
    let role = |&(number, index): &(usize, usize)| match clusters[number].items[index].role {
        // The first word is most often the subject of the statement.
        Role::Identifier if thresholds.identifier == NEVER => Role::Identifier,
        Role::Plain | Role::Identifier
            if context < 2 || clusters[number].items[..index].iter().all(|item| item.word == 0) =>
        {
            Role::Event
        }
        role => role,
    };
    // Adjacent gaps merge, so `a <gap>` matches `a b <gap>` without showing that `b` varies.
    let apart = |&(number, index): &(usize, usize)| !clusters[number].borders_gap(index);
    let mut counts = [0; Role::Gap as usize];
    candidates.iter().for_each(|candidate| counts[role(candidate) as usize] += 1);
    let is_value = |candidate: &&(usize, usize)| {
        let role = role(candidate);
        if thresholds.of(role) == NEVER {
            return false;
        }
        let seen = gap && (apart(candidate) || role == Role::Symbol);
        // A word also counts as a value if it meets the threshold of a role less likely to be one.
        [Role::Event, Role::Identifier, Role::Plain, Role::Named].into_iter().any(|least| {
            let peers: usize = counts[least as usize..].iter().sum();
            least <= role && peers + 2 * usize::from(seen) >= thresholds.of(least)
        })
    };
    candidates.iter().filter(is_value).copied().collect()
}

/// Replaces several words with gaps where clusters differ in all of them, and each is rare.
fn mask_rare_words(clusters: &mut [Cluster], grouping: Grouping) {
    let place = |cluster: &Cluster, index: usize| {
        hash_of((cluster.category, cluster.items.len(), index, cluster.items[index].word))
    };
    let mut counts = HashMap::<u64, usize>::default();
    for cluster in clusters.iter() {
        (0..cluster.items.len())
            .for_each(|index| *counts.entry(place(cluster, index)).or_default() += 1);
    }
    let mut groups = HashMap::<_, Vec<(usize, Vec<usize>)>>::default();
    for (number, cluster) in clusters.iter().enumerate() {
        let words = (0..cluster.items.len()).filter(|&index| cluster.items[index].word != 0);
        let mut words: Vec<_> =
            words.map(|index| (counts[&place(cluster, index)], index)).collect();
        words.sort_unstable();
        let Some(&(usual, _)) = words.get(words.len() / 2).filter(|_| words.len() >= 4) else {
            continue;
        };
        let rare = words.iter().filter(|&&(count, index)| {
            count * RARITY <= usual && cluster.items[index].role != Role::Failure
        });
        let mut rare: Vec<_> = rare.map(|&(_, index)| index).collect();
        rare.sort_unstable();
        if rare.len() >= 2 {
            let key = (cluster.key(|index| rare.contains(&index)), hash_of(&rare), cluster.caller);
            groups.entry(key).or_default().push((number, rare));
        }
    }
    for members in groups.values() {
        let (first, rare) = &members[0];
        let thresholds = Thresholds::new(grouping, clusters[*first].category);
        let is_varied = |&index: &usize| {
            let items = || members.iter().map(|(number, _)| clusters[*number].items[index]);
            let mut needs: Vec<_> = items().map(|item| thresholds.of(item.role)).collect();
            needs.sort_unstable();
            let different: HashSet<_> = items().map(|item| item.word).collect();
            different.len() >= needs[needs.len() / 2]
        };
        if members.len() >= 2 * thresholds.plain && rare.iter().all(is_varied) {
            for (number, rare) in members {
                rare.iter().for_each(|&index| clusters[*number].items[index] = GAP);
            }
        }
    }
}
