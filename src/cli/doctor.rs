//! `cairn doctor`: tries the model, each source, MCP server and command set, and says how to mend what fails.

use std::io::{self, Write};
use std::time::Instant;

use futures::future::join_all;
use jiff::Timestamp;

use super::commands::CommandArgs;
use super::host::Host;
use super::options::RunOptions;
use cairn_context::{Message, Part, Window};
use cairn_core::text;
use cairn_model::Model;
use cairn_session::{BUILTIN, Settings, Task};
use cairn_sources::Source;
use cairn_tools::host::NoArgs;
use cairn_tools::mcp::{self, Mcp, Servers};
use cairn_tools::{Toolset, schema};

/// A reasoning model thinks for a while before even this call.
const REPLY_TOKENS: usize = 2_000;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    commands: CommandArgs,
    #[command(flatten)]
    options: RunOptions,
}

/// What was tried, and what it showed or how to mend it.
type Finding = (String, Result<String, String>);

pub async fn run(args: Args) -> anyhow::Result<()> {
    let host = Host::load(args.options)?;
    let settings = host.settings()?;
    let mut servers = host.config.mcp.clone();
    servers.extend(
        host.options.mcp_config.as_deref().map(mcp::read_json).transpose()?.unwrap_or_default(),
    );
    servers.retain(|_, server| !server.disabled);
    let keys = host.keys(&servers);
    let commands = args.commands.and_declared(&host).sets()?;
    let commands = host.commands(&Task { commands, ..Task::default() })?;

    let (commands, model, sources, servers) = tokio::join!(
        commands.check(),
        check_model(&host, &settings),
        join_all(host.config.sources.iter().map(|(name, config)| {
            check_source(&host, Source { name: name.clone(), config: config.clone() })
        })),
        join_all(servers.into_iter().map(|server| check_server(
            &host,
            &settings,
            Servers::from([server])
        ))),
    );
    let findings =
        [vec![check_config(&host), check_sessions(&host), model], sources, servers, commands]
            .concat();

    let width = findings.iter().map(|(name, _)| name.chars().count()).max().unwrap_or_default();
    for (name, outcome) in &findings {
        let (mark, detail) = outcome.as_ref().map_or_else(|why| ("FAIL", why), |what| ("ok", what));
        writeln!(
            io::stdout(),
            "{}",
            text::sanitize(&keys.hide(&format!("{mark:4}  {name:width$}  {detail}")))
        )?;
    }
    let failed = findings.iter().filter(|(_, outcome)| outcome.is_err()).count();
    anyhow::ensure!(failed == 0, "{failed} of {} checks failed", findings.len());
    Ok(())
}

fn check_config(host: &Host) -> Finding {
    let path = host.home.config_file();
    let note = if path.exists() { "" } else { " does not exist; `cairn init` writes one" };
    ("config".to_owned(), Ok(format!("{}{note}", path.display())))
}

fn check_sessions(host: &Host) -> Finding {
    let folder = &host.home.sessions;
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
    let outcome = match tempfile::tempfile_in(nearest) {
        Ok(_) => Ok(folder.display().to_string()),
        Err(error) => {
            Err(format!("cannot write in {}: {error}; set CAIRN_HOME", nearest.display()))
        }
    };
    ("sessions".to_owned(), outcome)
}

/// A model that answers and calls no tool cannot investigate, so the check is a tool call.
async fn check_model(host: &Host, settings: &Settings) -> Finding {
    let name = &settings.model;
    let ask = async {
        if name == BUILTIN {
            return Ok("the built-in investigator; --model or `model` in the config names another"
                .to_owned());
        }
        let model = host.remote(settings).map_err(|error| format!("{error:#}"))?;
        let window = Window {
            system: "This is a test of the connection.".to_owned(),
            tools: vec![schema::spec::<NoArgs>("ping", "Shows that tools work.")],
            messages: vec![Message::User {
                part: Part::Task,
                text: "Call the tool ping now.".to_owned(),
            }],
            reply_tokens: REPLY_TOKENS.min(settings.reply_tokens()),
            ..Window::default()
        };
        let started = Instant::now();
        let reply = model.reply(&window, &|_| {}).await.map_err(|error| error.to_string())?;
        if reply.calls.is_empty() {
            return Err(format!(
                "{name} answers but calls no tool; choose a model with tool calling, or switch it on in the server (llama.cpp: --jinja)"
            ));
        }
        let took = text::duration(started.elapsed().as_secs_f64());
        Ok(format!("{name} called a tool in {took} ({})", model.connection()))
    };
    ("model".to_owned(), ask.await)
}

async fn check_source(host: &Host, source: Source) -> Finding {
    let outcome = source.check(host.config.window.around(None, Timestamp::now())).await;
    (format!("source {}", source.name), outcome.map_err(|failure| failure.to_string()))
}

async fn check_server(host: &Host, settings: &Settings, server: Servers) -> Finding {
    let name = format!("mcp {}", server.keys().next().map_or("", String::as_str));
    let keys = host.keys(&server);
    let started =
        Mcp::start(server, &host.key_variables(), keys, &host.sign_ins, settings.view_tokens())
            .await;
    let outcome = match started.inventory().gaps.pop() {
        Some(gap) => {
            Err(format!("{}; check its `command` or `url`, and its variables", gap.reason))
        }
        None => Ok(text::plural(started.catalogue().len() as u64, "tool")),
    };
    started.close().await;
    (name, outcome)
}
