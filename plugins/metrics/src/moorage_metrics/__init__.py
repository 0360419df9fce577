"""Serves Prometheus metrics from the controller of a cluster that names this plugin."""
