//! Who depends on whom, by traced calls and by the names in errors.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::finding::Finding;
use super::scene::Scene;
use super::traffic::Link;
use cairn_telemetry::index::ServiceId;

pub struct Graph {
    /// Each caller's callees, the busiest first.
    callees: BTreeMap<ServiceId, Vec<ServiceId>>,
}

impl Graph {
    pub fn new(scene: &Scene, findings: &[Finding]) -> Self {
        let mut links: Vec<Link> = scene.traffic.hops.keys().copied().collect();
        links.sort_by_key(|link| std::cmp::Reverse(scene.traffic.hops[link].len()));
        let mut callees = BTreeMap::<_, Vec<_>>::new();
        for (caller, callee) in links.into_iter().chain(findings.iter().filter_map(|f| f.link)) {
            callees.entry(caller).or_default().push(callee);
        }
        Self { callees }
    }

    /// Every service behind `start`, each with its caller on a shortest way there.
    fn ways_from(&self, start: ServiceId) -> BTreeMap<ServiceId, ServiceId> {
        let (mut ways, mut queue) = (BTreeMap::new(), VecDeque::from([start]));
        while let Some(caller) = queue.pop_front() {
            for &callee in self.callees.get(&caller).into_iter().flatten() {
                if callee != start && !ways.contains_key(&callee) {
                    ways.insert(callee, caller);
                    queue.push_back(callee);
                }
            }
        }
        ways
    }

    /// The services that `start` depends on, at any distance.
    pub fn behind(&self, start: ServiceId) -> BTreeSet<ServiceId> {
        self.ways_from(start).into_keys().collect()
    }

    /// The edges of a shortest way from one service to another; none if there is no way.
    pub fn path(&self, from: ServiceId, to: ServiceId) -> Vec<Link> {
        let ways = self.ways_from(from);
        let into = |callee: ServiceId| ways.get(&callee).map(|&caller| (caller, callee));
        let mut path: Vec<_> = std::iter::successors(into(to), |link| into(link.0)).collect();
        path.reverse();
        path
    }
}
