//! Passes a server's stderr on: masked, in whole lines, and never faster than anyone could read it.

use std::time::Duration;

use tokio::{
    io::AsyncRead,
    time::{Instant, sleep, sleep_until},
};

use crate::{process::read_tail, text::Secrets};

const BATCH: Duration = Duration::from_millis(100);
const PIPE_FULL: usize = 4 << 10;
/// After this many bytes a server counts as noisy.
const ALLOWANCE: usize = 1 << 20;

/// Reads `stream` to its end, and returns its last lines for an error message.
pub async fn forward(mut stream: impl AsyncRead + Unpin, secrets: &Secrets, output: impl Fn(&str)) -> String {
    let (mut log, mut due) = (Log::default(), None);
    loop {
        tokio::select! {
            read = read_tail(&mut stream, &mut log.tail) => match read {
                Ok(length @ 1..) => {
                    log.unsent += length;
                    due.get_or_insert_with(|| Instant::now() + log.pace().0);
                    // Reading an endless flood at full speed would take a whole core.
                    if length >= PIPE_FULL {
                        sleep(Duration::from_millis(1)).await;
                    }
                }
                _ => break,
            },
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                due = None;
                // The rest of the line may hold the rest of a secret.
                let end = memchr::memrchr2(b'\n', b'\r', &log.tail).map_or(0, |at| at + 1);
                log.take(end, secrets).inspect(|text| output(text));
            }
        }
    }
    log.take(log.tail.len(), secrets).inspect(|text| output(text));
    last_words(String::from_utf8_lossy(&log.tail).into(), secrets)
}

#[derive(Default)]
struct Log {
    tail: Vec<u8>,
    /// Bytes at the end of the stream that were not passed on, some of which may have left `tail`.
    unsent: usize,
    sent: usize,
}

impl Log {
    /// The time between batches, and the size of one.
    fn pace(&self) -> (Duration, usize) {
        if self.sent < ALLOWANCE { (BATCH, 32 << 10) } else { (10 * BATCH, 2 << 10) }
    }

    /// What is unsent of `tail[..end]`.
    fn take(&mut self, end: usize, secrets: &Secrets) -> Option<String> {
        let start = self.tail.len().saturating_sub(self.unsent);
        let bytes = self.tail.get(start..end).filter(|bytes| !bytes.is_empty())?;
        let text = secrets.mask(String::from_utf8_lossy(bytes).into());
        let shown = last_lines(&text, self.pace().1);
        let skipped = self.unsent.saturating_sub(self.tail.len()) + text.len() - shown.len();
        self.unsent = self.tail.len() - end;
        self.sent += shown.len();
        Some(if skipped == 0 { text } else { format!("[{skipped} bytes skipped]\n{shown}") })
    }
}

/// The masked end of what a program wrote, on lines of its own; or nothing.
pub fn last_words(text: String, secrets: &Secrets) -> String {
    let text = secrets.mask(text);
    match last_lines(text.trim(), 4 << 10) {
        "" => String::new(),
        lines => format!("\n{lines}"),
    }
}

/// At most `most` bytes from the end, starting at a line where there is one.
fn last_lines(text: &str, most: usize) -> &str {
    if text.len() <= most {
        return text;
    }
    let end = &text[text.ceil_char_boundary(text.len() - most)..];
    end.split_once('\n').map(|(_, lines)| lines).filter(|lines| !lines.is_empty()).unwrap_or(end)
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn a_secret_that_arrives_in_pieces_is_masked() {
        let (secrets, shown, (mut server, pipe)) =
            (Secrets::default(), Mutex::new(String::new()), tokio::io::duplex(64));
        secrets.add("swordfish-42");
        let write = async {
            server.write_all(b"ready\nkey: sword").await.unwrap();
            while shown.lock().is_empty() {
                tokio::time::sleep(BATCH / 10).await;
            }
            server.write_all(b"fish-42").await.unwrap();
            drop(server);
        };
        let (last, ()) = tokio::join!(forward(pipe, &secrets, |text| shown.lock().push_str(text)), write);
        assert_eq!([last, shown.into_inner()], ["\nready\nkey: [masked]", "ready\nkey: [masked]"]);
    }

    #[tokio::test]
    async fn of_a_flood_only_the_end_is_passed_on() {
        let (flood, shown) = ("noise é\n".repeat(1 << 20) + "the end\n", Mutex::new(String::new()));
        forward(flood.as_bytes(), &Secrets::default(), |text| shown.lock().push_str(text)).await;
        let shown = shown.into_inner();
        assert!(shown.contains(" bytes skipped]\nnoise é\n") && shown.ends_with("noise é\nthe end\n"));
        assert!(shown.len() < 2 * ALLOWANCE);
    }
}
