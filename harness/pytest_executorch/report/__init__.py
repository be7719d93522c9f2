"""Reports, baselines and failure bundles."""
