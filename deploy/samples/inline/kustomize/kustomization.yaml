apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [pipeline.yaml]
configMapGenerator:
  - name: contents
    files: [node.alloy]
    options:
      # The ConfigMap only carries the file, and is left out of the output.
      annotations: {config.kubernetes.io/local-config: "true"}
replacements:
  - source: {kind: ConfigMap, name: contents, fieldPath: "data.[node.alloy]"}
    targets:
      - select: {kind: Pipeline, name: node}
        fieldPaths: [spec.contents]
