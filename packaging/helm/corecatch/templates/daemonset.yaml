apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .Release.Name }}
  # No surge: the old pod unregisters as it ends, which would undo the new one's work.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ .Release.Name }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum }}
    spec:
      # It never calls the API server: names come from the kubelet's folders.
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      # To enter the node's mount namespace, from which alone the kernel takes a socket's pattern, and to read
      # the crashed processes when the socket is in use.
      hostPID: true
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: corecatch
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          command: [/usr/libexec/corecatch-node]
          env:
            # Where the handler goes on the node. The volume "handler" and its mount have the same path.
            - {name: CORECATCH_NODE_FOLDER, value: {{ .Values.handler.folder | quote }}}
          securityContext:
            # Every other container has /proc/sys read-only, and core_pattern is in it.
            privileged: true
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: handler, mountPath: {{ .Values.handler.folder | quote }}}
            - {name: store, mountPath: {{ .Values.store.path | quote }}}
            - {name: state, mountPath: /run/corecatch}
            - {name: sysctl, mountPath: /run/sysctl.d}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: config, mountPath: /etc/corecatch-node, readOnly: true}
            - {name: rclone, mountPath: /etc/corecatch-rclone, readOnly: true}
            {{- if .Values.sentry.secret }}
            - {name: sentry, mountPath: /etc/corecatch-sentry, readOnly: true}
            {{- end }}
            {{- with .Values.metrics.textfileDirectory }}
            - {name: metrics, mountPath: {{ quote . }}}
            {{- end }}
      volumes:
        # The kernel runs the handler from the node's filesystem.
        - name: handler
          hostPath: {path: {{ .Values.handler.folder | quote }}, type: DirectoryOrCreate}
        # The handler writes it on the node, and the daemon works on it here.
        - name: store
          hostPath: {path: {{ .Values.store.path | quote }}, type: DirectoryOrCreate}
        # The earlier pattern, which must outlive a pod that is killed; and the socket.
        - name: state
          hostPath: {path: /run/corecatch, type: DirectoryOrCreate}
        # So that "sysctl --system" on the node keeps the pattern.
        - name: sysctl
          hostPath: {path: /run/sysctl.d, type: DirectoryOrCreate}
        # These two give a crash its pod, namespace and container, and the end of that container's stderr.
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: DirectoryOrCreate}
        - name: container-logs
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
        - name: config
          configMap: {name: {{ .Release.Name }}}
        - name: rclone
          secret: {secretName: {{ .Values.upload.secret | quote }}, optional: true, defaultMode: 0400}
        {{- with .Values.sentry.secret }}
        - name: sentry
          secret: {secretName: {{ quote . }}, defaultMode: 0400}
        {{- end }}
        {{- with .Values.metrics.textfileDirectory }}
        - name: metrics
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
