"""Masks, noise, accounting and the ledger."""
