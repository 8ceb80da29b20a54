"""One adapter a library, each in its quickest ordinary form. What one lacks is left out."""
