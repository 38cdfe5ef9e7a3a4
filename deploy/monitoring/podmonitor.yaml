# Has the Prometheus operator scrape every hooktrim in the cluster: each pod with a port named hooktrim-admin.
# Leave the chart's podMonitor off if you use this one.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: hooktrim
spec:
  namespaceSelector:
    any: true
  selector: {}
  podMetricsEndpoints:
    - port: hooktrim-admin
