//! The committed CRDs are those that the types give.

use fleet_shared::{
    generated::assert_current,
    resources::{Kind, crds},
};

#[test]
fn the_committed_crds_are_current() {
    for kind in Kind::ALL {
        let yaml = serde_saphyr::to_string(&crds::definition(kind)).unwrap();
        assert_current(&format!("deploy/chart/definitions/{}.yaml", kind.plural()), &yaml);
    }
}
