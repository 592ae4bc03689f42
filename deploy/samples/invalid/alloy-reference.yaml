# Refused by alloy-reference: the component is called cloud, not clod.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  contents: |
    prometheus.exporter.self "alloy" { }

    prometheus.scrape "alloy" {
      targets    = prometheus.exporter.self.alloy.targets
      forward_to = [prometheus.remote_write.clod.receiver]
    }

    prometheus.remote_write "cloud" {
      endpoint {
        url = "https://prometheus.example.com/api/prom/push"
      }
    }
