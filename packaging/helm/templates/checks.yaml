{{- /* Refuses values that the schema allows, but with which the release could not work. */ -}}
{{- $auth := .Values.auth }}
{{- if eq (empty $auth.secret) (not $auth.allowAnonymous) }}
{{- fail "set either auth.secret, to a Secret with access keys, or auth.allowAnonymous=true, to admit anyone" }}
{{- end }}

{{- $replicas := int (.Values.settings.replicas | default 3) }}
{{- if lt (int .Values.nodes) $replicas }}
{{- fail (printf "a cluster with %d replicas needs as many nodes; raise nodes, or lower settings.replicas" $replicas) }}
{{- end }}

{{- range $name, $_ := .Values.settings }}
{{- if regexMatch "^(config|data|listen|http|advertise|node-id|zone|auth-file|allow-anonymous|(kafka|tls|etcd)(-(advertise|ca|cert|key|user|password|password-file))?)$" $name }}
{{- fail (printf "the chart sets --%s itself; use its own values in place of settings.%s" $name $name) }}
{{- end }}
{{- end }}

{{- with .Values.etcd.external }}
{{- if and (not .endpoints) (or .tlsSecret .userSecret) }}
{{- fail "etcd.external has a Secret but no endpoints" }}
{{- end }}
{{- if and .clientCertificate (not .tlsSecret) }}
{{- fail "etcd.external.clientCertificate needs etcd.external.tlsSecret" }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.serviceMonitor }}
{{- if and .enabled $auth.secret (not (and .keySecret $.Values.tls.secret)) }}
{{- fail "with access keys, Prometheus needs monitoring.serviceMonitor.keySecret, and tls.secret to send it over" }}
{{- end }}
{{- end }}
