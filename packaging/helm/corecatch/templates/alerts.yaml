{{- if .Values.alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{- toYaml .Values.alerts.labels | nindent 4 }}
spec: {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
