//! Credentials that have a fixed place in a URL, a command line, a statement or a file format.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::names::Name;
use crate::values::{self, QUOTE};
use crate::{captured, pattern};

/// The first group that takes part in a match is the credential.
static ENCLOSED: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        // A URL that was cut short before its `@`. A port is all digits.
        r#"://[^\s:/"'\\]*:(\d*[^\s/"'@\d…\\][^\s/"'@…\\]*)\n?…"#,
        // A token as a URL's user, as in Git remotes and Sentry DSNs.
        r"https?://([[:alnum:]]{20,})@",
        // The DSNs of Go's MySQL driver and of Oracle.
        r#"\w:([^\s:"'\\]+)@(?:tcp|unix)\("#,
        r#"jdbc:oracle:\w+:\w+/([^\s"'\\]+)@"#,
        // .pgpass: host:port:database:user:password
        r#"(?:^|[\s"]|\\n)(?:[A-Za-z*][\w.-]*|\d+(?:\.\d+){3}):(?:\d{4,5}|\*):[A-Za-z_*][\w-]*:[A-Za-z_*][\w@.-]*:([^\s"\\]+)"#,
        // Hashes in htpasswd and shadow files.
        r"(\$(?:2[abxy]|apr1|argon2id?|[156y])\$[\w$./=,+]{12,})",
        &format!(
            r#"(?i:cookie){QUOTE}?[:=] ?\[?{QUOTE}?([\w.-]+=[^\s;"\\]*(?:; ?[\w.-]+=[^\s;"\\]*)*)"#
        ),
        r"[?&](?:key|code)=([\w%.~-]{20,})",
    ];
    pattern(&forms.join("|"))
});

/// The credential, quoted or not, starts where a match ends.
static INTRODUCED: LazyLock<Regex> = LazyLock::new(|| {
    let arguments = r"\b[^\n|;]*? ";
    let forms = [
        &format!(r"\b(?:mysql|mysqldump|mysqladmin|mariadb){arguments}-p"),
        &format!(
            r"\b(?:sshpass|mongo|mongosh|mongodump|(?:docker|podman|az|oc|registry) login){arguments}-p ?"
        ),
        &format!(r"\bredis-cli{arguments}-a "),
        &format!(r"\bsqlcmd{arguments}-P ?"),
        &format!(r"\bldap[a-z]+{arguments}-w "),
        r"--from-literal[= ][\w.-]+=",
        r"(?i:\bidentified (?:with \w+ )?(?:by|as) (?:password )?)\B",
        r"\bIDENTIFIED BY ",
        r"(?i:\bpassword ?\()\B",
        r"\b(?:machine \S+\s+login \S+|default\s+login \S+)\s+password ",
    ];
    pattern(&forms.join("|"))
});
static CURL_USER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?:curl|wget|http)\b[^\n|;]*? (?:-[a-zA-Z]*u ?|--(?:proxy-)?user[ =]|--auth[ =])")
});
static XML_ELEMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"<([\w:.-]+)>([^<\n]+)</"));
/// The password runs to the last `@`, since it may hold `@` and `/` unescaped.
static USERINFO: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(\w+)://[^\s:/"'\\]*:([^\s"\\]+)@"#));
static PORT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\d{2,5}[/,;?']"));
/// Where an HTTP URL's host ends. An `@` after that is in its path or query.
static HOST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"@[\w-]+(?:(?:\.[\w-]+)+|:\d+)(?::\d+)?[/?,]"));

pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    let argument = |start| values::quoted(text, start).unwrap_or_else(|| values::word(text, start));
    let introduced = INTRODUCED.find_iter(text).map(move |lead| argument(lead.end()));
    let after_user = CURL_USER.find_iter(text).filter_map(move |lead| {
        let both = argument(lead.end());
        Some(both.start + text[both.clone()].find(':')? + 1..both.end)
    });
    let elements = XML_ELEMENT.captures_iter(text).filter_map(|element| {
        let is_named = matches!(Name::of(&element[1]), Some(Name::Password | Name::Key));
        element.get(2).filter(|_| is_named).map(|value| value.range())
    });
    let in_urls = USERINFO.captures_iter(text).filter_map(|url| url_password(text, &url));
    captured(&ENCLOSED, text).chain(introduced).chain(after_user).chain(elements).chain(in_urls)
}

fn url_password(text: &str, url: &regex::Captures<'_>) -> Option<Range<usize>> {
    let (scheme, password) = (&url[1], url.get(2)?);
    let is_database = ["postgres", "mysql", "mongodb", "redis", "amqp"]
        .iter()
        .any(|database| scheme.starts_with(database));
    let is_port =
        PORT.is_match(password.as_str()) && (!is_database || password.as_str().contains('='));
    let is_image = text[password.end()..].starts_with("@sha256:");
    let length = HOST.find(password.as_str()).map_or(password.len(), |host| host.start());
    (!is_port && !is_image).then(|| password.start()..password.start() + length)
}
