//! Installs conda-forge packages into a folder: `fleet-toolbox PREFIX CACHE SPEC...`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rattler::{
    install::{IndicatifReporter, Installer},
    package_cache::PackageCache,
};
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo::Solver};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let mut folder = || arguments.next().map(PathBuf::from).context("usage: fleet-toolbox PREFIX CACHE SPEC...");
    let (prefix, cache) = (folder()?, folder()?);
    let specs: Vec<_> =
        arguments.map(|spec| MatchSpec::from_str(&spec, ParseStrictness::Lenient)).collect::<Result<_, _>>()?;

    eprintln!("Reading the conda-forge index");
    let channel = Channel::from_str("conda-forge", &ChannelConfig::default_with_root_dir(cache.clone()))?;
    let index = Gateway::builder()
        .with_cache_dir(cache.join("index"))
        .finish()
        .query([channel], [Subdir::Linux64, Subdir::NoArch], specs.clone())
        .recursive(true)
        .await
        .context("cannot read the conda-forge index")?;

    let machine = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?;
    let virtual_packages = machine.into_generic_virtual_packages().collect();
    let packages =
        Solver.solve(SolverTask { specs, virtual_packages, ..SolverTask::from_iter(&index.repodata) })?.records;

    let megabytes = packages.iter().filter_map(|package| package.package_record.size).sum::<u64>() / 1_000_000;
    eprintln!("Downloading {} packages, {megabytes} MB", packages.len());
    Installer::new()
        .with_target_platform(Subdir::Linux64)
        .with_package_cache(PackageCache::new(cache.join("packages")))
        .with_reporter(IndicatifReporter::builder().finish())
        .install(&prefix, packages)
        .await
        .context("cannot install the packages")?;
    Ok(())
}
