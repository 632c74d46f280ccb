//! What all HTTP clients share: their set-up, address parsing, `Retry-After` and error messages.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{ClientBuilder, redirect};
use url::{Host, Url};

const USER_AGENT: &str = concat!("cairn/", env!("CARGO_PKG_VERSION"));

/// A client for the server at `address`. It follows no redirect, which would send a key in a header
/// to another host. The system's proxy is not used for loopback, since it would reach its own machine.
pub fn client(address: &str) -> ClientBuilder {
    let builder =
        reqwest::Client::builder().user_agent(USER_AGENT).redirect(redirect::Policy::none());
    if is_loopback(address) { builder.no_proxy() } else { builder }
}

/// Whether `address` is a URL of this machine. Connecting to `0.0.0.0` reaches it too.
pub fn is_loopback(address: &str) -> bool {
    let is_local = |ip: IpAddr| ip.to_canonical().is_loopback() || ip.is_unspecified();
    parse_url(address).is_some_and(|url| match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(ip)) => is_local(ip.into()),
        Some(Host::Ipv6(ip)) => is_local(ip.into()),
        None => false,
    })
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

/// The innermost cause. The outer ones name Rust types and the URL, whose query may hold a key.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    anyhow::Chain::new(error).next_back().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn each_spelling_of_this_machine_is_loopback() {
        let is_local = |host: &str| is_loopback(&format!("https://{host}:9090/x"));
        for host in
            ["LocalHost", "loki.localhost.", "127.8.0.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0"]
        {
            assert!(is_local(host), "{host}");
        }
        for host in ["localhost.example.com", "notlocalhost", "192.0.2.1", "localhost@example.com"]
        {
            assert!(!is_local(host), "{host}");
        }
    }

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
