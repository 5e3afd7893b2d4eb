{{- $this := dict "root" . "component" "node" }}
{{- $ports := dict "native" 7470 "http" 7471 }}
{{- if .Values.kafka.enabled }}{{ $_ := set $ports "kafka" 9092 }}{{ end -}}
# Clients begin here, at any node that is ready.
apiVersion: v1
kind: Service
metadata:
  {{- include "shardq.metadata" $this | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "shardq.selector" $this | nindent 4 }}
  ports:
    {{- range $name, $port := $ports }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
---
# This gives each node a name. Nodes must find each other before any of them can be ready.
apiVersion: v1
kind: Service
metadata:
  {{- include "shardq.metadata" (dict "root" . "component" "nodes" "suffix" "nodes") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "shardq.selector" $this | nindent 4 }}
  ports:
    {{- range $name, $port := $ports }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
