{{- $this := dict "root" . "component" "monitoring" "labels" .Values.monitoring.labels }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "shardq.metadata" $this | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "shardq.selector" (dict "root" $ "component" "nodes") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .interval }}
      scheme: {{ include "shardq.scheme" $ }}
      {{- with $.Values.tls.secret }}
      tlsConfig:
        serverName: {{ include "shardq.host" $ }}
        ca: {secret: {name: {{ quote . }}, key: ca.crt}}
      {{- end }}
      {{- with .keySecret }}
      basicAuth:
        username: {name: {{ quote . }}, key: username}
        password: {name: {{ quote . }}, key: password}
      {{- end }}
      relabelings:
        # The alerts take one job to be one cluster, and its name to begin with "shardq".
        - action: replace
          targetLabel: job
          replacement: shardq/{{ $.Release.Namespace }}/{{ $.Release.Name }}
        # A pod's address changes at each restart, and its name is the node's id.
        - action: replace
          targetLabel: instance
          sourceLabels: [__meta_kubernetes_pod_name]
{{- end }}
{{- end }}
{{- if .Values.monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "shardq.metadata" $this | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "shardq.metadata" (dict "root" $ "component" "monitoring" "suffix" "dashboard" "labels" .labels) | nindent 2 }}
data:
  shardq.json: {{ $.Files.Get "files/grafana.json" | toJson }}
{{- end }}
{{- end }}
