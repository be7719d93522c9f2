"""Parts of a model, which can be cut, resized and written as Python."""
