"""Many models from one request: sweeps over a search space, and the papers' ablation tables."""
