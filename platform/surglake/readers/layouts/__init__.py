"""One module for each dataset's folder layout."""
