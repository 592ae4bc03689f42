//! Records from one read-only statement.

mod dsn;
mod errors;
mod fetch;
mod mysql;
mod postgres;
mod servers;

use std::time::Duration;

use fleet_shared::{
    resources::SqlSource,
    sql::{Driver, single_read},
};

use self::fetch::Fetch;
use super::{guard::Guard, mapping::Mapper, secret::Secret};

/// Maps the rows of the query, and says whether they came in clear text.
pub(super) async fn read(
    source: &SqlSource,
    secret: &Secret,
    guard: &Guard,
    timeout: Duration,
    mapper: &mut Mapper<'_>,
) -> Result<bool, String> {
    let driver: Driver = source.driver.parse()?;
    let fetch = Fetch { secret, guard, query: single_read(driver, &source.query)?, timeout };
    let dsn = dsn::parse(driver, secret.text("dsn")?.ok_or("an SQL source needs a Secret with the key dsn")?)?;
    let security = match driver {
        Driver::Postgres => postgres::Settings::of(dsn)?.read(fetch, mapper).await?,
        Driver::MySql => mysql::Settings::of(dsn)?.read(fetch, mapper).await?,
    };
    Ok(security == servers::Security::Clear)
}
