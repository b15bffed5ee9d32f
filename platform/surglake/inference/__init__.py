"""Model bundles, and prediction on whole videos and on streams."""
