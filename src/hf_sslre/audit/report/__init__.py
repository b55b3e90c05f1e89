"""report.html: one file, with no requests, to review an audit in."""
