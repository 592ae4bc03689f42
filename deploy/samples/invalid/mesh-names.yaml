# Refused by mesh-names: the install namespace is also watched.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Mesh
metadata:
  name: example
spec:
  installNamespace: collectors
  watchNamespaces: [collectors]
  credentialsSecret: collector-credentials
