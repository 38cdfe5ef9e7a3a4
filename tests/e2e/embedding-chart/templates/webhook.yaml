apiVersion: v1
kind: Service
metadata:
  name: labeler
spec:
  selector: {app: labeler}
  ports:
    - {port: {{ .Values.servicePort }}, targetPort: hooktrim}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: labeler
spec:
  selector:
    matchLabels: {app: labeler}
  template:
    metadata:
      labels: {app: labeler}
    spec:
      containers:
        - name: labeler
          image: registry.example.com/labeler:1.0
          ports:
            - {name: origin, containerPort: {{ .Values.webhookPort }}}
          lifecycle:
            preStop: {sleep: {seconds: 15}}
          volumeMounts:
            - {name: cert, mountPath: /certs}
        {{- include "hooktrim.sidecar" (dict "chart" .Subcharts.hooktrim "webhookPort" .Values.webhookPort "tlsVolume" "cert") | nindent 8 }}
      volumes:
        - name: cert
          secret: {secretName: labeler-tls}
        {{- include "hooktrim.volumes" .Subcharts.hooktrim | nindent 8 }}
