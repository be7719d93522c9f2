"""The files that users keep: reports, baselines, bundles and known failures."""
