//! The procedures that we use.

use std::time::Duration;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::time::Instant;

use super::{
    Fault, Fleet, FleetError, Op, RemoteCollector, RemotePipeline,
    budget::{Lane, Turn},
};
use crate::interned::Text;

type Answer<T> = Result<T, FleetError>;

/// No read on which the write of a whole collector rests is older than this.
const OLDEST_READ: Duration = Duration::from_secs(60);

fn found<T>(answer: Answer<T>) -> Answer<Option<T>> {
    answer.map(Some).or_else(|error| if error.fault == Fault::NotFound { Ok(None) } else { Err(error) })
}

fn with_id(pipeline: RemotePipeline) -> Answer<RemotePipeline> {
    if pipeline.id.is_empty() { Err(FleetError::garbled("a pipeline without an ID")) } else { Ok(pipeline) }
}

/// An answer that may rightly be `{}`. Fleet may add fields to it.
#[derive(Deserialize)]
struct Reply {
    pipelines: Option<Vec<RemotePipeline>>,
    collectors: Option<Vec<RemoteCollector>>,
    id: Option<IgnoredAny>,
    #[serde(flatten)]
    complaint: Complaint,
}

impl Reply {
    fn checked(self) -> Answer<Self> {
        self.complaint.check(self.pipelines.is_some() || self.collectors.is_some() || self.id.is_some())?;
        Ok(self)
    }
}

/// The fields with which a proxy says no under the status 200.
#[derive(Deserialize)]
pub(super) struct Complaint {
    code: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
    errors: Option<IgnoredAny>,
    message: Option<IgnoredAny>,
    status: Option<IgnoredAny>,
}

impl Complaint {
    pub(super) fn check(&self, has_substance: bool) -> Answer<()> {
        let fields = [self.code, self.error, self.errors, self.message, self.status];
        if !has_substance && fields.iter().any(Option::is_some) {
            return Err(FleetError::garbled("an error with the status 200"));
        }
        Ok(())
    }
}

impl Fleet {
    /// Every pipeline of the stack.
    pub async fn list_pipelines(&self, turn: Turn) -> Answer<Vec<RemotePipeline>> {
        let list: Reply = self.read(turn, "/pipeline.v1.PipelineService/ListPipelines", &json!({})).await?;
        list.checked()?.pipelines.into_iter().flatten().map(with_id).collect()
    }

    /// One pipeline, if it exists.
    pub async fn get_pipeline(&self, turn: Turn, id: &str) -> Answer<Option<RemotePipeline>> {
        found(self.read(turn, "/pipeline.v1.PipelineService/GetPipeline", &json!({"id": id})).await.and_then(with_id))
    }

    /// The pipeline of this name, if there is one, with nothing but its ID.
    pub(crate) async fn find_pipeline(&self, turn: Turn, name: &str) -> Answer<Option<RemotePipeline>> {
        let answer = self.read(turn, "/pipeline.v1.PipelineService/GetPipelineID", &json!({"name": name})).await;
        found(answer.and_then(with_id))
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
        let reply = self.write(turn, "/pipeline.v1.PipelineService/DeletePipeline", &json!({"id": id})).await;
        found(reply.and_then(Reply::checked)).map(drop)
    }

    /// Every collector of the stack.
    pub async fn list_collectors(&self, turn: Turn) -> Answer<Vec<RemoteCollector>> {
        let list: Reply = self.read(turn, "/collector.v1.CollectorService/ListCollectors", &json!({})).await?;
        let mut collectors = list.checked()?.collectors.unwrap_or_default();
        collectors.retain(|collector| !collector.id.trim().is_empty());
        Ok(collectors)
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

    /// Replaces a collector's name, its switch and all its remote attributes. The marks of rollouts stay as they are.
    pub async fn update_collector(&self, turn: Turn, collector: &RemoteCollector) -> Answer<()> {
        let last_marking = self.last_marking().read().await;
        if last_marking.is_none_or(|moment| moment.elapsed() > OLDEST_READ) {
            return self.replace_collector(turn, collector).await;
        }
        let present = self.get_collector(turn, &collector.id).await?;
        let marked = collector.marked_as(present.as_ref().unwrap_or(collector));
        self.replace_collector(self.budget.turn(Lane::Edit).await, &marked).await
    }

    /// Sets or removes a mark, at a moment when no collector is being written whole.
    pub(crate) async fn update_marks(&self, turn: Turn, ids: &[Text], op: Op) -> Answer<()> {
        let mut last_marking = self.last_marking().write().await;
        let answer = self.bulk_update(turn, ids, &[op]).await;
        *last_marking = Some(Instant::now());
        answer
    }

    async fn replace_collector(&self, turn: Turn, collector: &RemoteCollector) -> Answer<()> {
        let RemoteCollector { id, name, remote_attributes, enabled, collector_type, .. } = collector;
        let mut fields = json!({"id": id, "name": name, "remoteAttributes": remote_attributes});
        if let Some(enabled) = enabled {
            fields["enabled"] = json!(enabled);
        }
        if let Some(kind) = collector_type {
            fields["collectorType"] = json!(kind);
        }
        let request = json!({"collector": fields});
        let reply: Reply = self.write(turn, "/collector.v1.CollectorService/UpdateCollector", &request).await?;
        reply.checked().map(drop)
    }

    /// Applies the same operations to every one of `ids`, or to none.
    pub async fn bulk_update(&self, turn: Turn, ids: &[Text], ops: &[Op]) -> Answer<()> {
        let request = json!({"ids": ids, "ops": ops.iter().map(Op::to_wire).collect::<Vec<_>>()});
        let reply: Reply = self.write(turn, "/collector.v1.CollectorService/BulkUpdateCollectors", &request).await?;
        reply.checked().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};
    use fleet_shared::{
        resources::{CollectorType, ConfigType, SourceType},
        startup::metrics::Metrics,
    };
    use fleet_simulator::{Settings, Simulator};

    use super::*;
    use crate::fleet::{FleetFlags, Mark};

    fn reply(text: &str) -> Answer<Reply> {
        serde_json::from_str::<Reply>(text).unwrap().checked()
    }

    #[test]
    fn a_proxys_error_with_the_status_200_is_no_empty_list_and_no_success() {
        for text in [r#"{"status":"error"}"#, r#"{"error":{"why":"no"}}"#, r#"{"code":502,"message":"no"}"#] {
            assert!(reply(text).err().unwrap().message.contains("an error with the status 200"), "{text}");
        }
        for text in ["{}", r#"{"pipelines":null}"#, r#"{"totalSize":0}"#, r#"{"pipelines":[],"status":"new"}"#] {
            assert_eq!(reply(text).ok().unwrap().pipelines.unwrap_or_default().len(), 0, "{text}");
        }
    }

    #[test]
    fn nulls_numbers_for_enums_and_missing_fields_are_read_as_protobuf_means_them() {
        let list = r#"{
            "pipelines": [
                {"id": "1", "name": null, "matchers": null, "configType": 2, "source": {"type": 1, "namespace": null}},
                {"id": "2", "enabled": false, "configType": "CONFIG_TYPE_VECTOR"},
                {"id": "3", "enabled": null, "configType": 7}
            ],
            "collectors": [{"id": "a", "name": null, "remoteAttributes": null, "collectorType": 1}]
        }"#;

        let list = reply(list).ok().unwrap();

        let pipelines = list.pipelines.unwrap();
        let read: Vec<_> = pipelines.iter().map(|pipeline| (pipeline.enabled, pipeline.known_language())).collect();
        assert_eq!(read, [(true, Some(ConfigType::OpenTelemetryCollector)), (false, None), (true, None)]);
        assert_eq!(pipelines[0].known_source().unwrap().kind, Some(SourceType::Git));
        assert_eq!(list.collectors.unwrap()[0].program(), CollectorType::Alloy);
    }

    #[tokio::test]
    async fn a_whole_collector_that_was_read_before_a_mark_changed_does_not_undo_that() {
        let settings = Settings { burst: 50, ..Settings::default() };
        let simulator = Simulator::start(0, settings.clone()).await.unwrap();
        simulator.stack().register("a", &[]);
        let folder = tempfile::tempdir().unwrap();
        let files = [("base-url", simulator.url()), ("username", settings.username), ("password", settings.password)];
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let arguments = ["test", "--fleet-credentials-dir", folder.path().to_str().unwrap()];
        let matches = FleetFlags::augment_args(Command::new("test")).get_matches_from(arguments);
        let fleet = Fleet::new(&FleetFlags::from_arg_matches(&matches).unwrap(), &Metrics::default())
            .unwrap()
            .writing_while(|| true);
        let turn = || fleet.budget.turn(Lane::Edit);
        let mark = Mark::random();

        for (op, marks) in [(Op::Add(mark.key().clone(), "canary".into()), 1), (Op::Remove(mark.key().clone()), 0)] {
            let read = fleet.get_collector(turn().await, "a").await.unwrap().unwrap();
            fleet.update_marks(turn().await, &["a".into()], op).await.unwrap();
            fleet.update_collector(turn().await, &read).await.unwrap();

            assert_eq!(simulator.stack().having(mark.key(), "canary"), marks);
        }
    }
}
