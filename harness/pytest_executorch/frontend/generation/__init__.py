"""Small networks from a seed, as people write them."""
