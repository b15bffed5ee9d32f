"""The Ray Serve deployments, and a frame's way through them."""
