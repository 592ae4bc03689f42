//! The procedures that we use.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{Fault, Fleet, FleetError, Op, RemoteCollector, RemotePipeline, budget::Turn};
use crate::interned::Text;

type Answer<T> = Result<T, FleetError>;

fn found<T>(answer: Answer<T>) -> Answer<Option<T>> {
    answer.map(Some).or_else(|error| if error.fault == Fault::NotFound { Ok(None) } else { Err(error) })
}

fn with_id(pipeline: RemotePipeline) -> Answer<RemotePipeline> {
    if pipeline.id.is_empty() { Err(FleetError::garbled("a pipeline without an ID")) } else { Ok(pipeline) }
}

impl Fleet {
    /// Every pipeline of the stack.
    pub async fn list_pipelines(&self, turn: Turn) -> Answer<Vec<RemotePipeline>> {
        #[derive(Deserialize)]
        struct List {
            #[serde(default)]
            pipelines: Vec<RemotePipeline>,
        }
        let list: List = self.read(turn, "/pipeline.v1.PipelineService/ListPipelines", &json!({})).await?;
        list.pipelines.into_iter().map(with_id).collect()
    }

    /// One pipeline, if it exists.
    pub async fn get_pipeline(&self, turn: Turn, id: &str) -> Answer<Option<RemotePipeline>> {
        found(self.read(turn, "/pipeline.v1.PipelineService/GetPipeline", &json!({"id": id})).await.and_then(with_id))
    }

    /// Creates a pipeline. Unlike an upsert, this fails if someone has just taken the name.
    pub async fn create_pipeline(&self, turn: Turn, pipeline: &RemotePipeline) -> Answer<RemotePipeline> {
        with_id(self.write(turn, "/pipeline.v1.PipelineService/CreatePipeline", &json!({"pipeline": pipeline})).await?)
    }

    /// Replaces a whole pipeline, if it exists.
    pub async fn update_pipeline(&self, turn: Turn, pipeline: &RemotePipeline) -> Answer<Option<RemotePipeline>> {
        found(
            self.write(turn, "/pipeline.v1.PipelineService/UpdatePipeline", &json!({"pipeline": pipeline}))
                .await
                .and_then(with_id),
        )
    }

    /// Deletes a pipeline. One that is gone already is a success.
    pub async fn delete_pipeline(&self, turn: Turn, id: &str) -> Answer<()> {
        found(self.write::<IgnoredAny>(turn, "/pipeline.v1.PipelineService/DeletePipeline", &json!({"id": id})).await)
            .map(drop)
    }

    /// Every collector of the stack.
    pub async fn list_collectors(&self, turn: Turn) -> Answer<Vec<RemoteCollector>> {
        #[derive(Deserialize)]
        struct List {
            #[serde(default)]
            collectors: Vec<RemoteCollector>,
        }
        let mut list: List = self.read(turn, "/collector.v1.CollectorService/ListCollectors", &json!({})).await?;
        list.collectors.retain(|collector| !collector.id.trim().is_empty());
        Ok(list.collectors)
    }

    /// One collector, if it exists.
    pub async fn get_collector(&self, turn: Turn, id: &str) -> Answer<Option<RemoteCollector>> {
        match found(
            self.read::<RemoteCollector>(turn, "/collector.v1.CollectorService/GetCollector", &json!({"id": id})).await,
        )? {
            // Writing back what a stray `{}` suggests would wipe the collector's attributes.
            Some(collector) if *collector.id != *id => {
                Err(FleetError::garbled("another collector than the one asked for"))
            }
            answer => Ok(answer),
        }
    }

    /// Replaces a collector's name, its switch and all its remote attributes.
    pub async fn update_collector(&self, turn: Turn, collector: &RemoteCollector) -> Answer<()> {
        let RemoteCollector { id, name, remote_attributes, enabled, collector_type, .. } = collector;
        let mut fields = json!({"id": id, "name": name, "remoteAttributes": remote_attributes});
        if let Some(enabled) = enabled {
            fields["enabled"] = json!(enabled);
        }
        if let Some(kind) = collector_type {
            fields["collectorType"] = json!(kind);
        }
        self.write::<IgnoredAny>(turn, "/collector.v1.CollectorService/UpdateCollector", &json!({"collector": fields}))
            .await
            .map(drop)
    }

    /// Applies the same operations to every one of `ids`, or to none.
    pub async fn bulk_update(&self, turn: Turn, ids: &[Text], ops: &[Op]) -> Answer<()> {
        let request = json!({"ids": ids, "ops": ops.iter().map(Op::to_wire).collect::<Vec<_>>()});
        self.write::<IgnoredAny>(turn, "/collector.v1.CollectorService/BulkUpdateCollectors", &request).await.map(drop)
    }
}
