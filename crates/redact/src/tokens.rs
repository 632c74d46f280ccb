//! Tokens that are recognizable wherever they stand, by their issuer's prefix or as random text.
//!
//! The kinds follow the default rules of gitleaks. The lengths here are far below the real ones,
//! because a view may have cut a token short.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::values::looks_secret;
use crate::{captured, pattern};

/// Prefixes that nothing but a token starts with.
const PREFIXES: &[&str] = &[
    "gh[pousr]_|github_pat_",                                        // GitHub
    "gl(?:pat|cbt|dt|ffct|ft|imt|agent|oas|ptt|rt|soat)-|GR1348941", // GitLab
    "glsa_|glc_|eyJrIjoi",                                           // Grafana
    r"xox[abeoprs]-|xoxe\.xox[bp]-|xapp-\d-",                        // Slack
    "sk-(?:ant|proj|or|svcacct|admin|lf)-|pplx-|bedrock-api-key-",   // model providers
    "[sr]k_(?:live|test|prod)_|whsec_|sq0(?:atp|csp)-|shp(?:at|ca|pa|ss)_", // payments
    r"AIza|ya29\.|GOCSPX-",                                          // Google
    r"do[opr]_v1_|HRKU-|fo1_|fm[12][ar]?_|pscale_(?:tkn|oauth|pw)_|sha256~", // hosting
    r"hv[sbr]\.|dp\.(?:pt|st|sa|ct)\.|ops_eyJ|AGE-SECRET-KEY-",      // secret stores
    r"sntry[su]_|NR(?:AK|II|JS)-|dt0c01\.",                          // monitoring
    "pypi-AgE|rubygems_|CLOJARS_|dckr_pat_|AKCp",                    // registries
    "ATATT3|lin_api_|PMAK-|xkeysib-|shippo_(?:live|test)_|duffel_(?:live|test)_|FLWSECK",
];

/// Prefixes that names start with too, such as `npm_config_cache`. Random text must follow.
const AMBIGUOUS_PREFIXES: &str = r"sk-|npm_|hf_|api_org_|SG\.|pul-|pnu_|rdme_|ntn_|sgp_|sq[apu]_|tfp_|ico-|p8e-|fio-u-|tk-us-|sm_[aps]at_|[ps]at\.|API-|A3-|LTAI|ABSK|EAAA|EZ[AT]K";
const RANDOM_RUN: usize = 12;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        &format!(r"(?:{})[\w=+/.-]{{7,}}[\w=-]", PREFIXES.join("|")),
        "(?:AKIA|ASIA|ABIA|ACCA)[0-9A-Z]{8,}", // AWS
        r"eyJ[\w-]{8,}\.[\w.-]*[\w-]",         // JWT
        r"[\w~.]{3}\dQ~[\w~.-]{12,}",          // Microsoft Entra
        r"[[:alnum:]]{14}\.atlasv1\.[\w=-]+",  // Terraform Cloud
        r"(?:SK|dapi|key-)[0-9a-f]{32}",       // Twilio, Databricks, Mailgun
        r"[0-9a-f]{32}-us\d\d?",               // Mailchimp
        r"pat[[:alnum:]]{14}\.[0-9a-f]{16,}",  // Airtable
        r"v1\.0-[0-9a-f]{24}-[0-9a-f]+",       // Cloudflare
        r"(?:bot)?\d{6,16}:A[\w-]{30,}",       // Telegram
    ];
    let webhooks =
        r"hooks\.slack\.com/[a-z]+|discord(?:app)?\.com/api/webhooks|\.office\.com/webhookb2";
    pattern(&format!(r"(?:\b|\\[nrt])({})|(?:{webhooks})/([\w/@-]+)", forms.join("|")))
});
static AMBIGUOUS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"(?:\b|\\[nrt])((?:{AMBIGUOUS_PREFIXES})[\w.-]{{11,}}[\w-])"))
});
static BASE64: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:\\[nrt])?([A-Za-z0-9+/_-]{32,}={0,2})"));

pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    let has_random_run = |at: &Range<usize>| {
        let mut runs = text[at.clone()].split(['-', '_', '.']);
        runs.any(|run| run.len() >= RANDOM_RUN && looks_secret(run))
    };
    captured(&TOKEN, text).chain(captured(&AMBIGUOUS, text).filter(has_random_run))
}

/// Long runs that look random: a key without a name, or one line of a private key.
pub fn random(text: &str) -> impl Iterator<Item = Range<usize>> {
    captured(&BASE64, text).filter(|at| {
        let classes = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit];
        let class = |byte: &u8| classes.map(|is| is(byte));
        let run = text[at.clone()].as_bytes();
        // Random text changes class at three characters in five, and a long name at one in three.
        classes.iter().all(|is| run.iter().any(is))
            && run.chunk_by(|a, b| class(a) == class(b)).count() * 2 > run.len()
    })
}
