//! Runs the operator as it is shipped: the real chart on a real API server, with both binaries
//! started from their rendered Deployments. The harness stands in for the kubelet and for
//! cert-manager, and the simulator for Fleet.

pub mod alloy;
pub mod api;
pub mod campaign;
pub mod certificates;
pub mod cluster;
pub mod databases;
pub mod objects;
pub mod pod;
pub mod process;
pub mod prometheus;
pub mod rollouts;
pub mod scenarios;
pub mod tools;
pub mod wait;
pub mod world;

pub use fleet_simulator as simulator;
pub use world::World;
