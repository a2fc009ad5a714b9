"""What would happen if manifests were applied, or nodes and workloads changed. It works on a snapshot only."""
