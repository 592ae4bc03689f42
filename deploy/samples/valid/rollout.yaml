# Each change goes to 1% of the collectors, then to 20% of those in Europe, and after an approval to all.
# The check needs recent samples of this very pipeline from nine in ten canaries.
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
      - name: canaries-send
        prometheus:
          url: https://prometheus.example.com
          secretRef: {name: reader}
          query: >-
            count(count by (collector_id) (last_over_time(up{pipeline="$pipeline", collector_id=~"$canaries"}[2m])))
            >= 0.9 * $canary_count
  contents: |
    prometheus.exporter.self "alloy" { }

    prometheus.scrape "alloy" {
      targets    = prometheus.exporter.self.alloy.targets
      forward_to = [prometheus.remote_write.cloud.receiver]
    }

    prometheus.remote_write "cloud" {
      external_labels = {
        collector_id = argument.attributes.value["collector.ID"],
        pipeline     = "self_metrics",
      }

      endpoint {
        url = "https://prometheus.example.com/api/prom/push"
      }
    }
