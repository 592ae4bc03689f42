//! What both drivers work with.

use std::time::Duration;

use futures::{Stream, TryStreamExt};
use sqlx::{Column, Row};

use super::errors;
use crate::sources::{
    guard::Guard,
    mapping::{Field, Mapper},
    secret::Secret,
};

const MAX_ROWS: usize = 500_000;
const MAX_BYTES: usize = 64 << 20;

/// What a fetch needs beside its DSN.
#[derive(Clone, Copy)]
pub(super) struct Fetch<'a> {
    pub(super) secret: &'a Secret,
    pub(super) guard: &'a Guard,
    pub(super) query: &'a str,
    pub(super) timeout: Duration,
}

impl Fetch<'_> {
    pub(super) fn pem(&self, key: &str) -> Option<Vec<u8>> {
        self.secret.bytes(key).map(<[u8]>::to_vec)
    }
}

/// One value of a row.
pub(super) enum Cell {
    Null,
    Text(String),
    /// This many bytes, which are no text.
    Binary(usize),
}

impl Cell {
    /// The value of a binary column, which may hold text.
    pub(super) fn of_bytes(bytes: Option<Vec<u8>>) -> Self {
        let Some(bytes) = bytes else { return Self::Null };
        let length = bytes.len();
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control));
        text.map_or(Self::Binary(length), Self::Text)
    }

    fn len(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::Text(text) => text.len(),
            Self::Binary(length) => *length,
        }
    }
}

pub(super) async fn map_rows<R: Row>(
    mut rows: impl Stream<Item = sqlx::Result<R>> + Unpin,
    cell: impl Fn(&R, usize) -> Cell,
    mapper: &mut Mapper<'_>,
) -> Result<(), String> {
    let mut count = 0;
    let mut bytes = 0;
    while let Some(row) = rows.try_next().await.map_err(errors::describe)? {
        let values: Vec<_> = (0..row.len()).map(|index| cell(&row, index)).collect();
        count += 1;
        bytes += values.iter().map(Cell::len).sum::<usize>();
        if count > MAX_ROWS || bytes > MAX_BYTES {
            return Err("the result is over the limit of 500,000 rows or 64 MiB".into());
        }
        let column = |name: &str| row.columns().iter().rposition(|column| column.name() == name);
        mapper.add(|name| match column(name).map(|index| &values[index]) {
            Some(Cell::Text(value)) => Field::Value(value.into()),
            Some(Cell::Binary(_)) => Field::Binary,
            Some(Cell::Null) => Field::Null,
            None => Field::Absent,
        })?;
    }
    Ok(())
}

/// A time as Go prints it, so that taking over from the Go operator changes no value. Without an offset it is in `zone`.
pub(super) fn go_time(text: String, zone: &jiff::tz::TimeZone) -> String {
    let civil = || text.parse::<jiff::civil::DateTime>().and_then(|time| time.to_zoned(zone.clone()));
    match civil() {
        Ok(time) => time.strftime("%Y-%m-%d %H:%M:%S%.f %z %Z").to_string(),
        Err(_) => text,
    }
}
