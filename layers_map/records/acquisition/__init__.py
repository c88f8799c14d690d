"""The models of pub.layers.acquisition."""
