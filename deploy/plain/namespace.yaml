apiVersion: v1
kind: Namespace
metadata:
  name: fleet-management-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
