"""The one way to a user's files: locating, browsing, git, kernels and their sandbox."""
