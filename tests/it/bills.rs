//! What `--clear` does to the bill, by the count of servers that follow each provider's cache rules.
//! With `--include-ignored --nocapture`, these print the figures of docs/figures.md.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

use crate::support::script::{incident, undetermined};
use crate::support::server::{Prices, Provider, Reply, Request, Server, listen};

fn fact(step: usize) -> String {
    format!("CHG-{}", 70_001 + 37 * step)
}

/// In turn a pod list as `kubectl get -o json` prints it, and a dashboard as mcp-grafana returns it.
/// Each item is about 400 bytes, and the one in the middle holds the step's fact.
fn result(step: usize, items: usize) -> String {
    let ticket = |item| if item == items / 2 { fact(step) } else { "none".to_owned() };
    let pod = |item: usize| {
        json!({
            "metadata": {"name": format!("orders-{step}-{item}"), "namespace": "shop", "annotations": {"change": ticket(item)}},
            "spec": {"nodeName": format!("worker-{}", item % 7), "containers": [{"name": "orders", "image": format!("orders:1.{step}")}]},
            "status": {"phase": "Running", "qosClass": "Burstable"},
        })
    };
    let panel = |item: usize| {
        json!({
            "id": item, "type": "timeseries", "title": format!("Requests of shard {step}-{item}"), "description": ticket(item),
            "gridPos": {"h": 8, "w": 12, "x": item % 2 * 12, "y": item * 4},
            "targets": [{"refId": "A", "expr": format!("sum by (code) (rate(http_requests_total{{shard=\"{item}\"}}[5m]))")}],
        })
    };
    let whole = match step % 2 {
        0 => json!({"kind": "List", "items": Value::from_iter((0..items).map(pod))}),
        _ => {
            json!({"dashboard": {"title": "Orders", "panels": Value::from_iter((0..items).map(panel))}})
        }
    };
    format!("{whole:#}")
}

#[derive(Clone)]
struct Outside;

impl ServerHandler for Outside {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = json!({"name": "get", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
        Ok(ListToolsResult::with_all_items(vec![serde_json::from_value(tool).unwrap()]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let number = |name: &str| call.arguments.as_ref().unwrap()[name].as_u64().unwrap() as usize;
        let text = result(number("step"), number("items"));
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }
}

/// A model's habits. It reads in all but its last two steps, recalls every fact, and concludes.
#[derive(Debug, Clone, Copy)]
struct Script {
    steps: usize,
    items: usize,
    /// It notes what it has read after this many results, and stops doing so at step `notes_until`.
    notes_every: usize,
    notes_until: usize,
}

const BULKY: Script = Script { steps: 25, items: 50, notes_every: 1, notes_until: 25 };

impl Script {
    fn reply(self, request: &Request) -> Reply {
        let (step, reads) = (request.number, self.steps - 2);
        let is_noting = step > 0 && step % self.notes_every == 0 && step <= self.notes_until;
        // The notes leave the facts out, so only a recall can bring one back.
        let note = is_noting.then(|| {
            let read = (step + 1 - self.notes_every..=step).map(|number| format!("r{number}"));
            format!("{}: nothing unusual in orders.", Vec::from_iter(read).join(", "))
        });
        if step < reads {
            let arguments = json!({"step": step, "items": self.items});
            Reply::call("call_tool", json!({"name": "get", "arguments": arguments, "note": note}))
        } else if step == reads {
            Reply::calls((1..=reads).map(|number| {
                let (pointer, note) = (format!("r{number}"), note.as_ref().filter(|_| number == 1));
                ("recall_observation", json!({"pointer": pointer, "grep": "CHG-", "note": note}))
            }))
        } else {
            undetermined()
        }
    }

    /// The bill in dollars, after a check that every fact came back.
    fn bill(self, provider: Provider, flags: &[&str]) -> f64 {
        let (sessions, config) =
            (Arc::new(LocalSessionManager::default()), StreamableHttpServerConfig::default());
        let service = StreamableHttpService::new(|| Ok(Outside), sessions, config);
        let (port, _runtime) = listen(axum::Router::new().nest_service("/mcp", service));
        let (sandbox, prices) = (incident(), Prices::USUAL.config(provider));
        sandbox.write(
            "home/config.toml",
            format!("[mcp.outside]\nurl = \"http://127.0.0.1:{port}/mcp\"\n{prices}"),
        );
        let server = Server::of(provider, move |request| self.reply(request));
        let outcome = sandbox.json(&server.run_args(&[&["--from", "logs"], flags].concat()));
        assert_eq!(outcome["steps"], self.steps, "{self:?} {provider:?}");

        let last = server.requests().pop().unwrap();
        let recalls = last.results().into_iter().rev().take(self.steps - 2).rev();
        assert!(recalls.enumerate().all(|(step, text)| text.contains(&fact(step))), "{self:?}");
        let bill = server.bill(Prices::USUAL);
        assert!(
            (outcome["usage"]["cost"].as_f64().unwrap() - bill).abs() < 1e-6,
            "cairn's own sum"
        );
        bill
    }

    /// The bill with `--clear` over the bill without.
    fn ratio(self, provider: Provider, flags: &[&str]) -> f64 {
        let off = self.bill(provider, flags);
        let on = self.bill(provider, &[flags, &["--clear"]].concat());
        let bytes = result(0, self.items).len();
        println!(
            "{provider:?} {self:?} {flags:?}, {bytes} B:  ${off:.3} off, ${on:.3} on, {:.3}",
            on / off
        );
        on / off
    }
}

#[test]
fn twenty_five_bulky_steps_bill_at_most_half_and_lose_no_fact() {
    let whole_run = ["--context-tokens", "250000"];
    let ratios = Provider::PROTOCOLS.map(|provider| BULKY.ratio(provider, &whole_run));
    assert!(ratios.iter().all(|ratio| *ratio <= 0.5), "{ratios:?}");
}

#[test]
fn a_late_note_in_a_short_run_clears_nothing_that_would_cost_more() {
    let late = Script { steps: 7, items: 6, notes_every: 4, notes_until: 4 };
    let off = late.bill(Provider::Anthropic, &[]);
    assert!(late.bill(Provider::Anthropic, &["--clear"]) <= 1.02 * off);
}

#[test]
#[ignore = "takes minutes"]
fn no_habit_of_a_model_makes_clearing_cost_over_two_percent_more() {
    let mut worst = 0.0_f64;
    for provider in Provider::PROTOCOLS {
        // In the default window the run without clearing is compacted, which also lowers its bill.
        worst = worst.max(BULKY.ratio(provider, &[]));
        for (steps, items) in [(4, 50), (8, 3), (8, 50), (14, 12)] {
            for (notes_every, notes_until) in [(1, 25), (1, 2), (1, 6), (4, 25), (1, 0)] {
                let script = Script { steps, items, notes_every, notes_until };
                worst = worst.max(script.ratio(provider, &[]));
            }
        }
    }
    assert!(worst <= 1.02, "{worst}");
}
