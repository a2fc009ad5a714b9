"""How much a cluster's records take, how far back they reach, and which go first."""
