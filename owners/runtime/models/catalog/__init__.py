"""What is known of each model: its window, its limits and its price.

Four sources speak: the endpoint, the price list, the profile, and the provider's own overflow
errors. `Models` gathers them, and `rules` says which to believe.
"""
