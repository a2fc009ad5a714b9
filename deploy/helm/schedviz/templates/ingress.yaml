{{- if .Values.ingress.enabled }}
{{- $url := urlParse (required "ingress.enabled needs publicUrl" .Values.publicUrl) }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "schedviz.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "schedviz.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - hosts: [{{ $url.hostname | quote }}]
      secretName: {{ . | quote }}
  {{- end }}
  rules:
    - host: {{ $url.hostname | quote }}
      http:
        paths:
          - path: {{ $url.path | default "/" | quote }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "schedviz.name" . }}
                port:
                  name: http
{{- end }}
