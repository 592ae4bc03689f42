//! What can go wrong with a call, sorted by what to do about it.

use fleet_shared::text::clip;
use serde::Deserialize;

/// What a failure means for the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Fleet says that the object does not exist.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// The request itself is wrong.
    Invalid,
    /// The request is too large, or a quota is full.
    OverLimit,
    /// Too many calls.
    RateLimited,
    /// Nothing was done, and not because of this request: credentials, the URL or the connection.
    Barred,
    /// Fleet declined for now.
    Declined,
    /// There is no telling whether the call took effect.
    Unknown,
}

/// A failed call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct FleetError {
    /// What it means.
    pub fault: Fault,
    /// The Connect code.
    pub code: &'static str,
    /// For people; it includes Fleet's own words.
    pub message: String,
}

const CODES: [(&str, Fault); 16] = [
    ("not_found", Fault::NotFound),
    ("already_exists", Fault::AlreadyExists),
    ("invalid_argument", Fault::Invalid),
    ("out_of_range", Fault::Invalid),
    ("resource_exhausted", Fault::RateLimited),
    ("unauthenticated", Fault::Barred),
    ("permission_denied", Fault::Barred),
    ("unimplemented", Fault::Barred),
    ("failed_precondition", Fault::Declined),
    ("aborted", Fault::Declined),
    ("canceled", Fault::Unknown),
    ("deadline_exceeded", Fault::Unknown),
    ("unavailable", Fault::Unknown),
    ("internal", Fault::Unknown),
    ("data_loss", Fault::Unknown),
    ("unknown", Fault::Unknown),
];

/// Whether a word is one of Connect's codes.
pub(super) fn is_code(word: &str) -> bool {
    CODES.iter().any(|(code, _)| *code == word)
}

impl FleetError {
    /// Reads an answer whose status is not 200, to the request `sent`.
    pub(crate) fn of_answer(status: u16, body: &str, sent: &str) -> Self {
        #[derive(Deserialize)]
        struct Connect {
            code: String,
            #[serde(default)]
            message: String,
        }
        let connect = serde_json::from_str::<Connect>(body).ok();
        let known = connect.as_ref().and_then(|error| CODES.into_iter().find(|(code, _)| *code == error.code));
        let words = connect.map_or_else(|| without_tags(body), |error| error.message);
        let (code, fault) = known.unwrap_or(match status {
            400 => ("internal", Fault::Declined),
            401 => ("unauthenticated", Fault::Barred),
            403 => ("permission_denied", Fault::Barred),
            // A bare 404 is a wrong URL. It never proves that an object is gone.
            300..=399 | 404 | 405 => ("unimplemented", Fault::Barred),
            413 => ("resource_exhausted", Fault::OverLimit),
            429 => ("unavailable", Fault::RateLimited),
            502..=504 => ("unavailable", Fault::Unknown),
            _ => ("unknown", Fault::Unknown),
        });
        let advice = match code {
            "unauthenticated" | "permission_denied" => "; check the username, the token and its scopes",
            "unimplemented" => "; check the base URL",
            _ => "",
        };
        let message = format!("Fleet answered {code} (HTTP {status}): {}{advice}", clip(words.trim(), 400));
        let is_over_limit = known.is_some() && is_about_size(fault, &words, sent);
        Self { fault: if is_over_limit { Fault::OverLimit } else { fault }, code, message }
    }

    /// A call that was never made, through no fault of its own.
    pub(crate) fn not_sent(message: String) -> Self {
        Self { fault: Fault::Barred, code: "canceled", message }
    }

    pub(super) fn of_transport(error: reqwest::Error) -> Self {
        let (fault, code) = match () {
            () if error.is_connect() => (Fault::Barred, "unavailable"),
            () if error.is_timeout() => (Fault::Unknown, "deadline_exceeded"),
            () => (Fault::Unknown, "unavailable"),
        };
        Self { fault, code, message: format!("cannot reach Fleet: {:#}", anyhow::Error::from(error)) }
    }

    pub(super) fn garbled(why: impl std::fmt::Display) -> Self {
        Self {
            fault: Fault::Unknown,
            code: "internal",
            message: format!("Fleet's answer is not what its API gives ({why}); check the base URL"),
        }
    }
}

const SIZE_WORDS: [&str; 7] = ["quota", "too many", "too large", "larger than", "limit", "maximum", "at most"];
const RATE_WORDS: [&str; 2] = ["rate", "requests"];

/// Fleet documents no code for a full quota or a large request, so only its words can tell. It also quotes the user's.
fn is_about_size(fault: Fault, answer: &str, sent: &str) -> bool {
    let answer = whole_words(answer);
    // In JSON, the escape of a line break or a tab runs into the next word.
    let sent = whole_words(&sent.replace("\\n", " ").replace("\\t", " "));
    let has = |text: &str, phrase: &str| text.contains(&format!(" {phrase} "));
    let is_fleets = |phrase: &&str| has(&answer, phrase) && !has(&sent, phrase);
    match fault {
        Fault::Invalid => SIZE_WORDS.iter().any(is_fleets),
        Fault::RateLimited => {
            // A word of the user's may be Fleet's too, so it counts where that makes a well-known phrase.
            let is_rate =
                RATE_WORDS.iter().any(is_fleets) || has(&answer, "rate limit") || has(&answer, "many requests");
            !is_rate && SIZE_WORDS.iter().any(|phrase| has(&answer, phrase))
        }
        _ => false,
    }
}

/// The words of a text in lower case, with one space on each side of each. `memory_limiter` is one word.
fn whole_words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    format!(" {} ", words.collect::<Vec<_>>().join(" ").to_lowercase())
}

/// The text of a proxy's error page.
fn without_tags(page: &str) -> String {
    let texts = page.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    clip(&texts.flat_map(str::split_whitespace).take(100).collect::<Vec<_>>().join(" "), 200).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(code: &str, message: &str, sent: &str) -> Fault {
        let body = serde_json::json!({"code": code, "message": message});
        FleetError::of_answer(400, &body.to_string(), &serde_json::json!(sent).to_string()).fault
    }

    #[test]
    fn only_a_connect_code_proves_absence() {
        assert_eq!(fault("not_found", "", ""), Fault::NotFound);
        let bare = FleetError::of_answer(404, "<html><h1>Not Found</h1></html>", "");
        assert_eq!(bare.fault, Fault::Barred);
        assert_eq!(bare.message, "Fleet answered unimplemented (HTTP 404): Not Found; check the base URL");
    }

    #[test]
    fn a_full_quota_is_not_a_rate_limit() {
        assert_eq!(fault("resource_exhausted", "pipeline limit reached", ""), Fault::OverLimit);
        assert_eq!(fault("resource_exhausted", "rate limit exceeded", ""), Fault::RateLimited);
        assert_eq!(fault("invalid_argument", "too many ids", ""), Fault::OverLimit);
        assert_eq!(FleetError::of_answer(429, "Too Many Requests", "").fault, Fault::RateLimited);
    }

    #[test]
    fn a_word_of_the_users_does_not_change_the_class() {
        for (code, message, sent, expected) in [
            ("invalid_argument", "unknown block memory_limiter", "memory_limiter {}", Fault::Invalid),
            ("invalid_argument", "3:1: unexpected limit", "a {\nlimit }", Fault::Invalid),
            ("resource_exhausted", "quota reached: corporate_logs", "corporate_logs", Fault::OverLimit),
            ("resource_exhausted", "quota reached: rate", "rate", Fault::OverLimit),
            ("resource_exhausted", "rate limit exceeded", "stage.limit { rate = 5 }", Fault::RateLimited),
        ] {
            assert_eq!(fault(code, message, sent), expected, "{message}");
        }
    }
}
