//! A copy of what Fleet holds, which answers the cores' calls.

use std::sync::Arc;

use fleet_shared::matchers::{Matcher, Reading};

use crate::{
    attributes::{self, Batch},
    fleet::{Fault, FleetError, RemoteCollector, RemotePipeline, snapshot::Items},
    pipelines::{Call, Request},
};

/// An item that no call has changed stays the same allocation.
#[derive(Clone, Debug, Default)]
pub(crate) struct FleetCopy {
    pub(crate) pipelines: Items<RemotePipeline>,
    pub(crate) collectors: Items<RemoteCollector>,
    /// The writes, and the reads that have to go before one.
    pub(crate) calls: usize,
}

/// Fleet's pipelines as they would be without the rollouts that are under way.
pub(crate) fn without_rollouts(mut pipelines: Items<RemotePipeline>) -> Items<RemotePipeline> {
    pipelines.retain(|_, pipeline| !pipeline.is_temporary());
    for pipeline in pipelines.values_mut().filter(|pipeline| pipeline.mark().is_some()) {
        *pipeline = Arc::new(pipeline.without_mark());
    }
    pipelines
}

impl FleetCopy {
    pub(super) fn call(&mut self, call: &Call) -> Result<Option<RemotePipeline>, FleetError> {
        let copy = |found: Option<&Arc<RemotePipeline>>| found.map(|found| RemotePipeline::clone(found));
        match &call.request {
            Request::Get(id) => Ok(copy(self.pipelines.get(id))),
            Request::Find(name) => Ok(copy(self.pipelines.values().find(|pipeline| pipeline.name == *name))),
            Request::Delete(id) => {
                self.calls += 1;
                self.pipelines.remove(id);
                Ok(None)
            }
            Request::Create(sent) => self
                .store(RemotePipeline { id: format!("new-{:x}", fastrand::u64(..)).as_str().into(), ..sent.clone() }),
            Request::Update(sent) => {
                // Fleet would format unchanged contents as it did before.
                let before = self.pipelines.get(&sent.id).filter(|_| !call.fields.contains(&"contents"));
                let contents = before.map_or(&sent.contents, |before| &before.contents).clone();
                self.store(RemotePipeline { contents, ..sent.clone() })
            }
        }
    }

    fn store(&mut self, pipeline: RemotePipeline) -> Result<Option<RemotePipeline>, FleetError> {
        if let Err(message) = Matcher::parse_all(&pipeline.matchers, Reading::Fleet) {
            return Err(FleetError { fault: Fault::Invalid, code: "invalid_argument", message });
        }
        self.calls += 1;
        let pipeline = RemotePipeline { digest: Default::default(), ..pipeline };
        self.pipelines.insert(pipeline.id.clone(), Arc::new(pipeline.clone()));
        Ok(Some(pipeline))
    }

    pub(super) fn send(&mut self, batch: &Batch) -> Option<RemoteCollector> {
        match &batch.request {
            attributes::Request::Get(id) => {
                let found = RemoteCollector::clone(self.collectors.get(id)?);
                self.calls += 1;
                return Some(found);
            }
            attributes::Request::Replace(sent) => _ = self.collectors.insert(sent.id.clone(), Arc::new(sent.clone())),
            attributes::Request::Bulk(ids) => {
                for id in ids {
                    self.collectors.entry(id.clone()).and_modify(|old| *old = Arc::new(old.after(&batch.job.ops)));
                }
            }
        }
        self.calls += 1;
        None
    }
}
