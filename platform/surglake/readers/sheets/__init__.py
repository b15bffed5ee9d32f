"""Label tables and video lists, as people save them."""
