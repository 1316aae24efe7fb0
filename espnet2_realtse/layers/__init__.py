"""Building blocks of the networks. Features are channels-last: (batch, frames, bins, channels)."""
