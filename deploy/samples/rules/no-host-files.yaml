# Whoever can write a pipeline could otherwise read any file on a host, or run code from elsewhere.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: AdmissionRule
metadata:
  name: no-host-files
spec:
  kinds: [Pipeline]
  validations:
    - expression: '!blocks.exists(b, b.name == "local.file")'
      message: pipelines may not read files on the host
    - expression: '!blocks.exists(b, b.name.startsWith("import."))'
      message: pipelines may not import modules, because admission cannot see what they hold
