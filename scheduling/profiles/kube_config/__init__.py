"""KubeSchedulerConfiguration, decoded, validated and resolved as kube-scheduler does it."""
