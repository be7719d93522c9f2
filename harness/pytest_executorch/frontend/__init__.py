"""The only importer of torch and executorch: it turns models into cases."""
