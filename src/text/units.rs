//! Figures in a few characters.

/// `840ms`, `8.4s`, `2m05s`, `1h58m`.
pub fn duration(micros: u64) -> String {
    let seconds = micros / 1_000_000;
    match seconds {
        0 => format!("{}ms", micros / 1000),
        1..60 => format!("{seconds}.{}s", micros / 100_000 % 10),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// `840`, `5.1k`, `284k`, `1.2M`.
pub fn count(n: u64) -> String {
    match n {
        0..1000 => n.to_string(),
        1000..99_950 => format!("{:.1}k", n as f64 / 1e3),
        99_950..999_500 => format!("{:.0}k", n as f64 / 1e3),
        999_500..999_950_000 => format!("{:.1}M", n as f64 / 1e6),
        _ => format!("{:.1}G", n as f64 / 1e9),
    }
}

/// Two decimals, or as many as it takes for a small cost not to read as nothing.
pub fn dollars(cost: f64) -> String {
    match cost {
        ..=0.0 => "$0".into(),
        ..0.00005 => "<$0.0001".into(),
        ..0.1 => format!("${cost:.4}"),
        _ => format!("${cost:.2}"),
    }
}

/// `1 call`, `2 calls`.
pub fn plural(n: impl TryInto<u64>, noun: &str) -> String {
    let n = n.try_into().unwrap_or(u64::MAX);
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_change_unit_without_growing() {
        assert_eq!(
            [840_000, 59_999_999, 125_000_000, 7_118_000_000].map(duration),
            ["840ms", "59.9s", "2m05s", "1h58m"]
        );
        assert_eq!([999, 5120, 99_999, 999_999].map(count), ["999", "5.1k", "100k", "1.0M"]);
        assert_eq!([0.0, 0.00001, 0.0004, 12.5].map(dollars), ["$0", "<$0.0001", "$0.0004", "$12.50"]);
    }
}
