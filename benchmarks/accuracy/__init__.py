"""Random hard problems, fitted through every interface and judged by an independent solver."""
