# Alloy on every node, a gateway, and mutual TLS between them. It needs controllers.mesh.enabled.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Mesh
metadata:
  name: main
spec:
  installNamespace: telemetry
  watchNamespaces: [shop]
  # In the install namespace, with base-url, username and password: a read-only token.
  credentialsSecret: collector-credentials
  mtls:
    enabled: true
  attributes:
    env: prod
  gateway:
    replicas: 3
    resources:
      requests: {cpu: 1, memory: 512Mi}
---
# The gateway hands everything to this port. Where it goes from there is up to a Pipeline.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: mesh-export
spec:
  name: mesh_export
  matchers: ['env="prod"', 'mesh="main"', 'mesh_role="gateway"']
  contents: |
    otelcol.receiver.otlp "mesh" {
      grpc {
        endpoint = "127.0.0.1:14317"
      }

      output {
        metrics = [otelcol.exporter.otlphttp.backend.input]
        logs    = [otelcol.exporter.otlphttp.backend.input]
        traces  = [otelcol.exporter.otlphttp.backend.input]
      }
    }

    otelcol.exporter.otlphttp "backend" {
      client {
        endpoint = "https://otlp.example.com/otlp"
      }
    }
