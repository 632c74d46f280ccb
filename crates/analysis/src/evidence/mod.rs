//! What the analyzers look at: the index and the cluster, in terms of entities and requests.

pub mod datastores;
mod entities;
mod gravity;
pub mod hosts;
mod question;
pub mod samples;
pub mod vocabulary;

use cairn_core::entity::Entity;
use cairn_core::graph::{Graph, Relation};
use cairn_core::text;
use cairn_core::time::Nanos;
use cairn_kube::Cluster;
use cairn_telemetry::index::traffic::{Edge, Traffic, Trial};
use cairn_telemetry::index::{Call, Index, ServiceId, TemplateId};
use entities::Entities;
pub use gravity::gravity;
pub use question::Question;

use crate::detect::Timeline;

/// How much of a template or a name a finding repeats.
const NAME_CHARS: usize = 110;

pub struct Evidence<'a> {
    pub index: &'a Index,
    pub cluster: &'a Cluster,
    pub timeline: Timeline,
    pub traffic: &'a Traffic,
    pub entities: Entities,
    /// The cluster's relations, and who calls whom by traces and by what the files declare.
    pub graph: Graph,
    pub question: Question,
}

impl<'a> Evidence<'a> {
    /// `at` is about when the trouble began. It may be late, or missing.
    pub fn new(index: &'a Index, cluster: &'a Cluster, at: Option<Nanos>, question: &str) -> Self {
        let entities = Entities::of(index, cluster);
        let question = Question::read(question, entities.all());
        let timeline = Timeline::of(index, at);
        let traffic = index.traffic();
        let mut graph = cluster.graph().clone();
        for &(caller, callee) in traffic.hops.keys().chain(index.declared_calls()) {
            graph.add(entities.get(caller).clone(), Relation::Calls, entities.get(callee).clone());
        }
        Self { index, cluster, timeline, traffic, entities, graph, question }
    }

    pub fn entity(&self, service: ServiceId) -> Entity {
        self.entities.get(service).clone()
    }

    /// The call behind a trial among the hops along `edge`.
    pub fn hop(&self, (caller, callee): Edge, trial: &Trial) -> Call<'a> {
        let record = self.index.entry(trial.record);
        let answered = record.incoming().filter(|call| call.callee == callee);
        answered.unwrap_or(Call {
            caller,
            callee,
            client: Some(record),
            server: None,
            span: record,
        })
    }

    /// A template's text, as a finding repeats it.
    pub fn wording(&self, template: TemplateId) -> String {
        text::one_line(self.index.template(template).shown_text(), NAME_CHARS)
    }
}
