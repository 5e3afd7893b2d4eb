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

{{- if .Values.mirror.enabled }}
{{- if not (or .Values.mirror.source.servers .Values.mirror.target.servers) }}
{{- fail "a mirror needs another site; set mirror.source.servers or mirror.target.servers" }}
{{- end }}
{{- range $role, $site := pick .Values.mirror "source" "target" }}
{{- if and (not $site.servers) $auth.secret (not $site.keySecret) }}
{{- fail (printf "this release is the mirror's %s, and has access keys; set mirror.%s.keySecret" $role $role) }}
{{- end }}
{{- if and (not $site.servers) $.Values.tls.secret (not (or $site.tlsSecret $site.tls)) }}
{{- fail (printf "this release is the mirror's %s, and has TLS; set mirror.%s.tlsSecret" $role $role) }}
{{- end }}
{{- end }}
{{- range $name, $_ := .Values.mirror.settings }}
{{- if regexMatch "^(config|server|to|queue|(to-)?(access-key|access-key-file|tls|tls-ca))$" $name }}
{{- fail (printf "the chart sets --%s itself; use its own values in place of mirror.settings.%s" $name $name) }}
{{- end }}
{{- end }}
{{- end }}
