//! What every HTTP client here needs: a set-up, an address, when a busy server wants to be asked again, and
//! why a request failed.

use std::error::Error;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{ClientBuilder, redirect};
use url::Url;

pub const USER_AGENT: &str = concat!("cairn/", env!("CARGO_PKG_VERSION"));

/// It follows no redirect, which would carry a key in a header to wherever it points.
pub fn client() -> ClientBuilder {
    reqwest::Client::builder().user_agent(USER_AGENT).redirect(redirect::Policy::none())
}

/// A header whose value no debug output shows, if HTTP allows its characters.
pub fn secret_header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::from_str(value.trim()).ok()?;
    value.set_sensitive(true);
    Some((HeaderName::try_from(name.trim()).ok()?, value))
}

/// The address, if it is an http or https one.
pub fn parse_url(address: &str) -> Option<Url> {
    Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// `Retry-After` holds seconds or a date. OpenAI and Azure add a finer header of their own.
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number = |name: &str| header(name)?.trim().parse::<f64>().ok();
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(header(RETRY_AFTER.as_str())?).ok()?;
        Some(date.timestamp().duration_since(now).as_secs_f64().max(0.0))
    };
    let seconds = number("retry-after-ms").map(|millis| millis / 1e3);
    Duration::try_from_secs_f64(seconds.or(number(RETRY_AFTER.as_str())).or_else(until_date)?).ok()
}

/// The outer layers of an error name Rust types, and the address with its query.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    anyhow::Chain::new(error).next_back().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn retry_after_is_read_in_each_of_its_forms() {
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        let wait = |name: &'static str, value: &str| {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            retry_after(&headers, now).map(|wait| wait.as_millis())
        };
        assert_eq!(wait("retry-after", "2"), Some(2000));
        assert_eq!(wait("retry-after-ms", "250"), Some(250));
        assert_eq!(wait("retry-after", "Thu, 01 Jan 2026 00:00:07 GMT"), Some(7000));
        assert_eq!(wait("retry-after", "Wed, 31 Dec 2025 00:00:00 GMT"), Some(0));
        for nonsense in ["soon", "-1", "NaN", "1e400"] {
            assert_eq!(wait("retry-after", nonsense), None);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn each_form_of_one_wait_reads_the_same(seconds in 0..1_000_000_i64, now in 0..4_000_000_000_i64) {
            let then = Timestamp::from_second(now + seconds).unwrap();
            let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&then);
            for (name, value) in [
                ("retry-after", seconds.to_string()),
                ("retry-after", date.unwrap()),
                ("retry-after-ms", format!("{seconds}000")),
            ] {
                let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
                let wait = retry_after(&headers, Timestamp::from_second(now).unwrap());
                prop_assert_eq!(wait, Some(Duration::from_secs(seconds as u64)));
            }
        }
    }
}
