//! The committed CRDs are those that the types give.

use std::{fs, path::Path};

use fleet_shared::resources::{Kind, crds};

#[test]
fn the_committed_crds_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/chart/definitions");
    for kind in Kind::ALL {
        let path = folder.join(format!("{}.yaml", kind.plural()));
        let yaml = serde_saphyr::to_string(&crds::definition(kind)).unwrap();
        let expected =
            format!("# Generated from shared/src/resources by `REGENERATE=1 cargo test --workspace current`.\n{yaml}");
        if std::env::var_os("REGENERATE").is_some() {
            fs::write(&path, &expected).unwrap();
        }
        assert!(fs::read_to_string(&path).unwrap() == expected, "{} is stale; see its first line", path.display());
    }
}
