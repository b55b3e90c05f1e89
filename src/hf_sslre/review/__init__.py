"""The review loop: choose rows for a person to check, take the answers back, and estimate the noise from them."""
