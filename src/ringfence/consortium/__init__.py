"""The same runs between real hosts, carried by NVIDIA FLARE."""
