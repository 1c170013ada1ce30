"""Makes the networks' starting weights from simulated feeders. No real load goes into them."""
