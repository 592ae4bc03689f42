//! What happens in Fleet without the controller.

use fleet_shared::resources::Kind;

use super::{fleet::one_attribute, lives::Fate, step::Name, world::World};
use crate::fleet::{RemoteCollector, RemotePipeline};

impl World {
    pub(super) fn make_by_hand(&mut self, pipeline: RemotePipeline) {
        let stored = self.fleet.put(RemotePipeline { id: "".into(), ..pipeline }, self.now);
        self.ledger.foreign.insert(stored.id);
    }

    fn touch_pipeline(&mut self, name: Name) -> Option<RemotePipeline> {
        let pipeline = self.fleet.stack().pipelines.get(name)?.clone();
        self.ledger.touched.insert(name);
        self.oracle.touch(name);
        self.ledger.needs_list = true;
        self.ledger.has_cause |= !self.setup.reports_drift;
        Some(pipeline)
    }

    /// A wave that has lost a member may be none any more, unless it is held already.
    pub(super) fn thin_out_waves(&mut self) {
        let is_on_record = self.ledger.held_since.is_some();
        for life in self.ledger.lives.present_mut().filter(|life| life.fate == Fate::Held && !is_on_record) {
            life.fate = Fate::Open;
        }
    }

    pub(super) fn edit_pipeline(&mut self, name: Name) {
        if let Some(pipeline) = self.touch_pipeline(name) {
            self.fleet.put(RemotePipeline { contents: "by hand".into(), ..pipeline }, self.now);
        }
    }

    pub(super) fn remove_pipeline(&mut self, name: Name) {
        if self.touch_pipeline(name).is_some() {
            self.fleet.change(self.now).pipelines.remove(name);
            // Another object may have been waiting for the name.
            self.ledger.has_cause = true;
            self.thin_out_waves();
        }
    }

    pub(super) fn copy_pipeline(&mut self, name: Name) {
        if let Some(pipeline) = self.fleet.stack().pipelines.get(name).cloned() {
            self.ledger.needs_list = true;
            self.make_by_hand(RemotePipeline { name: format!("copy_of_{name}"), ..pipeline });
        }
    }

    /// A pipeline with neither a stamp nor a status is nobody's, so this is done only to one that its owner has on record.
    pub(super) fn lose_stamp(&mut self, name: Name) {
        let Some(pipeline) = self.fleet.stack().pipelines.get(name).cloned() else { return };
        let owner = self.ledger.owners.get(&pipeline.id).map(|uid| &self.ledger.lives.0[uid]);
        let object = owner.and_then(|owner| self.cluster.get(Kind::Pipeline, &owner.key));
        if object.is_some_and(|object| object["status"]["id"] == *pipeline.id) {
            self.touch_pipeline(name);
            self.ledger.has_cause = true;
            self.fleet.put(RemotePipeline { metadata: None, ..pipeline }, self.now);
        }
    }

    pub(super) fn edit_collector(&mut self, id: Name, edit: impl FnOnce(&mut RemoteCollector)) {
        if let Some(collector) = self.fleet.change(self.now).collectors.get_mut(id) {
            edit(collector);
            self.ledger.account(id).touched = Some(self.now.instant);
            self.ledger.needs_list = true;
            self.ledger.has_cause |= !self.setup.reports_drift;
        }
    }

    pub(super) fn set_attribute(&mut self, id: Name, key: Name, value: Option<Name>) {
        self.edit_collector(id, |collector| {
            let others = collector.remote_attributes.iter().filter(|(known, _)| **known != *key).cloned();
            collector.remote_attributes = others.chain(value.map(|value| (key.into(), value.into()))).collect();
        });
        let account = self.ledger.account(id);
        account.ours.remove(key);
        account.foreign.extend(value.map(|value| (key.into(), value.into())));
        self.thin_out_waves();
    }

    pub(super) fn register(&mut self, id: Name, env: Name) {
        let fresh = RemoteCollector { id: id.into(), created_at: Some(self.now.wall), ..Default::default() };
        let collector = self.fleet.change(self.now).collectors.entry(id.into()).or_insert(fresh);
        collector.local_attributes = one_attribute("env", env);
        self.ledger.needs_list = true;
        self.ledger.has_cause = true;
    }

    pub(super) fn leave(&mut self, id: Name) {
        self.edit_collector(id, |_| {});
        self.fleet.change(self.now).collectors.remove(id);
        self.ledger.account(id).ours.clear();
        self.thin_out_waves();
    }
}
