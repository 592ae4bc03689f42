# Refused by rule-kinds: such a rule could not be repaired.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: AdmissionRule
metadata:
  name: example
spec:
  kinds: [AdmissionRule]
  validations:
    - expression: "false"
