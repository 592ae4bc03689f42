# Teaches Argo CD to read our conditions:
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd/health.yaml
# If argocd-cm has resource.customizations already, add this entry to it by hand.
data:
  resource.customizations: |
    "fleetmanagement.grafana.com/*":
      health.lua: |
        if obj.kind == "AdmissionRule" then
          return {status = "Healthy"}
        end
        if obj.spec.paused then
          return {status = "Suspended", message = "spec.paused is set"}
        end
        -- A collector that has not registered, or a policy that matches none yet, needs nobody's attention.
        local by_reason = {
          NotRegistered = "Healthy", NoMatch = "Healthy", Applying = "Progressing", Installing = "Progressing", Frozen = "Suspended",
          RollingOut = "Progressing", AwaitingApproval = "Suspended"
        }
        for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
          if condition.type == "Ready" and condition.observedGeneration == obj.metadata.generation then
            local status = condition.status == "True" and "Healthy" or by_reason[condition.reason] or "Degraded"
            return {status = status, message = condition.message}
          end
        end
        return {status = "Progressing", message = "waiting for the controller"}
