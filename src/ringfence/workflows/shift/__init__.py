"""`ringfence shift`: its options, its two periods, and its report."""
