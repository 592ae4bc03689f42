//! Matchers such as `env="prod"`: tests on a collector's attributes.

mod grammar;
mod pattern;

use std::{fmt, str::FromStr, sync::Arc};

use pattern::Pattern;

/// The longest matcher that Fleet takes, in characters.
pub const MAX_LENGTH: usize = 200;

/// Which of two grammars a matcher is read in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// Alertmanager's grammar, with escapes, and expressions that must match the whole value.
    Fleet,
    /// The default of policy and sync selectors: no escapes, and expressions that match anywhere.
    Unanchored,
}

impl Reading {
    /// The reading of a selector with this `anchored` field.
    pub fn of_selector(anchored: bool) -> Self {
        if anchored { Self::Fleet } else { Self::Unanchored }
    }
}

/// How a matcher compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    /// `=`
    Equal,
    /// `!=`
    NotEqual,
    /// `=~`
    Matches,
    /// `!~`
    NotMatches,
}

impl Operator {
    /// The operator as it is written.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Matches => "=~",
            Self::NotMatches => "!~",
        }
    }

    /// Whether the value is a regular expression.
    pub fn takes_pattern(self) -> bool {
        matches!(self, Self::Matches | Self::NotMatches)
    }
}

/// A parsed matcher. Two are equal when name, operator and value are.
#[derive(Clone, Debug)]
pub struct Matcher {
    name: String,
    operator: Operator,
    value: String,
    pattern: Option<Arc<Pattern>>,
    needs_quotes: bool,
}

impl Matcher {
    /// Parses `text`, or says what is wrong with it.
    pub fn parse(text: &str, reading: Reading) -> Result<Self, String> {
        if text.len() > MAX_LENGTH && text.chars().count() > MAX_LENGTH {
            return Err(format!("a matcher is at most {MAX_LENGTH} characters"));
        }
        let ((name, operator, value), needs_quotes) = match reading {
            Reading::Unanchored => (grammar::unanchored(text)?, false),
            Reading::Fleet => match grammar::utf8(text) {
                Ok(parts) => (parts, false),
                Err(why) => (grammar::classic(text).ok_or(why)?, true),
            },
        };
        let pattern = operator.takes_pattern().then(|| Pattern::new(&value, reading == Reading::Fleet)).transpose()?;
        Ok(Self { name, operator, value, pattern, needs_quotes })
    }

    /// Parses a whole list; the error names the matcher.
    pub fn parse_all(texts: &[String], reading: Reading) -> Result<Vec<Self>, String> {
        let mut list = List::default();
        for text in texts {
            list.add(text, reading).map_err(|why| format!("matcher {}: {why}", crate::text::clip(text, MAX_LENGTH)))?;
        }
        Ok(list.matchers)
    }

    /// The attribute that is tested.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How it is compared.
    pub fn operator(&self) -> Operator {
        self.operator
    }

    /// What it is compared with, unquoted.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// Whether only Alertmanager's older grammar takes the text as it was written.
    pub fn needs_quotes(&self) -> bool {
        self.needs_quotes
    }

    /// Whether an attribute with this value passes. A missing attribute is the empty string.
    pub fn accepts(&self, value: &str) -> bool {
        let found = self.pattern.as_ref().map_or_else(|| self.value == value, |pattern| pattern.is_match(value));
        found == matches!(self.operator, Operator::Equal | Operator::Matches)
    }
}

/// The matchers of one object, whose expressions may cost only so much together.
#[derive(Debug, Default)]
pub struct List {
    /// Those that were added.
    pub matchers: Vec<Matcher>,
    cost: u64,
}

impl List {
    /// Parses one more matcher, or says what is wrong with it.
    pub fn add(&mut self, text: &str, reading: Reading) -> Result<&Matcher, String> {
        let matcher = Matcher::parse(text, reading)?;
        let cost = self.cost + matcher.pattern.as_ref().map_or(0, |pattern| pattern.cost);
        if cost > pattern::MAX_COST {
            return Err("with those before it, this regular expression is too large to compile".into());
        }
        self.cost = cost;
        Ok(self.matchers.push_mut(matcher))
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.operator, &self.value) == (&other.name, other.operator, &other.value)
    }
}

impl FromStr for Matcher {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, Reading::Fleet)
    }
}

/// Fleet's canonical form, `name="value"`.
impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
        let name = if self.name.contains(grammar::is_reserved) { quote(&self.name) } else { self.name.clone() };
        write!(f, "{name}{}{}", self.operator.symbol(), quote(&self.value))
    }
}
