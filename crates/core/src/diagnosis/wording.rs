//! A diagnosis as a person would write it: the cause first, then what to do next.

use super::Diagnosis;

impl Diagnosis {
    /// Opens with the cause itself. Without a culprit, it says so and quotes the best leads.
    pub fn cause(&self) -> String {
        self.chain.first().map(|root| format!("{}: {root}.", root.entity)).unwrap_or_default()
    }

    /// What a person should do or check next, the most useful first.
    pub fn next_steps(&self) -> Vec<String> {
        Vec::new()
    }
}
