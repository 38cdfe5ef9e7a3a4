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
      relabelings:
        # The alerts and the dashboard group by namespace and job, and the operator gives all of these pods one job.
        # Name it after the pod's workload instead, less the hash in a ReplicaSet's name.
        - sourceLabels: [__meta_kubernetes_pod_controller_kind, __meta_kubernetes_pod_controller_name]
          regex: ReplicaSet;(.+)-[^-]+|[^;]+;(.+)
          replacement: $1$2
          targetLabel: job
