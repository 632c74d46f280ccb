//! What a model reads before its first step: a short overview, then the ranked diagnosis.

use super::changes::changes;
use super::overview::summary;
use super::{Scope, View};
use cairn_core::facts::Facts;
use cairn_core::text;

pub fn opening(scope: &Scope<'_>) -> View {
    let overview = summary(&Scope { tokens: scope.tokens / 3, ..*scope });
    let tokens = scope.tokens.saturating_sub(text::tokens(&overview.text));
    let diagnosis = changes(&Scope { tokens, ..*scope });
    let Facts { gaps, services, absent, .. } = overview.facts;
    View {
        text: overview.text + &diagnosis.text,
        facts: Facts { gaps, services, absent, ..diagnosis.facts },
    }
}
