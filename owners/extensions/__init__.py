"""A folder for each extension. `owners.family.extensions` is what they are written against."""
