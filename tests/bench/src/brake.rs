use fleet_harness::{
    objects::core,
    scenarios::{delete_a_namespace, follow_advice},
    world::Setup,
};

use crate::row;

/// The size matters here and the rate does not, so Fleet is a generous one.
pub(crate) async fn run() {
    let mut world = Setup::quick().with_attributes().start().await;
    let advice = delete_a_namespace(&mut world, 300, 3000).await;
    let before = world.fleet.stack().writes();
    row("A namespace of 300 Pipelines and 3,000 Collectors is deleted", "all held, also across a restart", "no write");

    follow_advice(&world, &advice, "=approve").await;
    world.api.until_gone(&core("Namespace", "", "doomed")).await;
    let stack = world.fleet.stack();
    assert_eq!((stack.pipelines.len(), stack.having("tier", "gold")), (0, 0));
    row("After the approval", format!("{} writes", stack.writes() - before), "303 writes");
}
