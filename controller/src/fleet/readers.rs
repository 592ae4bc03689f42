//! Which attributes pipelines read together. A collector may get its keys one by one only where none does.

use std::collections::BTreeSet;

use fleet_shared::{
    alloy::Interface,
    attributes::{RESERVED_PREFIX, is_mark},
    matchers::Matcher,
};

use super::{Op, RemotePipeline};
use crate::interned::Text;

/// The attributes on which it depends whether a collector gets one pipeline, and what that then does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reads {
    Keys(BTreeSet<Text>),
    /// Its text does not show which.
    Any,
}

impl Reads {
    /// `None` if it reads at most one key that we could write, and so can see no change half made.
    pub(crate) fn of(pipeline: &RemotePipeline) -> Option<Self> {
        let mut keys = BTreeSet::new();
        for text in &pipeline.matchers {
            let Ok(matcher) = text.parse::<Matcher>() else { return Some(Self::Any) };
            keys.insert(Text::from(matcher.name()));
        }
        if Interface::may_read(&pipeline.contents) {
            let Some(interface) = Interface::of(&pipeline.contents) else { return Some(Self::Any) };
            for injection in interface.injections {
                let Some(key) = injection.key else { return Some(Self::Any) };
                keys.insert(key.as_str().into());
            }
        }
        keys.retain(|key| !key.starts_with(RESERVED_PREFIX) && !is_mark(key));
        (keys.len() > 1).then_some(Self::Keys(keys))
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        match self {
            Self::Keys(keys) => keys.contains(key),
            Self::Any => true,
        }
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        match other {
            Self::Keys(keys) => keys.iter().all(|key| self.has(key)),
            Self::Any => *self == Self::Any,
        }
    }
}

/// What all pipelines read: those in Fleet, and those that objects ask for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Readers {
    /// Counts their changes, so that an answer about earlier ones is known for that.
    pub(crate) revision: u64,
    pub(crate) all: BTreeSet<Reads>,
}

/// What the attributes' core says to some readers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Consent {
    pub(crate) revision: u64,
    /// Those that could see a collector which is half written. The others may go to Fleet.
    pub(crate) withheld: BTreeSet<Reads>,
}

impl Readers {
    /// Divides operations into the parts that may be sent apart, in any order.
    pub(crate) fn parts(&self, ops: &[Op]) -> Vec<Vec<usize>> {
        let mut parts: Vec<Vec<usize>> = (0..ops.len()).map(|place| vec![place]).collect();
        let mut tie = |is_tied: &dyn Fn(&Op) -> bool| {
            let tied = parts.extract_if(.., |part| part.iter().any(|place| is_tied(&ops[*place])));
            let mut joined: Vec<usize> = tied.flatten().collect();
            joined.sort_unstable();
            parts.extend((!joined.is_empty()).then_some(joined));
        };
        for reads in &self.all {
            tie(&|op| reads.has(op.key()));
        }
        // An addition may fit under Fleet's cap only because of a removal.
        if ops.iter().any(|op| matches!(op, Op::Remove(_))) && ops.iter().any(|op| matches!(op, Op::Add(..))) {
            tie(&|op| !matches!(op, Op::Replace(..)));
        }
        parts.sort();
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reads(matchers: &[&str], contents: &str) -> Option<Reads> {
        let matchers = matchers.iter().map(ToString::to_string).collect();
        Reads::of(&RemotePipeline { matchers, contents: contents.into(), ..Default::default() })
    }

    fn keys(names: &[&str]) -> Reads {
        Reads::Keys(names.iter().map(|name| (*name).into()).collect())
    }

    #[test]
    fn a_pipeline_reads_its_matchers_and_what_is_injected() {
        assert_eq!(reads(&["collector.os=linux", "env=prod", "env!=x"], "argument \"a\" { }"), None);
        assert_eq!(reads(&["env=prod", "rack=~r.*"], ""), Some(keys(&["env", "rack"])));
        assert_eq!(
            reads(&["env=prod"], r#"a { b = argument.attributes.value["rack"] }"#),
            Some(keys(&["env", "rack"]))
        );
        for unclear in
            ["argument.attributes.value", "argument . attributes.value[key]", r#"argument.attributes.value["a" + b]"#]
        {
            assert_eq!(reads(&[], &format!("a {{ b = {unclear} }}")), Some(Reads::Any), "{unclear}");
        }
    }

    #[test]
    fn keys_go_together_if_a_chain_of_pipelines_reads_them_or_the_cap_needs_it() {
        let parts = |all: Vec<Reads>, ops: &[Op]| Readers { revision: 0, all: all.into_iter().collect() }.parts(ops);
        let ops = ["a", "b", "c", "d"].map(|key| Op::Add(key.into(), "v".into()));

        assert_eq!(parts(vec![keys(&["a", "env"]), keys(&["b", "env"])], &ops), [[0], [1], [2], [3]]);
        assert_eq!(parts(vec![keys(&["a", "b"]), keys(&["b", "d"])], &ops), [vec![0, 1, 3], vec![2]]);
        assert_eq!(parts(vec![Reads::Any], &ops), [[0, 1, 2, 3]]);
        let swap = [Op::Remove("x".into()), Op::Replace("y".into(), "v".into()), ops[0].clone()];
        assert_eq!(parts(Vec::new(), &swap), [vec![0, 2], vec![1]]);
    }
}
