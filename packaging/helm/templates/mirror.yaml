{{- if .Values.mirror.enabled }}
{{- $mirror := .Values.mirror }}
{{- $this := dict "root" . "component" "mirror" "suffix" "mirror" "values" $mirror }}
{{- $own := print (include "shardq.host" .) ":7470" }}
{{- $sites := pick $mirror "source" "target" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "shardq.metadata" $this | nindent 2 }}
spec:
  # A mirror has no state, and several may run at once, so an update needs no pause.
  replicas: {{ $mirror.replicas }}
  selector:
    matchLabels: {{- include "shardq.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "shardq.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "shardq.pod" $this | nindent 6 }}
      {{- include "shardq.spread" $this | nindent 6 }}
      containers:
        - name: mirror
          {{- include "shardq.container" $this | nindent 10 }}
          # SIGHUP ends a mirror, so a changed Secret restarts the container.
          command: [sh, /etc/shardq/scripts/reload-on-change.sh, /etc/shardq/secrets, shardq, mirror]
          args:
            - {{ $mirror.source.servers | join "," | default $own | print "--server=" | quote }}
            - {{ $mirror.target.servers | join "," | default $own | print "--to=" | quote }}
            {{- range $role, $site := $sites }}
            {{- $prefix := eq $role "target" | ternary "--to-" "--" }}
            {{- if $site.keySecret }}
            - {{ $prefix }}access-key-file=/etc/shardq/secrets/{{ $role }}-key/key
            {{- end }}
            {{- if $site.tlsSecret }}
            - {{ $prefix }}tls-ca=/etc/shardq/secrets/{{ $role }}-tls/ca.crt
            {{- else if $site.tls }}
            - {{ $prefix }}tls
            {{- end }}
            {{- end }}
            {{- range $mirror.queues }}
            - {{ print "--queue=" . | quote }}
            {{- end }}
            {{- include "shardq.flags" $mirror.settings | indent 12 }}
          volumeMounts:
            - {name: scripts, mountPath: /etc/shardq/scripts, readOnly: true}
            {{- range $role, $site := $sites }}
            {{- include "shardq.secretMounts" (dict (print $role "-key") $site.keySecret (print $role "-tls") $site.tlsSecret) | indent 12 }}
            {{- end }}
      volumes:
        - {name: scripts, configMap: {name: {{ include "shardq.name" . }}-scripts}}
        {{- range $role, $site := $sites }}
        {{- include "shardq.secretVolumes" (dict (print $role "-key") $site.keySecret) | indent 8 }}
        {{- with $site.tlsSecret }}
        # Only the authority, since this may be the Secret with the nodes' private key.
        - {name: {{ $role }}-tls, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
        {{- end }}
{{- end }}
