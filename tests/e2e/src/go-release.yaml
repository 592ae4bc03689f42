# What an upgrade cannot change freely in a release of the Go operator's chart: names, the selector and role references.
apiVersion: v1
kind: ServiceAccount
metadata: {name: fleet-management-operator}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: fleet-management-operator}
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: fleet-management-operator
      app.kubernetes.io/instance: fleet-management-operator
      control-plane: controller-manager
  template:
    metadata: {labels: *labels}
    spec:
      containers:
        - name: manager
          image: go-operator
          command: [/manager]
          ports: [{name: health, containerPort: 8081}, {name: webhook, containerPort: 9443}]
          env:
            - name: FLEET_MANAGEMENT_PASSWORD
              valueFrom:
                secretKeyRef: {name: fleet-management-operator-credentials, key: password}
          volumeMounts: [{name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs}]
      volumes: [{name: cert, secret: {secretName: fleet-management-operator-webhook-certs}}]
---
apiVersion: v1
kind: Service
metadata: {name: fleet-management-operator-metrics}
spec:
  selector: {control-plane: controller-manager}
  ports: [{name: http, port: 8080, targetPort: metrics}]
---
apiVersion: v1
kind: Service
metadata: {name: fleet-management-operator-webhook}
spec:
  selector: {control-plane: controller-manager}
  ports: [{name: webhook, port: 443, targetPort: webhook}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fleet-management-operator-manager-rolebinding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleet-management-operator-manager-role}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: fleet-management-operator-leader-election-rolebinding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleet-management-operator-leader-election-role}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: fleet-management-operator-webhook}
spec:
  dnsNames: [fleet-management-operator-webhook.fleet-system.svc]
  secretName: fleet-management-operator-webhook-certs
  issuerRef: {kind: ClusterIssuer, name: selfsigned-issuer}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: fleet-management-operator-validating-webhook
  annotations: {cert-manager.io/inject-ca-from: fleet-system/fleet-management-operator-webhook}
webhooks:
  - name: vpipelinediscovery.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: fleet-system, name: fleet-management-operator-webhook}
    rules:
      - {apiGroups: [fleetmanagement.grafana.com], apiVersions: [v1alpha1], resources: [pipelinediscoveries], operations: [CREATE]}
