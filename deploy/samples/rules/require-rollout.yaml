# No change reaches all of production at once. A pipeline with export blocks cannot be rolled out, and is exempt.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: AdmissionRule
metadata:
  name: require-rollout
spec:
  kinds: [Pipeline]
  namespaceSelector:
    matchLabels: {environment: production}
  validations:
    - expression: >-
        blocks.exists(b, b.name == "export") ||
        (has(object.spec.rollout) && object.spec.rollout.steps[0].percent <= 5)
      message: in production, set spec.rollout with a first step of at most 5%
