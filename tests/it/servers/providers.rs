//! Whole sessions under each provider's rules. `Server::requests` fails on a request that broke one.

use super::*;
use crate::support::script::{incident, large, note, thorough, undetermined};
use crate::support::server::{Kind, Prices};

const ALL: [Provider; 5] = [
    Provider::OpenAiChat,
    Provider::OpenAiResponses,
    Provider::Anthropic,
    Provider::Mistral,
    Provider::Gemini,
];

fn serving(provider: Provider, replies: Vec<Reply>) -> Server {
    Server::of(provider, move |request| replies[request.number.min(replies.len() - 1)].clone())
}

fn resume(sandbox: &Sandbox, server: &Server) {
    sandbox.json(&[&["resume", "last", "And now?", "--json"][..], &server.args()].concat());
}

#[test]
fn requests_only_grow_also_over_a_resume_and_cairn_s_bill_is_the_server_s() {
    for provider in ALL {
        let (sandbox, server) = (incident(), serving(provider, thorough()));
        sandbox.write("home/config.toml", Prices::USUAL.config(provider));
        sandbox.json(&server.run_args(&["--from", "logs"]));
        let outcome = sandbox.json(&["resume", "last", "And now?", "--json"]);
        let requests = server.requests();
        assert!(requests.last().unwrap().contains("And now?"));
        for pair in requests.windows(2) {
            assert!(pair[1].extends(&pair[0]), "{provider:?} {}", pair[1].number);
            assert!(pair[1].cached_tokens + 128 > pair[0].input_tokens, "{provider:?}");
        }
        let cost = outcome["usage"]["cost"].as_f64().unwrap_or_else(|| panic!("{outcome:#}"));
        assert!((cost - server.bill(Prices::USUAL)).abs() < 1e-9, "{provider:?}");
    }
}

#[test]
fn a_clear_keeps_the_cache_before_it_and_drops_only_the_reasoning_that_is_bound_to_it() {
    for provider in ALL {
        let (sandbox, server) = (incident(), serving(provider, thorough()));
        sandbox.json(&server.run_args(&["--from", "logs", "--clear-bytes", "1500"]));
        let requests = server.requests();
        let cleared = requests.iter().find(|request| request.contains("[r1 cleared]")).unwrap();
        assert!(cleared.cached_tokens + 128 > requests[0].input_tokens, "{provider:?}");
        // Of its two turns, only the second came after the result.
        let kept = match provider {
            Provider::Anthropic => 1,
            Provider::OpenAiResponses | Provider::Gemini => 2,
            _ => 0,
        };
        assert_eq!(cleared.texts(Kind::Reasoning).len(), kept, "{provider:?}");
    }
}

#[test]
fn a_compaction_leaves_valid_requests() {
    for provider in ALL {
        let read = |limit| Reply::call("records", json!({"service": "orders", "limit": limit}));
        let replies = (30..40).map(read).chain([undetermined()]).collect();
        let (sandbox, server) = (incident(), serving(provider, replies));
        sandbox.json(&server.run_args(&["--from", "logs", "--context-tokens", "12000"]));
        assert!(server.requests().last().unwrap().contains("Digest from cairn"), "{provider:?}");
    }
}

#[test]
fn a_session_passes_through_every_provider_and_back() {
    let sandbox = incident();
    sandbox.json(&["run", "Why?", "--from", "logs", "--json"]);
    let replies = || vec![large("orders"), note("It fails.", &["r1"]), undetermined()];
    let mut turns = 0;
    for provider in ALL.into_iter().chain([Provider::Anthropic, Provider::OpenAiResponses]) {
        let server = serving(provider, replies());
        resume(&sandbox, &server);
        let results = server.requests()[0].results().len();
        assert!(results > turns, "{provider:?}");
        turns = results;
    }
}

#[test]
fn another_model_of_the_same_provider_gets_none_of_the_first_one_s_reasoning() {
    for provider in Provider::PROTOCOLS {
        let (sandbox, server) = (sandbox(""), serving(provider, vec![Reply::text("done")]));
        sandbox.json(&server.run_args(&LIGHT));
        let other = format!("{}-mini", provider.model());
        sandbox.json(&["resume", "last", "And now?", "--json", "--model", &other]);
        let second = &server.requests()[1];
        assert_eq!((second.turns(), second.texts(Kind::Reasoning).len()), (1, 0));
    }
}

#[test]
fn an_odd_id_goes_back_to_its_author_and_is_replaced_for_anyone_else() {
    let call = Reply::deltas([super::note(Some(0), Some("functions.note:0"), "one")], "stop");
    let (sandbox, author) = (sandbox(""), Server::replying([call, Reply::text("done")]));
    sandbox.json(&author.run_args(&LIGHT));
    let other = serving(Provider::Anthropic, vec![Reply::text("done")]);
    resume(&sandbox, &other);
    assert!(author.requests()[1].contains("functions.note:0"));
    assert_eq!(other.requests()[0].results(), ["Saved as n1."]);
}

#[test]
fn gpt_5_6_writes_no_cache_for_results_that_are_about_to_be_cleared() {
    let step = |n: u32| {
        let read = json!({"service": "orders", "limit": 40 + n});
        Reply::calls([
            ("note", json!({"text": "Seen.", "results": [format!("r{n}")]})),
            ("records", read),
        ])
    };
    let replies = (0..5).map(step).chain([undetermined()]).collect();
    let server = serving(Provider::OpenAiResponses, replies);
    incident().json(&server.run_args(&["--from", "logs", "--clear-bytes", "1500"]));
    let requests = server.requests();
    let (before, last) = (&requests[3], &requests[4]);
    assert!(last.fresh_tokens() > last.written_tokens, "{:#}", last.body);
    assert_eq!(last.cached_tokens, before.cached_tokens + before.written_tokens);
}

#[test]
fn mistral_s_rules_are_learned_behind_another_name() {
    let refusals = ["Unexpected role 'user' after role 'tool'", "must be a-z, with a length of 9"];
    let replies = [large("orders"), Reply::text("done")].into_iter();
    let server = Server::replying(
        replies.chain(refusals.map(|it| Reply::error(400, it))).chain([Reply::text("done")]),
    );
    let sandbox = incident();
    sandbox.json(&server.run_args(&["--from", "logs", "--no-plan"]));
    resume(&sandbox, &server);
    let last = server.requests().pop().unwrap();
    assert_eq!(last.messages()[3]["tool_call_id"].as_str().unwrap().len(), 9);
}

/// Limit: Tokens asked for a reply
#[test]
fn a_reply_may_be_long_unless_the_window_or_the_model_s_cap_is_small() {
    let limit = |request: &Request| request.body["max_tokens"].as_u64().unwrap();
    let refusal = Reply::error(400, "max_tokens is too large: 32000. It supports at most 16384");
    assert_eq!(
        Vec::from_iter(completed("", [refusal]).requests.iter().map(limit)),
        [32_000, 16_384]
    );
    let at = |window: u32| limit(&completed(&format!("context_tokens = {window}"), []).requests[0]);
    assert_eq!([16_000, 64_000].map(at), [2_000, 25_000]);
}
