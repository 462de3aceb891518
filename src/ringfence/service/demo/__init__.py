"""`ringfence demo --serve`: simulated banks that pay, label and train while the service runs."""
