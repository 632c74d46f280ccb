//! Outside text inside PromQL, LogQL and TraceQL, which share Go's strings and regular expressions.

/// A string literal. Every escape that JSON writes means the same in Go.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The label matchers of a source, without braces: its `selector`, and its `services` as text.
pub fn of(selector: Option<&str>, services: &[String], service_label: &str) -> Vec<String> {
    let selector = selector.unwrap_or_default().trim();
    let selector = selector.strip_prefix('{').and_then(|s| s.strip_suffix('}')).unwrap_or(selector);
    let names: Vec<_> = services.iter().map(|name| regex::escape(name)).collect();
    let services = format!("{service_label}=~{}", quoted(&names.join("|")));
    let own = (!selector.is_empty()).then(|| selector.to_owned());
    own.into_iter().chain((!names.is_empty()).then_some(services)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_name_with_quotes_and_braces_stays_text() {
        let services = [r#"a"} or {b=~".*"#.to_owned(), "c".to_owned()];
        let matchers = of(Some(r#"{env="prod"}"#), &services, "app");
        assert_eq!(matchers, [r#"env="prod""#, r#"app=~"a\"\\} or \\{b=\\~\"\\.\\*|c""#]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn a_matcher_is_one_literal_that_matches_the_name_and_no_more(name in r#"[a"\\`{}|.*+?()\[\]^$~\n\x00é-]{1,8}"#) {
            let matcher = of(None, std::slice::from_ref(&name), "app").concat();
            let literal: String = serde_json::from_str(matcher.strip_prefix("app=~").unwrap()).unwrap();
            let whole = regex::Regex::new(&format!("^(?:{literal})$")).unwrap();
            prop_assert!(whole.is_match(&name));
            for other in [String::new(), name.repeat(2), "z".repeat(name.chars().count())] {
                prop_assert!(!whole.is_match(&other));
            }
        }
    }
}
