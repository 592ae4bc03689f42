//! Fleet in memory, with the harsher answer to each unknown.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use jiff::SignedDuration;
use tokio::time::Instant;

use super::step::{Failure, Name, REFUSED};
use crate::{
    attributes,
    clock::Now,
    fleet::{FleetError, Op, RemoteCollector, RemotePipeline},
    interned::{Attributes, Text},
    pipelines,
};

/// Within what the controller allows for.
const LIST_LAG: Duration = Duration::from_millis(1500);

/// Fleet's clock is not ours.
pub(super) const CLOCK_OFFSET: SignedDuration = SignedDuration::from_hours(-3);

pub(super) type Answer<T> = Result<T, FleetError>;

#[derive(Clone, Default)]
pub(super) struct Stack {
    /// By name.
    pub(super) pipelines: BTreeMap<String, RemotePipeline>,
    pub(super) collectors: BTreeMap<String, RemoteCollector>,
}

/// How the next lists of one service go wrong.
#[derive(Clone, Copy, Default)]
pub(super) struct BadLists {
    pub(super) empty: u32,
    pub(super) hidden: Option<Name>,
    was_partial: bool,
}

impl BadLists {
    pub(super) fn heal(&mut self) {
        self.empty = 0;
        self.hidden = None;
    }

    /// Two lists in a row that lack only some are proof of absence, so there are never two.
    pub(super) fn serve<T: Clone>(&mut self, items: &BTreeMap<String, T>) -> Vec<T> {
        if self.empty > 0 {
            self.empty -= 1;
            return Vec::new();
        }
        let hidden = self.hidden.take().filter(|_| !self.was_partial);
        // A list that is empty by rights does not come between two others.
        if items.keys().any(|name| Some(name.as_str()) != hidden) {
            self.was_partial = hidden.is_some();
        }
        let shown = items.iter().filter(|(name, _)| Some(name.as_str()) != hidden);
        shown.map(|(_, item)| item.clone()).collect()
    }
}

#[derive(Default)]
pub(super) struct Fleet {
    stack: Stack,
    /// The stack as it was until each recent change.
    past: VecDeque<(Instant, Stack)>,
    pub(super) has_lagging_lists: bool,
    failure: Option<(Failure, u32)>,
    /// Whether the failure spares lists and reads.
    spares_reads: bool,
    pub(super) jammed: Option<Name>,
    /// The most pipelines that it takes.
    pub(super) quota: Option<usize>,
    /// For pipelines, and for collectors.
    pub(super) bad_lists: [BadLists; 2],
    last_id: u32,
}

fn error(status: u16, code: &str) -> FleetError {
    FleetError::of_answer(status, &format!(r#"{{"code": "{code}", "message": "no"}}"#), "")
}

pub(super) fn formatted(contents: &str) -> String {
    format!("{}\n", contents.trim_end())
}

pub(super) fn one_attribute(key: &str, value: &str) -> Attributes {
    [(Text::from(key), Text::from(value))].into_iter().collect()
}

impl Fleet {
    pub(super) fn stack(&self) -> &Stack {
        &self.stack
    }

    pub(super) fn change(&mut self, now: Now) -> &mut Stack {
        if self.has_lagging_lists {
            self.past.push_back((now.instant, self.stack.clone()));
        }
        &mut self.stack
    }

    pub(super) fn fail(&mut self, failure: Failure, calls: u32, spares_reads: bool) {
        self.failure = Some((failure, calls));
        self.spares_reads = spares_reads;
    }

    pub(super) fn heal(&mut self) {
        self.failure = None;
        self.jammed = None;
        for lists in &mut self.bad_lists {
            lists.heal();
        }
    }

    /// Runs a call, unless a failure gets in its way.
    pub(super) fn serve<T>(&mut self, is_read: bool, call: impl FnOnce(&mut Self) -> Answer<T>) -> Answer<T> {
        let is_spared = is_read && self.spares_reads;
        let Some((failure, calls)) = self.failure.take_if(|_| !is_spared) else { return call(self) };
        self.failure = (calls > 1).then_some((failure, calls - 1));
        match failure {
            Failure::Breaks => Err(error(500, "internal")),
            Failure::LosesAnswer => call(self).and(Err(error(504, "deadline_exceeded"))),
            Failure::Throttles => Err(error(429, "resource_exhausted")),
            Failure::RefusesToken => Err(error(401, "unauthenticated")),
        }
    }

    fn listed(&mut self, now: Now) -> (&Stack, &mut [BadLists; 2]) {
        self.past.retain(|(until, _)| *until + LIST_LAG > now.instant);
        (self.past.front().map_or(&self.stack, |(_, stack)| stack), &mut self.bad_lists)
    }

    /// A list that is to fail is not counted among the good or the bad ones.
    fn list<T>(&mut self, list: impl FnOnce(&mut Self) -> Vec<T>) -> Answer<Vec<T>> {
        self.serve(true, |_| Ok(())).map(|()| list(self))
    }

    /// The stack as a list would show it, unless that fails.
    pub(super) fn shown(&mut self, now: Now) -> Answer<&Stack> {
        self.serve(true, |_| Ok(()))?;
        Ok(self.listed(now).0)
    }

    pub(super) fn list_pipelines(&mut self, now: Now) -> Answer<Vec<RemotePipeline>> {
        self.list(|fleet| {
            let (stack, [bad, _]) = fleet.listed(now);
            bad.serve(&stack.pipelines)
        })
    }

    pub(super) fn list_collectors(&mut self, now: Now) -> Answer<Vec<RemoteCollector>> {
        self.list(|fleet| {
            let (stack, [_, bad]) = fleet.listed(now);
            bad.serve(&stack.collectors)
        })
    }

    pub(super) fn pipeline(&self, id: &str) -> Option<&RemotePipeline> {
        self.stack.pipelines.values().find(|pipeline| *pipeline.id == *id)
    }

    /// Stores a pipeline under its name, with a new ID if it has none.
    pub(super) fn put(&mut self, mut pipeline: RemotePipeline, now: Now) -> RemotePipeline {
        if pipeline.id.is_empty() {
            self.last_id += 1;
            pipeline.id = self.last_id.to_string().as_str().into();
            pipeline.created_at = Some(now.wall);
        }
        pipeline.contents = formatted(&pipeline.contents).as_str().into();
        pipeline.digest = Default::default();
        pipeline.updated_at = Some(now.wall + CLOCK_OFFSET);
        self.change(now).pipelines.insert(pipeline.name.clone(), pipeline.clone());
        pipeline
    }

    pub(super) fn call(&mut self, request: &pipelines::Request, now: Now) -> Answer<Option<RemotePipeline>> {
        use pipelines::Request::{Create, Delete, Find, Get, Update};
        match request {
            Get(id) => Ok(self.pipeline(id).cloned()),
            Find(name) => {
                let id = self.stack.pipelines.get(name).map(|found| found.id.clone());
                Ok(id.map(|id| RemotePipeline { id, ..Default::default() }))
            }
            Create(sent) | Update(sent) if sent.contents.contains(REFUSED) => Err(error(400, "invalid_argument")),
            Create(sent) if self.stack.pipelines.contains_key(&sent.name) => Err(error(409, "already_exists")),
            Create(_) if self.quota.is_some_and(|quota| self.stack.pipelines.len() >= quota) => {
                Err(FleetError::of_answer(429, r#"{"code": "resource_exhausted", "message": "quota reached"}"#, ""))
            }
            Create(sent) => Ok(Some(self.put(sent.clone(), now))),
            Update(sent) => match self.pipeline(&sent.id) {
                None => Ok(None),
                Some(stored) if stored.name != sent.name => Err(error(400, "invalid_argument")),
                Some(stored) => {
                    Ok(Some(self.put(RemotePipeline { created_at: stored.created_at, ..sent.clone() }, now)))
                }
            },
            Delete(id) => {
                self.change(now).pipelines.retain(|_, pipeline| pipeline.id != *id);
                Ok(None)
            }
        }
    }

    pub(super) fn batch(
        &mut self,
        request: &attributes::Request,
        ops: &[Op],
        now: Now,
    ) -> Answer<Option<RemoteCollector>> {
        let mut written = Vec::new();
        match request {
            attributes::Request::Get(id) => return Ok(self.stack.collectors.get(&**id).cloned()),
            attributes::Request::Replace(sent) => {
                // The client sees to it that the marks stay, and has a test of its own for that.
                let RemoteCollector { name, enabled, remote_attributes, .. } = sent.marked_as(self.writable(&sent.id)?);
                written.push(RemoteCollector { name, enabled, remote_attributes, ..self.writable(&sent.id)?.clone() });
            }
            attributes::Request::Bulk(ids) => {
                for id in ids {
                    written.push(after_operations(self.writable(id)?, ops)?);
                }
            }
        }
        self.change(now).collectors.extend(written.into_iter().map(|collector| (collector.id.to_string(), collector)));
        Ok(None)
    }

    fn writable(&self, id: &Text) -> Answer<&RemoteCollector> {
        if self.jammed == Some(id) {
            return Err(error(400, "failed_precondition"));
        }
        self.stack.collectors.get(&**id).ok_or_else(|| error(404, "not_found"))
    }
}

fn after_operations(collector: &RemoteCollector, ops: &[Op]) -> Answer<RemoteCollector> {
    let mut attributes = collector.remote_attributes.to_map();
    for op in ops {
        let before = match op.value() {
            Some(value) => attributes.insert(op.key().to_string(), value.to_string()),
            None => attributes.remove(&**op.key()),
        };
        if before.is_some() == matches!(op, Op::Add(..)) {
            return Err(error(400, "invalid_argument"));
        }
    }
    Ok(RemoteCollector { remote_attributes: attributes.iter().collect(), ..collector.clone() })
}
