"""The batched loop, and its scheduling over cores and devices."""
