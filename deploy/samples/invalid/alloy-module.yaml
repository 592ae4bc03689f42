# Refused by alloy-module: a pipeline runs as a module, which cannot configure logging.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  contents: |
    logging {
      level = "debug"
    }
