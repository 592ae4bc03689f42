//! The process's Prometheus metrics.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text::encode},
    metrics::{
        counter::{ConstCounter, Counter},
        family::{Family, MetricConstructor},
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
    registry::{Metric, Registry},
};

/// Every metric of the process.
#[derive(Clone, Debug)]
pub struct Metrics(Arc<Mutex<Registry>>);

/// Metrics of one name, told apart by `N` labels.
#[derive(Clone, Debug)]
pub struct Labelled<M, const N: usize> {
    names: [&'static str; N],
    family: Family<Vec<(&'static str, String)>, M, Maker<M>>,
}

/// Counters with `N` labels.
pub type Counters<const N: usize> = Labelled<Counter, N>;
/// Gauges with `N` labels.
pub type Gauges<const N: usize> = Labelled<Gauge, N>;
/// Histograms with `N` labels.
pub type Histograms<const N: usize> = Labelled<Histogram, N>;

#[derive(Clone, Debug)]
struct Maker<M>(fn(&[f64]) -> M, &'static [f64]);

impl<M> MetricConstructor<M> for Maker<M> {
    fn new_metric(&self) -> M {
        self.0(self.1)
    }
}

impl<M: Clone, const N: usize> Labelled<M, N> {
    fn labels(&self, values: [&str; N]) -> Vec<(&'static str, String)> {
        self.names.into_iter().zip(values.map(String::from)).collect()
    }

    /// The metric with these label values.
    pub fn with(&self, values: [&str; N]) -> M {
        self.family.get_or_create_owned(&self.labels(values))
    }

    /// Stops reporting the metric with these label values.
    pub fn remove(&self, values: [&str; N]) {
        self.family.remove(&self.labels(values));
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Process));
        Self(Arc::new(Mutex::new(registry)))
    }
}

impl Metrics {
    /// Registers one metric without labels, and hands it back.
    pub fn add<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).register(name, help, metric.clone());
        metric
    }

    /// Registers counters. `_total` is added to the name.
    pub fn counters<const N: usize>(&self, name: &str, help: &str, names: [&'static str; N]) -> Counters<N> {
        Labelled {
            names,
            family: self.add(name, help, Family::new_with_constructor(Maker(|_| Counter::default(), &[]))),
        }
    }

    /// Registers gauges.
    pub fn gauges<const N: usize>(&self, name: &str, help: &str, names: [&'static str; N]) -> Gauges<N> {
        Labelled { names, family: self.add(name, help, Family::new_with_constructor(Maker(|_| Gauge::default(), &[]))) }
    }

    /// Registers histograms.
    pub fn histograms<const N: usize>(
        &self,
        name: &str,
        help: &str,
        names: [&'static str; N],
        buckets: &'static [f64],
    ) -> Histograms<N> {
        let maker = Maker(|buckets| Histogram::new(buckets.iter().copied()), buckets);
        Labelled { names, family: self.add(name, help, Family::new_with_constructor(maker)) }
    }

    /// Everything, as OpenMetrics text.
    pub fn render(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &self.0.lock().unwrap_or_else(PoisonError::into_inner)).map(|()| text)
    }
}

#[derive(Debug)]
struct Process;

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Ok(stat) = procfs::process::Process::myself().and_then(|process| process.stat()) else { return Ok(()) };
        let cpu = ConstCounter::new((stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64);
        cpu.encode(encoder.encode_descriptor("process_cpu_seconds", "CPU time used.", None, cpu.metric_type())?)?;
        let memory = ConstGauge::new((stat.rss * procfs::page_size()) as i64);
        let name = "process_resident_memory_bytes";
        memory.encode(encoder.encode_descriptor(name, "Resident memory.", None, memory.metric_type())?)
    }
}
