"""One view of the world: a listing, the journal laid over it, and Ray's state."""
