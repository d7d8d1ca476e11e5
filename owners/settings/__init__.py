"""settings.json and creds.json: their rules, and the owner that alone reads and writes them."""
