"""What stands between the controller and a pretend world."""
