//! Leader election on a Lease, compatible with client-go's.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use clap::Args;
use fleet_shared::duration;
use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Client, api::ObjectMeta};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::cluster::{has_code, words};

/// The Go operator's Lease, so that the two never reconcile at once.
const LEASE: &str = "0fcf8538.grafana.com";

/// How to elect.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Leader election")]
pub struct LeaderFlags {
    /// Reconcile only while holding the Lease
    #[arg(long)]
    pub leader_elect: bool,
    /// How long others wait for a silent leader
    #[arg(long, default_value = "15s", value_parser = duration::parse, value_name = "DURATION")]
    leader_election_lease_duration: Duration,
    /// How long a leader goes on without renewing
    #[arg(long, default_value = "10s", value_parser = duration::parse, value_name = "DURATION")]
    leader_election_renew_deadline: Duration,
    /// The time between attempts
    #[arg(long, default_value = "2s", value_parser = duration::parse, value_name = "DURATION")]
    leader_election_retry_period: Duration,
}

/// A candidate for the Lease.
pub struct Elector {
    leases: Api<Lease>,
    identity: String,
    flags: LeaderFlags,
    /// The Lease as we last saw it, and since when it has looked so. Others' clocks are not trusted.
    observed: Option<(LeaseSpec, Instant)>,
    leads_until: Arc<watch::Sender<Option<Instant>>>,
}

impl Elector {
    /// A candidate for the Lease in `namespace`.
    pub fn new(client: &Client, namespace: &str, flags: &LeaderFlags) -> Result<Self> {
        ensure!(
            flags.leader_election_retry_period < flags.leader_election_renew_deadline
                && flags.leader_election_renew_deadline < flags.leader_election_lease_duration,
            "leader election needs retry-period < renew-deadline < lease-duration"
        );
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "fleet-controller".into());
        let (leases, identity) =
            (Api::namespaced(client.clone(), namespace), format!("{host}_{:016x}", fastrand::u64(..)));
        Ok(Self { leases, identity, flags: flags.clone(), observed: None, leads_until: Arc::default() })
    }

    /// Says whether we lead at this moment. A process that was paused finds out here before it writes.
    pub fn fence(&self) -> impl Fn() -> bool + Send + Sync + use<> {
        let leads_until = Arc::clone(&self.leads_until);
        move || leads_until.borrow().is_some_and(|until| Instant::now() < until)
    }

    /// Waits until we hold the Lease.
    pub async fn acquire(&mut self) {
        tracing::info!(identity = self.identity, "waiting for the Lease");
        while !matches!(timeout(self.flags.leader_election_renew_deadline, self.claim()).await, Ok(Ok(true))) {
            sleep(self.flags.leader_election_retry_period.mul_f64(1.0 + 0.2 * fastrand::f64())).await;
        }
        tracing::info!("leading");
    }

    /// Renews the Lease, and returns only when it is lost.
    pub async fn hold(&mut self) -> Result<()> {
        loop {
            let deadline = self.leads_until.borrow().unwrap_or_else(Instant::now);
            let renew = async {
                sleep(self.flags.leader_election_retry_period).await;
                timeout(self.flags.leader_election_renew_deadline / 2, self.claim()).await
            };
            match timeout_at(deadline, renew).await {
                Err(_) => bail!("could not renew the Lease in time; stopping before it ends"),
                Ok(Ok(Ok(false))) => {
                    self.leads_until.send_replace(None);
                    bail!("another replica holds the Lease; stopping");
                }
                Ok(_) => {}
            }
        }
    }

    /// Stops leading, and lets the next leader start without waiting.
    pub async fn release(&self) {
        if self.leads_until.send_replace(None).is_none() {
            return;
        }
        let give_up = async {
            let mut lease = self.leases.get(LEASE).await?;
            let Some(spec) = lease.spec.as_mut().filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
            else {
                return Ok(());
            };
            (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
            self.leases.replace(LEASE, &Default::default(), &lease).await.map(drop)
        };
        if !matches!(timeout(Duration::from_secs(2), give_up).await, Ok(Ok(()))) {
            tracing::warn!("could not release the Lease; it will run out");
        }
    }

    /// Takes or renews the Lease; false if someone else holds it.
    async fn claim(&mut self) -> kube::Result<bool> {
        let began = Instant::now();
        let claimed = self.write_lease().await;
        match &claimed {
            Ok(true) => drop(self.leads_until.send_replace(Some(began + self.flags.leader_election_renew_deadline))),
            Err(error) if !has_code(error, 409) => {
                tracing::warn!(error = words(error), "cannot read or write the Lease")
            }
            _ => {}
        }
        claimed
    }

    async fn write_lease(&mut self) -> kube::Result<bool> {
        let stored = self.leases.get_opt(LEASE).await?;
        let mut spec = stored.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let since =
            self.observed.take().filter(|(seen, _)| *seen == spec).map_or_else(Instant::now, |(_, since)| since);
        self.observed = Some((spec.clone(), since));

        let now = Some(MicroTime(Timestamp::now()));
        let holder = spec.holder_identity.clone().unwrap_or_default();
        if holder != self.identity {
            let term = Duration::from_secs(spec.lease_duration_seconds.unwrap_or_default().max(0) as u64);
            if !holder.is_empty() && since.elapsed() < term {
                return Ok(false);
            }
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            (spec.holder_identity, spec.acquire_time) = (Some(self.identity.clone()), now.clone());
        }
        spec.lease_duration_seconds = Some(self.flags.leader_election_lease_duration.as_secs_f64().ceil() as i32);
        spec.renew_time = now;
        match stored {
            Some(lease) => {
                self.leases.replace(LEASE, &Default::default(), &Lease { spec: Some(spec), ..lease }).await?
            }
            None => {
                let metadata = ObjectMeta { name: Some(LEASE.into()), ..Default::default() };
                self.leases.create(&Default::default(), &Lease { metadata, spec: Some(spec) }).await?
            }
        };
        Ok(true)
    }
}
