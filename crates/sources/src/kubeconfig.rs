//! The server and the credentials of a kubeconfig context, as `kubectl` would find them.
//!
//! The `kube` crate would do this, but brings a second HTTP stack for the sake of four lists. The
//! file is read as plain values, since a typed parser's errors would quote its keys.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{ClientBuilder, Identity};
use serde_json::{Value, json};
use tokio::process::Command;

use super::http::{self, Access, Failure, items, setup};
use super::kubernetes::Settings;
use cairn_core::text;
use cairn_platform::ProcessGroup;

/// An entry of a kubeconfig, and the folder that its paths start from.
#[derive(Default)]
struct Section {
    value: Value,
    folder: PathBuf,
}

impl Section {
    fn text(&self, key: &str) -> Option<&str> {
        self.value[key].as_str().filter(|text| !text.is_empty())
    }

    /// What stands under `key-data` in base64, or in the file that `key` names.
    fn pem(&self, key: &str) -> Result<Option<Vec<u8>>, Failure> {
        if let Some(data) = self.text(&format!("{key}-data")) {
            let pem = STANDARD.decode(data.trim());
            return pem
                .map(Some)
                .map_err(|_| setup(format!("{key}-data in the kubeconfig is not base64")));
        }
        self.text(key).map(|path| http::read(&self.folder.join(path))).transpose()
    }
}

/// The files in order; the first to have a name decides what it means.
struct Files(Vec<Section>);

impl Files {
    fn load(config: &Settings) -> Result<Self, Failure> {
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let paths: Vec<PathBuf> = match (&config.kubeconfig, listed) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => {
                std::env::split_paths(&list).filter(|path| path.exists()).collect()
            }
            (None, None) => {
                Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config")))
            }
        };
        paths.iter().map(|path| Self::file(path)).collect::<Result<_, _>>().map(Self)
    }

    fn file(path: &Path) -> Result<Section, Failure> {
        // The parser's own message would quote the line, which may hold a key.
        let value = serde_saphyr::from_str(&read_text(path)?).map_err(|_| {
            setup(format!("{} is not YAML; try `kubectl config view`", path.display()))
        })?;
        Ok(Section { value, folder: path.parent().unwrap_or(path).to_owned() })
    }

    fn find(&self, kind: &str, name: &str) -> Result<Section, Failure> {
        let found = self.0.iter().find_map(|file| {
            let entry = file.value[format!("{kind}s")]
                .as_array()?
                .iter()
                .find(|entry| entry["name"] == name)?;
            Some(Section { value: entry[kind].clone(), folder: file.folder.clone() })
        });
        found.ok_or_else(|| {
            setup(format!(
                "the kubeconfig has no {kind} {name:?}; see `kubectl config get-contexts`"
            ))
        })
    }
}

fn read_text(path: &Path) -> Result<String, Failure> {
    text::read(&http::read(path)?[..]).map_err(|_| setup(format!("{} is not text", path.display())))
}

/// How to reach the cluster, and the context's own namespace.
pub async fn access(config: &Settings) -> Result<(Access, Option<String>), Failure> {
    let files = Files::load(config)?;
    let current = files.0.iter().find_map(|file| file.text("current-context"));
    let name = config
        .context
        .as_deref()
        .or(current)
        .ok_or_else(|| setup("no context is current; set `context`"))?;
    let context = files.find("context", name)?;
    let cluster = files.find("cluster", context.text("cluster").unwrap_or_default())?;
    let mut builder = cairn_platform::http::client(cluster.text("server").unwrap_or_default())
        .tls_danger_accept_invalid_certs(cluster.value["insecure-skip-tls-verify"] == true);
    if let Some(pem) = cluster.pem("certificate-authority")? {
        builder = builder.tls_certs_only(http::certificates(&pem)?);
    }
    if let Some(proxy) = cluster.text("proxy-url") {
        builder = builder.proxy(http::proxy(proxy)?);
    }
    let user = context.text("user").map(|user| files.find("user", user)).transpose()?;
    let user = user.unwrap_or_default();
    let (token, identity) = credentials(&user, &cluster).await?;
    if let Some(pem) = identity {
        let identity = Identity::from_pem(&pem);
        builder = builder.identity(
            identity.map_err(|_| setup("the user's certificate or key is not in PEM form"))?,
        );
    }
    let (url, builder) = address(&cluster, builder).await?;
    let access = Access { url, builder, token, headers: impersonation(&user)? };
    Ok((access, context.text("namespace").map(str::to_owned)))
}

/// The server's URL. Behind a tunnel its certificate bears another name, which then stands in the
/// URL and leads to the same place.
async fn address(
    cluster: &Section,
    builder: ClientBuilder,
) -> Result<(String, ClientBuilder), Failure> {
    let server = cluster.text("server").unwrap_or_default();
    let Some((name, mut url)) =
        cluster.text("tls-server-name").zip(cairn_platform::http::parse_url(server))
    else {
        return Ok((server.to_owned(), builder));
    };
    let host = url.host_str().unwrap_or_default();
    let place = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let found = tokio::net::lookup_host(&place).await;
    let found = found.map_err(|error| setup(format!("cannot find {place}: {error}")))?;
    url.set_host(Some(name)).map_err(|_| setup("tls-server-name is not the name of a host"))?;
    Ok((url.into(), builder.resolve_to_addrs(name, &found.collect::<Vec<_>>())))
}

/// The headers by which the user acts as somebody else.
fn impersonation(user: &Section) -> Result<HeaderMap, Failure> {
    let groups = items(&user.value["as-groups"]).map(|group| ("impersonate-group", group.as_str()));
    let pairs = [("impersonate-user", user.text("as")), ("impersonate-uid", user.text("as-uid"))];
    let header = |(name, value): (&'static str, Option<&str>)| {
        let value = HeaderValue::from_str(value?)
            .map_err(|_| setup("a name to act as holds a control character"));
        Some(value.map(|value| (HeaderName::from_static(name), value)))
    };
    pairs.into_iter().chain(groups).filter_map(header).collect()
}

/// A token, and a certificate with its key.
async fn credentials(
    user: &Section,
    cluster: &Section,
) -> Result<(Option<String>, Option<Vec<u8>>), Failure> {
    let pair = user.pem("client-certificate")?.zip(user.pem("client-key")?);
    let identity = pair.map(|(certificate, key)| [certificate, key].join(&b'\n'));
    let token = written_token(user)?;
    if token.is_some() || !user.value["exec"].is_object() {
        return Ok((token, identity));
    }
    let status = run_plugin(user, cluster).await?;
    let text = |key: &str| status[key].as_str().map(str::to_owned);
    let pair = text("clientCertificateData").zip(text("clientKeyData"));
    let given = pair.map(|(certificate, key)| format!("{certificate}\n{key}").into());
    Ok((text("token"), identity.or(given)))
}

/// A file that can be read comes first, since its token is renewed.
fn written_token(user: &Section) -> Result<Option<String>, Failure> {
    let oidc = user.value["auth-provider"]["config"]["id-token"].as_str();
    let inline = user.text("token").or(oidc).map(str::to_owned);
    match user.text("tokenFile").map(|path| read_text(&user.folder.join(path))) {
        Some(Ok(token)) => Ok(Some(token.trim().to_owned())),
        Some(Err(failure)) if inline.is_none() => Err(failure),
        _ => Ok(inline),
    }
}

/// What a login program is told.
fn plugin_request(exec: &Value, cluster: &Section) -> Result<Value, Failure> {
    let mut spec = json!({"interactive": false});
    if exec["provideClusterInfo"] == true {
        let own = items(&cluster.value["extensions"])
            .find(|entry| entry["name"] == "client.authentication.k8s.io/exec");
        spec["cluster"] = json!({
            "server": cluster.text("server"),
            "tls-server-name": cluster.text("tls-server-name"),
            "insecure-skip-tls-verify": cluster.value["insecure-skip-tls-verify"] == true,
            "certificate-authority-data": cluster.pem("certificate-authority")?.map(|pem| STANDARD.encode(pem)),
            "proxy-url": cluster.text("proxy-url"),
            "config": own.map(|entry| &entry["extension"]),
        });
    }
    Ok(json!({"apiVersion": exec["apiVersion"], "kind": "ExecCredential", "spec": spec}))
}

/// Runs the program that managed clusters log in with. No shell sees its arguments.
async fn run_plugin(user: &Section, cluster: &Section) -> Result<Value, Failure> {
    let exec = &user.value["exec"];
    let program = exec["command"].as_str().unwrap_or_default();
    let is_path = program.contains(std::path::is_separator);
    let mut command = Command::new(if is_path {
        user.folder.join(program)
    } else {
        cairn_platform::program(program)
    });
    let variables = items(&exec["env"])
        .filter_map(|pair| Some((pair["name"].as_str()?, pair["value"].as_str()?)));
    command.args(items(&exec["args"]).filter_map(Value::as_str)).envs(variables);
    command.env("KUBERNETES_EXEC_INFO", plugin_request(exec, cluster)?.to_string());
    let output = output_of(command).await.map_err(|error| {
        setup(format!("cannot run the kubeconfig's login program {program:?}: {error}"))
    })?;
    let reply = serde_json::from_slice::<Value>(&output.stdout).ok();
    let reply = reply.filter(|_| output.status.success()).ok_or_else(|| {
        let said = text::one_line(&String::from_utf8_lossy(&output.stderr), 200);
        setup(format!(
            "{program:?} gave no credentials ({said}); log in until `kubectl get pods` works"
        ))
    })?;
    Ok(reply["status"].clone())
}

/// A program that is abandoned ends with all that it has started. One that finishes may leave an
/// agent or a browser running.
async fn output_of(mut command: Command) -> std::io::Result<Output> {
    #[cfg(unix)]
    command.process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.kill_on_drop(true).spawn()?;
    let group = ProcessGroup::led_by(child.id());
    child.wait_with_output().await.inspect(|_| group.release())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn section(value: Value) -> Section {
        Section { value, ..Section::default() }
    }

    #[test]
    fn a_token_s_file_comes_first_while_it_can_be_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "renewed\n").unwrap();
        let user = section(json!({"token": "first", "tokenFile": file.path()}));
        assert_eq!(written_token(&user).unwrap().unwrap(), "renewed");
        drop(file);
        assert_eq!(written_token(&user).unwrap().unwrap(), "first");
        let oidc = section(json!({"auth-provider": {"config": {"id-token": "signed"}}}));
        assert_eq!(written_token(&oidc).unwrap().unwrap(), "signed");
    }

    #[tokio::test]
    async fn the_name_on_the_certificate_takes_the_place_of_the_address() {
        let cluster =
            json!({"server": "https://127.0.0.1:6443/k8s", "tls-server-name": "api.inner"});
        let (url, _) = address(&section(cluster), cairn_platform::http::client("")).await.unwrap();
        assert_eq!(url, "https://api.inner:6443/k8s");
    }

    #[test]
    fn a_login_program_that_asks_is_told_of_the_cluster() {
        let extension =
            json!({"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}});
        let cluster = section(json!({"server": "https://k", "extensions": [extension]}));
        let told = |exec| plugin_request(&exec, &cluster).unwrap()["spec"]["cluster"].take();
        let asked = told(json!({"provideClusterInfo": true}));
        assert_eq!([&asked["server"], &asked["config"]["audience"]], ["https://k", "a"]);
        assert_eq!(told(json!({})), Value::Null);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_first_file_with_a_name_decides_what_it_means(
            names in prop::collection::vec(prop::collection::vec("[a:@/ #'é]{1,2}", 0..4), 1..4),
            wanted in "[a:@/ #'é]",
            line_end in "\r?\n",
        ) {
            let folder = tempfile::tempdir().unwrap();
            let file = |(number, names): (usize, &Vec<String>)| {
                let entry = |name| format!("- name: {}\n  user:\n    token: t{number}\n", json!(name));
                let text = format!("users:\n{}", names.iter().map(entry).collect::<String>());
                let path = folder.path().join(number.to_string());
                std::fs::write(&path, text.replace('\n', &line_end)).unwrap();
                Files::file(&path).unwrap()
            };
            let files = Files(names.iter().enumerate().map(file).collect());
            let found = files.find("user", &wanted).ok().and_then(|user| written_token(&user).unwrap());
            let first = names.iter().position(|names| names.contains(&wanted));
            prop_assert_eq!(found, first.map(|number| format!("t{number}")));
        }
    }
}
