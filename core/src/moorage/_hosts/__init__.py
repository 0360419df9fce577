"""Running commands on hosts and setting them up."""
