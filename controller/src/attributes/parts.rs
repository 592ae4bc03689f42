//! Finds the part of a change that many collectors have in common, where sending those takes fewer calls.

use std::{
    collections::HashMap,
    mem::{Discriminant, discriminant},
    sync::Arc,
};

use super::queue::Job;
use crate::{
    fleet::{Op, Readers},
    interned::Text,
};

/// The keys of a job, and what is done to each. Its parts depend on nothing else.
type Shape = Vec<(Discriminant<Op>, Text)>;

pub(super) struct Divider<'a> {
    readers: &'a Readers,
    known: HashMap<Shape, Vec<Vec<usize>>>,
}

impl<'a> Divider<'a> {
    pub(super) fn new(readers: &'a Readers) -> Self {
        Self { readers, known: HashMap::new() }
    }

    pub(super) fn parts(&mut self, job: &Job) -> Vec<Job> {
        if job.whole || job.ops.len() < 2 {
            return vec![job.clone()];
        }
        let shape = job.ops.iter().map(|op| (discriminant(op), op.key().clone())).collect();
        let places = self.known.entry(shape).or_insert_with(|| self.readers.parts(&job.ops));
        let part = |places: &Vec<usize>| Job {
            ops: places.iter().map(|place| job.ops[*place].clone()).collect(),
            whole: false,
            cohort: job.cohort,
        };
        places.iter().map(part).collect()
    }

    /// How many collectors need each part, if sending parts takes fewer calls than sending these groups whole.
    pub(super) fn if_cheaper<'j>(
        &mut self,
        groups: impl Iterator<Item = (&'j Arc<Job>, usize)>,
        limit: usize,
    ) -> Option<HashMap<Job, usize>> {
        let mut whole_calls = 0;
        let mut needs: HashMap<Job, usize> = HashMap::new();
        for (job, size) in groups.filter(|(job, _)| !job.whole) {
            whole_calls += size.div_ceil(limit);
            for part in self.parts(job) {
                *needs.entry(part).or_default() += size;
            }
        }
        let calls_in_parts: usize = needs.values().map(|size| size.div_ceil(limit)).sum();
        (calls_in_parts < whole_calls).then_some(needs)
    }
}

impl Job {
    /// What is left to do after `part`; `None` if nothing is.
    pub(crate) fn after(&self, part: &Self) -> Option<Self> {
        let ops: Vec<Op> = self.ops.iter().filter(|op| !part.ops.contains(op)).cloned().collect();
        (!ops.is_empty()).then_some(Self { ops, whole: self.whole, cohort: 0 })
    }
}
