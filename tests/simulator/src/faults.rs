//! Faults to inject.

/// What happens to a call instead of the usual.
#[derive(Clone, Debug)]
pub enum Effect {
    /// A Connect error with this code and message.
    Refuse(&'static str, &'static str),
    /// An answer from something in between, with this HTTP status and body.
    Page(u16, &'static str),
    /// No answer, ever, and no effect.
    Hang,
    /// The call takes effect, but is never answered.
    HangAfterApplying,
    /// The call takes effect, but is answered with a 503.
    FailAfterApplying,
}

/// An effect, and the calls that it applies to.
#[derive(Clone, Debug)]
pub struct Fault {
    method: &'static str,
    mentioning: String,
    times: usize,
    pub(crate) effect: Effect,
}

impl Fault {
    /// Applies to every call whose method's name contains `method`.
    pub fn on(method: &'static str, effect: Effect) -> Self {
        Self { method, mentioning: String::new(), times: usize::MAX, effect }
    }

    /// Only to those whose body contains `text`.
    pub fn mentioning(self, text: &str) -> Self {
        Self { mentioning: text.into(), ..self }
    }

    /// Only to the next so many.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub(crate) fn strikes(&mut self, method: &str, body: &[u8]) -> bool {
        let fits =
            self.times > 0 && method.contains(self.method) && String::from_utf8_lossy(body).contains(&self.mentioning);
        self.times -= usize::from(fits);
        fits
    }
}
