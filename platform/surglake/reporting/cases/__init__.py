"""What a surgeon reads: the report of one case, and the cohort that it is held against."""
