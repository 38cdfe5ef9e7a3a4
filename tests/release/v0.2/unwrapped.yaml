# A made-up webhook. The odd layout is on purpose: it has to survive.
apiVersion: v1
kind: Service
metadata: {name: labeler, namespace: platform}
spec:
  selector: {app: labeler}   # the pods below
  ports:
  - port: 443
    targetPort: https
---
# The workload.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: labeler
  namespace: platform
spec:
  selector:
    matchLabels: {app: labeler}
  template:
    metadata:
      labels: {app: 'labeler'}
    spec:
      containers:
        - name: labeler
          image: "registry.example.com/labeler:1.0"
          args:
            - --port=9443  # must match containerPort
            - --cert-dir=/certs

          ports:
            - name: https
              containerPort: 9443
          volumeMounts:
            - {name: certs, mountPath: /certs}
      volumes:
        - name: certs
          secret:
            secretName: labeler-tls
      # The end of the pod.
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: labeler
webhooks:
- name: labeler.example.com
  admissionReviewVersions: [ v1 ]
  sideEffects: None
  timeoutSeconds: 3
  clientConfig:
    service: {name: labeler, namespace: platform, path: /label}
  rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
