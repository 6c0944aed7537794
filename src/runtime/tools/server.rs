//! Starts and stops an MCP server, on stdio or over streamable HTTP.

use std::{collections::HashMap, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
};
use rmcp::{
    RoleClient,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, Tool},
    service::{
        ClientInitializeError::{ConnectionClosed, LegacyFallbackFailed, TransportError},
        ClientLifecycleMode, ClientServiceExt, RunningService,
    },
    transport::{
        IntoTransport, StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    process::{ChildStderr, ChildStdout},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Output, listing,
    program::{Program, expand_value},
    stderr,
};
use crate::{
    event::{Json, Name},
    http,
    process::{self, Child},
    scenario::Server,
    text::{Secrets, one_line},
};

/// How long a server gets to leave by itself once its input is closed.
const FAREWELL: Duration = Duration::from_millis(300);

type Client = RunningService<RoleClient, ClientConfig>;

/// How to reach a server. Making one reads the variables and starts nothing.
pub enum Endpoint {
    Stdio(Program),
    Http(Url, HashMap<HeaderName, HeaderValue>),
}

pub struct Connection {
    pub name: Name,
    pub client: Client,
    process: Option<Process>,
}

impl Endpoint {
    pub fn new(server: &Server, folder: &Path, secrets: &Secrets) -> Result<Self> {
        if let Some(program) = &server.command {
            let words: Vec<_> = [program].into_iter().chain(&server.args).cloned().collect();
            let folder = folder.join(expand_value("", server.cwd.as_deref().unwrap_or_default(), secrets)?);
            return Ok(Self::Stdio(Program::new(&words, &server.env, &folder, secrets)?));
        }
        let url = server.url.as_deref().context("it has neither `command` nor `url`")?;
        let url = http::base_url(&expand_value("", url, secrets)?).context("bad `url`")?;
        let header = |(name, value): (&String, &String)| {
            let invalid = || format!("the header `{name}` is not valid");
            let mut value: HeaderValue = expand_value(name, value, secrets)?.trim().parse().with_context(invalid)?;
            value.set_sensitive(true);
            Ok((name.parse().with_context(invalid)?, value))
        };
        Ok(Self::Http(url, server.headers.iter().map(header).collect::<Result<_>>()?))
    }

    /// Returns the connection and the list of tools. Dropping the future ends the server.
    pub async fn connect(
        self,
        name: Name,
        patience: Duration,
        secrets: Secrets,
        output: Output,
    ) -> Result<(Connection, Json)> {
        let (process, (client, tools)) = match self {
            Self::Stdio(program) => {
                let spawned = process::spawn(process::piped(program.command()));
                let hint = if program.name.contains(' ') {
                    " (`command` is one program; its arguments go in `args`)"
                } else {
                    ""
                };
                let mut child = spawned.with_context(|| format!("cannot run `{}`{hint}", program.name))?;
                let (stdin, stdout, stderr) = child.pipes();
                let process = Process::watch(child, stderr, name.clone(), secrets.clone(), output);
                match greet((paced(stdout), stdin), patience).await {
                    Ok(ready) => (Some(process), ready),
                    Err(error) => match error.downcast_ref() {
                        Some(ConnectionClosed(_) | TransportError { .. }) => {
                            bail!("`{}` ended before it answered{}", program.name, process.stop().await)
                        }
                        _ => bail!("{error:#}{}", process.stop().await),
                    },
                }
            }
            Self::Http(url, headers) => {
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
                let transport = StreamableHttpClientTransport::with_client(http::client(&url)?, config);
                (None, greet(transport, patience).await.map_err(|error| explain(&url, &error, &secrets))?)
            }
        };
        Ok((Connection { name, client, process }, listing::canonical(tools, &secrets)))
    }
}

async fn greet<E, A>(transport: impl IntoTransport<RoleClient, E, A>, patience: Duration) -> Result<(Client, Vec<Tool>)>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let us = ClientConfig::new(ClientCapabilities::default(), Implementation::new("bough", env!("CARGO_PKG_VERSION")));
    let greeting = async {
        let client = us.serve_with_lifecycle(transport, lifecycle).await.map_err(|error| match error {
            LegacyFallbackFailed { fallback, .. } => *fallback,
            other => other,
        })?;
        let tools = client.list_all_tools().await.context("cannot list its tools")?;
        Ok((client, tools))
    };
    let late = |_| anyhow!("no answer within {} s, which `start_timeout` can raise", patience.as_secs_f64());
    timeout(patience, greeting).await.map_err(late)?
}

/// Slows down a server that floods stdout, since each line costs a parse. A message is one line, however long.
fn paced(mut stdout: ChildStdout) -> DuplexStream {
    const CHUNK: usize = 8 << 10;
    const LINES_A_MILLISECOND: usize = 64;
    let (reader, mut writer) = tokio::io::duplex(CHUNK);
    tokio::spawn(async move {
        let mut chunk = vec![0; CHUNK];
        while let Ok(length @ 1..) = stdout.read(&mut chunk).await
            && writer.write_all(&chunk[..length]).await.is_ok()
        {
            if let pause @ 1.. = memchr::memchr_iter(b'\n', &chunk[..length]).count() / LINES_A_MILLISECOND {
                sleep(Duration::from_millis(pause as u64)).await;
            }
        }
    });
    reader
}

fn explain(url: &Url, error: &anyhow::Error, secrets: &Secrets) -> anyhow::Error {
    let whole = format!("{error:#}");
    let cause = secrets.mask(gist(&whole).into());
    let wrong_path = ["404", "405"].iter().any(|status| whole.contains(&format!("HTTP {status}")));
    let hint = if wrong_path { "; bough speaks streamable HTTP, whose address usually ends in /mcp" } else { "" };
    anyhow!("{}: {}{hint}", url.origin().ascii_serialization(), one_line(&cause, 300))
}

/// rmcp's errors nest several attempts and type names, of which only the end helps.
pub fn gist(error: &str) -> &str {
    error.rsplit("error: ").next().unwrap_or(error)
}

impl Connection {
    /// How a server whose connection has closed came to its end, to append to a sentence.
    pub async fn ending(&self) -> String {
        match &self.process {
            Some(process) => process.stop().await,
            None => String::new(),
        }
    }

    pub async fn stop(&self) {
        self.client.cancellation_token().cancel();
        self.ending().await;
    }
}

/// Watches a server's process, and ends it when dropped.
struct Process {
    stop: CancellationToken,
    ending: watch::Receiver<Option<String>>,
    _watcher: AbortOnDropHandle<()>,
}

impl Process {
    fn watch(mut child: Child, stderr: ChildStderr, name: Name, secrets: Secrets, output: Output) -> Self {
        let (stop, (report, ending)) = (CancellationToken::new(), watch::channel(None));
        let stopped = stop.clone();
        let exit = async move {
            let status = match stopped.run_until_cancelled(child.wait()).await {
                Some(status) => Some(status),
                None => timeout(FAREWELL, child.wait()).await.ok(),
            };
            child.end().await;
            status.and_then(Result::ok).map(|status| format!(" ({status})")).unwrap_or_default()
        };
        let watcher = tokio::spawn(async move {
            let (status, said) = tokio::join!(exit, stderr::forward(stderr, &secrets, |text| output(&name, text)));
            let heading = if said.is_empty() { "" } else { ". Its stderr ended with:" };
            _ = report.send(Some(format!("{status}{heading}{said}")));
        });
        Self { stop, ending, _watcher: AbortOnDropHandle::new(watcher) }
    }

    /// Ends it if it still runs. Returns its exit status and the end of its stderr, to append to a sentence.
    async fn stop(&self) -> String {
        self.stop.cancel();
        let mut ending = self.ending.clone();
        // A process that has left the group can keep stderr open for ever.
        let ended = timeout(Duration::from_secs(2), ending.wait_for(Option::is_some)).await;
        ended.ok().and_then(|ending| ending.ok()?.clone()).unwrap_or_default()
    }
}
