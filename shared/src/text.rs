//! Small pieces of text handling that messages and parsers share.

use std::borrow::Cow;

use crate::budget;

// These keep a text full of long unknown names from costing much more than reading it did.
const LONGEST_MISSPELLING: usize = 200;
const LONGEST_DIFFERENCE: usize = 32;
const MOST_CANDIDATES: usize = 500;

/// Cuts `text` to at most `limit` bytes, ending it with `...` if something was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))]))
}

/// Others' text, unable to move a terminal's cursor, to pass for a line of ours, or to command a CI runner.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && c != '\t';
    if !text.contains(is_unsafe) && !text.contains("##") {
        return text.into();
    }
    let escaped: String =
        text.chars().map(|c| if is_unsafe(c) { c.escape_default().collect() } else { String::from(c) }).collect();
    // GitHub's and Azure's runners obey these anywhere in a line.
    escaped.replace("##[", "##\\[").replace("##vso[", "##vso\\[").into()
}

/// `1 collector`, `2 collectors`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let slack = (word.len() / 4).clamp(2, 4);
    if word.len() > LONGEST_MISSPELLING {
        return None;
    }
    let near = candidates.into_iter().filter(|other| other.len().abs_diff(word.len()) <= slack);
    let similar = near.take(MOST_CANDIDATES).filter(|other| unshared_letters(word, other) <= 2 * slack);
    let affordable = similar.take_while(|_| budget::check().is_ok());
    let scored = affordable.map(|other| (distance(word, other), other));
    scored.filter(|(distance, _)| *distance <= slack).min().map(|(_, other)| other)
}

/// How many bytes of either word the other has no twin for. Each edit accounts for two at most.
fn unshared_letters(a: &str, b: &str) -> usize {
    let mut surplus = [0i16; 64];
    a.bytes().for_each(|byte| surplus[usize::from(byte % 64)] += 1);
    b.bytes().for_each(|byte| surplus[usize::from(byte % 64)] -= 1);
    surplus.iter().map(|count| usize::from(count.unsigned_abs())).sum()
}

/// The edit distance, or `usize::MAX` if the words differ over a long stretch. Its cost is that stretch's square.
fn distance(a: &str, b: &str) -> usize {
    let same = |(a, b): &(char, char)| a == b;
    let start: usize = a.chars().zip(b.chars()).take_while(same).map(|(c, _)| c.len_utf8()).sum();
    let (a, b) = (&a[start..], &b[start..]);
    let end: usize = a.chars().rev().zip(b.chars().rev()).take_while(same).map(|(c, _)| c.len_utf8()).sum();
    let (a, b) = (&a[..a.len() - end], &b[..b.len() - end]);
    if a.len() > LONGEST_DIFFERENCE { usize::MAX } else { strsim::osa_distance(a, b) }
}

/// Whether one slip of a finger turns `meant` into `word`: a letter added, dropped, replaced, or swapped with the next.
pub fn is_one_slip(word: &str, meant: &str) -> bool {
    let (word, meant) = (word.as_bytes(), meant.as_bytes());
    if word.len().abs_diff(meant.len()) > 1 {
        return false;
    }
    let same_start = word.iter().zip(meant).take_while(|(a, b)| a == b).count();
    let (word, meant) = (&word[same_start..], &meant[same_start..]);
    let same_end = word.iter().rev().zip(meant.iter().rev()).take_while(|(a, b)| a == b).count();
    match (&word[..word.len() - same_end], &meant[..meant.len() - same_end]) {
        ([_], [] | [_]) | ([], [_]) => true,
        ([a, b], [c, d]) => a == d && b == c,
        _ => false,
    }
}

/// `spec.name`, or `spec.attributes[example.com/team]` for a key that is not a plain word.
pub fn field_path(parent: &str, key: &str) -> String {
    match (parent.is_empty(), key.contains(['.', '[']) || key.is_empty()) {
        (_, true) => format!("{parent}[{key}]"),
        (true, false) => key.into(),
        (false, false) => format!("{parent}.{key}"),
    }
}

/// Decodes one escape of a Go or Alloy string, from just after its backslash, and gives its length.
pub fn go_escape(text: &str, decoded: &mut Vec<u8>) -> Option<usize> {
    let number = |from: usize, to: usize, radix: u32| {
        text.get(from..to)?.chars().try_fold(0u32, |sum, digit| Some(sum * radix + digit.to_digit(radix)?))
    };
    let (byte, length) = match *text.as_bytes().first()? {
        b'0'..=b'7' => (u8::try_from(number(0, 3, 8)?).ok()?, 3),
        b'x' => (u8::try_from(number(1, 3, 16)?).ok()?, 3),
        letter @ (b'u' | b'U') => {
            let length = if letter == b'u' { 5 } else { 9 };
            decoded.extend(char::from_u32(number(1, length, 16)?)?.encode_utf8(&mut [0; 4]).bytes());
            return Some(length);
        }
        letter => (b"\x07\x08\x0c\n\r\t\x0b\\\""[b"abfnrtv\\\"".iter().position(|known| *known == letter)?], 1),
    };
    decoded.push(byte);
    Some(length)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_short_stretch_of_two_names_is_compared() {
        let long = |start: &str, end: &str| format!("{start}{}{end}", "m".repeat(150));
        let meant = long("a", "xy");

        assert_eq!(super::closest(&long("a", "yx"), [meant.as_str()]), Some(meant.as_str()));
        assert_eq!(super::closest(&long("x", "ay"), [meant.as_str()]), None);
    }

    #[test]
    fn a_cut_never_splits_a_character() {
        assert_eq!(super::clip("ééééé", 6), "é...");
        assert_eq!(super::clip("ééé", 6), "ééé");
    }
}
