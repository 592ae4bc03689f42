# An argument is misspelt.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  contents: |
    prometheus.scrape "shop" {
      targets          = [{"__address__" = "shop.example.com:9100"}]
      scrape_intervall = "30s"
      forward_to       = []
    }
