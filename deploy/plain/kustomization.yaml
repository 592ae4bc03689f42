# kubectl apply -k deploy/plain. It needs cert-manager, your own images, and the Secret
# fleet-management-credentials: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../chart/definitions
  - operator.yaml
  - ../../certs
images:
  - {name: fleet-controller, newName: fleet-controller}
  - {name: fleet-webhook, newName: fleet-webhook}
