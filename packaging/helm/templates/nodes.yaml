{{- $this := dict "root" . "component" "node" "values" .Values }}
{{- $name := include "shardq.name" . }}
{{- $host := printf "$(POD_NAME).%s-nodes.%s" $name (include "shardq.domain" .) }}
{{- $scheme := include "shardq.scheme" . | upper }}
{{- $etcd := .Values.etcd.external }}
{{- $secrets := dict "auth" .Values.auth.secret "tls" .Values.tls.secret "etcd-tls" $etcd.tlsSecret -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "shardq.metadata" $this | nindent 2 }}
spec:
  replicas: {{ .Values.nodes }}
  serviceName: {{ $name }}-nodes
  # No node is ready until a new cluster has as many brokers as replicas, so they start together.
  # An update still replaces one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "shardq.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "shardq.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "shardq.pod" $this | nindent 6 }}
      {{- include "shardq.spread" $this | nindent 6 }}
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 60
      {{- if .Values.zones.label }}
      initContainers:
        - name: find-zone
          {{- include "shardq.container" $this | nindent 10 }}
          command: [sh, /etc/shardq/scripts/find-zone.sh, {{ .Values.zones.label | quote }}, /etc/shardq/zone/zone.conf]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          volumeMounts:
            - {name: scripts, mountPath: /etc/shardq/scripts, readOnly: true}
            - {name: zone, mountPath: /etc/shardq/zone}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      {{- end }}
      containers:
        - name: shardq
          {{- include "shardq.container" $this | nindent 10 }}
          command: [sh, /etc/shardq/scripts/reload-on-change.sh, /etc/shardq/secrets, shardq, serve]
          args:
            # The volume's root may have a lost+found.
            - --data=/data/shardq
            - --node-id=$(POD_NAME)
            - --listen=0.0.0.0:7470
            - --http=0.0.0.0:7471
            - --advertise={{ $host }}:7470
            {{- if .Values.zones.label }}
            - --config=/etc/shardq/zone/zone.conf
            {{- end }}
            {{- if .Values.kafka.enabled }}
            - --kafka=0.0.0.0:9092
            - {{ print "--kafka-advertise=" (.Values.kafka.advertise | default (print $host ":9092")) | quote }}
            {{- end }}
            {{- if .Values.auth.secret }}
            - --auth-file=/etc/shardq/secrets/auth/keys
            {{- else }}
            - --allow-anonymous
            {{- end }}
            {{- if .Values.tls.secret }}
            - --tls-cert=/etc/shardq/secrets/tls/tls.crt
            - --tls-key=/etc/shardq/secrets/tls/tls.key
            {{- end }}
            {{- $own := include "shardq.etcdUrls" (dict "root" . "port" 2379) | fromJson | values | sortAlpha }}
            - {{ $etcd.endpoints | default $own | join "," | print "--etcd=" | quote }}
            {{- $ownTls := and (not $etcd.endpoints) .Values.tls.secret }}
            {{- $folder := print "/etc/shardq/secrets/" (empty $ownTls | ternary "etcd-tls" "tls") }}
            {{- if or $ownTls $etcd.tlsSecret }}
            - --etcd-ca={{ $folder }}/ca.crt
            {{- end }}
            {{- if or $ownTls $etcd.clientCertificate }}
            - --etcd-cert={{ $folder }}/tls.crt
            - --etcd-key={{ $folder }}/tls.key
            {{- end }}
            {{- include "shardq.flags" .Values.settings | indent 12 }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            # Commands that are run by `kubectl exec` read these two as well.
            - {name: SHARDQ_SERVER, value: "{{ $host }}:7470"}
            {{- if .Values.tls.secret }}
            - {name: SHARDQ_TLS_CA, value: /etc/shardq/secrets/tls/ca.crt}
            {{- end }}
            {{- with $etcd.userSecret }}
            - {name: SHARDQ_ETCD_USER, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: username}}}
            - {name: SHARDQ_ETCD_PASSWORD, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}}
            {{- end }}
          ports:
            - {name: native, containerPort: 7470}
            - {name: http, containerPort: 7471}
            {{- if .Values.kafka.enabled }}
            - {name: kafka, containerPort: 9092}
            {{- end }}
          # A pod is not ready until it has what it missed, so neither an update nor an eviction
          # takes the next one before then. Refilling a disk can take days, and a restart would
          # not hasten it, so this probe allows 30 days.
          startupProbe:
            httpGet: {path: /startupz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 1296000
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # The Service goes on sending new connections for a moment after the pod is deleted.
          lifecycle:
            preStop: {exec: {command: [sleep, "3"]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scripts, mountPath: /etc/shardq/scripts, readOnly: true}
            {{- if .Values.zones.label }}
            - {name: zone, mountPath: /etc/shardq/zone, readOnly: true}
            {{- end }}
            {{- include "shardq.secretMounts" $secrets | indent 12 }}
      volumes:
        - {name: scripts, configMap: {name: {{ $name }}-scripts}}
        {{- if .Values.zones.label }}
        - {name: zone, emptyDir: {}}
        # Only find-zone has the token, so the process that serves clients cannot call the API.
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 600}
              - configMap: {name: kube-root-ca.crt}
        {{- end }}
        {{- include "shardq.secretVolumes" $secrets | indent 8 }}
  {{- include "shardq.claim" $this | nindent 2 }}
---
{{ include "shardq.budget" $this }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "shardq.metadata" (merge (dict "suffix" "scripts") $this) | nindent 2 }}
data: {{- (.Files.Glob "files/*.sh").AsConfig | nindent 2 }}
