//! Goes through every collector of the stack without keeping any, so that memory does not grow with the fleet.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::json;

use super::{Fleet, FleetError, RemoteCollector, budget::Turn, calls::Complaint};

/// Something that is worked out from collectors, one at a time.
pub(crate) trait Scan: Send + 'static {
    fn see(&mut self, collector: &RemoteCollector);
}

impl Fleet {
    /// Shows every collector to `scan`, in one call.
    pub(crate) async fn scan_collectors<S: Scan>(&self, turn: Turn, scan: S) -> Result<S, FleetError> {
        let procedure = "/collector.v1.CollectorService/ListCollectors";
        let (scan, has_list, complaint) = self.read_with(turn, procedure, &json!({}), Reply(scan)).await?;
        complaint.check(has_list)?;
        Ok(scan)
    }
}

struct Reply<S>(S);

impl<'de, S: Scan> DeserializeSeed<'de> for Reply<S> {
    /// The scan, whether the answer had a list, and what else it had.
    type Value = (S, bool, Complaint);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, S: Scan> Visitor<'de> for Reply<S> {
    type Value = (S, bool, Complaint);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut has_list = false;
        let mut others = serde_json::Map::new();
        while let Some(field) = map.next_key::<String>()? {
            if field == "collectors" {
                has_list = true;
                map.next_value_seed(List(&mut self.0))?;
            } else if map.next_value::<Option<IgnoredAny>>()?.is_some() {
                others.insert(field, true.into());
            }
        }
        let complaint = Complaint::deserialize(others).map_err(serde::de::Error::custom)?;
        Ok((self.0, has_list, complaint))
    }
}

struct List<'a, S>(&'a mut S);

impl<'de, S: Scan> DeserializeSeed<'de> for List<'_, S> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, S: Scan> Visitor<'de> for List<'_, S> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of collectors")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(collector) = items.next_element::<RemoteCollector>()? {
            self.0.see(&collector);
        }
        Ok(())
    }
}
