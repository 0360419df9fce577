"""Resource Manager for one subscription, in memory. `subscription.FakeAzure` is the way in."""
