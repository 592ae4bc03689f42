# Refused by alloy-syntax: the last item of the list has no comma.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  contents: |
    local.file_match "logs" {
      path_targets = [
        {__path__ = "/var/log/*.log"}
      ]
    }
