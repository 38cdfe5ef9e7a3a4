{{- define "hooktrim.name" -}}
{{- default "hooktrim" .Values.nameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "hooktrim.fullname" -}}
{{- $name := include "hooktrim.name" . -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- default $joined .Values.fullnameOverride | replace "." "-" | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* The name that the API server expects in the certificate. */}}
{{- define "hooktrim.serviceHost" -}}
{{- include "hooktrim.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "hooktrim.selectorLabels" -}}
app.kubernetes.io/name: {{ include "hooktrim.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "hooktrim.labels" -}}
{{ include "hooktrim.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end -}}

{{/* Name, namespace and labels of an object that is named after the release. */}}
{{- define "hooktrim.metadata" -}}
name: {{ include "hooktrim.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "hooktrim.labels" . | nindent 2 }}
{{- end -}}

{{- define "hooktrim.image" -}}
{{- with .Values.image -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ default $.Chart.AppVersion .tag }}{{ end -}}
{{- end -}}
{{- end -}}

{{- define "hooktrim.tlsSecret" -}}
{{- default (printf "%s-tls" (include "hooktrim.fullname" .)) .Values.tls.existingSecret -}}
{{- end -}}

{{/*
The data of the generated Secret, as YAML: what the cluster already holds, or else a new pair.
It is kept in .Values, so that the Secret and the webhook configuration see the same CA.
*/}}
{{- define "hooktrim.generatedTLS" -}}
{{- if not (hasKey .Values.tls "generated") -}}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace (include "hooktrim.tlsSecret" .)).data | default dict -}}
  {{- if not (and (get $data "ca.crt") (get $data "tls.crt") (get $data "tls.key")) -}}
    {{- /* With a cluster, even an empty list has a kind. Helm itself needs the right to list these. */ -}}
    {{- if not (or .Values.tls.allowOffline (lookup "v1" "Secret" .Release.Namespace "")) -}}
      {{- fail "the chart cannot see the cluster, as under Argo CD or `helm template`, so each render would make a new CA and fail writes: set tls.certManager.enabled=true, or tls.existingSecret to a Secret of yours, or tls.allowOffline=true for a render that is applied once" -}}
    {{- end -}}
    {{- $ca := genCA "hooktrim CA" 3650 -}}
    {{- $pair := genSignedCert "hooktrim" nil (list (include "hooktrim.serviceHost" .)) 3650 $ca -}}
    {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) -}}
  {{- end -}}
  {{- $_ := set .Values.tls "generated" (pick $data "ca.crt" "tls.crt" "tls.key") -}}
{{- end -}}
{{- toYaml .Values.tls.generated -}}
{{- end -}}

{{/* The caBundle of the webhook configuration, in base64. Empty when cert-manager injects it. */}}
{{- define "hooktrim.caBundle" -}}
{{- if .Values.tls.caBundle -}}
  {{- b64enc .Values.tls.caBundle -}}
{{- else if .Values.tls.existingSecret -}}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace .Values.tls.existingSecret).data | default dict -}}
  {{- get $data "ca.crt" | required "set tls.caBundle: no ca.crt could be read from tls.existingSecret" -}}
{{- else if not .Values.tls.certManager.enabled -}}
  {{- get (include "hooktrim.generatedTLS" . | fromYaml) "ca.crt" -}}
{{- end -}}
{{- end -}}

{{/*
The Deployment's replicas, or nothing. Under an autoscaler it is the running number, since an upgrade
that drops the field sets it to 1. Only server-side apply can drop it, once the autoscaler owns it.
*/}}
{{- define "hooktrim.replicas" -}}
{{- if not .Values.autoscaling.enabled -}}
  {{- int .Values.replicas -}}
{{- else -}}
  {{- with lookup "apps/v1" "Deployment" .Release.Namespace (include "hooktrim.fullname" .) -}}
    {{- $applied := false }}{{ $scaled := false -}}
    {{- range .metadata.managedFields -}}
      {{- $applied = or $applied (eq .operation "Apply") -}}
      {{- $scaled = or $scaled (eq (toString .subresource) "scale") -}}
    {{- end -}}
    {{- if not (and $applied $scaled) }}{{ int .spec.replicas }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The namespaces that the webhook configuration must not select, as a JSON array. */}}
{{- define "hooktrim.excludedNamespaces" -}}
{{- $excluded := prepend .Values.webhook.excludeNamespaces .Release.Namespace -}}
{{- $host := splitList "." (urlParse .Values.upstream.url).hostname -}}
{{- if or (eq (len $host) 2) (and (gt (len $host) 2) (eq (index $host 2) "svc")) -}}
  {{- $excluded = append $excluded (index $host 1) -}}
{{- end -}}
{{- uniq $excluded | toJson -}}
{{- end -}}
