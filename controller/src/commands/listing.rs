//! Calls Fleet for a command.

use std::sync::Arc;

use anyhow::Result;

use crate::fleet::{
    Fault, Fleet, FleetError,
    budget::{Lane, Turn},
    snapshot::{Item, Items},
};

const MOST_ATTEMPTS: usize = 10;

/// Makes a call. The controller may be using up the stack's rate limit, so a 429 is waited out.
pub(super) async fn patiently<T, F>(fleet: &Fleet, call: impl Fn(Turn) -> F) -> Result<T, FleetError>
where
    F: Future<Output = Result<T, FleetError>>,
{
    let mut attempts = 0;
    loop {
        attempts += 1;
        match call(fleet.budget.turn(Lane::Edit).await).await {
            Err(error) if error.fault == Fault::RateLimited && attempts < MOST_ATTEMPTS => {}
            answer => return answer,
        }
    }
}

/// Lists one service.
pub(super) async fn list<T: Item>(fleet: &Fleet) -> Result<Items<T>> {
    let listed = patiently(fleet, |turn| T::list(fleet, turn)).await?;
    Ok(listed.into_iter().map(|item| (item.id().clone(), Arc::new(item))).collect())
}
