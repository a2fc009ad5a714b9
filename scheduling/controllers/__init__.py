"""What the rest of a cluster does: admission, making pods, rollouts, eviction and cloning nodes."""
