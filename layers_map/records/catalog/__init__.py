"""The models of pub.layers.catalog."""
