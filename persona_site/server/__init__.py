"""The web server that `foil serve` runs."""
