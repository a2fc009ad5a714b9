{{- if .Values.watch.enabled }}
{{- $role := printf "%s-%s" (include "schedviz.name" .) .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "schedviz.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "schedviz.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels:
    {{- include "schedviz.labels" . | nindent 4 }}
rules:
  {{- .Files.Get "rules.yaml" | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels:
    {{- include "schedviz.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "schedviz.name" . }}
    namespace: {{ .Release.Namespace }}
{{- end }}
