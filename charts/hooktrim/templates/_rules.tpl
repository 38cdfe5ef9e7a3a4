{{/* The rules file's text. */}}
{{- define "hooktrim.rulesFile" -}}
{{- with .Values.trim.config }}{{ ternary . (toYaml .) (kindIs "string" .) }}{{ end -}}
{{- end -}}

{{/*
Fails on rules that hooktrim would refuse. Running pods would keep their last good rules, and only
the next pod to start would fail. values.schema.json cannot do this, since the rules may be text.
*/}}
{{- define "hooktrim.checkRules" -}}
{{- $file := include "hooktrim.rulesFile" . | fromYaml -}}
{{- with $file.Error }}{{ fail (printf "trim.config: %s" .) }}{{ end -}}
{{- if ne (toString $file.version) "1" }}{{ fail "trim.config needs `version: 1`" }}{{ end -}}
{{- include "hooktrim.checkKeys" (list "trim.config" $file (list "version" "rules")) -}}
{{- include "hooktrim.checkKind" (list "trim.config.rules" $file.rules "slice" "a list") -}}
{{- range $index, $rule := $file.rules -}}
  {{- $at := printf "trim.config.rules[%d]" $index -}}
  {{- include "hooktrim.checkKeys" (list $at $rule (list "match" "managedFields" "drop" "keep" "protect" "reuse")) -}}
  {{- $rule = default dict $rule -}}
  {{- if not (has $rule.managedFields (list nil "auto" "drop" "owners" "keep")) -}}
    {{- fail (printf "%s.managedFields must be auto, drop, owners or keep" $at) -}}
  {{- end -}}
  {{- range $key := list "drop" "keep" "protect" -}}
    {{- include "hooktrim.checkItems" (list $at $rule $key "^((/([^/~]|~[01])*){0,63}/([^/~]|~[01])+|last-applied|status)$" "a JSON Pointer, last-applied or status") -}}
  {{- end -}}
  {{- if hasKey $rule "reuse" -}}
    {{- include "hooktrim.checkReuse" (list (printf "%s.reuse" $at) $rule.reuse $.Values) -}}
  {{- end -}}

  {{- $at = printf "%s.match" $at -}}
  {{- include "hooktrim.checkKeys" (list $at $rule.match (list "paths" "groups" "kinds" "operations")) -}}
  {{- $match := default dict $rule.match -}}
  {{- include "hooktrim.checkItems" (list $at $match "paths" "^(/|\\*$)" "a URL path, which starts with /") -}}
  {{- include "hooktrim.checkItems" (list $at $match "groups" "^[^/]*$" "a group: leave out the version") -}}
  {{- include "hooktrim.checkItems" (list $at $match "kinds" "" "a kind") -}}
  {{- include "hooktrim.checkItems" (list $at $match "operations" "^(CREATE|UPDATE|DELETE|CONNECT|\\*)$" "CREATE, UPDATE, DELETE or CONNECT") -}}
  {{- if has "core" (default list $match.groups) }}{{ fail (printf "%s.groups: write \"\" for the core group" $at) }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* Takes a place, its duration, and the chart's values. */}}
{{- define "hooktrim.checkReuse" -}}
{{- $at := index . 0 }}{{ $duration := toString (index . 1) }}{{ $values := index . 2 -}}
{{- if not (regexMatch "^(0|[0-9]{1,4}ms|([1-5]?[0-9]|60)s|1m)$" $duration) -}}
  {{- fail (printf "%s must be a minute at most, written like 500ms, 10s or 1m" $at) -}}
{{- end -}}
{{- if and (regexMatch "[1-9]" $duration) (ne $values.webhook.sideEffects "None") (not $values.observe) (not $values.allowSideEffects) -}}
  {{- fail (printf "%s skips calls to the webhook, which declares side effects: read what is lost in docs/reuse.md, and set allowSideEffects=true to go ahead" $at) -}}
{{- end -}}
{{- end -}}

{{/* Takes a place, its value, Go's name for the kind that it must be unless null, and the user's. */}}
{{- define "hooktrim.checkKind" -}}
{{- if not (has (kindOf (index . 1)) (list "invalid" (index . 2))) -}}
  {{- fail (printf "%s must be %s" (index . 0) (index . 3)) -}}
{{- end -}}
{{- end -}}

{{/* Takes a place, its map, and the keys that it may have. */}}
{{- define "hooktrim.checkKeys" -}}
{{- $at := index . 0 }}{{ $map := index . 1 }}{{ $known := index . 2 -}}
{{- include "hooktrim.checkKind" (list $at $map "map" "a map") -}}
{{- range $key, $_ := $map -}}
  {{- if not (has $key $known) -}}
    {{- fail (printf "%s has the unknown key %q: expected one of %s" $at $key (join ", " $known)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes a place, its map, the key of a list there, a pattern for the items, and that in words. */}}
{{- define "hooktrim.checkItems" -}}
{{- $at := printf "%s.%s" (index . 0) (index . 2) }}{{ $items := index (index . 1) (index . 2) -}}
{{- $pattern := index . 3 }}{{ $expected := index . 4 -}}
{{- include "hooktrim.checkKind" (list $at $items "slice" "a list") -}}
{{- range $item := $items -}}
  {{- if not (and (kindIs "string" $item) (regexMatch $pattern (toString $item))) -}}
    {{- fail (printf "%s: %s is not %s" $at (toJson $item) $expected) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
