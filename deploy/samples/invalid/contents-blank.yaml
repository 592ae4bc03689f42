# Refused by contents-blank: there is only white space.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  contents: " "
