"""The models of pub.layers.defs."""
