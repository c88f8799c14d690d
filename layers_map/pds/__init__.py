"""Publishing to a personal data server (PDS) of the AT Protocol, and pulling back."""
