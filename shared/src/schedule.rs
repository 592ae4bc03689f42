//! When a sync fetches: a duration, or five-field cron.

use std::{collections::BTreeSet, str::FromStr, time::Duration};

use chrono::DateTime;
use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Timestamp, tz::TimeZone};

use crate::{duration, text::clip};

/// A schedule that fires at least once.
#[derive(Clone, Debug)]
pub enum Schedule {
    /// This long after the last fetch.
    Every(Duration),
    /// At these wall-clock times.
    Cron(Box<Cron>, TimeZone),
}

impl Schedule {
    /// The first firing after `last`.
    pub fn next_after(&self, last: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(gap) => last.checked_add(*gap).ok(),
            Self::Cron(cron, zone) => {
                // croner searches wall-clock times, which it is given as if they were UTC.
                let wall = last.as_second() + i64::from(zone.to_offset(last).seconds());
                let mut cursor = DateTime::from_timestamp(wall, 0)?;
                loop {
                    cursor = cron.find_next_occurrence(&cursor, false).ok()?;
                    let civil = TimeZone::UTC.to_datetime(Timestamp::from_second(cursor.timestamp()).ok()?);
                    let readings = zone.to_ambiguous_timestamp(civil);
                    // When clocks go back, the first reading of a time can be in the past.
                    let found = [readings.compatible(), readings.later()].into_iter().flatten().find(|at| *at > last);
                    if found.is_some() {
                        return found;
                    }
                }
            }
        }
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut fields: Vec<&str> = text.split_whitespace().collect();
        if text.len() > 1000 {
            return Err("the schedule is over 1000 characters".into());
        }
        if fields.len() <= 1 {
            return duration::parse(text).map(Self::Every).map_err(|why| format!("{why}, or use five-field cron"));
        }
        let mut zone = TimeZone::system();
        if let Some(name) = fields[0].strip_prefix("CRON_TZ=").or(fields[0].strip_prefix("TZ=")) {
            zone = TimeZone::get(name).map_err(|_| format!("{:?} is not a time zone", clip(name, 60)))?;
            fields.remove(0);
        }
        if fields.len() != 5 {
            return Err(format!("cron needs five fields (minute, hour, day, month, weekday), not {}", fields.len()));
        }
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let spelt_out: Vec<String> = fields.iter().zip(FIELDS).map(|(text, field)| field.spell_out(text)).collect();
        let cron = parser.build().parse(&spelt_out.join(" ")).map_err(|why| format!("not valid cron: {why}"))?;
        let schedule = Self::Cron(Box::new(cron), zone);
        match schedule.next_after(Timestamp::now()) {
            Some(_) => Ok(schedule),
            None => Err("this schedule never fires".into()),
        }
    }
}

/// One of the five fields.
struct Field {
    first: u32,
    last: u32,
    /// The names of its values, from the first.
    names: &'static [&'static str],
}

const FIELDS: [Field; 5] = [
    Field { first: 0, last: 59, names: &[] },
    Field { first: 0, last: 23, names: &[] },
    Field { first: 1, last: 31, names: &[] },
    Field {
        first: 1,
        last: 12,
        names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
    },
    Field { first: 0, last: 6, names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] },
];

impl Field {
    /// What the Go operator's library, robfig/cron, takes the field to mean, as `*` or a plain list. croner reads steps
    /// and `?` in its own way. What only croner reads, such as `L` or the weekday 7, stays as it is.
    fn spell_out(&self, text: &str) -> String {
        let items: Option<Vec<_>> =
            text.split(',').filter(|item| !item.is_empty()).map(|item| self.item(item)).collect();
        match items {
            None => text.into(),
            // If neither day field is a star, either may match. A full list is no star.
            Some(items) if items.iter().any(|(is_star, _)| *is_star) => "*".into(),
            Some(items) => {
                let values: BTreeSet<u32> = items.into_iter().flat_map(|(_, values)| values).collect();
                values.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
            }
        }
    }

    /// Whether an item of a list is a star, and its values.
    fn item(&self, item: &str) -> Option<(bool, Vec<u32>)> {
        let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        let is_whole = matches!(range, "*" | "?");
        let (from, to) = match range.split_once('-') {
            _ if is_whole => (self.first, self.last),
            Some((from, to)) => (self.value(from)?, self.value(to)?),
            None if step.is_some() => (self.value(range)?, self.last),
            None => (self.value(range)?, self.value(range)?),
        };
        let step = step.map_or(Some(1), |step| step.parse().ok()).filter(|step| *step > 0 && from <= to)?;
        Some((is_whole && step == 1, (from..=to).step_by(step).collect()))
    }

    fn value(&self, text: &str) -> Option<u32> {
        let named = self.names.iter().zip(self.first..).find(|(name, _)| name.eq_ignore_ascii_case(text));
        named.map(|(_, value)| value).or(text.parse().ok()).filter(|value| (self.first..=self.last).contains(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(schedule: &str, last: &str) -> String {
        schedule.parse::<Schedule>().unwrap().next_after(last.parse().unwrap()).unwrap().to_string()
    }

    #[test]
    fn schedules_fire_when_they_say() {
        let noon = "2026-07-01T12:00:00Z";
        assert_eq!(next(" 5m", noon), "2026-07-01T12:05:00Z");
        assert_eq!(next("TZ=UTC 5/10 * ? * *", noon), "2026-07-01T12:05:00Z");
        assert_eq!(next("CRON_TZ=Europe/Berlin 0 3 * * *", noon), "2026-07-02T01:00:00Z");
        assert_eq!(next("TZ=UTC 0 0 20 * fri", noon), "2026-07-03T00:00:00Z", "either day field may match");
    }

    /// The expected times are what robfig/cron 3.0.1 gives.
    #[test]
    fn cron_means_what_it_meant_to_the_go_operator() {
        for (schedule, expected) in [
            ("0 0 */1 * MON", "07-06T00:00 07-13T00:00 07-20T00:00"),
            ("0 0 5,* * MON", "07-06T00:00 07-13T00:00 07-20T00:00"),
            ("0 0 */2 * MON", "07-03T00:00 07-05T00:00 07-06T00:00"),
            ("0 0 1-31 * MON", "07-02T00:00 07-03T00:00 07-04T00:00"),
            ("0 0 * * 1/2", "07-03T00:00 07-06T00:00 07-08T00:00"),
            ("? * * * *", "07-01T12:01 07-01T12:02 07-01T12:03"),
            ("*/90 * * * *", "07-01T13:00 07-01T14:00 07-01T15:00"),
        ] {
            let after = |last: &String| Some(next(&format!("TZ=UTC {schedule}"), last));
            let times = std::iter::successors(Some("2026-07-01T12:00:00Z".into()), after).skip(1).take(3);
            assert_eq!(times.map(|time| time[5..16].to_owned()).collect::<Vec<_>>().join(" "), expected, "{schedule}");
        }
        assert_eq!(
            next("TZ=UTC 0 0 * * 7", "2026-07-01T12:00:00Z"),
            "2026-07-05T00:00:00Z",
            "stored syncs may have it"
        );
    }

    #[test]
    fn the_repeated_hour_of_autumn_never_fires_in_the_past() {
        assert_eq!(next("TZ=Europe/Berlin */15 * * * *", "2026-10-25T01:05:00Z"), "2026-10-25T01:15:00Z");
    }

    #[test]
    fn schedules_that_cannot_run_are_refused() {
        for (text, reason) in [
            ("0s", "above zero"),
            ("0 0 30 2 *", "never fires"),
            ("@hourly", "not a duration"),
            ("0 0 0 * * *", "five fields"),
            ("61 * * * *", "not valid cron"),
            ("TZ=Mars/Base 0 0 * * *", "not a time zone"),
        ] {
            let error = text.parse::<Schedule>().unwrap_err();
            assert!(error.contains(reason), "{text}: {error}");
        }
    }
}
