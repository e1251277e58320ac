"""Small utilities that know nothing about road noise: errors, names, hashes, files and linear algebra."""
