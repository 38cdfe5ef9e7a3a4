//! What became of a review to which reuse applies, as `hooktrim_reuse_total` counts it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Hit,
    WouldHit,
    WouldBeWrong,
    Varied,
    New,
    Unproven,
    Renewal,
    Sampled,
    Stopped,
    Credentials,
    TooLarge,
    Denied,
    /// The answer has a warning, or a 5xx code, with which some webhooks say that they failed open.
    Warning,
    Resend,
    Error,
}

impl Fate {
    pub const COUNT: usize = Self::Error as usize + 1;

    /// The values of the labels `result` and `reason`.
    pub fn labels(self) -> (&'static str, &'static str) {
        match self {
            Self::Hit => ("hit", ""),
            Self::WouldHit => ("would_hit", ""),
            Self::WouldBeWrong => ("would_be_wrong", ""),
            Self::Varied => ("varied", "disagreed"),
            Self::New => ("miss", "new_question"),
            Self::Unproven => ("miss", "too_few_calls"),
            Self::Renewal => ("miss", "renewal"),
            Self::Sampled => ("miss", "sampled"),
            Self::Stopped => ("miss", "stopped"),
            Self::Credentials => ("miss", "credentials"),
            Self::TooLarge => ("miss", "too_large"),
            Self::Denied => ("miss", "denied"),
            Self::Warning => ("miss", "warning"),
            Self::Resend => ("miss", "resend"),
            Self::Error => ("miss", "error"),
        }
    }
}
