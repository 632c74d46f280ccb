//! The title of a column or the legend of a chart: its labels, and its words for what is measured.

use std::sync::LazyLock;

use regex::Regex;

use super::json::unescape;
use super::series::labelled;
use crate::record::{Field, Series, ServiceName, Subject};
use cairn_core::text;

/// Words for a quantity, a statistic, a unit or the layer that is measured. Words that are also
/// common as names of services, such as `user`, `cache` and `queue`, are left out.
const MEASURE_WORDS: &str = "active availability available average avg bandwidth bytes calls \
    capacity conn connections conns container cores count cpu depth disk diskio dropped drops \
    duration egress err error errors errs failed failure failures fault faults fds free fs gb gc \
    goroutines grpc heap hit hits http idle in ingress invocations io iops iowait jvm kb lag lat \
    latency length limit load loss max mb mean median mem memory mib millicores min miss misses ms \
    net network node open ops out packets pct per percent pod process qps ram rate ratio read \
    reads receive received replicas req reqs request requests response responses restarts \
    retries rps rss rt rtt rx saturation sec second seconds sent set size socket sockets steal \
    success sum swap sys system tcp threads throttled throttling throughput time timeouts total \
    tps traffic transmit tx up uptime usage used util utilisation utilization value wait working \
    workload write writes";

/// For each word of a text that has a letter, whether it names a measure. `CPUUtilization` is two.
pub fn measure_words(text: &str) -> impl Iterator<Item = bool> {
    static CAMEL: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r"([a-z])([A-Z])|([A-Z])([A-Z][a-z])"));
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let words: Vec<_> = MEASURE_WORDS.split(' ').collect();
        text::pattern(&format!(
            r"^(?:(?:p[0-9]+)?(?:{})[0-9]*|p[0-9]+|[0-9]xx|[0-9]+(?:m|th))$",
            words.join("|")
        ))
    });
    let spaced = CAMEL.replace_all(text, "$1$3 $2$4").to_lowercase();
    let words = spaced.split(|c: char| !c.is_alphanumeric());
    let words = words.filter(|word| word.contains(char::is_alphabetic));
    words.map(|word| WORD.is_match(word)).collect::<Vec<_>>().into_iter()
}

/// The series that a legend names: `cpu{pod="a"}`, `{pod="a"}`, `cpu {host: a}`, `cpu pod=a`,
/// CloudWatch's `AWS/EC2 InstanceId:i-1 CPUUtilization`, or any other text.
pub fn series<'a>(legend: &'a str, more: impl IntoIterator<Item = Field<'a>>) -> Series {
    static PAIR: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r#"([^\s,=:]+)\s*[=:]\s*(?:"((?:[^"\\]|\\.)*)"|([^,]*))"#));
    let (mut words, mut labels) = (Vec::new(), Vec::<Field<'a>>::new());
    let is_cloudwatch = legend.split_once(' ').is_some_and(|(first, _)| first.contains('/'));
    if let Some((name, pairs)) = legend.strip_suffix('}').and_then(|rest| rest.split_once('{')) {
        words.push(name.trim().to_owned());
        for (_, [key, value]) in PAIR.captures_iter(pairs).map(|pair| pair.extract()) {
            match key {
                "__name__" => words = vec![value.to_owned()],
                _ => labels.push((key.into(), unescape(value.trim()).into())),
            }
        }
    } else {
        for word in legend.split_whitespace() {
            match word.split_once(if is_cloudwatch { ':' } else { '=' }) {
                Some((key, value)) if !value.is_empty() && !key.contains(['(', '{']) => {
                    labels.push((key.into(), value.trim_matches([',', '"']).into()));
                }
                _ if word.starts_with("AWS/") => {}
                _ => words.push(word.to_owned()),
            }
        }
    }
    // CloudWatch's last dimension is the narrowest.
    let resource = labels.last().filter(|_| is_cloudwatch).map(|(_, name)| ServiceName::bare(name));
    let name = Some(words.join(" ")).filter(|name| !name.eq_ignore_ascii_case("value"));
    let mut series = labelled(name.unwrap_or_default(), labels.into_iter().chain(more));
    if series.subject == Subject::Unknown {
        series.subject = resource.map_or(Subject::InName, Subject::Service);
    }
    series
}
