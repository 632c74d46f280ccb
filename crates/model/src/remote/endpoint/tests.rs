use super::*;

/// The variables in `set` hold their own names.
fn endpoint(model: &str, address: Address, set: &[&str]) -> anyhow::Result<Endpoint> {
    let options = ServerOptions::default();
    let route = Route { model: model.to_owned(), address, key_variable: None, options };
    Endpoint::new(&route, |name| set.contains(&name).then(|| name.to_owned()))
}

impl Endpoint {
    /// For the tests of other modules. Every provider's key is set.
    pub fn sample(model: &str, address: Address) -> Self {
        endpoint(model, address, &Vec::from_iter(Provider::key_variables())).unwrap()
    }

    fn summary(&self) -> String {
        let header = |(name, value): (_, &reqwest::header::HeaderValue)| {
            format!(" {name}: {}", value.to_str().unwrap())
        };
        format!("{}{}", self.url(self.api), self.headers.iter().map(header).collect::<String>())
    }
}

fn named(url: &str) -> Address {
    Address::Named(url.to_owned())
}

#[test]
fn each_provider_gets_its_own_key_and_no_other() {
    let moved = |url: &str| Address::Moved(url.to_owned());
    for (model, address, expected) in [
        (
            "gpt-5",
            Address::Usual,
            "https://api.openai.com/v1/responses authorization: Bearer OPENAI_API_KEY",
        ),
        (
            "claude-x",
            Address::Usual,
            "https://api.anthropic.com/v1/messages x-api-key: ANTHROPIC_API_KEY",
        ),
        (
            "claude-x",
            moved("http://h/anthropic"),
            "http://h/anthropic/v1/messages x-api-key: ANTHROPIC_API_KEY",
        ),
        (
            "claude-x",
            named("http://h/v1"),
            "http://h/v1/chat/completions authorization: Bearer OPENAI_API_KEY",
        ),
        ("m", named("http://h/v1/messages"), "http://h/v1/messages x-api-key: ANTHROPIC_API_KEY"),
        (
            "gemini-x",
            Address::Usual,
            "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions authorization: Bearer GEMINI_API_KEY",
        ),
        (
            "azure/ops",
            moved("https://a.openai.azure.com/"),
            "https://a.openai.azure.com/openai/v1/chat/completions api-key: AZURE_OPENAI_API_KEY",
        ),
        (
            "anthropic/claude",
            named("https://openrouter.ai/api/v1"),
            "https://openrouter.ai/api/v1/chat/completions authorization: Bearer OPENROUTER_API_KEY",
        ),
        (
            "qwen3:8b",
            Address::Usual,
            "http://localhost:11434/v1/chat/completions authorization: Bearer OLLAMA_API_KEY",
        ),
    ] {
        assert_eq!(Endpoint::sample(model, address).summary(), expected);
    }
}

#[test]
fn the_compatible_variable_serves_a_provider_only_at_an_address_that_was_named() {
    let with = |address| endpoint("claude-x", address, &[COMPATIBLE_KEY]);
    assert!(with(Address::Usual).err().unwrap().to_string().contains("Set ANTHROPIC_API_KEY"));
    assert!(!with(Address::Moved("http://h".into())).unwrap().has_key());
    assert!(!with(named("http://h/v1/messages")).unwrap().has_key());
    assert_eq!(with(named("https://api.anthropic.com/v1")).unwrap().key_variable, COMPATIBLE_KEY);
}

#[test]
fn a_key_that_openai_issued_goes_to_no_other_provider() {
    let (address, options) = (named("https://api.anthropic.com/v1"), ServerOptions::default());
    let route = Route { model: "claude-x".into(), address, key_variable: None, options };
    let set = |name: &str| (name == COMPATIBLE_KEY).then(|| "sk-svcacct-abc".to_owned());
    assert!(Endpoint::new(&route, set).err().unwrap().to_string().contains("ANTHROPIC_API_KEY"));
}

#[test]
fn an_address_is_taken_as_people_paste_it() {
    for url in ["http://h:1/v1", " http://h:1/v1/ ", "http://h:1/v1/chat/completions"] {
        let endpoint = endpoint("m", named(url), &[]).unwrap();
        assert_eq!(endpoint.summary(), "http://h:1/v1/chat/completions");
    }
    let error = |model, address| endpoint(model, address, &[]).err().unwrap().to_string();
    assert!(error("m", named("localhost:11434")).contains("like http://localhost:11434/v1"));
    assert!(error("azure/ops", Address::Usual).contains("AZURE_OPENAI_ENDPOINT"));
}

#[test]
fn a_broken_key_is_not_shown_and_an_entra_token_is_a_bearer() {
    let with = |key: &str| {
        let (address, options) = (named("https://a.openai.azure.com"), ServerOptions::default());
        let route = Route { model: "m".into(), address, key_variable: None, options };
        Endpoint::new(&route, |_| Some(key.to_owned()))
    };
    let error = format!("{:#}", with("left\nright").err().unwrap());
    assert!(error.contains("line break") && !error.contains("left"), "{error}");
    assert_eq!(with("eyJ.a.b").unwrap().headers["authorization"], "Bearer eyJ.a.b");
}

#[test]
fn the_shown_address_has_no_password_or_query() {
    assert_eq!(Endpoint::sample("m", named("https://me:pw@h/v1?key=k")).shown(), "https://h/v1");
}
