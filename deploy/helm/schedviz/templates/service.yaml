apiVersion: v1
kind: Service
metadata:
  name: {{ include "schedviz.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "schedviz.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "schedviz.selector" . | nindent 4 }}
    app.kubernetes.io/component: web
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
