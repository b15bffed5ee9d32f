"""The web application: its routes, and what guards them."""
