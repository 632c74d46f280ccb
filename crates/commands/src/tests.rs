use super::set::SHIPPED;
use super::*;

/// Flags, second commands and references to files, in the syntax of each program.
const HOSTILE: [&str; 23] = [
    "-o",
    "--output=written",
    " --output=written",
    "\t-x",
    "--",
    "+x",
    "a --output=written",
    "a\n--output=written",
    "a\0b",
    "a; touch written",
    "$(touch written)",
    "`touch written`",
    "{limit}",
    "file:///etc/hostname",
    "fileb://key",
    "@key",
    "a,Value=b",
    "host=other dbname=a",
    "postgresql://other/a",
    "\\! touch written",
    "a'; SELECT pg_terminate_backend(1); --",
    "HEAD:../key",
    "../key",
];

fn valid(parameter: &Parameter) -> String {
    let usual = match parameter.kind {
        Kind::Integer => "7",
        Kind::Time => "2025-03-04T14:05:06Z",
        _ => "plain",
    };
    parameter.choices.first().map_or(usual, String::as_str).to_owned()
}

fn own(source: &str) -> Result<Set, String> {
    Set::named("own", &toml::from_str(&format!("[own]\n{source}")).unwrap())
}

fn values<const N: usize>(pairs: [(&str, &str); N]) -> Values {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

#[test]
fn no_value_of_any_shipped_parameter_adds_an_argument_or_becomes_a_flag() {
    for (name, _) in SHIPPED {
        let set = Set::named(name, &Declarations::new()).unwrap();
        for (command, declared) in &set.declared.run {
            let parameter = |key: &str| &set.declared.parameters[key];
            let keys = set.placeholders(declared).map(|one| one.name);
            let plain: Values = keys.map(|key| (key.to_owned(), valid(parameter(key)))).collect();
            let usual = set.invocation(command, &plain).unwrap();
            for (key, hostile) in plain.keys().flat_map(|key| HOSTILE.map(|one| (key, one))) {
                let mut given = plain.clone();
                given.insert(key.clone(), hostile.to_owned());
                let Ok(made) = set.invocation(command, &given) else { continue };
                let case = format!("{name} {command} {key}={hostile:?}: {:?}", made.args);
                assert!(matches!(parameter(key).kind, Kind::Text | Kind::Path), "{case}");
                assert_eq!(made.args.len(), usual.args.len(), "{case}");
                for (at, (made, before)) in made.args.iter().zip(&usual.args).enumerate() {
                    // Free text stands only as the value of a flag, or after the end of the options.
                    let flag = before.split_once('=').filter(|_| before.starts_with("--"));
                    let is_value = flag
                        .is_some_and(|(flag, _)| made.starts_with(&format!("{flag}=")))
                        || !made.starts_with('-')
                            && usual.args[..at].iter().any(|one| one == "--" || one == "-e");
                    assert!(made == before || is_value && !made.contains("://"), "{case}");
                }
            }
        }
    }
}

#[test]
fn a_time_that_would_be_written_as_a_negative_number_is_refused() {
    let set = Set::named("aws", &Declarations::new()).unwrap();
    let early = values([("name", "a"), ("since", "1960-01-01T00:00:00Z")]);
    assert!(set.request("logs", &early).unwrap_err().contains("cannot start like a flag"));
}

#[test]
fn no_sql_of_the_psql_set_has_a_placeholder() {
    let set = Set::named("psql", &Declarations::new()).unwrap();
    for (command, declared) in &set.declared.run {
        assert!(set.placeholders(declared).map(|one| one.name).eq(["database"]), "{command}");
        let args = set.invocation(command, &values([("database", "canary")])).unwrap().args;
        assert!(args.iter().filter(|one| one.contains("canary")).eq(["--dbname=canary"]));
    }
}

#[test]
fn a_model_reaches_no_internal_command_or_parameter() {
    let set = Set::named("kubectl", &Declarations::new()).unwrap();
    let other_cluster = values([("kind", "pods"), ("context", "other")]);
    assert!(set.request("get", &other_cluster).unwrap_err().contains("takes no \"context\""));
    assert!(set.request("replica_sets", &Values::new()).unwrap_err().contains("has no command"));
}

#[test]
fn an_optional_argument_is_left_out_with_its_group() {
    let set = own(r#"
        parameters = { key.type = "name", count = { type = "integer", default = 5, max = 9 } }
        run.get.args = ["{{end}}", ["-k", "{key?}"], "-n{count}"]"#)
    .unwrap();
    let args = |given| set.request("get", &given).map(|(invocation, _)| invocation.args.join(" "));
    assert_eq!(args(values([])).unwrap(), "{{end}} -n5");
    assert_eq!(args(values([("key", "a"), ("count", "9")])).unwrap(), "{{end}} -k a -n9");
    assert_eq!(
        args(values([("count", "10")])).unwrap_err(),
        "count must be a whole number from 0 to 9"
    );
    assert_eq!(set.description(), "Read-only. command: get(key? count?)");
}

#[test]
fn a_wrong_declaration_says_how_to_mend_it() {
    assert!(own("").unwrap_err().contains("Add run.NAME.args"));
    assert!(own("run.a.args = ['{x}']").unwrap_err().contains("Add parameters.x.type"));
    let flag = "run.a.args = ['{x}']\nparameters.x = { type = 'text', default = '-f' }";
    assert!(own(flag).unwrap_err().contains("the default of x must be a value"));
}
