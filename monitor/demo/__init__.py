"""The whole loop on simulated traffic, with nothing else installed."""
