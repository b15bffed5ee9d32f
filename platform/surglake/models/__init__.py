"""The networks. They need only torch and its model libraries, and know nothing of the lake."""
