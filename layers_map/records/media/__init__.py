"""The models of pub.layers.media."""
