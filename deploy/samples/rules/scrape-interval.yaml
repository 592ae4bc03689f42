# Short intervals multiply the bill.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: AdmissionRule
metadata:
  name: scrape-interval
spec:
  kinds: [Pipeline]
  action: Warn
  validations:
    - expression: >-
        blocks.all(b, b.attributes.?scrape_interval.orValue(null) == null ||
        duration(b.attributes.scrape_interval) >= duration("15s"))
      messageExpression: '"pipeline " + object.metadata.name + " scrapes more often than every 15s"'
