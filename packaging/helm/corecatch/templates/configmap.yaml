apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  corecatch.conf: |
    # The config of every node. See corecatch.conf(5).
    [Corecatch]
    Directory={{ .Values.store.path }}
    KeepFree={{ .Values.store.keepFree }}
    Intake={{ .Values.handler.intake }}
    {{- with .Values.metrics.textfileDirectory }}
    MetricsFile={{ . }}/corecatch.prom
    {{- end }}
    {{- with .Values.upload.to }}
    UploadTo={{ . }}
    {{- end }}
    UploadConfig=/etc/corecatch-rclone/rclone.conf
    {{- .Values.config | trim | nindent 4 }}
