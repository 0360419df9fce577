"""Pure decisions: a snapshot goes in and a plan comes out."""
