"""The tags and filters that the site's templates use."""
