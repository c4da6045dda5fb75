"""Rows that stay on a device, such as a GPU. Only coefficient-sized sums reach the host."""
