"""Banks train fraud and credit-risk models together, and no row leaves its bank."""
