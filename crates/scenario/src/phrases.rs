//! What healthy services write to their logs. A phrase starts with its level and has `{slots}`.

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;

use super::world::Service;

pub const TENANTS: [&str; 5] =
    ["TENANT-UAT", "TENANT-EU1", "TENANT-US1", "TENANT-US2", "TENANT-AP1"];

/// The lines of a request handler: one opening line, one closing line, and some between them.
pub struct Handler {
    pub opening: &'static [&'static str],
    pub occasional: &'static [&'static str],
    pub closing: &'static [&'static str],
}

pub const READING: Handler = Handler {
    opening: &[
        "INFO Listing {item}s for tenant {tenant} with page size {few}0",
        "INFO Looking up {item} {id} on behalf of user {id}",
        "INFO Fetching {item}s changed since revision {id}",
    ],
    occasional: &[
        "DEBUG Cache miss for key {domain}:{item}:{id}, reading from the database",
        "DEBUG Feature flag {domain}-ranking-v{few} evaluated to variant {few}",
        "INFO Applied {few} visibility rules to {item} {id}",
        "INFO Falling back to the default locale for {item} {id}",
        "WARN Deprecated query parameter expand used by client {ip}",
        "WARN Result for tenant {tenant} cut to {many} {item}s",
        "DEBUG Token of user {id} expires in {many} s, refreshing early",
        "INFO ETag {hex} is stale, sending the full {item} list",
        "DEBUG Resolved shard {few} for {item} {id}",
        "INFO Skipped {few} archived {item}s while building the page",
    ],
    closing: &[
        "INFO Returned {many} {item}s, payload {id} bytes",
        "INFO Served {item} {id} at version {few}",
        "INFO Built {item} page {few} with {many} entries",
    ],
};

pub const WRITING: Handler = Handler {
    opening: &[
        "INFO Creating {item} for tenant {tenant} with idempotency key {hex}",
        "INFO Accepted {item} draft {id} from user {id}",
        "INFO Validating {item} payload of {id} bytes",
    ],
    occasional: &[
        "INFO Audit entry {hex} written for {item} {id}",
        "WARN Version conflict on {item} {id}, merged with revision {few}",
        "DEBUG Invalidated {few} cache keys under {domain}:{item}",
        "INFO Quota of tenant {tenant} stands at {many} {item}s",
        "WARN Unknown field legacyRef ignored in {item} {id}",
        "DEBUG Normalized {few} attributes of {item} {id}",
        "INFO Webhook {hex} queued for subscriber {id}",
        "INFO Risk score {few} is below the review threshold for {item} {id}",
    ],
    closing: &[
        "INFO Stored {item} {id} in transaction {hex}",
        "INFO Committed {item} {id} with {few} lines",
        "INFO Saved {item} {id}, next revision is {few}",
    ],
};

/// Timers and housekeeping.
pub const CHORES: [&str; 10] = [
    "INFO Connection pool stats: active={few} idle={few} waiting=0",
    "INFO Evicted {many} expired {item}s from the local cache",
    "DEBUG Renewed lease {domain}-leader for {few}0 s",
    "INFO Feature flags synced, {many} definitions unchanged",
    "DEBUG Exported {many} metric points to the collector",
    "INFO Signing keys refreshed, {few} keys in the set",
    "INFO Compacted {few} segments of the {item} index",
    "DEBUG Heartbeat acknowledged by registry node {ip}",
    "INFO Retention job removed {many} {item} drafts",
    "WARN Clock differs from time server {ip} by {few} ms",
];

/// Errors that have been there for months and hurt nobody.
pub const CHRONIC: [&str; 8] = [
    "ERROR Could not deliver usage report {hex}: analytics sink answered 429",
    "ERROR Webhook subscriber {id} is gone, delivery dropped after 410",
    "ERROR Client {ip} closed the connection before the reply was written",
    "ERROR Skipping malformed {item} {id} in the partner feed",
    "ERROR Rejected token with unknown key id {hex} from {ip}",
    "ERROR No translation found for label {domain}.{item}.title{few}",
    "ERROR Thumbnail of {item} {id} has an unsupported colour profile",
    "ERROR GeoIP lookup has no entry for {ip}",
];

/// What batch jobs write many times within a second.
pub const BURSTS: [&str; 3] = [
    "WARN Cache warm-up found no {item} for key {hex}",
    "ERROR Reconciliation skipped orphaned {item} {id}",
    "WARN Rate limit reached for crawler {ip}, request delayed",
];

pub const POOLER_CHORES: [&str; 4] = [
    "INFO stats: {few} xacts/s, {few} queries/s, in {id} B/s, out {id} B/s, wait {few} us",
    "INFO C-0x55{hex}: shop/app@{ip}:{port} login attempt: db=shop user=app tls=no",
    "INFO C-0x55{hex}: shop/app@{ip}:{port} closing because: client close request (age={many}s)",
    "INFO S-0x55{hex}: shop/app@10.40.0.5:5432 closing because: server lifetime over (age=3600s)",
];

pub const STARTUP: [&str; 3] = [
    "INFO Starting {name} with profile production",
    "INFO Database schema is up to date at migration {many}",
    "INFO Listening on port 8080, ready after {few} s",
];

/// Puts values into the slots of a phrase. Braces that name no slot stay.
pub fn fill(phrase: &str, service: &Service, rng: &mut ChaCha8Rng) -> String {
    let mut text = String::with_capacity(phrase.len() + 16);
    let mut rest = phrase;
    while let Some((before, slot, after)) = next_slot(rest) {
        text += before;
        text += &match slot {
            "name" => service.name.clone(),
            "domain" => service.domain.to_owned(),
            "item" => service.item.to_owned(),
            "tenant" => TENANTS[rng.random_range(0..TENANTS.len())].to_owned(),
            "few" => rng.random_range(1..10).to_string(),
            "many" => rng.random_range(12..400).to_string(),
            "id" => rng.random_range(10_000..100_000).to_string(),
            "port" => rng.random_range(32_768..61_000).to_string(),
            "hex" => format!("{:010x}", rng.random::<u64>() >> 24),
            "ip" => format!("10.42.{}.{}", rng.random_range(0..8), rng.random_range(2..250)),
            other => format!("{{{other}}}"),
        };
        rest = after;
    }
    text + rest
}

fn next_slot(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once('{')?;
    let (slot, after) = rest.split_once('}')?;
    Some((before, slot, after))
}
