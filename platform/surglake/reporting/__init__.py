"""Results as people read them: timelines, tables and the HTML report."""
