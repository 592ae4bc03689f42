//! Regular expressions as Go reads them, in one pass whose time is linear in their length.
//!
//! The `regex` crate's syntax is close to RE2's but not the same: `\d` and `\w` take in all of
//! Unicode, `[a&&b]` is an intersection, a stray `{` is an error, and `\Q..\E` is unknown. Its parser
//! can also take milliseconds over a few bytes. So a pattern is judged, priced and rewritten here first.

use std::fmt::Write;

use crate::budget;

/// Go refuses repeats, nested ones multiplied, beyond this.
const MAX_REPEAT: u32 = 1000;
/// How many times longer a translation can be, with the spare room of its buffer: `\W` becomes `[^0-9A-Za-z_]`.
const MOST_GROWTH: usize = 14;
/// Go refuses deeper nesting.
const MAX_DEPTH: usize = 1000;

/// About what the `regex` crate builds for one ASCII character or range, in bytes.
const ASCII_BYTES: u64 = 64;
/// The same for `.`, a negated class or a range beyond ASCII, each of which is a small automaton over UTF-8.
const WIDE_BYTES: u64 = 1 << 10;
/// The same for a class such as `\pL`.
const UNICODE_CLASS_BYTES: u64 = 48 << 10;
/// The same for any class, as a union of several has fewer gaps than they have together.
const LARGEST_CLASS_BYTES: u64 = 64 << 10;
/// About the most characters of a named Unicode class, `Any` aside.
const UNICODE_CLASS_SIZE: u32 = 150_000;

const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

/// A valid expression.
#[derive(Clone, Debug)]
pub struct Translation {
    /// The same in the `regex` crate's syntax, without captures.
    pub source: String,
    /// About how many bytes compiling it builds or works through.
    pub cost: u64,
}

/// Reads an expression, or says why Go refuses it. The reason quotes no more than an escape or a flag.
pub fn translate(pattern: &str) -> Result<Translation, String> {
    budget::afford(MOST_GROWTH * pattern.len()).map_err(too_costly)?;
    let source = String::with_capacity(2 * pattern.len());
    let mut reader =
        Reader { rest: pattern, source, group: Group::default(), outer: Vec::new(), in_class: false, one_time_cost: 0 };
    while let Some(c) = reader.next() {
        budget::spend(0).map_err(too_costly)?;
        reader.step(c)?;
    }
    if !reader.outer.is_empty() {
        return Err("a ( is never closed".into());
    }
    let cost = reader.group.total().bytes.saturating_add(reader.one_time_cost);
    Ok(Translation { source: reader.source, cost })
}

fn too_costly(overrun: budget::Overrun) -> String {
    format!("it is over the {overrun}")
}

#[derive(Clone, Copy, Default)]
struct Size {
    bytes: u64,
    /// The largest product of nested repeat counts.
    repeats: u32,
}

/// A group that is being read.
#[derive(Default)]
struct Group {
    before_last: Size,
    /// What a `*` here would repeat.
    last: Option<Size>,
    last_is_repeated: bool,
    ignores_case: bool,
}

impl Group {
    fn total(&self) -> Size {
        let last = self.last.unwrap_or_default();
        let bytes = self.before_last.bytes.saturating_add(last.bytes);
        Size { bytes, repeats: self.before_last.repeats.max(last.repeats).max(1) }
    }

    fn push(&mut self, next: Option<Size>) {
        self.before_last = self.total();
        self.last = next;
        self.last_is_repeated = false;
    }
}

/// What an escape or a member of a class stands for.
enum Item {
    Char(char),
    /// A class that is already written out, and its cost.
    Class(u64),
}

struct Reader<'a> {
    rest: &'a str,
    source: String,
    group: Group,
    outer: Vec<Group>,
    in_class: bool,
    /// Work that a repeat does not multiply. Most is for ignoring case, which visits each character of a class.
    one_time_cost: u64,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn take(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn atom(&mut self, bytes: u64) {
        self.group.push(Some(Size { bytes, repeats: 1 }));
    }

    fn write_char(&mut self, c: char) {
        if regex_syntax::is_meta_character(c) {
            self.source.push('\\');
        }
        self.source.push(c);
    }

    fn literal(&mut self, c: char) {
        self.write_char(c);
        self.atom(ASCII_BYTES * c.len_utf8() as u64);
    }

    fn step(&mut self, c: char) -> Result<(), String> {
        match c {
            '(' => self.open()?,
            ')' => {
                let outer = self.outer.pop().ok_or("a ) closes an unopened group")?;
                let inner = std::mem::replace(&mut self.group, outer).total();
                self.group.push(Some(Size { bytes: inner.bytes.saturating_add(ASCII_BYTES), ..inner }));
                self.source.push(')');
            }
            '|' => {
                self.group.push(None);
                self.source.push('|');
            }
            '^' | '$' | '.' => {
                self.atom(if c == '.' { WIDE_BYTES } else { ASCII_BYTES });
                self.source.push(c);
            }
            '*' | '+' | '?' => self.repeat(c.encode_utf8(&mut [0; 4]), 1)?,
            '{' => match self.counts()? {
                Some((written, times)) => self.repeat(&format!("{{{written}}}"), times)?,
                None => self.literal('{'),
            },
            '[' => self.class()?,
            '\\' => self.escape_outside_class()?,
            _ => self.literal(c),
        }
        Ok(())
    }

    fn open(&mut self) -> Result<(), String> {
        let mut ignores_case = self.group.ignores_case;
        let mut flags = "";
        if ["?=", "?!", "?<=", "?<!"].iter().any(|start| self.rest.starts_with(start)) {
            return Err("RE2 has no look-ahead or look-behind".into());
        } else if self.take("?P<") || self.take("?<") {
            let name = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
            if name.is_empty() || !self.take(">") {
                return Err("a group's name is letters, digits and _".into());
            }
        } else if self.take("?") {
            flags = self.take_while(|c| "imsU-".contains(c));
            let (set, cleared) = flags.split_once('-').unwrap_or((flags, ""));
            if flags.ends_with('-') || cleared.contains('-') {
                return Err("a - among flags needs a flag after it".into());
            }
            ignores_case = (ignores_case || set.contains('i')) && !cleared.contains('i');
            match self.next().ok_or("a ( is never closed")? {
                ':' => {}
                ')' => {
                    self.group.ignores_case = ignores_case;
                    self.group.last_is_repeated = false;
                    self.source.extend((!flags.is_empty()).then(|| format!("(?{flags})")));
                    return Ok(());
                }
                other => return Err(format!("{other} is no flag")),
            }
        }
        if self.outer.len() == MAX_DEPTH {
            return Err(format!("it nests deeper than {MAX_DEPTH} levels"));
        }
        self.outer.push(std::mem::replace(&mut self.group, Group { ignores_case, ..Group::default() }));
        self.source.extend(["(?", flags, ":"]);
        Ok(())
    }

    /// Reads `2}`, `2,}` or `2,5}`, and gives it with its larger number. Before anything else, a brace stands for itself.
    fn counts(&mut self) -> Result<Option<(&'a str, u32)>, String> {
        let start = self.rest;
        let low = self.take_while(|c| c.is_ascii_digit());
        let high = if self.take(",") { self.take_while(|c| c.is_ascii_digit()) } else { "" };
        let written = &start[..start.len() - self.rest.len()];
        let is_padded = |digits: &str| digits.len() > 1 && digits.starts_with('0');
        if low.is_empty() || is_padded(low) || is_padded(high) || !self.take("}") {
            self.rest = start;
            return Ok(None);
        }
        let least = low.parse().unwrap_or(u32::MAX);
        let most = if high.is_empty() { least } else { high.parse().unwrap_or(u32::MAX) };
        if most < least {
            return Err("a repeat's first count is above its second".into());
        }
        Ok(Some((written, most)))
    }

    fn repeat(&mut self, written: &str, times: u32) -> Result<(), String> {
        if self.group.last_is_repeated {
            return Err("one repetition directly follows another".into());
        }
        let last = self.group.last.as_mut().ok_or("a repetition has nothing to repeat; for any text, write .*")?;
        last.repeats = last.repeats.saturating_mul(times.max(1));
        last.bytes = last.bytes.saturating_add(ASCII_BYTES).saturating_mul(times.max(1).into());
        if last.repeats > MAX_REPEAT {
            return Err(format!("it repeats more than {MAX_REPEAT} times"));
        }
        self.group.last_is_repeated = true;
        self.source.push_str(written);
        if self.take("?") {
            self.source.push('?');
        }
        Ok(())
    }

    fn escape_outside_class(&mut self) -> Result<(), String> {
        if self.take("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().for_each(|c| self.literal(c));
            return Ok(());
        }
        for (letter, assertion) in [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")] {
            if self.take(letter) {
                self.source.push_str(assertion);
                self.atom(ASCII_BYTES);
                return Ok(());
            }
        }
        match self.escape()? {
            Item::Char(c) => self.literal(c),
            Item::Class(bytes) => self.atom(bytes),
        }
        Ok(())
    }

    fn escape(&mut self) -> Result<Item, String> {
        let c = self.next().ok_or("it ends in a backslash")?;
        let continues_in_octal = self.rest.starts_with(|next: char| next.is_digit(8));
        Ok(match c {
            'd' | 'D' => self.perl_class("0-9", c.is_uppercase()),
            'w' | 'W' => self.perl_class("0-9A-Za-z_", c.is_uppercase()),
            's' | 'S' => self.perl_class(r"\t\n\f\r ", c.is_uppercase()),
            'p' | 'P' => self.unicode_class(c == 'P')?,
            'x' => Item::Char(self.hexadecimal().ok_or(r"\x needs two hexadecimal digits, or some in braces")?),
            '0'..='7' if c == '0' || continues_in_octal => Item::Char(self.octal(c)),
            '1'..='9' => return Err(format!(r"\{c} is not supported, as RE2 has no back-references")),
            'a' => Item::Char('\x07'),
            'f' => Item::Char('\x0c'),
            'n' => Item::Char('\n'),
            'r' => Item::Char('\r'),
            't' => Item::Char('\t'),
            'v' => Item::Char('\x0b'),
            _ if c.is_ascii() && !c.is_ascii_alphanumeric() => Item::Char(c),
            _ => return Err(format!(r"\{c} is not supported")),
        })
    }

    fn perl_class(&mut self, members: &str, negated: bool) -> Item {
        self.source.extend([if negated { "[^" } else { "[" }, members, "]"]);
        Item::Class(if negated { self.complement() } else { 4 * ASCII_BYTES })
    }

    /// The cost of a negated class. Inside another, nearly every character is visited if case is ignored.
    fn complement(&mut self) -> u64 {
        self.fold(if self.in_class { char::MAX.into() } else { 0 });
        WIDE_BYTES
    }

    fn fold(&mut self, characters: u32) {
        if self.group.ignores_case {
            self.one_time_cost = self.one_time_cost.saturating_add(characters.into());
        }
    }

    fn unicode_class(&mut self, negated: bool) -> Result<Item, String> {
        let start = self.rest;
        let name = if self.take("{") {
            let name = self.take_while(|c| c.is_ascii_alphanumeric() || "^_ -".contains(c));
            if self.take("}") { name } else { "" }
        } else {
            self.next().map_or("", |letter| &start[..letter.len_utf8()])
        };
        let (name, negated) = name.strip_prefix('^').map_or((name, negated), |name| (name, !negated));
        let is_category = name.len() == 1 && "CLMNPSZ".contains(name);
        if !is_category && regex_syntax::parse(&format!(r"\p{{{name}}}")).is_err() {
            return Err(r"\p names no Unicode class".into());
        }
        write!(self.source, r"\{}{{{name}}}", if negated { 'P' } else { 'p' }).ok();
        let is_vast = (negated && self.in_class) || name.starts_with(['A', 'a', 'C', 'c']);
        self.fold(if is_vast { char::MAX.into() } else { UNICODE_CLASS_SIZE });
        Ok(Item::Class(UNICODE_CLASS_BYTES))
    }

    fn hexadecimal(&mut self) -> Option<char> {
        let digits = if self.take("{") {
            let digits = self.take_while(|c| c.is_ascii_hexdigit());
            self.take("}").then_some(digits)?
        } else {
            let (digits, rest) = self.rest.split_at_checked(2)?;
            self.rest = rest;
            digits
        };
        let code = u32::from_str_radix(digits, 16)
            .ok()
            .filter(|code| *code <= char::MAX.into() && !digits.starts_with('+'))?;
        // Go takes a surrogate, which no text holds. The character before the first is as good in a range.
        Some(char::from_u32(code).unwrap_or('\u{d7ff}'))
    }

    fn octal(&mut self, first: char) -> char {
        let mut code = first.to_digit(8).unwrap_or_default();
        for _ in 0..2 {
            let Some(digit) = self.rest.chars().next().and_then(|c| c.to_digit(8)) else { break };
            code = code * 8 + digit;
            self.next();
        }
        char::from_u32(code).unwrap_or_default()
    }

    fn class(&mut self) -> Result<(), String> {
        let negated = self.take("^");
        self.source.push_str(if negated { "[^" } else { "[" });
        self.in_class = true;
        // A `]` that comes first is a member.
        let mut bytes = self.class_part()?;
        while !self.take("]") {
            budget::spend(0).map_err(too_costly)?;
            bytes = bytes.saturating_add(self.class_part()?);
        }
        self.source.push(']');
        self.in_class = false;
        // The parts are read once, however small their union is.
        self.one_time_cost = self.one_time_cost.saturating_add(bytes.saturating_sub(LARGEST_CLASS_BYTES) / 4);
        let bytes = bytes.min(LARGEST_CLASS_BYTES);
        self.atom(if negated { bytes + WIDE_BYTES } else { bytes });
        Ok(())
    }

    /// Reads one character, range or named class, and gives its cost.
    fn class_part(&mut self) -> Result<u64, String> {
        if let Some(bytes) = self.posix_class()? {
            return Ok(bytes);
        }
        let low = match self.class_member()? {
            Item::Class(bytes) => return Ok(bytes),
            Item::Char(low) => low,
        };
        self.write_char(low);
        let mut high = low;
        if !self.rest.starts_with("-]") && self.take("-") {
            high = match self.class_member()? {
                Item::Char(high) if low <= high => high,
                _ => return Err("a range in [...] does not go from a lower to a higher character".into()),
            };
            self.source.push('-');
            self.write_char(high);
        }
        self.fold(u32::from(high) - u32::from(low));
        Ok(if high.is_ascii() { ASCII_BYTES } else { WIDE_BYTES })
    }

    fn class_member(&mut self) -> Result<Item, String> {
        match self.next().ok_or("a [ is never closed")? {
            '\\' => self.escape(),
            c => Ok(Item::Char(c)),
        }
    }

    fn posix_class(&mut self) -> Result<Option<u64>, String> {
        let start = self.rest;
        let name = if self.take("[:") { self.take_while(|c| c.is_ascii_alphabetic() || c == '^') } else { "" };
        if name.is_empty() || !self.take(":]") {
            self.rest = start;
            return Ok(None);
        }
        if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
            return Err("[:...:] names no class".into());
        }
        self.source.extend(["[:", name, ":]"]);
        Ok(Some(if name.starts_with('^') { self.complement() } else { 4 * ASCII_BYTES }))
    }
}
