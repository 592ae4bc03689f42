# Every production collector gets these, with or without a Collector object. A tenant can set its own tier.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: ClusterAttributePolicy
metadata:
  name: production-defaults
spec:
  selector:
    matchers: ['env=~"prod|staging"']
  overridable: true
  attributes:
    tier: silver
---
# The site and the team of each host come from NetBox, and no tenant can override them.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: ClusterAttributeSync
metadata:
  name: netbox
spec:
  schedule: 15m
  selector:
    matchers: ['env="prod"']
  source:
    kind: HTTP
    secretRef: {name: netbox} # in the controller's namespace, with header-Authorization: Token ...
    http:
      url: https://netbox.example.com/api/dcim/devices/?limit=1000
      recordsPath: results
      paging: Body
  mapping:
    collectorIDField: name
    join: {attribute: hostname, ignoreCase: true, ignoreDomain: true}
    nestedFields: true
    attributeFields:
      site: site.slug
      team: tenant.slug
