{{- if and .Values.standalone .Values.tls.certManager.enabled }}
{{- if .Values.tls.existingSecret }}
{{- fail "set only one of tls.existingSecret and tls.certManager.enabled" }}
{{- end }}
{{- $name := include "hooktrim.fullname" . }}
{{- $key := merge dict (default dict .Values.tls.certManager.privateKey) (dict "algorithm" "ECDSA") }}
{{- $sizes := get (dict "ECDSA" (list 256 384 521) "RSA" (list 2048 3072 4096 8192) "Ed25519" list) $key.algorithm }}
{{- if and $key.size (not (has (int $key.size) $sizes)) }}
{{- fail (printf "hooktrim cannot serve %s keys of %d bits: change tls.certManager.privateKey.size" $key.algorithm (int $key.size)) }}
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "hooktrim.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "hooktrim.tlsSecret" . | quote }}
  {{- with .Values.tls.certManager.commonName }}
  commonName: {{ quote . }}
  {{- end }}
  dnsNames:
    - {{ include "hooktrim.serviceHost" . | quote }}
  privateKey:
    {{- toYaml $key | nindent 4 }}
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
