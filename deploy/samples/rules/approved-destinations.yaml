# Telemetry goes to our own endpoints only. A URL that is computed on the collector is refused too.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: AdmissionRule
metadata:
  name: approved-destinations
spec:
  kinds: [Pipeline]
  validations:
    - expression: >-
        blocks.filter(b, b.name in ["prometheus.remote_write", "loki.write"]).all(b,
        b.blocks.filter(e, e.name == "endpoint").all(e,
        e.attributes.url != null && e.attributes.url.matches(r"^https://[a-z0-9.-]+\.example\.com/")))
      message: telemetry may be sent only to https://*.example.com
