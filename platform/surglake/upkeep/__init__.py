"""Taking things out of a lake: a patient's data, and files that nothing needs."""
