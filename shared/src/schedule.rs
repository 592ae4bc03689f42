//! When a sync fetches: a duration, or five-field cron.

use std::{str::FromStr, time::Duration};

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
        let cron = parser.build().parse(&fields.join(" ")).map_err(|why| format!("not valid cron: {why}"))?;
        let schedule = Self::Cron(Box::new(cron), zone);
        match schedule.next_after(Timestamp::now()) {
            Some(_) => Ok(schedule),
            None => Err("this schedule never fires".into()),
        }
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
