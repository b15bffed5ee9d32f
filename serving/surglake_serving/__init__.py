"""Ray Serve deployments, streams, routes and the review page."""
