"""The processes that do jobs, and those that `foil serve` keeps alive beside the site."""
