//! Each provider's prompt cache, by its documentation: what a request reads, and what it writes.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

use super::request::{Block, Kind, Request};
use super::{BYTES_PER_TOKEN, Provider};

/// No shorter prefix is cached. Some of Anthropic's models need more.
const LEAST_TOKENS: usize = 1_024;
/// The increment of OpenAI's automatic cache.
const STEP_TOKENS: usize = 128;
/// How far back a breakpoint looks for an entry: in blocks at Anthropic, and in messages at OpenAI.
const LOOKBACK: usize = 20;
/// What a chat template puts around a block.
const FRAMING: &str = "<|end|><|start|>";

#[derive(Debug, Clone, Default)]
pub struct Clock(Arc<AtomicU64>);

impl Clock {
    pub fn advance_minutes(&self, minutes: u64) {
        self.0.fetch_add(minutes, Ordering::SeqCst);
    }

    fn minutes(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }
}

#[derive(Default)]
pub struct Cache {
    /// The whole prompts that a local server has seen.
    prompts: BTreeSet<String>,
    /// The minute at which each prefix expires, by its hash.
    entries: HashMap<u64, u64>,
    /// The entries that the last request makes or renews, once it is served.
    pending: Vec<(u64, u64)>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Prefix {
    hash: u64,
    tokens: usize,
}

/// The prefixes at which a request may read an entry, and those at which it writes one.
struct Plan {
    reads: Vec<Prefix>,
    writes: Vec<Prefix>,
}

impl Cache {
    /// Fills in the request's input, read and written tokens.
    pub fn count(&mut self, provider: Provider, request: &mut Request) {
        if provider == Provider::Local {
            let prompt = local_prompt(request);
            request.input_tokens = prompt.len().div_ceil(BYTES_PER_TOKEN);
            request.cached_tokens = self.shared_bytes(&prompt) / BYTES_PER_TOKEN;
            return;
        }
        let texts: Vec<_> = request.blocks.iter().map(rendered).collect();
        let ends = prefixes(request.model(), texts.iter().map(String::as_bytes));
        let (plan, lifetime, is_write_paid) = match provider {
            Provider::Anthropic => (anthropic(&request.blocks, &ends), 5, true),
            Provider::OpenAiResponses => (openai(request, &ends), 30, true),
            _ => (automatic(request.model(), &texts.concat()), 5, false),
        };
        let now = request.clock.minutes();
        let is_live =
            |prefix: &Prefix| self.entries.get(&prefix.hash).is_some_and(|end| now < *end);
        let read = plan.reads.into_iter().filter(is_live).max_by_key(|prefix| prefix.tokens);
        let writes = plan.writes.into_iter().filter(|prefix| prefix.tokens >= LEAST_TOKENS);
        let kept: Vec<_> = writes.chain(read).collect();
        request.input_tokens = ends.last().map_or(0, |end| end.tokens);
        request.cached_tokens = read.map_or(0, |prefix| prefix.tokens);
        if is_write_paid {
            let longest = kept.iter().map(|prefix| prefix.tokens).max().unwrap_or(0);
            request.written_tokens = longest - request.cached_tokens;
        }
        self.pending = kept.iter().map(|prefix| (prefix.hash, now + lifetime)).collect();
    }

    pub fn store(&mut self, provider: Provider, request: &Request) {
        self.prompts.extend((provider == Provider::Local).then(|| local_prompt(request)));
        self.entries.extend(self.pending.drain(..));
    }

    /// In a sorted set, the longest shared start is that of a neighbour.
    fn shared_bytes(&self, prompt: &String) -> usize {
        let before = self.prompts.range::<String, _>(..prompt).next_back();
        let after = self.prompts.range::<String, _>(prompt..).next();
        let shared =
            |other: &String| other.bytes().zip(prompt.bytes()).take_while(|(a, b)| a == b).count();
        before.into_iter().chain(after).map(shared).max().unwrap_or(0)
    }
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn local_prompt(request: &Request) -> String {
    let parts = [&request.body["tools"]].into_iter().chain(request.messages());
    parts.map(Value::to_string).collect()
}

fn rendered(Block { kind, id, name, text, .. }: &Block) -> String {
    format!("{kind:?}{id}{name}{text}{FRAMING}")
}

/// The prefix that ends with each of `pieces`. No two models share a cache.
fn prefixes<'a>(model: &str, pieces: impl Iterator<Item = &'a [u8]>) -> Vec<Prefix> {
    let extend = |(hash, bytes): &mut (u64, usize), piece: &[u8]| {
        (*hash, *bytes) = (digest((*hash, piece)), *bytes + piece.len());
        Some(Prefix { hash: *hash, tokens: bytes.div_ceil(BYTES_PER_TOKEN) })
    };
    pieces.scan((digest(model), 0), extend).collect()
}

fn breakpoints(blocks: &[Block]) -> Vec<usize> {
    (0..blocks.len()).filter(|at| blocks[*at].is_breakpoint).collect()
}

/// Entries are written only at breakpoints, and found at one or in the blocks just before it.
fn anthropic(blocks: &[Block], ends: &[Prefix]) -> Plan {
    let marks = breakpoints(blocks);
    let reads = marks.iter().flat_map(|at| ends[..=*at].iter().rev().take(LOOKBACK));
    Plan { reads: reads.copied().collect(), writes: marks.iter().map(|at| ends[*at]).collect() }
}

/// The last four breakpoints are written. Unless the mode is explicit, the end of the prompt is one,
/// and earlier ends of the user's messages and of groups of results are looked up too.
fn openai(request: &Request, ends: &[Prefix]) -> Plan {
    let blocks = &request.blocks;
    let mut marks = breakpoints(blocks);
    let mut endings = Vec::new();
    if request.body["prompt_cache_options"]["mode"] != "explicit" {
        let is_ending = |at: &usize| {
            matches!(blocks[*at].kind, Kind::System | Kind::User | Kind::Result)
                && blocks.get(at + 1).is_none_or(|next| next.kind != blocks[*at].kind)
        };
        endings.extend((0..blocks.len()).rev().filter(is_ending).take(1 + LOOKBACK));
        marks.extend(endings.first());
    }
    Plan {
        reads: marks.iter().chain(&endings).map(|at| ends[*at]).collect(),
        writes: marks.iter().rev().take(4).map(|at| ends[*at]).collect(),
    }
}

fn automatic(model: &str, prompt: &str) -> Plan {
    let steps = prefixes(model, prompt.as_bytes().chunks_exact(STEP_TOKENS * BYTES_PER_TOKEN));
    Plan { reads: steps.clone(), writes: steps }
}
