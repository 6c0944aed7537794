//! What `bough attach` adds to a request, and what it stores. With `MITMDUMP` set to that program, the same for it.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::median;

const EVENTS: usize = 200;
const REQUESTS: usize = 300;

pub fn run() {
    let upstream = serve();
    let mitmdump = std::env::var_os("MITMDUMP");
    let shapes = [("8 KB", 1, 8000), ("400 KB in 99 messages", 99, 4000), ("400 KB in one new message", 1, 400_000)];
    let kinds = [("plain", false, false), ("streamed", true, false), ("plain after 20 ms", false, true)];
    for ((kind, streams, is_slow), (name, count, size)) in
        kinds.into_iter().flat_map(|kind| shapes.map(|it| (kind, it)))
    {
        let proxies: Vec<_> = [Proxy::bough(&upstream)]
            .into_iter()
            .chain(mitmdump.iter().map(|it| Proxy::mitmdump(it.as_ref(), &upstream)))
            .collect();
        let mut links: Vec<_> =
            [&upstream].into_iter().chain(proxies.iter().map(|proxy| &proxy.url)).map(|url| Link::to(url)).collect();
        let mut times = vec![Vec::new(); links.len()];
        for n in 0..if is_slow { REQUESTS / 3 } else { REQUESTS } {
            let history = (0..count).map(|at| match count - at {
                1 => user(count + n, size),
                from_end if from_end % 2 == 0 => json!({"role": "assistant", "content": user(at, size)["content"]}),
                _ => user(at, size),
            });
            let body = body(history.collect(), streams, is_slow);
            links.iter_mut().zip(&mut times).for_each(|(link, times)| times.push(median(1, || drop(link.post(&body)))));
        }
        let medians: Vec<_> = times.into_iter().map(middle).collect();
        let added = |n: usize| {
            medians.get(n).map_or("not run".into(), |time| format!("{:.2?}", time.saturating_sub(medians[0])))
        };
        println!("{kind}, {name}: direct {:.2?}; bough adds {}, mitmdump {}", medians[0], added(1), added(2));
    }
    long_conversation(&upstream);
    many_streams(&upstream);
}

fn long_conversation(upstream: &str) {
    let proxy = Proxy::bough(upstream);
    let (mut link, mut messages) = (Link::to(&proxy.url), Vec::new());
    for turn in 0..REQUESTS {
        messages.push(user(turn, 3000));
        let answer: Value = serde_json::from_slice(&link.post(&body(messages.clone(), false, false)).0).unwrap();
        messages.push(answer["choices"][0]["message"].clone());
    }
    let (new, stored) = (Value::from(messages).to_string().len(), proxy.recording().len());
    println!("{REQUESTS} turns: {new} new bytes, {stored} recorded, {:.2}x", stored as f64 / new as f64);
}

fn many_streams(upstream: &str) {
    const STREAMS: usize = 200;
    let proxy = Proxy::bough(upstream);
    let first_events = |url: &str| {
        let stream = |n| Link::to(url).post(&body(vec![user(n, 8000)], true, true)).1;
        middle(thread::scope(|scope| {
            let streams: Vec<_> = (0..STREAMS).map(|n| scope.spawn(move || stream(n))).collect();
            streams.into_iter().map(|stream| stream.join().unwrap()).collect()
        }))
    };
    let (direct, proxied) = (first_events(upstream), first_events(&proxy.url));
    let is_whole = |line: &&str| line.contains(r#""type":"response""#) && line.matches("word").count() == EVENTS;
    let whole = proxy.recording().lines().filter(is_whole).count();
    println!(
        "{STREAMS} slow streams at once: {whole} recorded whole; first event after {proxied:.1?}, direct {direct:.1?}"
    );
}

fn middle(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn user(number: usize, size: usize) -> Value {
    let line = format!("Line of \"message\" {number:06}, with some text.\n");
    json!({"role": "user", "content": line.repeat(size / line.len())})
}

fn body(messages: Vec<Value>, streams: bool, is_slow: bool) -> Vec<u8> {
    json!({"stream": streams, "slow": is_slow, "model": "gpt-4o-mini", "messages": messages}).to_string().into()
}

struct Proxy {
    /// What `/chat/completions` is added to.
    url: String,
    child: Child,
    folder: TempDir,
}

impl Proxy {
    fn start(program: &Path, args: &[&str]) -> (Child, TempDir) {
        let (folder, mut command) = (TempDir::new().unwrap(), Command::new(program));
        command.args(args).current_dir(&folder).env_clear().env("HOME", folder.path()).env("TMPDIR", folder.path());
        (command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(), folder)
    }

    fn bough(upstream: &str) -> Self {
        let args = ["attach", "--record", "run", "--upstream", upstream];
        let (mut child, folder) = Self::start(env!("CARGO_BIN_EXE_bough").as_ref(), &args);
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let url = lines.find_map(|line| Some(line.strip_prefix("export OPENAI_BASE_URL=")?.to_owned())).unwrap();
        Self { url, child, folder }
    }

    fn mitmdump(program: &Path, upstream: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mode = format!("reverse:{}@{address}", upstream.trim_end_matches("/v1"));
        let (mut child, folder) = Self::start(program, &["-q", "-w", "flows", "--mode", &mode]);
        while TcpStream::connect(address).is_err() {
            assert!(child.try_wait().unwrap().is_none(), "mitmdump did not start");
            thread::sleep(Duration::from_millis(50));
        }
        Self { url: format!("http://{address}/v1"), child, folder }
    }

    fn recording(&self) -> String {
        fs::read_to_string(self.folder.path().join("run")).unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// One connection, kept alive.
struct Link {
    stream: BufReader<TcpStream>,
    head: String,
}

impl Link {
    fn to(url: &str) -> Self {
        let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
        let head = format!("POST /{path}/chat/completions HTTP/1.1\r\nhost: {address}\r\n");
        Self { stream: reader(TcpStream::connect(address).unwrap()), head }
    }

    /// The response's body, and how long its first part took.
    fn post(&mut self, body: &[u8]) -> (Vec<u8>, Duration) {
        let (start, head) = (Instant::now(), format!("{}content-length: {}\r\n\r\n", self.head, body.len()));
        self.stream.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
        let (answer, first) = read_message(&mut self.stream).unwrap();
        assert!(answer.ends_with(b"[DONE]\n\n") || answer.starts_with(b"{\"id\""), "{}", answer.escape_ascii());
        (answer, first - start)
    }
}

fn reader(stream: TcpStream) -> BufReader<TcpStream> {
    stream.set_nodelay(true).unwrap();
    BufReader::with_capacity(64 << 10, stream)
}

/// The body of a request or a response, and when its first part had come.
fn read_message(stream: &mut BufReader<TcpStream>) -> Option<(Vec<u8>, Instant)> {
    let line = |stream: &mut BufReader<TcpStream>| stream.lines().next()?.ok();
    let (mut length, mut body, mut first) = (None, Vec::new(), None);
    while let Some(header) = Some(line(stream)?.to_lowercase()).filter(|line| !line.is_empty()) {
        length = length.or(header.strip_prefix("content-length: ").map(|length| length.parse().unwrap()));
    }
    loop {
        let size = length.or_else(|| u64::from_str_radix(&line(stream)?, 16).ok())?;
        stream.take(size).read_to_end(&mut body).ok()?;
        let first = *first.get_or_insert_with(Instant::now);
        if length.is_some() || (line(stream).is_some() && size == 0) {
            return Some((body, first));
        }
    }
}

/// Starts a model that answers at once, and returns its base URL.
fn serve() -> String {
    let listener = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        socket.listen(1024)?.into_std()
    });
    let listener = listener.unwrap();
    listener.set_nonblocking(false).unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(thread::spawn(|| answer(reader(stream)))))
    });
    url
}

fn answer(mut stream: BufReader<TcpStream>) -> Option<()> {
    let envelope = |key: &str, message: Value, reason: Value| {
        let choice = json!({"index": 0, key: message, "finish_reason": reason});
        json!({"id": "chatcmpl-0123456789", "object": "chat.completion", "created": 1_800_000_000, "model": "gpt-4o-mini", "choices": [choice]})
    };
    let chunk = |data: String| format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + 8);
    let word = chunk(envelope("delta", json!({"content": "word "}), Value::Null).to_string());
    let end = chunk(envelope("delta", json!({}), "stop".into()).to_string()) + &chunk("[DONE]".into()) + "0\r\n\r\n";
    for number in 0.. {
        let (request, out) = (read_message(&mut stream)?.0, stream.get_mut());
        let is_slow = request[..30].windows(11).any(|it| it == br#""slow":true"#);
        let pause = || thread::sleep(Duration::from_millis(if is_slow { 20 } else { 0 }));
        if request.starts_with(br#"{"stream":false"#) {
            pause();
            let message = json!({"role": "assistant", "content": format!("{number:04} ").repeat(EVENTS)});
            let body = envelope("message", message, "stop".into()).to_string();
            let head =
                format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n", body.len());
            out.write_all((head + &body).as_bytes()).ok()?;
            continue;
        }
        out.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
            .ok()?;
        for _ in 0..EVENTS {
            out.write_all(word.as_bytes()).ok()?;
            pause();
        }
        out.write_all(end.as_bytes()).ok()?;
    }
    None
}
