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
      annotations:
        hooktrim/undo: |-
          {"v":1,"undo":[
          ["prune","/metadata/annotations"],
          ["prune","/spec/containers/name=labeler/lifecycle"],
          ["remove","/spec/containers/name=hooktrim"],
          ["remove","/spec/containers/name=labeler/lifecycle/preStop"],
          ["remove","/spec/terminationGracePeriodSeconds"],
          ["remove","/spec/volumes/name=hooktrim-tls"],
          ["set","/spec/containers/name=labeler/ports/name=hooktrim-origin/name","https"]]}
    spec:
      containers:
        - name: labeler
          image: "registry.example.com/labeler:1.0"
          args:
            - --port=9443  # must match containerPort
            - --cert-dir=/certs

          ports:
            - name: hooktrim-origin
              containerPort: 9443
          volumeMounts:
            - {name: certs, mountPath: /certs}
          lifecycle:
            preStop:
              sleep:
                seconds: 8
        - name: hooktrim
          image: registry.example.com/hooktrim:0.2.0
          workingDir: /etc/hooktrim
          args:
          - serve
          - --listen=0.0.0.0:7443
          - --admin-listen=0.0.0.0:7080
          - --tls-dir=tls
          - --upstream=https://127.0.0.1:9443
          - --drain-delay=5s
          - --reuse=10s
          - --managed-fields=owners
          ports:
          - containerPort: 7443
            name: https
            protocol: TCP
          - containerPort: 7080
            name: hooktrim-admin
            protocol: TCP
          readinessProbe:
            httpGet:
              path: /readyz
              port: hooktrim-admin
            periodSeconds: 2
          livenessProbe:
            httpGet:
              path: /livez
              port: hooktrim-admin
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
          - mountPath: /etc/hooktrim/tls
            name: hooktrim-tls
            readOnly: true
      volumes:
        - name: certs
          secret:
            secretName: labeler-tls
        - name: hooktrim-tls
          secret:
            items:
            - key: tls.crt
              path: tls.crt
            - key: tls.key
              path: tls.key
            - key: server-cert.pem
              path: server-cert.pem
            - key: server-key.pem
              path: server-key.pem
            - key: cert.pem
              path: cert.pem
            - key: key.pem
              path: key.pem
            - key: cert
              path: cert
            - key: key
              path: key
            - key: serverCert.pem
              path: serverCert.pem
            - key: serverKey.pem
              path: serverKey.pem
            - key: server.crt
              path: server.crt
            - key: server.key
              path: server.key
            optional: true
            secretName: labeler-tls
      terminationGracePeriodSeconds: 38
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
