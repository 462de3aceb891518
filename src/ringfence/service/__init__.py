"""The live service: decisions over HTTP, their store, and the dashboard."""
