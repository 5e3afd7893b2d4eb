{{/*
What the chart's workloads share. A helper for one workload takes a dict of `root`, the chart's
context; `component`, a word for the workload; and `values`, the workload's own part of the values.
*/}}

{{/* A StatefulSet's name may have 52 characters, and this leaves room for a suffix. */}}
{{- define "shardq.name" -}}
{{- $name := contains "shardq" .Release.Name | ternary .Release.Name (print .Release.Name "-shardq") -}}
{{- if gt (len $name) 45 -}}
{{- $name = printf "%s-%s" (trunc 38 $name) (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "shardq.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{/* The name of the Service for clients. */}}
{{- define "shardq.host" -}}
{{ include "shardq.name" . }}.{{ include "shardq.domain" . }}
{{- end }}

{{- define "shardq.scheme" -}}
{{ empty .Values.tls.secret | ternary "http" "https" }}
{{- end }}

{{- define "shardq.selector" -}}
app.kubernetes.io/name: shardq
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "shardq.labels" -}}
{{ include "shardq.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{/* An object's name, namespace and labels. The dict may add a `suffix` and more `labels`. */}}
{{- define "shardq.metadata" -}}
name: {{ include "shardq.name" .root }}{{ with .suffix }}-{{ . }}{{ end }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "shardq.labels" . | nindent 2 }}
  {{- with .labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- define "shardq.podMetadata" -}}
labels: {{- include "shardq.labels" . | nindent 2 }}
annotations: {{ toJson (.values.podAnnotations | default dict) }}
{{- end }}

{{/* The start of a pod's spec: its rights, and where it may run. */}}
{{- define "shardq.pod" -}}
automountServiceAccountToken: false
# shardq and etcd read settings from variables like those that Kubernetes would add for Services.
enableServiceLinks: false
securityContext: {{ toJson .root.Values.podSecurityContext }}
imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
{{- range $name, $value := pick .values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $name }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* Spreads a workload's pods over zones, and where it can over machines. */}}
{{- define "shardq.spread" -}}
{{- $selector := include "shardq.selector" . | fromYaml | toJson -}}
{{- $zones := .root.Values.zones -}}
topologySpreadConstraints:
  {{- if $zones.label }}
  - topologyKey: {{ $zones.label | quote }}
    maxSkew: 1
    whenUnsatisfiable: {{ $zones.whenUnsatisfiable }}
    labelSelector: {matchLabels: {{ $selector }}}
  {{- end }}
  {{- if ne $zones.label "kubernetes.io/hostname" }}
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {matchLabels: {{ $selector }}}
  {{- end }}
{{- end }}

{{/* The start of a container: its image, rights and resources. */}}
{{- define "shardq.container" -}}
{{- $image := .values.image | default .root.Values.image -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext: {{ toJson .root.Values.securityContext }}
resources: {{ toJson .values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* These two take a dict from volumes' names to Secrets' names, and skip those without a Secret.
     Each is mounted at /etc/shardq/secrets/NAME, where only the pod's group can read it. */}}
{{- define "shardq.secretVolumes" -}}
{{- range $name, $secret := . }}{{ if $secret }}
- {name: {{ $name }}, secret: {secretName: {{ $secret | quote }}, defaultMode: 0440}}
{{- end }}{{ end }}
{{- end }}

{{- define "shardq.secretMounts" -}}
{{- range $name, $secret := . }}{{ if $secret }}
- {name: {{ $name }}, mountPath: /etc/shardq/secrets/{{ $name }}, readOnly: true}
{{- end }}{{ end }}
{{- end }}

{{/* A list of flags, from a dict of options. Helm reads a file's numbers as floating point. */}}
{{- define "shardq.flags" -}}
{{- range $name, $value := . }}
{{- if kindIs "bool" $value }}
{{- if $value }}
- --{{ $name }}
{{- end }}
{{- else }}
- {{ printf "--%s=%v" $name (kindIs "float64" $value | ternary (int64 $value) $value) | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* A StatefulSet's volume, named `data`. It can never change, so its labels have no version. */}}
{{- define "shardq.claim" -}}
volumeClaimTemplates:
  - metadata:
      name: data
      labels: {{- include "shardq.selector" . | nindent 8 }}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .values.storage.className }}
      storageClassName: {{ . | quote }}
      {{- end }}
      resources: {requests: {storage: {{ .values.storage.size }}}}
{{- end }}

{{/* Two pods in different zones may hold two of a shard's three replicas, so one goes at a time. */}}
{{- define "shardq.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "shardq.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "shardq.selector" . | nindent 6 }}
{{- end }}

{{/* The URL of each of the chart's own etcd members, by name, as JSON. It takes `root` and `port`. */}}
{{- define "shardq.etcdUrls" -}}
{{- $name := print (include "shardq.name" .root) "-etcd" -}}
{{- $urls := dict -}}
{{- range until (int .root.Values.etcd.members) -}}
{{- $pod := printf "%s-%d" $name . -}}
{{- $_ := printf "%s://%s.%s.%s:%d" (include "shardq.scheme" $.root) $pod $name (include "shardq.domain" $.root) $.port | set $urls $pod -}}
{{- end -}}
{{- toJson $urls -}}
{{- end }}
