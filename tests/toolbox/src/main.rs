//! Installs conda-forge packages into a folder: `fleet-toolbox PREFIX CACHE SPEC...`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use rattler::{
    install::{IndicatifReporter, Installer},
    package_cache::PackageCache,
};
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo::Solver};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};

/// A connection can stall for good, and a new one then mostly works. Each try waits longer, for the sake of slow lines.
async fn patiently<T>(first_limit: Duration, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    for limit in [first_limit, first_limit * 2, first_limit * 8] {
        match tokio::time::timeout(limit, attempt()).await {
            Ok(outcome) => return outcome,
            Err(_) => eprintln!("Not done after {limit:?}"),
        }
    }
    bail!("three tries have stalled")
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let mut folder = || arguments.next().map(PathBuf::from).context("usage: fleet-toolbox PREFIX CACHE SPEC...");
    let (prefix, cache) = (folder()?, folder()?);
    let specs: Vec<_> =
        arguments.map(|spec| MatchSpec::from_str(&spec, ParseStrictness::Lenient)).collect::<Result<_, _>>()?;

    eprintln!("Reading the conda-forge index");
    let channel = Channel::from_str("conda-forge", &ChannelConfig::default_with_root_dir(cache.clone()))?;
    let read_index = async || {
        let gateway = Gateway::builder().with_cache_dir(cache.join("index")).finish();
        let query = gateway.query([channel.clone()], [Subdir::Linux64, Subdir::NoArch], specs.clone());
        Ok(query.recursive(true).await?)
    };
    let index = patiently(Duration::from_secs(90), read_index).await.context("cannot read the conda-forge index")?;

    let machine = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?;
    let virtual_packages = machine.into_generic_virtual_packages().collect();
    let packages =
        Solver.solve(SolverTask { specs, virtual_packages, ..SolverTask::from_iter(&index.repodata) })?.records;

    let megabytes = packages.iter().filter_map(|package| package.package_record.size).sum::<u64>() / 1_000_000;
    eprintln!("Downloading {} packages, {megabytes} MB", packages.len());
    let install = async || {
        let installer = Installer::new()
            .with_target_platform(Subdir::Linux64)
            .with_package_cache(PackageCache::new(cache.join("packages")))
            .with_reporter(IndicatifReporter::builder().finish());
        Ok(installer.install(&prefix, packages.clone()).await?)
    };
    patiently(Duration::from_secs(240), install).await.context("cannot install the packages")?;
    Ok(())
}
