{{- $this := dict "root" . "component" "node" }}
{{- $name := include "shardq.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "shardq.metadata" $this | nindent 2 }}
automountServiceAccountToken: false
{{- if .Values.zones.label }}
{{- $role := printf "%s:%s:find-zone" .Release.Namespace $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role | quote }}
  labels: {{- include "shardq.labels" $this | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role | quote }}
  labels: {{- include "shardq.labels" $this | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
