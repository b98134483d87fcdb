"""What hides a site from the coordinator: masks, noise, and the site's own terms."""
