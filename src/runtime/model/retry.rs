//! Whether and when to ask again.

use std::time::Duration;

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{StatusCode, header::HeaderMap};

use crate::wire::Fault;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(8);
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// The wait before the next attempt. If there is none because the server wants too long a wait, the fault says so.
pub fn wait(fault: &mut Fault, attempt: u32) -> Option<Duration> {
    match fault.delay {
        _ if fault.lasting => None,
        Some(delay) if delay > LONGEST_WAIT => {
            fault.message += &format!("; the server asks for a wait of {} s", delay.as_secs());
            None
        }
        Some(delay) => Some(delay),
        None => Some((FIRST_WAIT * (1 << attempt.min(8))).min(LONGEST_BACK_OFF).mul_f64(1.0 - fastrand::f64() / 4.0)),
    }
}

pub fn may_pass(status: StatusCode, headers: &HeaderMap, fault: &Fault) -> bool {
    match header(headers, "x-should-retry") {
        Some("true") => true,
        Some("false") => false,
        _ if status == StatusCode::TOO_MANY_REQUESTS => !fault.lasting,
        _ => matches!(status.as_u16(), 408 | 409 | 500..),
    }
}

/// The wait that a response's headers ask for.
pub fn asked_for(headers: &HeaderMap) -> Option<Duration> {
    let seconds =
        |name, unit: f64| Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? * unit).ok();
    seconds("retry-after-ms", 0.001).or_else(|| seconds("retry-after", 1.0)).or_else(|| {
        let date = DateTimeParser::new().parse_timestamp(header(headers, "retry-after")?).ok()?;
        date.duration_since(Timestamp::now()).try_into().ok()
    })
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}
