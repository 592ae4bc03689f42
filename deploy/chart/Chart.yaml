apiVersion: v2
name: fleet-management-operator
description: Keeps Grafana Fleet Management pipelines and collector attributes in step with Kubernetes objects
type: application
version: 0.2.0
appVersion: 0.1.0
kubeVersion: ">=1.23.0-0"
