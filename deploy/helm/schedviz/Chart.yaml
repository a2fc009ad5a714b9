apiVersion: v2
name: schedviz
description: The flight recorder for Kubernetes scheduling
type: application
version: 0.6.0
appVersion: "0.6.0"
