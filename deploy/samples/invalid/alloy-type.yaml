# Metrics are sent to a receiver of logs.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  contents: |
    prometheus.scrape "shop" {
      targets    = [{"__address__" = "shop.example.com:9100"}]
      forward_to = [loki.write.central.receiver]
    }

    loki.write "central" {
      endpoint {
        url = "https://logs.example.com/loki/api/v1/push"
      }
    }
