# No pipeline reaches every environment by accident.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: AdmissionRule
metadata:
  name: require-environment
spec:
  kinds: [Pipeline]
  validations:
    - expression: matchers.exists(m, m.name == "env" && m.op == "=")
      message: say which environment this pipeline is for, as in env="prod"
