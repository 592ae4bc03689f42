# Each change goes to 1% of the collectors, then to 20% of those in Europe, and after an approval to all.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: self-metrics
spec:
  name: self_metrics
  matchers: ['env="prod"']
  rollout:
    steps:
      - {percent: 1, hold: 5m}
      - {percent: 20, matchers: ['region="eu"'], hold: 15m, approval: true}
    checks:
      - name: samples-flow
        prometheus:
          url: https://prometheus.example.com
          secretRef: {name: reader}
          query: sum(rate(prometheus_remote_storage_samples_total{collector_id=~"$canaries"}[5m])) > 0
  contents: |
    prometheus.exporter.self "alloy" { }

    prometheus.scrape "alloy" {
      targets    = prometheus.exporter.self.alloy.targets
      forward_to = [prometheus.remote_write.cloud.receiver]
    }

    prometheus.remote_write "cloud" {
      external_labels = { collector_id = argument.attributes.value["collector.ID"] }

      endpoint {
        url = "https://prometheus.example.com/api/prom/push"
      }
    }
