"""The site, the API and the command, and the operations behind them."""
