//! Runs a kubeconfig's exec plugin, with which managed clusters log in.
//!
//! `kube` can do this, but runs the program three times for one client, and blocks on it: neither
//! a time limit nor Ctrl+C would end a login that hangs.

use std::process::{Output, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::config::AuthInfo;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::http::{Failure, setup};
use cairn_core::text;
use cairn_platform::ProcessGroup;

/// Replaces the user's plugin with the credentials that it gives. No shell sees its arguments.
pub async fn run(user: &mut AuthInfo) -> Result<(), Failure> {
    let has_token = user.token.is_some() || user.token_file.is_some();
    let Some(exec) = user.exec.take().filter(|_| !has_token) else { return Ok(()) };
    let program = exec.command.unwrap_or_default();
    let mut spec = json!({"interactive": false});
    if let Some(cluster) = exec.cluster {
        spec["cluster"] = json!(cluster);
    }
    let request = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec});
    let variables =
        exec.env.iter().flatten().filter_map(|pair| pair.get("name").zip(pair.get("value")));
    let mut command = Command::new(cairn_platform::program(&program));
    command.args(exec.args.iter().flatten()).envs(variables);
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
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
    let given = |key: &str| reply["status"][key].as_str();
    user.token = given("token").map(Into::into);
    if let Some((certificate, key)) = given("clientCertificateData").zip(given("clientKeyData")) {
        user.client_certificate_data = Some(STANDARD.encode(certificate));
        user.client_key_data = Some(STANDARD.encode(key).into());
    }
    Ok(())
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
