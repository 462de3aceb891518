"""Other libraries' models as blends, which agree with them to 1e-6 and score without them."""
