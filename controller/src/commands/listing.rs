//! Lists Fleet once.

use std::sync::Arc;

use anyhow::Result;

use crate::fleet::{
    Fault, Fleet,
    budget::Lane,
    snapshot::{Item, Items},
};

/// Lists one service. The controller may be using up the stack's rate limit, so a 429 is waited out.
pub(super) async fn list<T: Item>(fleet: &Fleet) -> Result<Items<T>> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        match T::list(fleet, fleet.budget.turn(Lane::Edit).await).await {
            Err(error) if error.fault == Fault::RateLimited && attempts < 10 => {}
            listed => return Ok(listed?.into_iter().map(|item| (item.id().clone(), Arc::new(item))).collect()),
        }
    }
}
