//! Checks that a sync's query is one statement that reads.
//!
//! This gives early, clear errors. At run time the database has the last word: the statement is
//! prepared, which refuses several, and runs in a read-only transaction.

use std::str::FromStr;

/// A supported database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// PostgreSQL.
    Postgres,
    /// MySQL.
    MySql,
}

impl FromStr for Driver {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.trim().to_lowercase().as_str() {
            "postgres" => Ok(Self::Postgres),
            "mysql" => Ok(Self::MySql),
            _ => Err("the driver must be postgres or mysql".into()),
        }
    }
}

/// Returns the statement without its closing `;`, or why it may not run.
pub fn single_read(driver: Driver, query: &str) -> Result<&str, String> {
    let tokens = tokens(driver, query)?;
    let end = tokens.iter().position(|(_, token)| *token == ";").unwrap_or(tokens.len());
    if tokens[end..].iter().any(|(_, token)| *token != ";") {
        return Err("the query must be a single statement".into());
    }
    let words: Vec<String> = tokens[..end].iter().map(|(_, token)| token.to_lowercase()).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let first = *words.iter().find(|word| **word != "(").ok_or("the query is blank")?;
    if !matches!(first, "select" | "with" | "values" | "table") {
        return Err("the query must only read: start it with SELECT or WITH".into());
    }
    for (index, pair) in words.windows(2).enumerate() {
        let follows_word = words.get(index + 2).is_some_and(|next| next.starts_with(|c: char| is_word(c) || c == '"'));
        let writes = match pair {
            [before, "into"] => !matches!(*before, "." | "as"),
            ["for", "update"] => true,
            ["(" | ")", "update" | "delete"] => first == "with" && follows_word,
            _ => false,
        };
        if writes {
            return Err(format!("the query must only read, but it has {}", pair[1].to_uppercase()));
        }
    }
    Ok(&query[..tokens.get(end).map_or(query.len(), |(offset, _)| *offset)])
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// Words, quoted texts and punctuation with their offsets; no comments.
fn tokens(driver: Driver, query: &str) -> Result<Vec<(usize, &str)>, String> {
    let mysql = driver == Driver::MySql;
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(first) = query[at..].chars().next() {
        let rest = &query[at..];
        let dashes = rest.strip_prefix("--").is_some_and(|after| !mysql || !after.starts_with(|c: char| c > ' '));
        let (length, counts) = match first {
            _ if first.is_whitespace() => (first.len_utf8(), false),
            _ if dashes || (mysql && first == '#') => {
                (rest.find(|c| c == '\n' || (!mysql && c == '\r')).unwrap_or(rest.len()), false)
            }
            _ if mysql && (rest.starts_with("/*!") || rest.starts_with("/*M!")) => {
                return Err("MySQL runs what is inside /*! */; write it outside the comment".into());
            }
            _ if rest.starts_with("/*") => (comment(rest, !mysql)?, false),
            '\'' | '"' => (quoted(rest, mysql)?, true),
            '`' if mysql => (quoted(rest, false)?, true),
            'e' | 'E' if !mysql && rest[1..].starts_with('\'') => (1 + quoted(&rest[1..], true)?, true),
            '$' if !mysql => (dollar_quoted(rest)?, true),
            // MySQL reads 1into and 1e0into as a number and a keyword.
            '0'..='9' => (number(rest), true),
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            _ => (first.len_utf8(), true),
        };
        if counts {
            found.push((at, &rest[..length]));
        }
        at += length;
    }
    Ok(found)
}

fn number(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_digit() && !matches!(c, '.' | 'e' | 'E')).unwrap_or(text.len())
}

fn quoted(text: &str, backslash_escapes: bool) -> Result<usize, String> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(at) {
        if (backslash_escapes && byte == b'\\') || (byte == bytes[0] && bytes.get(at + 1) == Some(&byte)) {
            at += 1;
        } else if byte == bytes[0] {
            return Ok(at + 1);
        }
        at += 1;
    }
    Err("the query has a quote that is never closed".into())
}

fn dollar_quoted(text: &str) -> Result<usize, String> {
    let name = text[1..].find(|c: char| !c.is_alphanumeric() && c != '_').map_or(text.len(), |end| end + 1);
    if !text[name..].starts_with('$') {
        return Ok(1);
    }
    let (tag, body) = text.split_at(name + 1);
    body.find(tag).map(|end| end + 2 * tag.len()).ok_or_else(|| "the query has a quote that is never closed".into())
}

fn comment(text: &str, nests: bool) -> Result<usize, String> {
    let (bytes, mut at, mut depth) = (text.as_bytes(), 2, 1);
    while depth > 0 {
        match bytes.get(at..at + 2).ok_or("the query has a comment that is never closed")? {
            b"*/" => (at, depth) = (at + 2, depth - 1),
            b"/*" if nests => (at, depth) = (at + 2, depth + 1),
            _ => at += 1,
        }
    }
    Ok(at)
}

#[cfg(test)]
mod tests {
    use super::{Driver::*, *};

    #[test]
    fn any_single_read_is_accepted() {
        for (driver, query) in [
            (Postgres, "SELECT id FROM hosts WHERE state = 'delete; it''s'"),
            (Postgres, "with recursive a(x) as (select 1) select * from a"),
            (Postgres, "(select $q$ ; drop $q$, E'\\'; into') /* a /* b */ ; */"),
            (Postgres, "select \"update\", h.into from h -- ; delete"),
            (MySql, "select `into`, 'a\\';' from h # ; x"),
        ] {
            assert_eq!(single_read(driver, query), Ok(query));
        }
        assert_eq!(single_read(MySql, "select 1; -- done"), Ok("select 1"));
    }

    #[test]
    fn writes_and_second_statements_are_refused() {
        for (driver, query, reason) in [
            (Postgres, "select 1; commit; insert into t values (1)", "single statement"),
            (Postgres, "select '\\'; delete from t --'", "single statement"),
            (MySql, "select 1--1; delete from t", "single statement"),
            (Postgres, "delete from t", "start it with SELECT"),
            (Postgres, "select * into copy from t", "has INTO"),
            (MySql, "select 1.into outfile 'x'", "has INTO"),
            (Postgres, "with d as (delete from t returning *) select * from d", "has DELETE"),
            (Postgres, "select * from t for update", "has UPDATE"),
            (MySql, "select 1 /*! into outfile 'x' */", "outside the comment"),
            (Postgres, "select 'a", "never closed"),
            (Postgres, " -- nothing", "blank"),
        ] {
            let error = single_read(driver, query).unwrap_err();
            assert!(error.contains(reason), "{query}: {error}");
        }
    }
}
