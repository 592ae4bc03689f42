# No change reaches all of production at once.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: AdmissionRule
metadata:
  name: require-rollout
spec:
  kinds: [Pipeline]
  namespaceSelector:
    matchLabels: {environment: production}
  validations:
    - expression: has(object.spec.rollout) && object.spec.rollout.steps[0].percent <= 5
      message: in production, set spec.rollout with a first step of at most 5%
