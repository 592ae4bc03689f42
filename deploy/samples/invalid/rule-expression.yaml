# Refused by rule-expression: the function is called startsWith.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: AdmissionRule
metadata:
  name: example
spec:
  kinds: [Pipeline]
  validations:
    - expression: object.metadata.name.beginsWith("team")
