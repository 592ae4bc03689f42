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

pub(super) async fn map_rows<R: Row>(
    mut rows: impl Stream<Item = sqlx::Result<R>> + Unpin,
    text: impl Fn(&R, usize) -> Option<String>,
    mapper: &mut Mapper<'_>,
) -> Result<(), String> {
    let mut count = 0;
    let mut bytes = 0;
    while let Some(row) = rows.try_next().await.map_err(errors::describe)? {
        let values: Vec<_> = (0..row.len()).map(|index| text(&row, index)).collect();
        count += 1;
        bytes += values.iter().flatten().map(String::len).sum::<usize>();
        if count > MAX_ROWS || bytes > MAX_BYTES {
            return Err("the result is over the limit of 500,000 rows or 64 MiB".into());
        }
        let column = |name: &str| row.columns().iter().rposition(|column| column.name() == name);
        let value = |name: &str| column(name).and_then(|index| values[index].as_deref());
        mapper.add(|name| match value(name) {
            Some(value) => Field::Value(value.into()),
            None if column(name).is_some() => Field::Null,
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
