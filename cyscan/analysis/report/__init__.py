"""The HTML report of a study: one pass makes a summary of bounded size, and the page is drawn from that."""
