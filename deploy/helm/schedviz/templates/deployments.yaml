{{- range $role := list "web" "worker" "watch" }}
{{- $values := get $.Values $role }}
{{- if or (ne $role "watch") $values.enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "schedviz.name" $ }}-{{ $role }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "schedviz.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  replicas: {{ eq $role "watch" | ternary 1 $values.replicas }}
  selector:
    matchLabels:
      {{- include "schedviz.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        {{- include "schedviz.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
    spec:
      {{- if eq $role "watch" }}
      serviceAccountName: {{ include "schedviz.name" $ }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      # A Service named schedviz would otherwise set SCHEDVIZ_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      initContainers:
        - name: migrate
          args: [migrate]
          resources: {{ toJson $values.resources }}
          {{- include "schedviz.container" $ | nindent 10 }}
      containers:
        - name: {{ $role }}
          resources: {{ toJson $values.resources }}
          {{- include "schedviz.container" $ | nindent 10 }}
          {{- if eq $role "web" }}
          args: [web, --host, 0.0.0.0, --port, "8000"]
          ports:
            - name: http
              containerPort: 8000
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          {{- else if eq $role "worker" }}
          args: [worker]
          {{- else }}
          args: [watch, --cluster, {{ $values.cluster | quote }}]
          {{- end }}
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: {{ $values.scratch | quote }}
        {{- with $.Values.brokerCaSecret }}
        - name: broker-ca
          secret:
            secretName: {{ . | quote }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
{{- end }}
{{- end }}
