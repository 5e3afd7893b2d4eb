{{- if not .Values.etcd.external.endpoints }}
{{- $this := dict "root" . "component" "etcd" "suffix" "etcd" "values" .Values.etcd }}
{{- $name := print (include "shardq.name" .) "-etcd" }}
{{- $scheme := include "shardq.scheme" . }}
{{- $url := printf "%s://$(POD_NAME).%s.%s" $scheme $name (include "shardq.domain" .) }}
{{- $secrets := dict "tls" .Values.tls.secret }}
{{- $members := list }}
{{- range $pod, $peer := include "shardq.etcdUrls" (dict "root" . "port" 2380) | fromJson }}
{{- $members = append $members (print $pod "=" $peer) }}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "shardq.metadata" $this | nindent 2 }}
spec:
  replicas: {{ .Values.etcd.members }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "shardq.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "shardq.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "shardq.pod" $this | nindent 6 }}
      {{- include "shardq.spread" $this | nindent 6 }}
      containers:
        - name: etcd
          {{- include "shardq.container" $this | nindent 10 }}
          command: [etcd]
          args:
            - --name=$(POD_NAME)
            - --initial-cluster={{ join "," $members }}
            - --initial-advertise-peer-urls={{ $url }}:2380
            - --advertise-client-urls={{ $url }}:2379
            - --listen-peer-urls={{ $scheme }}://0.0.0.0:2380
            - --listen-client-urls={{ $scheme }}://0.0.0.0:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --pre-vote
            # etcd keeps every old revision unless told otherwise, until its quota stops all writes.
            - --auto-compaction-retention=1h
            {{- if .Values.tls.secret }}
            {{- range list "" "peer-" }}
            - --{{ . }}client-cert-auth
            - --{{ . }}cert-file=/etc/shardq/secrets/tls/tls.crt
            - --{{ . }}key-file=/etc/shardq/secrets/tls/tls.key
            - --{{ . }}trusted-ca-file=/etc/shardq/secrets/tls/ca.crt
            {{- end }}
            # Or a member would be refused until the reverse look-up of its new address works.
            - --experimental-peer-skip-client-san-verification
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            # The image sets this variable, and etcd refuses a flag that contradicts one.
            - {name: ETCD_DATA_DIR, value: /data/etcd}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          # This fails without a quorum, which a restart would not mend, so liveness is not probed.
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "shardq.secretMounts" $secrets | indent 12 }}
      volumes: {{- include "shardq.secretVolumes" $secrets | default " []" | nindent 8 }}
  {{- include "shardq.claim" $this | nindent 2 }}
---
{{ include "shardq.budget" $this }}
---
apiVersion: v1
kind: Service
metadata: {{- include "shardq.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "shardq.selector" $this | nindent 4 }}
  ports:
    - {name: client, port: 2379, targetPort: client}
    - {name: peer, port: 2380, targetPort: peer}
{{- if .Values.etcd.networkPolicy }}
---
# Whoever can write to etcd controls the cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "shardq.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "shardq.selector" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 2379}, {port: 2380}]
      from:
        {{- range list "node" "etcd" }}
        - podSelector:
            matchLabels: {{- include "shardq.selector" (dict "root" $ "component" .) | nindent 14 }}
        {{- end }}
    - ports: [{port: 2381}]
{{- end }}
{{- end }}
