{{- if and .Values.standalone .Values.tls.certManager.enabled }}
{{- if .Values.tls.existingSecret }}
{{- fail "set only one of tls.existingSecret and tls.certManager.enabled" }}
{{- end }}
{{- $name := include "hooktrim.fullname" . }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "hooktrim.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "hooktrim.tlsSecret" . | quote }}
  dnsNames:
    - {{ include "hooktrim.serviceHost" . | quote }}
  privateKey:
    algorithm: ECDSA
  issuerRef:
    {{- .Values.tls.certManager.issuerRef | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) | toYaml | nindent 4 }}
{{- if not .Values.tls.certManager.issuerRef }}
---
# A self-signed serving certificate would change the caBundle at each renewal, up to a minute before
# the pods see the new files. A CA in between keeps the bundle the same.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-ca
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "hooktrim.labels" . | nindent 4 }}
spec:
  ca:
    secretName: {{ $name }}-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "hooktrim.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: hooktrim CA
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    kind: Issuer
    name: {{ $name }}-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-self-signed
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "hooktrim.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
