//! A request of any protocol, read into one list of blocks.

use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};

use super::cache::Clock;

/// A request as it arrived.
#[derive(Debug, Clone)]
pub struct Request {
    /// Counts from 0. Refused requests and retries count too.
    pub number: usize,
    /// The path and the query.
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub blocks: Vec<Block>,
    /// Those read from the cache and written to it are among them.
    pub input_tokens: usize,
    pub cached_tokens: usize,
    pub written_tokens: usize,
    /// 0 until the script has answered with a turn.
    pub output_tokens: usize,
    /// Why the server answered 400 without asking the script.
    pub refused: Option<String>,
    /// The server's own time, which passes only when a script advances it.
    pub clock: Clock,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Block {
    pub kind: Kind,
    pub text: String,
    /// A call's id, or the signature of reasoning.
    pub id: String,
    /// A call's tool.
    pub name: String,
    /// The position of its message, from 1. The tools and a separate system prompt have 0.
    pub message: usize,
    pub is_breakpoint: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Tools,
    System,
    User,
    Result,
    Text,
    Reasoning,
    Call,
    Unknown,
}

impl Kind {
    pub fn is_model_s(self) -> bool {
        matches!(self, Self::Text | Self::Reasoning | Self::Call)
    }
}

impl Block {
    /// What the model reads of it. A breakpoint is no part of that.
    pub(super) fn content(&self) -> (Kind, &str, &str, &str) {
        (self.kind, &self.id, &self.name, &self.text)
    }
}

impl Request {
    pub(super) fn read(
        number: usize,
        uri: &Uri,
        headers: HeaderMap,
        body: &[u8],
        clock: Clock,
    ) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let mut reader = Reader::default();
        reader.push(Kind::Tools, &body["tools"], &Value::Null);
        reader.content(Kind::System, body.get("system").unwrap_or(&body["instructions"]));
        for message in list(body.get("input").unwrap_or(&body["messages"])) {
            reader.message(message);
        }
        Self {
            number,
            uri: uri.to_string(),
            headers,
            blocks: reader.blocks,
            body,
            input_tokens: 0,
            cached_tokens: 0,
            written_tokens: 0,
            output_tokens: 0,
            refused: None,
            clock,
        }
    }

    /// Every message as it was sent. Responses has none.
    pub fn messages(&self) -> &[Value] {
        list(&self.body["messages"])
    }

    /// The texts of one kind, oldest first.
    pub fn texts(&self, kind: Kind) -> Vec<&str> {
        self.blocks.iter().filter(|block| block.kind == kind).map(|block| &*block.text).collect()
    }

    /// The answers to calls, oldest first.
    pub fn results(&self) -> Vec<&str> {
        self.texts(Kind::Result)
    }

    pub fn last_result(&self) -> &str {
        self.results().pop().unwrap_or_default()
    }

    /// The model's turns in the history. Unlike `number`, a retry or a resume does not change it.
    pub fn turns(&self) -> usize {
        let starts = |pair: &&[Block]| !pair[0].kind.is_model_s() && pair[1].kind.is_model_s();
        self.blocks.windows(2).filter(starts).count()
    }

    pub fn tools(&self) -> Vec<&str> {
        let tools = list(&self.body["tools"]).iter();
        tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Whether `text` stands anywhere in the body.
    pub fn contains(&self, text: &str) -> bool {
        let escaped = json!(text).to_string();
        self.body.to_string().contains(&escaped[1..escaped.len() - 1])
    }

    /// Whether this repeats `earlier` byte for byte, cache marks aside, and only adds to it.
    pub fn extends(&self, earlier: &Self) -> bool {
        let history = |request: &Self| {
            let body = &request.body;
            let head = ["tools", "system", "instructions"].map(|field| &body[field]);
            let parts =
                head.into_iter().chain(list(body.get("input").unwrap_or(&body["messages"])));
            let unmarked = |part: &Value| {
                part.to_string()
                    .replace(r#","cache_control":{"type":"ephemeral"}"#, "")
                    .replace(r#","prompt_cache_breakpoint":{"mode":"explicit"}"#, "")
            };
            parts.map(unmarked).collect::<Vec<_>>()
        };
        history(self).starts_with(&history(earlier))
    }

    pub fn fresh_tokens(&self) -> usize {
        self.input_tokens - self.cached_tokens - self.written_tokens
    }

    pub(super) fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The three protocols use different words throughout, so one reader serves them all.
#[derive(Default)]
struct Reader {
    blocks: Vec<Block>,
    message: usize,
}

impl Reader {
    fn push(&mut self, kind: Kind, text: &Value, id: &Value) -> &mut Block {
        let (text, id, name, message) = (plain(text), plain(id), String::new(), self.message);
        self.blocks.push(Block { kind, text, id, name, message, is_breakpoint: false });
        self.blocks.last_mut().unwrap()
    }

    fn message(&mut self, message: &Value) {
        self.message += 1;
        let kind = match message["role"].as_str() {
            None => return self.block(Kind::Unknown, message),
            Some("tool") => return self.result(&message["content"], &message["tool_call_id"]),
            Some("system" | "developer") => Kind::System,
            Some("user") => Kind::User,
            Some("assistant") => Kind::Text,
            Some(_) => Kind::Unknown,
        };
        let before = self.blocks.len();
        self.content(kind, &message["content"]);
        for call in list(&message["tool_calls"]) {
            if let Some(signature) = call.pointer("/extra_content/google/thought_signature") {
                self.push(Kind::Reasoning, &Value::Null, signature);
            }
            self.call(&call["function"], "arguments", &call["id"]);
        }
        if self.blocks.len() == before {
            self.push(kind, &Value::Null, &Value::Null);
        }
    }

    fn content(&mut self, kind: Kind, content: &Value) {
        if content.is_string() {
            self.push(kind, content, &Value::Null);
        }
        list(content).iter().for_each(|block| self.block(kind, block));
    }

    fn block(&mut self, kind: Kind, block: &Value) {
        let mut add = |kind, text: &str, id: &str| {
            self.push(kind, &block[text], &block[id]);
        };
        match block["type"].as_str().unwrap_or_default() {
            "text" | "input_text" | "output_text" => add(kind, "text", ""),
            "thinking" => add(Kind::Reasoning, "thinking", "signature"),
            "redacted_thinking" => add(Kind::Reasoning, "", "data"),
            "reasoning" => add(Kind::Reasoning, "", "encrypted_content"),
            "tool_use" => self.call(block, "input", &block["id"]),
            "function_call" => self.call(block, "arguments", &block["call_id"]),
            "tool_result" => self.result(&block["content"], &block["tool_use_id"]),
            "function_call_output" => self.result(&block["output"], &block["call_id"]),
            _ => add(Kind::Unknown, "type", ""),
        }
        self.blocks.last_mut().unwrap().is_breakpoint |= is_marked(block);
    }

    fn call(&mut self, call: &Value, arguments: &str, id: &Value) {
        self.push(Kind::Call, &call[arguments], id).name = plain(&call["name"]);
    }

    fn result(&mut self, content: &Value, id: &Value) {
        let part = content.get(0);
        let block = self.push(Kind::Result, part.map_or(content, |part| &part["text"]), id);
        block.is_breakpoint = part.is_some_and(is_marked);
    }
}

fn is_marked(block: &Value) -> bool {
    block["cache_control"].is_object() || block["prompt_cache_breakpoint"].is_object()
}
