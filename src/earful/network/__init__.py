"""The sensor network: nodes that publish each second, and the collector with its dashboard."""
