//! Loki's streams: labels once, then the lines that carry them.

use super::entry::Entry;
use super::json::Node;
use super::otlp::nanos;
use super::out::Out;

pub fn stream(node: Node<'_>, out: &mut Out<'_>) {
    let mut labels = Entry::of(node.get("stream"), out.calendar);
    labels.forget_time_and_message();
    for pair in node.get("values").items() {
        line(pair, labels.clone(), out);
    }
}

/// `[time, line]`, and after them the line's own metadata, if it has any.
pub fn line<'a>(pair: Node<'a>, mut entry: Entry<'a>, out: &mut Out<'_>) {
    entry.time_is(0, nanos(pair.item(0)));
    entry.add("log".into(), pair.item(1).text());
    entry.add_members("", pair.item(2).get("structuredMetadata").or(pair.item(2)));
    entry.emit(pair.range(), out);
}
