# Host metrics from every Linux collector in production.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: node-metrics
spec:
  # The name in Fleet must be an Alloy identifier, which a Kubernetes name often is not.
  name: node_metrics
  matchers:
    - collector.os="linux"
    - env="prod"
  contents: |
    prometheus.exporter.unix "host" { }

    prometheus.scrape "host" {
      targets    = prometheus.exporter.unix.host.targets
      forward_to = [prometheus.remote_write.cloud.receiver]
    }

    prometheus.remote_write "cloud" {
      endpoint {
        url = "https://prometheus.example.com/api/prom/push"

        basic_auth {
          username = "12345"
          password = sys.env("GCLOUD_RW_API_KEY")
        }
      }
    }
