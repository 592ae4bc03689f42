//! Object names for what Fleet calls something else.

use crate::fleet::digest;

/// The names to try for an item, in order. The first is the Go operator's. Its five digits of hash
/// do collide among tens of thousands of names, so a second with twenty follows.
pub fn candidates(label: &str) -> [String; 2] {
    let hash = digest(label);
    let plain = plain(label);
    let usual = if plain == label { plain } else { format!("{plain}-{}", &hash[..5]) };
    [usual, format!("{}-{}", stem(label, 38), &hash[..20])]
}

/// The name without a hash, which two items may share.
pub(crate) fn plain(label: &str) -> String {
    stem(label, 53)
}

fn stem(label: &str, length: usize) -> String {
    let lower = label.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit()).filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-");
    match joined[..joined.len().min(length)].trim_end_matches('-') {
        "" => "c".into(),
        stem => stem.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::candidates;

    #[test]
    fn names_are_those_of_the_go_operator() {
        for (label, name) in [
            ("edge-01", "edge-01"),
            ("Edge-01", "edge-01-fe13f"),
            ("host.example.com", "host-example-com-b0732"),
            ("node_metrics", "node-metrics-5bfc3"),
            ("a--b", "a-b-90827"),
            ("___", "c-bda25"),
        ] {
            assert_eq!(candidates(label)[0], name);
        }
        assert_eq!(candidates(&"x".repeat(200)).map(|name| name.len()), [59, 59]);
    }
}
